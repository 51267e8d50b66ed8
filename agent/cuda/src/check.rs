//! Verifies a launch's outputs without copying them off the device.

use warpfleet_model::{Buffer, Check, Fill, bits_from};

use crate::buffers::Pool;
use crate::driver::{Result, Span, Stream};
use crate::prepared::PreparedLaunch;

/// Device copies of what the launch's output buffers should hold.
pub struct ExpectedOutputs<'a> {
    check: &'a Check,
    outputs: Vec<ExpectedOutput>,
}

struct ExpectedOutput {
    /// An index into the launch's buffers.
    buffer_index: usize,
    contents: Span,
}

impl<'a> ExpectedOutputs<'a> {
    /// Runs the reference on fresh buffers and keeps what it wrote. Outputs whose contents are known
    /// beforehand are uploaded.
    pub fn compute(
        check: &'a Check,
        prepared: &PreparedLaunch<'_>,
        pool: &mut Pool,
    ) -> Result<Self> {
        if !check.outputs.is_empty() {
            let reference = prepared.kernels(&check.reference)?;
            prepared.initialise_memory()?;
            prepared.run_once(&reference, "the reference")?;
        }

        let mut outputs = Vec::new();
        for &buffer_index in &check.outputs {
            let buffer = &prepared.launch.buffers[buffer_index];
            let contents = allocate_expected(pool, buffer)?;
            prepared
                .stream
                .copy(prepared.span(buffer_index), contents)?;
            outputs.push(ExpectedOutput {
                buffer_index,
                contents,
            });
        }

        for expected in &check.expected {
            let buffer_index = expected.buffer;
            let buffer = &prepared.launch.buffers[buffer_index];
            let contents = allocate_expected(pool, buffer)?;
            let bytes = expected.bytes(buffer, prepared.blobs)?;
            prepared.stream.upload(bytes, contents)?;
            outputs.push(ExpectedOutput {
                buffer_index,
                contents,
            });
        }
        Ok(Self { check, outputs })
    }

    /// Compares the outputs. The timed calls must have run exactly once on fresh buffers.
    pub fn verify(&self, prepared: &PreparedLaunch<'_>) -> Result<()> {
        let tolerance = self.check.tolerance;
        for output in &self.outputs {
            let buffer = &prepared.launch.buffers[output.buffer_index];
            let actual = prepared.span(output.buffer_index);
            let expected = output.contents;
            let verdict = prepared
                .support
                .compare(buffer, actual, expected, tolerance)?;

            if verdict.wrong_count > 0 {
                let index = verdict.first_wrong_index;
                let actual_bits = download_element(prepared.stream, buffer, actual, index)?;
                let expected_bits = download_element(prepared.stream, buffer, expected, index)?;
                return Err(Check::wrong_output(
                    buffer,
                    verdict.wrong_count,
                    index,
                    actual_bits,
                    expected_bits,
                ));
            }
            if buffer.fill == Fill::Poison && !verdict.is_any_expected_written {
                return Err(Check::never_written(buffer));
            }
        }
        Ok(())
    }
}

fn allocate_expected(pool: &mut Pool, buffer: &Buffer) -> Result<Span> {
    pool.allocate(buffer.bytes(), &format!("the expected `{}`", buffer.name))
}

/// Returns the bits of one element of `span`, which has the layout of `buffer`.
fn download_element(stream: Stream, buffer: &Buffer, span: Span, index: u64) -> Result<u64> {
    let size = buffer.element.bytes();
    let bytes = stream.download(span.part(index as usize * size, size))?;
    Ok(bits_from(&bytes))
}
