//! Reads the description of a tensor map.

use warpfleet_model::TensorMap;
use warpfleet_wording::not_among;

use super::argument::{ArgumentSpec, read_type};
use crate::document::{Fields, Node};
use crate::error::Result;
use crate::expression::{Expression, Names, Template};

pub(crate) const TENSOR_MAP_KEYS: &[&str] = &[
    "buffer",
    "offset",
    "type",
    "shape",
    "strides",
    "box",
    "element_strides",
    "swizzle",
    "out_of_bounds",
    "l2_promotion",
];

#[derive(Clone, Debug)]
pub(crate) struct TensorMapSpec {
    pub buffer: ArgumentSpec,
    /// The tensor starts this many of the buffer's items after where `buffer` points.
    pub offset: Option<Expression>,
    /// Without it, the map has the buffer's type.
    pub element: Option<Template>,
    pub shape: Vec<Expression>,
    /// Without them, the tensor is dense.
    pub strides: Option<Vec<Expression>>,
    pub box_shape: Vec<Expression>,
    pub element_strides: Option<Vec<Expression>>,
    pub swizzle: ByteCount,
    pub fills_with_nan: bool,
    pub l2_promotion: ByteCount,
}

/// A number of bytes that may be spelt as the driver's names are, such as `none` and `128B`.
#[derive(Clone, Debug)]
pub(crate) enum ByteCount {
    Named(u32),
    Computed(Expression),
}

impl TensorMapSpec {
    pub fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let element = if fields.has("type") {
            Some(read_type(fields, names)?)
        } else {
            None
        };
        Ok(Self {
            buffer: ArgumentSpec::read(fields.require("buffer")?, names)?,
            offset: Expression::read_optional(fields, "offset", names)?,
            element,
            shape: read_sides(fields.require("shape")?, names)?,
            strides: fields.optional("strides", |node| read_sides(node, names))?,
            box_shape: read_sides(fields.require("box")?, names)?,
            element_strides: fields.optional("element_strides", |node| read_sides(node, names))?,
            swizzle: ByteCount::read(fields, "swizzle", names)?,
            fills_with_nan: fields.optional("out_of_bounds", is_nan)?.unwrap_or(false),
            l2_promotion: ByteCount::read(fields, "l2_promotion", names)?,
        })
    }
}

fn read_sides(node: Node<'_>, names: &mut Names) -> Result<Vec<Expression>> {
    node.items_up_to(TensorMap::MAX_DIMENSIONS)?
        .into_iter()
        .map(|side| Expression::read(side, names))
        .collect()
}

fn is_nan(node: Node<'_>) -> Result<bool> {
    match node.text()?.trim().to_lowercase().as_str() {
        "zero" => Ok(false),
        "nan" => Ok(true),
        other => Err(node.error(not_among("value out of bounds", other, ["zero", "nan"]))),
    }
}

impl ByteCount {
    fn read(fields: &Fields<'_>, key: &str, names: &mut Names) -> Result<Self> {
        let Some(node) = fields.get(key) else {
            return Ok(Self::Named(0));
        };
        match node.as_text().and_then(Self::parse_name) {
            Some(bytes) => Ok(Self::Named(bytes)),
            None => Expression::read(node, names).map(Self::Computed),
        }
    }

    pub fn parse_name(name: &str) -> Option<u32> {
        match name.trim().to_lowercase().as_str() {
            "none" => Some(0),
            other => other.strip_suffix('b')?.trim_end().parse().ok(),
        }
    }
}
