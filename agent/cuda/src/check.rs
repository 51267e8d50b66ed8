//! Verifies a launch's outputs without copying them off the device.

use warpfleet_model::{Buffer, Check, Fill, Part, Tolerance, bits_from};

use crate::buffers::Pool;
use crate::driver::{Result, Span, Stream};
use crate::prepared::PreparedLaunch;

/// Device copies of what the launch's output buffers should hold.
pub struct ExpectedOutputs {
    outputs: Vec<ExpectedOutput>,
}

struct ExpectedOutput {
    /// The compared range, described as a buffer of its own.
    buffer: Buffer,
    tolerance: Tolerance,
    actual: Span,
    expected: Span,
}

impl ExpectedOutput {
    /// Allocates room for the expected contents of a part of the launch's buffer with this index.
    fn allocate(
        index: usize,
        part: Part,
        prepared: &PreparedLaunch<'_>,
        pool: &mut Pool,
    ) -> Result<Self> {
        let buffer = part.as_buffer(&prepared.launch.buffers[index]);
        Ok(Self {
            tolerance: part.tolerance,
            actual: prepared
                .span(index)
                .part(part.at_byte as usize, part.bytes() as usize),
            expected: pool.allocate(part.bytes(), &format!("the expected `{}`", buffer.name))?,
            buffer,
        })
    }
}

impl ExpectedOutputs {
    /// Runs the reference on fresh buffers and keeps what it wrote. Outputs whose contents are known
    /// beforehand are uploaded.
    pub fn compute(check: &Check, prepared: &PreparedLaunch<'_>, pool: &mut Pool) -> Result<Self> {
        if !check.outputs.is_empty() {
            let reference = prepared.kernels(&check.reference)?;
            prepared.initialise_memory()?;
            prepared.run_once(&reference, "the reference")?;
        }

        let buffers = &prepared.launch.buffers;
        let mut outputs = Vec::new();
        for &index in &check.outputs {
            let output =
                ExpectedOutput::allocate(index, check.whole(&buffers[index]), prepared, pool)?;
            prepared.stream.copy(output.actual, output.expected)?;
            outputs.push(output);
        }

        for known in &check.expected {
            let part = known.part.unwrap_or(check.whole(&buffers[known.buffer]));
            let output = ExpectedOutput::allocate(known.buffer, part, prepared, pool)?;
            let bytes = output.buffer.data(known.data, prepared.blobs)?;
            prepared.stream.upload(bytes, output.expected)?;
            for patch in prepared
                .patches(known.buffer)?
                .iter()
                .filter_map(|patch| patch.within(part))
            {
                prepared.write_patch(&patch, output.expected)?;
            }
            outputs.push(output);
        }
        Ok(Self { outputs })
    }

    /// Compares the outputs. The timed calls must have run exactly once on fresh buffers.
    pub fn verify(&self, prepared: &PreparedLaunch<'_>) -> Result<()> {
        for output in &self.outputs {
            let ExpectedOutput {
                ref buffer,
                tolerance,
                actual,
                expected,
            } = *output;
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

/// Returns the bits of one element of `span`, which has the layout of `buffer`.
fn download_element(stream: Stream, buffer: &Buffer, span: Span, index: u64) -> Result<u64> {
    let size = buffer.element.bytes();
    let bytes = stream.download(span.part(index as usize * size, size))?;
    Ok(bits_from(&bytes))
}
