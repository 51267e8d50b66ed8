//! A benchmark's kernel calls. A variant inherits what it leaves out from the file, and a call from its variant.

use super::argument::{ArgumentKind, ArgumentSpec, MAX_ARGUMENTS};
use crate::document::{Fields, Node};
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Template};
use crate::value::Value;

pub(crate) const CALL_KEYS: &[&str] = &[
    "source",
    "kernel",
    "grid",
    "block",
    "shared_bytes",
    "registers",
    "cooperative",
    "cluster",
    "args",
];
pub(crate) const VARIANT_KEYS: &[&str] = &["setup", "calls", "bytes", "operations"];
pub(crate) const CHECK_KEYS: &[&str] = &["calls", "outputs", "expected", "absolute", "relative"];
const MAX_CALLS: usize = 32;

/// The keys of a call that one table gives.
#[derive(Clone, Debug, Default)]
struct Layer {
    source: Option<Template>,
    kernel: Option<Template>,
    grid: Option<Vec<Expression>>,
    block: Option<Vec<Expression>>,
    shared_bytes: Option<Expression>,
    registers: Option<Expression>,
    cooperative: Option<bool>,
    cluster: Option<Vec<Expression>>,
    arguments: Option<(Vec<ArgumentSpec>, Location)>,
}

#[derive(Clone, Debug)]
pub(crate) struct CallSpec {
    pub source: Template,
    pub kernel: Template,
    pub grid: Vec<Expression>,
    pub block: Vec<Expression>,
    pub shared_bytes: Option<Expression>,
    pub registers: Option<Expression>,
    pub cooperative: bool,
    pub cluster: Vec<Expression>,
    pub arguments: Vec<ArgumentSpec>,
    pub arguments_at: Location,
}

