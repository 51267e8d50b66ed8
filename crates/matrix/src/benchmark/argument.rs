//! Reads a kernel's arguments: scalars, buffers, pointers, structs and tensor maps.

use super::buffer::{BUFFER_KEYS, BufferSpec};
use super::tensor_map::{TENSOR_MAP_KEYS, TensorMapSpec};
use crate::document::{Fields, Node};
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Template};
use crate::type_names::ValueType;

pub(crate) const ARGUMENT_KEYS: &[&[&str]] = &[
    &["name", "type", "value"],
    BUFFER_KEYS,
    POINTING_KEYS,
    &["fields", "align", "tensor_map"],
];
const POINTING_KEYS: &[&str] = &["buffer", "offset"];
pub(super) const MAX_ARGUMENTS: usize = 256;
/// A library's struct may hold hundreds of pointers, with values between them.
const MAX_FIELDS: usize = 4096;
const MAX_LISTED_VALUES: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct ArgumentSpec {
    pub name: String,
    pub at: Location,
    pub kind: ArgumentKind,
}

#[derive(Clone, Debug)]
pub(crate) enum ArgumentKind {
    /// The file gives only a name, which stands for an argument that is described elsewhere.
    Reference,
    NullPointer,
    /// One value is a scalar. Several values make an array, as in a struct's `int sizes[3]`.
    Values {
        element: Template,
        values: Vec<Expression>,
    },
    Buffer(Box<BufferSpec>),
    /// The address of `target`, moved by `offset` of its items.
    Pointer {
        target: Box<ArgumentSpec>,
        offset: Option<Expression>,
        /// What Triton takes the tensor's elements for, if they are not of the buffer's type.
        element: Option<Template>,
    },
    Struct {
        fields: Vec<ArgumentSpec>,
        align: Option<Expression>,
    },
    TensorMap {
        map: Box<TensorMapSpec>,
        align: Option<Expression>,
    },
}

impl ArgumentSpec {
    pub fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        if node.as_text().is_some() {
            return Ok(Self {
                name: node.name()?,
                at: node.at(),
                kind: ArgumentKind::Reference,
            });
        }

        let fields = node.fields(ARGUMENT_KEYS)?;
        let kind = if let Some(map) = fields.get("tensor_map") {
            read_tensor_map(map, &fields, names)?
        } else if fields.has("fields") {
            read_struct(&fields, names)?
        } else if let Some(value) = fields.get("value") {
            read_scalar(value, &fields, names)?
        } else if let Some(target) = fields.get("buffer") {
            read_pointer(target, &fields, names)?
        } else {
            ArgumentKind::Buffer(Box::new(BufferSpec::read(&fields, names)?))
        };
        Ok(Self {
            name: fields.require("name")?.name()?,
            at: node.at(),
            kind,
        })
    }

    /// Reads what a pointer leads to. Here the bare word `null` is a null pointer.
    pub fn read_target(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let mut spec = Self::read(node, names)?;
        if is_null(node) {
            spec.kind = ArgumentKind::NullPointer;
        }
        Ok(spec)
    }

    /// Reads an entry of `buffers`.
    pub fn read_buffer(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let spec = Self::read(node, names)?;
        match spec.kind {
            ArgumentKind::Buffer(_) => Ok(spec),
            _ => Err(node.error("an entry of `buffers` needs a `name`, a `type` and a `length`")),
        }
    }

    /// Reads the contents of a module's variable. They are always a buffer, and `value` is a short way to fill it.
    pub fn read_constant(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let mut spec = Self::read(node, names)?;
        let buffer = match spec.kind {
            ArgumentKind::Buffer(buffer) => buffer,
            ArgumentKind::Values { element, values } => {
                Box::new(BufferSpec::of_values(element, values))
            }
            _ => {
                return Err(node
                    .error("a constant needs a `type`, and a `value` or a `length` and a `fill`"));
            }
        };
        spec.kind = ArgumentKind::Buffer(buffer);
        Ok(spec)
    }

    pub fn is_reference(&self) -> bool {
        matches!(self.kind, ArgumentKind::Reference)
    }

    /// Finds the description of the buffer `name`, be it this argument or one inside it.
    pub fn find_buffer(&self, name: &str) -> Option<&Self> {
        match &self.kind {
            ArgumentKind::Buffer(_) if self.name == name => Some(self),
            ArgumentKind::Buffer(buffer) => buffer
                .slots
                .iter()
                .find_map(|slot| slot.target().find_buffer(name)),
            ArgumentKind::Pointer { target, .. } => target.find_buffer(name),
            ArgumentKind::Struct { fields, .. } => {
                fields.iter().find_map(|field| field.find_buffer(name))
            }
            ArgumentKind::TensorMap { map, .. } => map.buffer.find_buffer(name),
            _ => None,
        }
    }
}

