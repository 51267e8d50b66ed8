//! Reads `[check]`, which says how a benchmark's output is verified.

use super::argument::MAX_ARGUMENTS;
use super::call::{CALL_KEYS, CallSpec, PartialCall};
use crate::document::Node;
use crate::error::{Location, Result};
use crate::expression::{Expression, Names, Template};

/// A check has these keys besides those of its reference call.
pub(crate) const CHECK_KEYS: &[&str] = &["calls", "outputs", "expected", "absolute", "relative"];

#[derive(Debug)]
pub(crate) struct CheckSpec {
    pub at: Location,
    pub reference: Vec<CallSpec>,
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
}

impl CheckSpec {
    /// The reference inherits from `defaults`.
    pub(super) fn read(node: Node<'_>, defaults: &PartialCall, names: &mut Names) -> Result<Self> {
        let fields = node.fields(&[CALL_KEYS, CHECK_KEYS])?;
        let mut expected = Vec::new();
        for entry in fields.entries_of("expected", MAX_ARGUMENTS)? {
            expected.push(ExpectedSpec {
                buffer: entry.key.into(),
                path: Template::read(entry, names)?,
            });
        }

        let has_reference = fields.has("kernel") || fields.has("calls") || fields.has("source");
        let reference = if has_reference {
            let call = PartialCall::read(&fields, names)?.inheriting_from(defaults);
            call.into_calls(node, fields.get("calls"), names)?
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
            outputs: fields.list("outputs", MAX_ARGUMENTS, OutputSpec::read)?,
            expected,
            absolute: Expression::read_optional(&fields, "absolute", names)?,
            relative: Expression::read_optional(&fields, "relative", names)?,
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
