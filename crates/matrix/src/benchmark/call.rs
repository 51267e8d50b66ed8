//! Reads kernel calls. A call inherits the keys that it leaves out from its variant, and a variant from the file.

use std::collections::HashSet;

use warpfleet_model::Build;

use super::argument::{ArgumentKind, ArgumentSpec, MAX_ARGUMENTS};
use super::triton::{TritonSpec, scratch_argument};
use crate::document::{Fields, Node, missing_key};
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Template};

pub(crate) const CALL_KEYS: &[&str] = &[
    "source",
    "kernel",
    "grid",
    "block",
    "shared_bytes",
    "carve_out",
    "registers",
    "cooperative",
    "cluster",
    "args",
    "constexprs",
    "num_warps",
    "num_stages",
    "num_ctas",
    "maxnreg",
];
const MAX_SOURCES: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct CallSpec {
    /// Each target takes the first of these that it can load. There is at least one.
    pub sources: Vec<Template>,
    pub kernel: Template,
    pub grid: Vec<Expression>,
    /// It is empty for a Triton kernel.
    pub block: Vec<Expression>,
    pub shared_bytes: Option<Expression>,
    pub carve_out: Option<Expression>,
    pub registers: Option<Expression>,
    pub cooperative: bool,
    /// It is empty if the call has no clusters.
    pub cluster: Vec<Expression>,
    pub arguments: ArgumentList,
    pub triton: TritonSpec,
    pub scratch: ArgumentSpec,
}

impl CallSpec {
    /// Refuses the keys whose values Triton's compiler chooses.
    pub fn forbid_launch_shape(&self) -> Result<()> {
        let keys = [
            (
                "block",
                self.block.first(),
                "; `num_warps` gives the block's size",
            ),
            (
                "cluster",
                self.cluster.first(),
                "; `num_ctas` gives the cluster's size",
            ),
            (
                "shared_bytes",
                self.shared_bytes.as_ref(),
                ", whose compiler chooses it",
            ),
        ];
        for (key, value, advice) in keys {
            if let Some(value) = value {
                return Err(value.at.error(format!(
                    "`{key}` has no meaning for a Triton kernel{advice}"
                )));
            }
        }
        Ok(())
    }

    /// A source whose extension depends on the cell may turn out to be Python.
    pub fn may_be_triton(&self) -> bool {
        is_triton(&self.sources) != Some(false)
    }
}

/// There is no answer if the extension depends on the cell.
fn is_triton(sources: &[Template]) -> Option<bool> {
    let source = sources.first()?;
    let is_known = source.fixed().is_some() || source.ending().contains('.');
    is_known.then(|| Build::is_triton(source.ending()))
}

#[derive(Clone, Debug)]
pub(crate) struct ArgumentList {
    pub specs: Vec<ArgumentSpec>,
    pub at: Location,
}

/// The keys of a call that one table gives, or that it has once it has inherited from others.
#[derive(Clone, Debug, Default)]
pub(super) struct PartialCall {
    sources: Option<Vec<Template>>,
    kernel: Option<Template>,
    grid: Option<Vec<Expression>>,
    block: Option<Vec<Expression>>,
    shared_bytes: Option<Expression>,
    carve_out: Option<Expression>,
    registers: Option<Expression>,
    cooperative: Option<bool>,
    cluster: Option<Vec<Expression>>,
    arguments: Option<ArgumentList>,
    triton: TritonSpec,
}

