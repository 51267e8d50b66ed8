//! Makes L2 cold and clean, by reading a buffer that no timed kernel uses.
//!
//! Writing would clear L2 too, but the timed kernel would then pay for writing those lines back.

use warpfleet_model::Device;

use crate::driver::{Allocation, Function, LaunchConfig, Result, Stream};
use crate::support::{Support, u64_argument};

/// L2 does not strictly evict its oldest line. On an H100, reading its size once leaves enough dirty lines
/// to slow a copy of 64 MB by 1%, and reading it four times does no more than twice.
const L2_SIZES_TO_READ: usize = 2;
const THREADS_PER_BLOCK: u32 = 256;

pub struct L2Clearer {
    kernel: Function,
    blocks: u32,
    zeroes: Allocation,
}

impl L2Clearer {
    pub fn new(stream: Stream, support: &Support, device: &Device) -> Result<Self> {
        let zeroes = Allocation::new(L2_SIZES_TO_READ * device.l2_bytes as usize)?;
        stream.set_bytes(zeroes.span(), 0)?;
        Ok(Self {
            kernel: support.module.function("clear_l2")?,
            blocks: device.sm_count * (device.max_threads_per_sm / THREADS_PER_BLOCK).max(1),
            zeroes,
        })
    }

    pub fn queue(&self, stream: Stream) -> Result<()> {
        let span = self.zeroes.span();
        let arguments = [u64_argument(span.address), u64_argument(span.bytes as u64)];
        let config = LaunchConfig::linear(self.blocks, THREADS_PER_BLOCK);
        stream.launch(&self.kernel, config, &arguments)
    }
}
