//! What is known about a GPU or a profile before anything runs on it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Call, Launch, Reason, ReasonCode};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct ComputeCapability {
    pub major: u32,
    pub minor: u32,
}

impl ComputeCapability {
    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// As in `sm_86`.
    pub fn number(self) -> u32 {
        self.major.saturating_mul(10).saturating_add(self.minor)
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// The product's name, such as "Tesla C1060".
    pub name: String,
    pub compute_capability: ComputeCapability,
    pub sm_count: u32,
    /// The SMs' highest clock.
    pub clock_mhz: u32,
    pub memory_bytes: u64,
    pub peak_gb_per_s: f64,
    pub l2_bytes: u64,
    /// `cudaMallocPitch` rounds rows up to this many bytes.
    pub pitch_alignment: u32,
    pub max_threads_per_block: u32,
    pub max_threads_per_sm: u32,
    /// Static and dynamic together, after opting in where the device allows that.
    pub max_shared_bytes_per_block: u32,
    pub max_grid: [u32; 3],
}

/// The same on every generation.
const MAX_BLOCK_DEPTH: u32 = 64;

impl Device {
    /// Refuses a launch that this device cannot hold, as far as that shows without looking at its kernels.
    pub fn admit(&self, launch: &Launch) -> Result<(), Reason> {
        launch.calls().try_for_each(|call| self.admit_call(call))?;
        let bytes = launch
            .buffers
            .iter()
            .fold(0u64, |bytes, buffer| bytes.saturating_add(buffer.bytes()));
        if bytes > self.memory_bytes {
            let (needed, held) = (bytes.div_ceil(1 << 20), self.memory_bytes >> 20);
            let text = format!("the buffers need {needed} MiB, and this device has {held} MiB");
            return Err(Reason::new(ReasonCode::BuffersTooLarge, text));
        }
        Ok(())
    }

    fn admit_call(&self, call: &Call) -> Result<(), Reason> {
        let within = |code, what: &str, asked: u64, limit: u32| match asked > limit.into() {
            true => Err(Reason::new(
                code,
                format!("{asked} {what} are more than this device's limit of {limit}"),
            )),
            false => Ok(()),
        };
        within(
            ReasonCode::BlockTooLarge,
            "threads in a block",
            call.threads_per_block(),
            self.max_threads_per_block,
        )?;
        within(
            ReasonCode::BlockTooLarge,
            "threads along z",
            call.block[2].into(),
            MAX_BLOCK_DEPTH,
        )?;
        for ((asked, limit), axis) in call
            .grid
            .into_iter()
            .zip(self.max_grid)
            .zip(["x", "y", "z"])
        {
            within(
                ReasonCode::GridTooLarge,
                &format!("blocks along {axis}"),
                asked.into(),
                limit,
            )?;
        }
        for (is_used, what, first) in [
            (
                call.grouping.cooperative,
                "a cooperative launch",
                ComputeCapability::new(6, 0),
            ),
            (
                call.grouping.cluster.is_some(),
                "a cluster launch",
                ComputeCapability::new(9, 0),
            ),
        ] {
            if is_used && self.compute_capability < first {
                let text = format!("{what} needs compute capability {first}");
                return Err(Reason::new(ReasonCode::UnsupportedByDevice, text));
            }
        }
        let shared_bytes = call.dynamic_shared_bytes.into();
        within(
            ReasonCode::TooMuchSharedMemory,
            "bytes of shared memory",
            shared_bytes,
            self.max_shared_bytes_per_block,
        )
    }
}
