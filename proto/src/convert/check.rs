//! Checks on the wire.

use warpfleet_model::{Check, Expected, Part, Tolerance};

use super::buffer::element_type;
use super::launch::{indices_from_wire, indices_to_wire};
use super::{Malformed, blob_id, convert_all, ensure};
use crate::v1;

impl From<&Check> for v1::Check {
    fn from(check: &Check) -> Self {
        Self {
            reference: check.reference.iter().map(Into::into).collect(),
            outputs: indices_to_wire(&check.outputs),
            expected: check.expected.iter().map(Into::into).collect(),
            absolute_tolerance: check.tolerance.absolute,
            relative_tolerance: check.tolerance.relative,
        }
    }
}

impl TryFrom<v1::Check> for Check {
    type Error = Malformed;

    fn try_from(wire: v1::Check) -> Result<Self, Malformed> {
        ensure(
            !wire.outputs.is_empty() || !wire.expected.is_empty(),
            "the check has no output",
        )?;
        Ok(Self {
            expected: convert_all(wire.expected)?,
            reference: convert_all(wire.reference)?,
            outputs: indices_from_wire(&wire.outputs),
            tolerance: Tolerance {
                absolute: wire.absolute_tolerance,
                relative: wire.relative_tolerance,
            },
        })
    }
}

impl From<&Expected> for v1::check::Expected {
    fn from(expected: &Expected) -> Self {
        Self {
            buffer: expected.buffer as u32,
            data_blob: expected.data.0.into(),
            part: expected.part.map(Into::into),
        }
    }
}

impl TryFrom<v1::check::Expected> for Expected {
    type Error = Malformed;

    fn try_from(wire: v1::check::Expected) -> Result<Self, Malformed> {
        Ok(Self {
            buffer: wire.buffer as usize,
            data: blob_id(&wire.data_blob)?,
            part: wire.part.map(TryInto::try_into).transpose()?,
        })
    }
}

impl From<Part> for v1::check::Part {
    fn from(part: Part) -> Self {
        Self {
            at_byte: part.at_byte,
            element: part.element.to_string(),
            length: part.length,
            absolute_tolerance: part.tolerance.absolute,
            relative_tolerance: part.tolerance.relative,
        }
    }
}

impl TryFrom<v1::check::Part> for Part {
    type Error = Malformed;

    fn try_from(wire: v1::check::Part) -> Result<Self, Malformed> {
        Ok(Self {
            at_byte: wire.at_byte,
            element: element_type(&wire.element)?,
            length: wire.length,
            tolerance: Tolerance {
                absolute: wire.absolute_tolerance,
                relative: wire.relative_tolerance,
            },
        })
    }
}
