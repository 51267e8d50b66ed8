//! Verifies a launch's outputs without taking them off the device.

use warpfleet_model::{Check, Fill};

use crate::buffers::Pool;
use crate::driver::{Result, Span};
use crate::session::Prepared;

/// What the outputs should hold: each buffer's index, and a span with its right contents.
pub struct Answers<'a> {
    check: &'a Check,
    spans: Vec<(usize, Span)>,
}

impl<'a> Answers<'a> {
    /// Runs the reference on fresh buffers and keeps what it wrote.
    pub fn work_out(check: &'a Check, prepared: &Prepared<'_>, pool: &mut Pool) -> Result<Self> {
        let mut spans = Vec::new();
        let mut room_for = |index: usize| {
            let buffer = &prepared.launch.buffers[index];
            let span = pool.take(buffer.bytes(), &format!("the expected `{}`", buffer.name))?;
            spans.push((index, span));
            Ok::<_, warpfleet_model::Reason>((buffer, span))
        };
        if !check.outputs.is_empty() {
            prepared.run_afresh(&prepared.kernels(&check.reference)?, "the reference")?;
        }
        for &index in &check.outputs {
            prepared
                .stream
                .copy(prepared.span(index), room_for(index)?.1)?;
        }
        for expected in &check.expected {
            let (buffer, span) = room_for(expected.buffer)?;
            prepared
                .stream
                .upload(expected.bytes(buffer, prepared.blobs)?, span)?;
        }
        Ok(Self { check, spans })
    }

    /// After one run of the timed calls on fresh buffers.
    pub fn verify(&self, prepared: &Prepared<'_>) -> Result<()> {
        for &(index, expected) in &self.spans {
            let (buffer, actual) = (&prepared.launch.buffers[index], prepared.span(index));
            let verdict =
                prepared
                    .support
                    .compare(buffer, actual, expected, self.check.tolerance)?;
            if verdict.wrong > 0 {
                let (first, size) = (verdict.first_wrong_index, buffer.element.bytes());
                let bits = |span: Span| {
                    let bytes = prepared
                        .stream
                        .download(span.part(first as usize * size, size));
                    bytes.map(|bytes| warpfleet_model::bits_from(&bytes))
                };
                return Err(Check::wrong_output(
                    buffer,
                    verdict.wrong,
                    first,
                    bits(actual)?,
                    bits(expected)?,
                ));
            }
            if buffer.fill == Fill::Poison && !verdict.is_any_expected_written {
                return Err(Check::never_written(buffer));
            }
        }
        Ok(())
    }
}
