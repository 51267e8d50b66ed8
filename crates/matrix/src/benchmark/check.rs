//! Reads `[check]`, which says how a benchmark's output is verified.

use super::argument::{MAX_ARGUMENTS, read_type};
use super::call::{CALL_KEYS, PartialCall};
use super::steps::{PartialLoop, STEP_KEYS, Step, read_body};
use crate::document::Node;
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Template};

/// A check has these keys besides those of its reference call.
pub(crate) const CHECK_KEYS: &[&str] = &["outputs", "expected", "absolute", "relative"];
/// The keys of an entry of `expected` that covers a part of its buffer.
pub(crate) const PART_KEYS: &[&str] = &["file", "offset", "type", "absolute", "relative"];

#[derive(Debug)]
pub(crate) struct CheckSpec {
    pub at: Location,
    pub reference: Vec<Step>,
    /// If the file names none, every buffer that both the timed calls and the reference get is compared.
    pub outputs: Vec<OutputSpec>,
    pub expected: Vec<ExpectedSpec>,
    pub absolute: Option<Expression>,
    pub relative: Option<Expression>,
}

/// A buffer that is compared with what the reference writes.
#[derive(Debug)]
pub(crate) struct OutputSpec {
    pub buffer: String,
    pub at: Location,
}

/// A buffer that is compared with a `.npy` file.
#[derive(Debug)]
pub(crate) struct ExpectedSpec {
    pub buffer: String,
    pub path: Template,
    /// Without this, the file covers the whole buffer.
    pub part: Option<PartSpec>,
}

/// What is left out is the buffer's or the check's. The file gives the length.
#[derive(Debug)]
pub(crate) struct PartSpec {
    pub offset: Option<Expression>,
    pub element: Option<Template>,
    pub absolute: Option<Expression>,
    pub relative: Option<Expression>,
}

impl CheckSpec {
    /// The reference inherits from `defaults` and `default_loop`.
    pub(super) fn read(
        node: Node<'_>,
        defaults: &PartialCall,
        default_loop: &PartialLoop,
        names: &mut Names,
    ) -> Result<Self> {
        let fields = node.fields(&[CALL_KEYS, STEP_KEYS, CHECK_KEYS])?;
        let mut expected = Vec::new();
        for entry in fields.entries_of("expected", MAX_ARGUMENTS)? {
            for item in entry.items_up_to(MAX_ARGUMENTS)? {
                expected.push(ExpectedSpec::read(item, names)?);
            }
        }

        let has_reference = fields.has("kernel") || fields.has("calls") || fields.has("source");
        let reference = if has_reference {
            let call = PartialCall::read(&fields, names)?.inheriting_from(defaults);
            let body = read_body(call, node, fields.get("calls"), names)?;
            PartialLoop::read(&fields, names)?
                .inheriting_from(default_loop)
                .around(body, node)?
        } else if expected.is_empty() {
            return Err(node.error("a check needs a reference `kernel`, or `expected` files"));
        } else {
            fields.forbid(
                &[CALL_KEYS, STEP_KEYS, &["outputs"]].concat(),
                "without a reference `kernel`",
            )?;
            Vec::new()
        };

        Ok(Self {
            at: node.at(),
            reference,
            outputs: fields.list("outputs", MAX_ARGUMENTS, OutputSpec::read)?,
            expected,
            absolute: Expression::read_optional(&fields, "absolute", names)?,
            relative: Expression::read_optional(&fields, "relative", names)?,
        })
    }
}

impl ExpectedSpec {
    fn read(node: Node<'_>, names: &mut Names) -> Result<Self> {
        let buffer = node.key.into();
        if !node.is_table() {
            return Ok(Self {
                buffer,
                path: Template::read(node, names)?,
                part: None,
            });
        }

        let fields = node.fields(&[PART_KEYS])?;
        Ok(Self {
            buffer,
            path: Template::read(fields.require("file")?, names)?,
            part: Some(PartSpec {
                offset: Expression::read_optional(&fields, "offset", names)?,
                element: fields.optional("type", |_| read_type(&fields, names))?,
                absolute: Expression::read_optional(&fields, "absolute", names)?,
                relative: Expression::read_optional(&fields, "relative", names)?,
            }),
        })
    }
}

impl OutputSpec {
    fn read(node: Node<'_>) -> Result<Self> {
        Ok(Self {
            buffer: node.name()?,
            at: node.at(),
        })
    }
}
