//! Reads the description of a buffer: its size, its fill, and the pointers and tensor maps that it holds.

use warpfleet_model::{Pointer, has_extension};
use warpfleet_wording::closest;

use super::argument::{ArgumentSpec, read_type, read_values};
use super::tensor_map::{TENSOR_MAP_KEYS, TensorMapSpec};
use crate::document::{Fields, Node};
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Template};

pub(super) const BUFFER_KEYS: &[&str] = &[
    "length",
    "fill",
    "min",
    "max",
    "mean",
    "deviation",
    "seed",
    "refill",
    "pointers",
    "tensor_maps",
];
/// The keys of an entry of `pointers` that has no name.
pub(crate) const POINTER_KEYS: &[&str] = &["buffer", "offset", "at", "count"];
/// An entry of `tensor_maps` has this key besides those of a map.
pub(crate) const PLACE_KEYS: &[&str] = &["at"];

#[derive(Clone, Debug)]
pub(crate) struct BufferSpec {
    /// It may be absent if the buffer holds pointers or tensor maps. The buffer then consists of 64-bit words.
    pub element: Option<Template>,
    /// It may be absent if the fill is a file or a list, or if there are slots. Those then give the length.
    pub length: Option<Expression>,
    pub fill: FillSpec,
    pub refill: bool,
    /// The argument points this many items into the buffer.
    pub offset: Option<Expression>,
    pub slots: Vec<SlotSpec>,
}

#[derive(Clone, Debug)]
pub(crate) enum FillSpec {
    /// The file gives no fill, so the buffer is an output.
    Poison,
    Zero,
    Index,
    Random(RandomSpec),
    Normal(NormalSpec),
    File(Template),
    Cycle(Vec<Expression>),
    /// A constant, or an expression of the element's index.
    Formula(Expression),
}

#[derive(Clone, Debug)]
pub(crate) struct RandomSpec {
    pub min: Option<Expression>,
    pub max: Option<Expression>,
    pub seed: Option<Expression>,
}

#[derive(Clone, Debug)]
pub(crate) struct NormalSpec {
    pub at: Location,
    pub mean: Option<Expression>,
    pub deviation: Option<Expression>,
    pub seed: Option<Expression>,
}

/// One entry of `pointers` or `tensor_maps`.
#[derive(Clone, Debug)]
pub(crate) struct SlotSpec {
    pub at: Location,
    /// Where in the buffer the entry goes. By default it follows the entry before it.
    pub at_byte: Option<Expression>,
    /// The entry is repeated this often, and `i` counts the repetitions.
    pub count: Option<Expression>,
    pub contents: SlotContents,
}

#[derive(Clone, Debug)]
pub(crate) enum SlotContents {
    Pointer {
        target: Box<ArgumentSpec>,
        offset: Option<Expression>,
    },
    TensorMap(Box<TensorMapSpec>),
}

impl BufferSpec {
    pub(super) fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        fields.forbid(&["align"], "for a buffer")?;

        let limit = Pointer::MAX_IN_BUFFERS;
        let mut slots = fields.list("pointers", limit, |node| {
            SlotSpec::read_pointer(node, names)
        })?;
        slots.extend(fields.list("tensor_maps", limit, |node| {
            SlotSpec::read_tensor_map(node, names)
        })?);

        let fill = FillSpec::read(fields, names)?;
        let length = Expression::read_optional(fields, "length", names)?;
        let fill_gives_length = matches!(fill, FillSpec::File(_) | FillSpec::Cycle(_));
        if length.is_none() && !fill_gives_length && slots.is_empty() {
            return Err(fields
                .table
                .error("an argument needs `value` (a scalar) or `length` (a buffer)"));
        }

        let needs_type = slots.is_empty() || fields.has("type") || fields.has("fill");
        Ok(Self {
            refill: fields.optional("refill", Node::flag)?.unwrap_or(false),
            element: needs_type.then(|| read_type(fields, names)).transpose()?,
            offset: Expression::read_optional(fields, "offset", names)?,
            length,
            fill,
            slots,
        })
    }

    /// A buffer that holds just these values.
    pub(super) fn of_values(element: Template, values: Vec<Expression>) -> Self {
        Self {
            element: Some(element),
            length: None,
            fill: FillSpec::Cycle(values),
            refill: false,
            offset: None,
            slots: Vec::new(),
        }
    }
}

