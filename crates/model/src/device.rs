//! What is known about a GPU or a profile before anything runs on it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Buffer, Call, Grouping, Launch, Reason, ReasonCode};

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

    /// Gives 86 for compute capability 8.6, as in `sm_86`.
    pub fn number(self) -> u32 {
        self.major.saturating_mul(10).saturating_add(self.minor)
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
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
    /// It is 0 if it is unknown.
    pub peak_gb_per_s: f64,
    pub l2_bytes: u64,
    /// `cudaMallocPitch` rounds rows up to this many bytes.
    pub pitch_alignment: u32,
    pub max_threads_per_block: u32,
    pub max_threads_per_sm: u32,
    /// The limit for static and dynamic shared memory together, after opting in where the device allows that.
    pub max_shared_bytes_per_block: u32,
    pub max_grid: [u32; 3],
}

/// The limit on a block's z dimension is the same on every generation.
const MAX_BLOCK_DEPTH: u32 = 64;
const FIRST_WITH_COOPERATIVE_LAUNCH: ComputeCapability = ComputeCapability::new(6, 0);
const FIRST_WITH_CLUSTERS: ComputeCapability = ComputeCapability::new(9, 0);
const FIRST_WITH_TENSOR_MAPS: ComputeCapability = ComputeCapability::new(9, 0);
const MEBIBYTE: u64 = 1 << 20;

impl Device {
    /// Refuses a launch that this device cannot hold, as far as that shows without looking at its kernels.
    pub fn admit(&self, launch: &Launch) -> Result<(), Reason> {
        if launch.tensor_maps().next().is_some() {
            self.require("a tensor map", FIRST_WITH_TENSOR_MAPS)?;
        }
        for call in launch.calls() {
            self.admit_block(call)?;
            self.admit_grid(call)?;
            self.admit_grouping(call.grouping)?;
            self.admit_shared_memory(call)?;
        }
        self.admit_buffers(&launch.buffers)
    }

    fn admit_block(&self, call: &Call) -> Result<(), Reason> {
        let [_, _, depth] = call.block;
        check_limit(
            ReasonCode::BlockTooLarge,
            "threads in a block",
            call.threads_per_block(),
            self.max_threads_per_block,
        )?;
        check_limit(
            ReasonCode::BlockTooLarge,
            "threads along z",
            depth.into(),
            MAX_BLOCK_DEPTH,
        )
    }

    fn admit_grid(&self, call: &Call) -> Result<(), Reason> {
        let names = ["blocks along x", "blocks along y", "blocks along z"];
        for (dimension, name) in names.into_iter().enumerate() {
            let blocks = call.grid[dimension].into();
            check_limit(
                ReasonCode::GridTooLarge,
                name,
                blocks,
                self.max_grid[dimension],
            )?;
        }
        Ok(())
    }

    fn admit_grouping(&self, grouping: Grouping) -> Result<(), Reason> {
        if grouping.cooperative {
            self.require("a cooperative launch", FIRST_WITH_COOPERATIVE_LAUNCH)?;
        }
        if grouping.cluster.is_some() {
            self.require("a cluster launch", FIRST_WITH_CLUSTERS)?;
        }
        Ok(())
    }

    fn require(&self, feature: &str, needed: ComputeCapability) -> Result<(), Reason> {
        if self.compute_capability >= needed {
            return Ok(());
        }
        let text = format!("{feature} needs compute capability {needed}");
        Err(Reason::new(ReasonCode::UnsupportedByDevice, text))
    }

    fn admit_shared_memory(&self, call: &Call) -> Result<(), Reason> {
        check_limit(
            ReasonCode::TooMuchSharedMemory,
            "bytes of shared memory",
            call.dynamic_shared_bytes.into(),
            self.max_shared_bytes_per_block,
        )
    }

    fn admit_buffers(&self, buffers: &[Buffer]) -> Result<(), Reason> {
        let bytes = buffers
            .iter()
            .map(Buffer::bytes)
            .fold(0, u64::saturating_add);
        if bytes <= self.memory_bytes {
            return Ok(());
        }
        let needed = bytes.div_ceil(MEBIBYTE);
        let available = self.memory_bytes / MEBIBYTE;
        let text = format!("the buffers need {needed} MiB, and this device has {available} MiB");
        Err(Reason::new(ReasonCode::BuffersTooLarge, text))
    }
}

fn check_limit(code: ReasonCode, what: &str, count: u64, limit: u32) -> Result<(), Reason> {
    if count <= limit.into() {
        return Ok(());
    }
    let text = format!("{count} {what} are more than this device's limit of {limit}");
    Err(Reason::new(code, text))
}
