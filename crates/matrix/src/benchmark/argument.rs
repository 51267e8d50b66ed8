//! A kernel's arguments as a file describes them.

use strum::VariantArray;
use warpfleet_model::ElementType;

use crate::document::{Fields, Node, has_extension};
use crate::error::{Location, Result, closest, not_among};
use crate::expression::{Expression, Names, Template};

pub(crate) const KEYS: &[&str] = &[
    "name", "type", "value", "length", "fill", "min", "max", "seed", "refill", "fields", "align",
];
const BUFFER_KEYS: &[&str] = &["length", "fill", "min", "max", "seed", "refill"];
pub(super) const MAX_ARGUMENTS: usize = 256;
const MAX_LISTED_VALUES: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct ArgumentSpec {
    pub name: String,
    pub at: Location,
    pub kind: ArgumentKind,
}

#[derive(Clone, Debug)]
pub(crate) enum ArgumentKind {
    /// Stands for the argument of this name that is described elsewhere.
    Named,
    Null,
    /// Several values make an array, as in a struct's `int sizes[3]`.
    Values {
        element: Template,
        values: Vec<Expression>,
    },
    Buffer(Box<BufferSpec>),
    Struct {
        fields: Vec<ArgumentSpec>,
        align: Option<Expression>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct BufferSpec {
    pub element: Template,
    /// A file or a list can give it instead.
    pub length: Option<Expression>,
    pub fill: FillSpec,
    pub refill: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum FillSpec {
    Poison,
    Zero,
    Index,
    Random {
        min: Option<Expression>,
        max: Option<Expression>,
        seed: Option<Expression>,
    },
    File(Template),
    Cycle(Vec<Expression>),
    /// A constant, or an expression of the index.
    Formula(Expression),
}

const C_TYPES: [(&str, ElementType); 26] = [
    ("char", ElementType::I8),
    ("signed char", ElementType::I8),
    ("int8_t", ElementType::I8),
    ("short", ElementType::I16),
    ("int16_t", ElementType::I16),
    ("int", ElementType::I32),
    ("int32_t", ElementType::I32),
    ("long long", ElementType::I64),
    ("int64_t", ElementType::I64),
    ("bool", ElementType::U8),
    ("unsigned char", ElementType::U8),
    ("uint8_t", ElementType::U8),
    ("unsigned short", ElementType::U16),
    ("uint16_t", ElementType::U16),
    ("unsigned", ElementType::U32),
    ("unsigned int", ElementType::U32),
    ("uint32_t", ElementType::U32),
    ("unsigned long long", ElementType::U64),
    ("uint64_t", ElementType::U64),
    ("size_t", ElementType::U64),
    ("half", ElementType::F16),
    ("__half", ElementType::F16),
    ("nv_bfloat16", ElementType::Bf16),
    ("__nv_bfloat16", ElementType::Bf16),
    ("float", ElementType::F32),
    ("double", ElementType::F64),
];

/// C's names count too, so that one axis can serve as a template argument and as a buffer's type.
pub fn element_type(name: &str) -> Result<ElementType, String> {
    let in_c = || {
        C_TYPES
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|&(_, element)| element)
    };
    name.parse().ok().or_else(in_c).ok_or_else(|| {
        not_among(
            "type",
            name,
            ElementType::VARIANTS.iter().map(ElementType::to_string),
        )
    })
}

impl ArgumentSpec {
    pub fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        if node.as_text().is_some() {
            return Ok(Self {
                name: node.name()?,
                at: node.at(),
                kind: ArgumentKind::Named,
            });
        }
        let fields = node.fields(&[KEYS])?;
        let kind = if fields.get("fields").is_some() {
            fields.forbid(&[&["type", "value"], BUFFER_KEYS].concat(), "for a struct")?;
            let members = fields.list("fields", MAX_ARGUMENTS, |field| Self::read(field, names))?;
            if members.is_empty() {
                return Err(node.error("a struct needs a field"));
            }
            ArgumentKind::Struct {
                fields: members,
                align: fields.optional("align", |node| Expression::read(node, names))?,
            }
        } else if let Some(value) = fields.get("value") {
            fields.forbid(
                &[&["align"], BUFFER_KEYS].concat(),
                "beside `value`: a scalar has `value`, a buffer `length`",
            )?;
            match value.as_text().map(str::to_lowercase).as_deref() {
                Some("null" | "nullptr") => ArgumentKind::Null,
                _ => ArgumentKind::Values {
                    element: element(&fields, names)?,
                    values: listed(value, names)?,
                },
            }
        } else {
            ArgumentKind::Buffer(BufferSpec::read(&fields, names)?.into())
        };
        Ok(Self {
            name: fields.require("name")?.name()?,
            at: node.at(),
            kind,
        })
    }

    /// The contents of a module's variable, where `value` is a short way to fill it.
    pub fn read_constant(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let mut spec = Self::read(node, names)?;
        spec.kind = match spec.kind {
            ArgumentKind::Values { element, values } => ArgumentKind::Buffer(
                BufferSpec {
                    element,
                    length: None,
                    fill: FillSpec::Cycle(values),
                    refill: false,
                }
                .into(),
            ),
            ArgumentKind::Buffer(buffer) => ArgumentKind::Buffer(buffer),
            _ => {
                return Err(node
                    .error("a constant needs a `type`, and a `value` or a `length` and a `fill`"));
            }
        };
        Ok(spec)
    }
}

fn element(fields: &Fields<'_>, names: &mut Names) -> Result<Template> {
    let node = fields.require("type")?;
    let template = Template::read(node, names)?;
    template
        .fixed()
        .map(element_type)
        .transpose()
        .map_err(|message| node.error(message))?;
    Ok(template)
}

fn listed(node: Node<'_>, names: &mut Names) -> Result<Vec<Expression>> {
    let items = node.items_up_to(MAX_LISTED_VALUES)?;
    if items.is_empty() {
        return Err(node.error(format!("`{}` is empty", node.key)));
    }
    items
        .into_iter()
        .map(|item| Expression::read(item, names))
        .collect()
}

impl BufferSpec {
    fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        fields.forbid(&["align"], "for a buffer")?;
        let fill = FillSpec::read(fields, names)?;
        let length = fields.optional("length", |node| Expression::read(node, names))?;
        if length.is_none() && !matches!(fill, FillSpec::File(_) | FillSpec::Cycle(_)) {
            return Err(fields
                .table
                .error("an argument needs `value` (a scalar) or `length` (a buffer)"));
        }
        let refill = fields.optional("refill", Node::flag)?.unwrap_or_default();
        Ok(Self {
            element: element(fields, names)?,
            length,
            fill,
            refill,
        })
    }
}

impl FillSpec {
    fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let node = fields.get("fill");
        let word = node
            .and_then(Node::as_text)
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        if word == "random" {
            let mut bound = |key| fields.optional(key, |node| Expression::read(node, names));
            return Ok(Self::Random {
                min: bound("min")?,
                max: bound("max")?,
                seed: bound("seed")?,
            });
        }
        fields.forbid(&["min", "max", "seed"], "unless the fill is \"random\"")?;
        let Some(node) = node else {
            return Ok(Self::Poison);
        };
        match word.as_str() {
            "zero" => Ok(Self::Zero),
            "index" => Ok(Self::Index),
            _ if has_extension(&word, "npy") => Template::read(node, names).map(Self::File),
            _ if node.is_list() => listed(node, names).map(Self::Cycle),
            _ => {
                names.has_index = true;
                let expression = Expression::read(node, names);
                names.has_index = false;
                expression.map(Self::Formula).map_err(|error| match closest(&word, &["zero", "index", "random"]) {
                    Some(fill) => node.error(format!("unknown fill `{word}`; did you mean `{fill}`?")),
                    None => node.error(format!(
                        "a fill is zero, index, random, a .npy file, a list or an expression of `i`: {}",
                        error.message
                    )),
                })
            }
        }
    }
}