fn read_tensor_map(map: Node<'_>, fields: &Fields<'_>, names: &mut Names) -> Result<ArgumentKind> {
    fields.forbid(
        &[&["type", "value", "fields"], BUFFER_KEYS, POINTING_KEYS].concat(),
        "beside `tensor_map`, whose `buffer` describes the data",
    )?;
    Ok(ArgumentKind::TensorMap {
        map: Box::new(TensorMapSpec::read(
            &map.fields(&[TENSOR_MAP_KEYS])?,
            names,
        )?),
        align: Expression::read_optional(fields, "align", names)?,
    })
}

fn read_pointer(target: Node<'_>, fields: &Fields<'_>, names: &mut Names) -> Result<ArgumentKind> {
    fields.forbid(
        &[&["align"], BUFFER_KEYS].concat(),
        "beside `buffer`, which describes the data",
    )?;
    Ok(ArgumentKind::Pointer {
        target: Box::new(ArgumentSpec::read(target, names)?),
        offset: Expression::read_optional(fields, "offset", names)?,
        element: fields.optional("type", |_| read_type(fields, names))?,
    })
}

fn is_null(node: Node<'_>) -> bool {
    let word = node.as_text().unwrap_or_default().to_lowercase();
    word == "null" || word == "nullptr"
}

fn read_struct(fields: &Fields<'_>, names: &mut Names) -> Result<ArgumentKind> {
    fields.forbid(
        &[&["type", "value"], BUFFER_KEYS, POINTING_KEYS].concat(),
        "for a struct",
    )?;

    let members = fields.list("fields", MAX_FIELDS, |node| ArgumentSpec::read(node, names))?;
    if members.is_empty() {
        return Err(fields.table.error("a struct needs a field"));
    }
    Ok(ArgumentKind::Struct {
        fields: members,
        align: Expression::read_optional(fields, "align", names)?,
    })
}

fn read_scalar(value: Node<'_>, fields: &Fields<'_>, names: &mut Names) -> Result<ArgumentKind> {
    let other_keys = [&["align"], BUFFER_KEYS, POINTING_KEYS].concat();
    fields.forbid(
        &other_keys,
        "beside `value`: a scalar has `value`, a buffer `length`",
    )?;

    if is_null(value) {
        return Ok(ArgumentKind::NullPointer);
    }
    Ok(ArgumentKind::Values {
        element: read_type(fields, names)?,
        values: read_values(value, names)?,
    })
}

/// A type that is the same for every cell is checked here, and any other when a cell is resolved.
pub(super) fn read_type(fields: &Fields<'_>, names: &mut Names) -> Result<Template> {
    let node = fields.require("type")?;
    let template = Template::read(node, names)?;
    if let Some(name) = template.fixed() {
        ValueType::parse(name).map_err(|message| node.error(message))?;
    }
    Ok(template)
}

pub(super) fn read_values(node: Node<'_>, names: &mut Names) -> Result<Vec<Expression>> {
    let items = node.items_up_to(MAX_LISTED_VALUES)?;
    if items.is_empty() {
        return Err(node.error(format!("`{}` is empty", node.key)));
    }
    items
        .into_iter()
        .map(|item| Expression::read_element(item, names))
        .collect()
}