impl PartialCall {
    pub fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        Ok(Self {
            grid: fields.optional("grid", |node| read_shape(node, names))?,
            block: fields.optional("block", |node| read_shape(node, names))?,
            cluster: fields.optional("cluster", |node| read_shape(node, names))?,
            arguments: fields.optional("args", |node| ArgumentList::read(node, names))?,
            sources: fields.optional("source", |node| read_sources(node, names))?,
            kernel: fields.optional("kernel", |node| Template::read(node, names))?,
            shared_bytes: Expression::read_optional(fields, "shared_bytes", names)?,
            carve_out: Expression::read_optional(fields, "carve_out", names)?,
            registers: Expression::read_optional(fields, "registers", names)?,
            cooperative: fields.optional("cooperative", Node::flag)?,
            triton: TritonSpec::read(fields, names)?,
        })
    }

    /// The arguments that are described here in full, and not just named.
    pub fn described_arguments(&self) -> impl Iterator<Item = &ArgumentSpec> {
        let specs = self.arguments.iter().flat_map(|list| &list.specs);
        specs.filter(|spec| !spec.is_reference())
    }

    /// Takes each key that this call leaves out from `parent`.
    pub fn inheriting_from(self, parent: &Self) -> Self {
        let mut parent = parent.clone();
        // A register count belongs to one kernel, so a call that names its own kernel does not inherit
        // the count.
        if self.kernel.is_some() && parent.kernel.is_some() {
            parent.registers = None;
        }
        // A call that names its own source inherits only the keys that suit that source's language.
        match self.sources.as_deref().and_then(is_triton) {
            Some(true) => {
                parent.block = None;
                parent.cluster = None;
                parent.shared_bytes = None;
            }
            Some(false) => parent.triton = TritonSpec::default(),
            None => {}
        }
        // Only the arguments' names are inherited, so that a variant that describes an argument anew
        // gets its own version.
        if let Some(list) = &mut parent.arguments {
            for spec in &mut list.specs {
                spec.kind = ArgumentKind::Reference;
            }
        }

        Self {
            sources: self.sources.or(parent.sources),
            kernel: self.kernel.or(parent.kernel),
            grid: self.grid.or(parent.grid),
            block: self.block.or(parent.block),
            shared_bytes: self.shared_bytes.or(parent.shared_bytes),
            carve_out: self.carve_out.or(parent.carve_out),
            registers: self.registers.or(parent.registers),
            cooperative: self.cooperative.or(parent.cooperative),
            cluster: self.cluster.or(parent.cluster),
            arguments: self.arguments.or(parent.arguments),
            triton: self.triton.inheriting_from(parent.triton),
        }
    }

    /// A key that is still missing is reported at `table`.
    pub fn complete(self, table: Node<'_>) -> Result<CallSpec> {
        let sources = self.sources.ok_or_else(|| missing_key(table, "source"))?;
        let needs_block = is_triton(&sources) == Some(false);
        Ok(CallSpec {
            sources,
            kernel: self.kernel.ok_or_else(|| missing_key(table, "kernel"))?,
            grid: self.grid.ok_or_else(|| missing_key(table, "grid"))?,
            block: match self.block {
                None if needs_block => return Err(missing_key(table, "block")),
                block => block.unwrap_or_default(),
            },
            shared_bytes: self.shared_bytes,
            carve_out: self.carve_out,
            registers: self.registers,
            cooperative: self.cooperative.unwrap_or(false),
            cluster: self.cluster.unwrap_or_default(),
            arguments: self.arguments.unwrap_or_else(|| ArgumentList {
                specs: Vec::new(),
                at: table.at(),
            }),
            triton: self.triton,
            scratch: scratch_argument(table.at()),
        })
    }
}

impl ArgumentList {
    fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let mut specs = Vec::new();
        for item in node.items_up_to(MAX_ARGUMENTS)? {
            specs.push(ArgumentSpec::read(item, names)?);
        }

        let mut described = HashSet::new();
        for spec in &specs {
            let name = &spec.name;
            if !spec.is_reference() && !described.insert(name) {
                return Err(spec.at.error(format!(
                    "`{name}` is described twice; to pass it again, write \"{name}\""
                )));
            }
        }
        Ok(Self {
            specs,
            at: node.at(),
        })
    }
}

fn read_sources(node: Node<'_>, names: &mut Names) -> Result<Vec<Template>> {
    let items = node.items_up_to(MAX_SOURCES)?;
    if items.is_empty() {
        return Err(node.error("`source` is empty"));
    }
    items
        .into_iter()
        .map(|item| Template::read(item, names))
        .collect()
}

fn read_shape(node: Node<'_>, names: &mut Names) -> Result<Vec<Expression>> {
    let sides = node.items();
    if sides.is_empty() || sides.len() > 3 {
        return Err(node.must_be("one to three numbers or expressions"));
    }
    sides
        .into_iter()
        .map(|side| Expression::read(side, names))
        .collect()
}
