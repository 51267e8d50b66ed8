//! Gives a launch its modules and device memory, and runs its calls outside of the timed samples.

use std::time::{Duration, Instant};

use warpfleet_model::{Blobs, Buffer, Call, Device, Launch, Patch, Reason, ReasonCode};

use crate::buffers::Pool;
use crate::driver::{Result, Span, Stream, encode_tensor_map};
use crate::kernel::{self, Kernel};
use crate::modules::LaunchModules;
use crate::sampler::Refill;
use crate::support::Support;
use crate::wait::{OWN_WORK_LIMIT, wait_until_idle};

/// A launch whose modules are loaded and whose buffers have device memory.
pub struct PreparedLaunch<'a> {
    pub launch: &'a Launch,
    pub blobs: &'a Blobs,
    pub stream: Stream,
    pub support: &'a Support,
    pub device: &'a Device,
    pub modules: LaunchModules,
    /// The result of `place_buffers`.
    pub buffer_spans: Vec<Vec<Span>>,
}

impl PreparedLaunch<'_> {
    pub fn span(&self, buffer_index: usize) -> Span {
        self.buffer_spans[buffer_index][0]
    }

    fn addresses(&self) -> Vec<u64> {
        self.buffer_spans
            .iter()
            .map(|spans| spans[0].address)
            .collect()
    }

    pub fn kernels(&self, calls: &[Call]) -> Result<Vec<Kernel>> {
        let addresses = self.addresses();

        let mut kernels = Vec::new();
        for call in calls {
            let function = self.modules[&call.module].module.function(&call.kernel)?;
            let kernel = Kernel::new(function, call, self.launch, &addresses, self.device)?;
            kernels.push(kernel);
        }
        Ok(kernels)
    }

    /// Resets the modules' variables, fills the buffers, and runs the launch's setup calls.
    pub fn initialise_memory(&self) -> Result<()> {
        for loaded in self.modules.values() {
            loaded.reset_variables(self.stream)?;
        }
        for (buffer, spans) in self.launch.buffers.iter().zip(&self.buffer_spans) {
            for &span in spans {
                self.support.fill(buffer, span, self.blobs)?;
            }
        }

        self.write_pointers()?;

        let setup = self.kernels(&self.launch.setup)?;
        self.run_once(&setup, "the setup")?;
        Ok(())
    }

    /// Writes the addresses and tensor maps that the buffers hold over their fills.
    pub fn write_pointers(&self) -> Result<()> {
        for (index, spans) in self.buffer_spans.iter().enumerate() {
            for patch in self.patches(index)? {
                for &span in spans {
                    self.write_patch(&patch, span)?;
                }
            }
        }
        Ok(())
    }

    pub fn patches(&self, buffer_index: usize) -> Result<Vec<Patch>> {
        let relocations = &self.launch.buffers[buffer_index].relocations;
        relocations.patches(&self.addresses(), encode_tensor_map)
    }

    pub fn write_patch(&self, patch: &Patch, holder: Span) -> Result<()> {
        self.stream
            .upload(&patch.bytes, holder.part(patch.at_byte, patch.bytes.len()))
    }

    /// Copies the present contents of the buffers that must be restored before each sample.
    pub fn save_refills(&self, pool: &mut Pool) -> Result<Vec<Refill>> {
        let mut refills = Vec::new();
        for &index in &self.launch.refilled {
            let buffer = &self.launch.buffers[index];
            let span = self.span(index);
            let purpose = format!("a fresh copy of `{}`", buffer.name);
            let fresh_copy = pool.allocate(buffer.bytes(), &purpose)?;

            self.stream.copy(span, fresh_copy)?;
            refills.push(Refill {
                fresh_copy,
                buffer: span,
            });
        }
        Ok(refills)
    }

    /// Runs the kernels to their end, and returns how long that took by the host's clock. An error
    /// message names the `stage`.
    pub fn run_once(&self, kernels: &[Kernel], stage: &str) -> Result<Duration> {
        wait_until_idle(self.stream, OWN_WORK_LIMIT)?;
        kernel::queue(kernels, self.stream).map_err(|reason| in_stage(stage, reason))?;

        let started = Instant::now();
        wait_until_idle(self.stream, self.launch.timing.limit)
            .map_err(|reason| in_stage(stage, reason))?;
        Ok(started.elapsed())
    }
}

/// Prefixes a failure's text with the stage in which it happened. The reason for a skip stays as it is.
pub fn in_stage(stage: &str, reason: Reason) -> Reason {
    if reason.code.is_skip() {
        reason
    } else {
        Reason::new(reason.code.clone(), format!("in {stage}: {reason}"))
    }
}

/// Returns at least one span for each of the launch's buffers. An ordinary buffer has exactly one. A
/// buffer that is a global variable has one in each module that defines the variable.
pub fn place_buffers(
    launch: &Launch,
    modules: &LaunchModules,
    pool: &mut Pool,
) -> Result<Vec<Vec<Span>>> {
    let mut buffer_spans = Vec::new();
    for buffer in &launch.buffers {
        if buffer.is_symbol {
            buffer_spans.push(variable_spans(buffer, modules)?);
        } else {
            let span = pool.allocate(buffer.bytes(), &format!("`{}`", buffer.name))?;
            buffer_spans.push(vec![span]);
        }
    }
    Ok(buffer_spans)
}

fn variable_spans(buffer: &Buffer, modules: &LaunchModules) -> Result<Vec<Span>> {
    let name = &buffer.name;
    let bytes = buffer.bytes();
    let variables: Vec<Span> = modules
        .values()
        .filter_map(|loaded| loaded.module.variable(name))
        .collect();

    let is_any_too_small = variables.iter().any(|span| (span.bytes as u64) < bytes);
    if variables.is_empty() || is_any_too_small {
        let text = format!("the module has no variable `{name}` of {bytes} bytes");
        return Err(Reason::new(ReasonCode::BadLaunch, text));
    }

    let spans = variables.iter().map(|span| span.part(0, bytes as usize));
    Ok(spans.collect())
}
