//! Resolves a cell's check: which buffers are compared, and with what.

use std::collections::BTreeSet;

use warpfleet_model::{Call, Check, Expected, Part, Tolerance};
use warpfleet_wording::not_among;

use super::Resolver;
use crate::benchmark::{ArgumentKind, CheckSpec, ExpectedSpec};
use crate::error::{Location, Result};
use crate::expression::Expression;

impl Resolver<'_> {
    /// All calls and buffers must have been resolved already.
    pub(super) fn check(&self, spec: &CheckSpec, reference: Vec<Call>) -> Result<Check> {
        let timed_buffers = self.launch.buffers_reached_by(&self.launch.timed);
        let tolerance = Tolerance {
            absolute: self.tolerance(spec.absolute.as_ref(), 0.0)?,
            relative: self.tolerance(spec.relative.as_ref(), 0.0)?,
        };

        let mut expected = Vec::new();
        for named in &spec.expected {
            let index = self.checked_buffer(&named.buffer, &timed_buffers, &named.path.at)?;
            expected.push(self.expected(named, index, tolerance)?);
        }

        let mut outputs = Vec::new();
        for output in &spec.outputs {
            outputs.push(self.checked_buffer(&output.buffer, &timed_buffers, &output.at)?);
        }
        if outputs.is_empty() && !reference.is_empty() {
            outputs.extend(
                self.launch
                    .buffers_reached_by(&reference)
                    .intersection(&timed_buffers),
            );
            // Every call can reach the variables, so having them in common shows nothing.
            outputs.retain(|&index| !self.launch.buffers[index].is_symbol);
        }
        if outputs.is_empty() && !reference.is_empty() {
            return Err(spec
                .at
                .error("the reference and the timed calls have no buffer in common"));
        }

        Ok(Check {
            reference,
            outputs,
            expected,
            tolerance,
        })
    }

    fn expected(
        &self,
        spec: &ExpectedSpec,
        index: usize,
        tolerance: Tolerance,
    ) -> Result<Expected> {
        let buffer = &self.launch.buffers[index];
        let Some(part_spec) = &spec.part else {
            let file = self.data_file(&spec.path, buffer.element, Some(buffer.length))?;
            return Ok(Expected {
                buffer: index,
                data: file.blob,
                part: None,
            });
        };

        let element = match &part_spec.element {
            Some(template) => self.value_type(template)?.element,
            None => buffer.element,
        };
        let file = self.data_file(&spec.path, element, None)?;
        let part = Part {
            at_byte: self.bytes_into(index, part_spec.offset.as_ref())?,
            element,
            length: file.length,
            tolerance: Tolerance {
                absolute: self.tolerance(part_spec.absolute.as_ref(), tolerance.absolute)?,
                relative: self.tolerance(part_spec.relative.as_ref(), tolerance.relative)?,
            },
        };
        if !part.fits_in(buffer) {
            return Err(spec.path.at.error(format!(
                "{} elements of {element} from byte {} on do not fit into `{}`, which has {} bytes, or are misaligned",
                part.length, part.at_byte, buffer.name, buffer.bytes()
            )));
        }
        Ok(Expected {
            buffer: index,
            data: file.blob,
            part: Some(part),
        })
    }

    /// Converts an offset in the buffer's items to bytes.
    fn bytes_into(&self, index: usize, offset: Option<&Expression>) -> Result<u64> {
        let (Some(offset), ArgumentKind::Buffer(spec)) = (offset, &self.buffer_specs[index].kind)
        else {
            return Ok(0);
        };
        let items = offset.integer_in(self.scope, "`offset`", 0..=u64::MAX)?;
        Ok(items.saturating_mul(self.item_type(spec)?.bytes() as u64))
    }

    /// The index of a buffer that the check names.
    fn checked_buffer(
        &self,
        name: &str,
        timed_buffers: &BTreeSet<usize>,
        at: &Location,
    ) -> Result<usize> {
        let Some(index) = self.find_buffer(name) else {
            let known = self.launch.buffers.iter().map(|buffer| &buffer.name);
            return Err(at.error(not_among("buffer", name, known)));
        };
        if !timed_buffers.contains(&index) {
            return Err(at.error(format!(
                "no timed call gets `{name}`, so checking it would verify nothing"
            )));
        }
        Ok(index)
    }

    fn tolerance(&self, expression: Option<&Expression>, default: f64) -> Result<f64> {
        match expression {
            Some(expression) => expression.non_negative(self.scope, "tolerance"),
            None => Ok(default),
        }
    }
}