impl Layer {
    fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let mut shape = |key| {
            fields.optional(key, |node| match node.items() {
                sides if (1..=3).contains(&sides.len()) => sides
                    .into_iter()
                    .map(|side| Expression::read(side, names))
                    .collect(),
                _ => Err(node.must_be("one to three numbers or expressions")),
            })
        };
        let (grid, block, cluster) = (shape("grid")?, shape("block")?, shape("cluster")?);
        let arguments = fields.list("args", MAX_ARGUMENTS, |node| {
            ArgumentSpec::read(node, names)
        })?;
        for (index, argument) in arguments.iter().enumerate() {
            let is_described = |other: &ArgumentSpec| !matches!(other.kind, ArgumentKind::Named);
            if is_described(argument)
                && arguments[..index]
                    .iter()
                    .any(|other| other.name == argument.name && is_described(other))
            {
                let name = &argument.name;
                return Err(argument.at.error(format!(
                    "`{name}` is described twice; to pass it again, write \"{name}\""
                )));
            }
        }
        Ok(Self {
            source: fields.optional("source", |node| Template::read(node, names))?,
            kernel: fields.optional("kernel", |node| Template::read(node, names))?,
            grid,
            block,
            shared_bytes: fields.optional("shared_bytes", |node| Expression::read(node, names))?,
            registers: fields.optional("registers", |node| Expression::read(node, names))?,
            cooperative: fields.optional("cooperative", Node::flag)?,
            cluster,
            arguments: fields.get("args").map(|node| (arguments, node.at())),
        })
    }

    fn over(self, below: &Self) -> Self {
        let below = below.clone();
        // Inherited arguments go by name, so that a variant's own description of one takes effect.
        let by_name = |(arguments, at): (Vec<ArgumentSpec>, Location)| {
            (
                arguments
                    .into_iter()
                    .map(|argument| ArgumentSpec {
                        kind: ArgumentKind::Named,
                        ..argument
                    })
                    .collect(),
                at,
            )
        };
        Self {
            // A register count belongs to one kernel.
            registers: self.registers.or(below
                .registers
                .filter(|_| self.kernel.is_none() || below.kernel.is_none())),
            source: self.source.or(below.source),
            kernel: self.kernel.or(below.kernel),
            grid: self.grid.or(below.grid),
            block: self.block.or(below.block),
            shared_bytes: self.shared_bytes.or(below.shared_bytes),
            cooperative: self.cooperative.or(below.cooperative),
            cluster: self.cluster.or(below.cluster),
            arguments: self.arguments.or(below.arguments.map(by_name)),
        }
    }

    fn complete(self, table: Node<'_>) -> Result<CallSpec> {
        let missing = |key| table.error(format!("the key `{key}` is missing"));
        let (arguments, arguments_at) = self.arguments.unwrap_or_else(|| (Vec::new(), table.at()));
        Ok(CallSpec {
            source: self.source.ok_or_else(|| missing("source"))?,
            kernel: self.kernel.ok_or_else(|| missing("kernel"))?,
            grid: self.grid.ok_or_else(|| missing("grid"))?,
            block: self.block.ok_or_else(|| missing("block"))?,
            shared_bytes: self.shared_bytes,
            registers: self.registers,
            cooperative: self.cooperative.unwrap_or_default(),
            cluster: self.cluster.unwrap_or_default(),
            arguments,
            arguments_at,
        })
    }

    /// The calls in the list `node`, on top of this layer.
    fn calls(&self, node: Node<'_>, names: &mut Names) -> Result<Vec<CallSpec>> {
        let call = |item: Node<'_>| {
            Self::read(&item.fields(&[CALL_KEYS])?, names)?
                .over(self)
                .complete(item)
        };
        node.items_up_to(MAX_CALLS)?.into_iter().map(call).collect()
    }

    /// The one call that `fields` describe, or those under its `calls`.
    fn call_or_calls(
        self,
        fields: &Fields<'_>,
        list: Option<Node<'_>>,
        names: &mut Names,
    ) -> Result<Vec<CallSpec>> {
        match list {
            Some(node) if node.items().is_empty() => Err(node.error("`calls` is empty")),
            Some(node) => self.calls(node, names),
            None => Ok(vec![self.complete(fields.table)?]),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Variant {
    pub name: String,
    /// What an argument's name stands for. A later one hides an earlier one.
    pub described: Vec<ArgumentSpec>,
    pub setup: Vec<CallSpec>,
    pub timed: Vec<CallSpec>,
    pub check: Option<CheckSpec>,
    pub bytes: Option<Expression>,
    pub operations: Option<Expression>,
}

impl Variant {
    pub fn calls(&self) -> impl Iterator<Item = &CallSpec> {
        self.timed
            .iter()
            .chain(&self.setup)
            .chain(self.check.iter().flat_map(|check| &check.reference))
    }

    pub fn read_all(
        file: &Fields<'_>,
        variants: &[Node<'_>],
        names: &mut Names,
    ) -> Result<Vec<Self>> {
        let base = Layer::read(file, names)?;
        if variants.is_empty() {
            return Ok(vec![Self::read(file, &base, file, names)?]);
        }
        variants
            .iter()
            .map(|node| {
                Self::read(
                    file,
                    &base,
                    &node.fields(&[CALL_KEYS, VARIANT_KEYS])?,
                    names,
                )
            })
            .collect()
    }

    fn read<'a>(
        file: &Fields<'a>,
        base: &Layer,
        own: &Fields<'a>,
        names: &mut Names,
    ) -> Result<Self> {
        let inherited = |key| own.get(key).or(file.get(key));
        let own_layer = Layer::read(own, names)?;
        let lists = [base, &own_layer]
            .into_iter()
            .flat_map(|layer| &layer.arguments);
        let described = lists
            .flat_map(|(arguments, _)| arguments)
            .filter(|argument| !matches!(argument.kind, ArgumentKind::Named));
        let described = described.cloned().collect();
        let calls = own
            .get("calls")
            .or(file.get("calls").filter(|_| own_layer.kernel.is_none()));
        let layer = own_layer.over(base);
        Ok(Self {
            name: Value::Text(own.table.key.into())
                .into_axis_value()
                .to_string(),
            described,
            setup: inherited("setup")
                .map(|node| layer.calls(node, names))
                .transpose()?
                .unwrap_or_default(),
            check: file.optional("check", |node| {
                CheckSpec::read(node, &Layer::default().over(base).over(&layer), names)
            })?,
            timed: layer.call_or_calls(own, calls, names)?,
            bytes: inherited("bytes")
                .map(|node| Expression::read(node, names))
                .transpose()?,
            operations: inherited("operations")
                .map(|node| Expression::read(node, names))
                .transpose()?,
        })
    }
}

#[derive(Debug)]
pub(crate) struct CheckSpec {
    pub at: Location,
    pub reference: Vec<CallSpec>,
    /// If none is named, every buffer that both the timed calls and the reference get.
    pub outputs: Vec<(String, Location)>,
    /// Buffers' names, each with its file.
    pub expected: Vec<(String, Template)>,
    pub absolute: Option<Expression>,
    pub relative: Option<Expression>,
}

impl CheckSpec {
    fn read(node: Node<'_>, base: &Layer, names: &mut Names) -> Result<Self> {
        let fields = node.fields(&[CALL_KEYS, CHECK_KEYS])?;
        let expected = fields.table("expected", MAX_ARGUMENTS, |node| {
            Ok((node.key.into(), Template::read(node, names)?))
        })?;
        let reference = if fields
            .get("kernel")
            .or(fields.get("calls"))
            .or(fields.get("source"))
            .is_some()
        {
            Layer::read(&fields, names)?.over(base).call_or_calls(
                &fields,
                fields.get("calls"),
                names,
            )?
        } else if expected.is_empty() {
            return Err(node.error("a check needs a reference `kernel`, or `expected` files"));
        } else {
            fields.forbid(
                &[CALL_KEYS, &["outputs"]].concat(),
                "without a reference `kernel`",
            )?;
            Vec::new()
        };
        Ok(Self {
            at: node.at(),
            reference,
            outputs: fields.list("outputs", MAX_ARGUMENTS, |node| {
                Ok((node.name()?, node.at()))
            })?,
            expected,
            absolute: fields.optional("absolute", |node| Expression::read(node, names))?,
            relative: fields.optional("relative", |node| Expression::read(node, names))?,
        })
    }
}