impl SlotSpec {
    /// An entry is an argument, or a table with `POINTER_KEYS`.
    fn read_pointer(node: Node<'_>, names: &mut Names) -> Result<Self> {
        if !node.is_table() || node.has_key("name") {
            return Ok(Self {
                at: node.at(),
                at_byte: None,
                count: None,
                contents: SlotContents::Pointer {
                    target: Box::new(ArgumentSpec::read_target(node, names)?),
                    offset: None,
                },
            });
        }

        let fields = node.fields(&[POINTER_KEYS])?;
        let target = Box::new(ArgumentSpec::read_target(fields.require("buffer")?, names)?);
        let offset = with_index(names, |names| {
            Expression::read_optional(&fields, "offset", names)
        })?;
        Ok(Self {
            at: node.at(),
            at_byte: with_index(names, |names| {
                Expression::read_optional(&fields, "at", names)
            })?,
            count: Expression::read_optional(&fields, "count", names)?,
            contents: SlotContents::Pointer { target, offset },
        })
    }

    fn read_tensor_map(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let fields = node.fields(&[TENSOR_MAP_KEYS, PLACE_KEYS])?;
        Ok(Self {
            at: node.at(),
            at_byte: Expression::read_optional(&fields, "at", names)?,
            count: None,
            contents: SlotContents::TensorMap(Box::new(TensorMapSpec::read(&fields, names)?)),
        })
    }

    /// What the pointer or the map leads to.
    pub fn target(&self) -> &ArgumentSpec {
        match &self.contents {
            SlotContents::Pointer { target, .. } => target,
            SlotContents::TensorMap(map) => &map.buffer,
        }
    }
}

/// Lets `read` parse expressions of `i`.
fn with_index<T>(names: &mut Names, read: impl FnOnce(&mut Names) -> T) -> T {
    names.has_index = true;
    let result = read(names);
    names.has_index = false;
    result
}

impl FillSpec {
    fn read(fields: &Fields<'_>, names: &mut Names) -> Result<Self> {
        let node = fields.get("fill");
        let word = node
            .and_then(Node::as_text)
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        // An axis may be called `normal`, and then stands for its value.
        let is_normal = word == "normal" && !names.is_defined(&word);
        if word != "random" {
            fields.forbid(&["min", "max"], "unless the fill is \"random\"")?;
        }
        if !is_normal {
            fields.forbid(&["mean", "deviation"], "unless the fill is \"normal\"")?;
        }
        if word != "random" && !is_normal {
            fields.forbid(&["seed"], "unless the fill is \"random\" or \"normal\"")?;
        }

        let Some(node) = node else {
            return Ok(Self::Poison);
        };
        match word.as_str() {
            "zero" => Ok(Self::Zero),
            "index" => Ok(Self::Index),
            "random" => Ok(Self::Random(RandomSpec {
                min: Expression::read_optional(fields, "min", names)?,
                max: Expression::read_optional(fields, "max", names)?,
                seed: Expression::read_optional(fields, "seed", names)?,
            })),
            _ if is_normal => Ok(Self::Normal(NormalSpec {
                at: node.at(),
                mean: Expression::read_optional(fields, "mean", names)?,
                deviation: Expression::read_optional(fields, "deviation", names)?,
                seed: Expression::read_optional(fields, "seed", names)?,
            })),
            _ if has_extension(&word, "npy") => Template::read(node, names).map(Self::File),
            _ if node.is_list() => read_values(node, names).map(Self::Cycle),
            _ => Self::read_formula(node, &word, names),
        }
    }

    fn read_formula(node: Node<'_>, word: &str, names: &mut Names) -> Result<Self> {
        let error = match with_index(names, |names| Expression::read_element(node, names)) {
            Ok(expression) => return Ok(Self::Formula(expression)),
            Err(error) => error,
        };
        if let Some(fill) = closest(word, &["zero", "index", "random", "normal"]) {
            return Err(node.error(format!("unknown fill `{word}`; did you mean `{fill}`?")));
        }
        Err(node.error(format!(
            "a fill is zero, index, random, normal, a .npy file, a list or an expression of `i`: {}",
            error.message
        )))
    }
}
