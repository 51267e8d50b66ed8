//! Describes how a call's blocks are spread over the device's SMs.

use warpfleet_model::Call;

use crate::lanes::WARP_SIZE;
use crate::occupancy::Occupancy;
use crate::profile::Hardware;

#[derive(Clone, Copy)]
pub struct Placement {
    pub grid: [u32; 3],
    /// The blocks that are resident together on the busiest SM.
    pub resident_blocks_per_sm: u64,
    /// The blocks that the busiest SM runs over the whole call.
    pub total_blocks_per_sm: u64,
    /// The blocks that are resident together on the whole device.
    pub blocks_per_wave: u64,
    pub warps_per_block: u64,
    pub shared_bytes_per_block: u64,
    pub registers_per_thread: u32,
    /// The bytes that the spill stores in the kernel's code write, for one thread.
    pub spilled_bytes: u32,
}

/// The indices of the blocks whose addresses are recorded: block 0 and, where the grid has them,
/// its two neighbours.
#[derive(Clone, Copy)]
pub struct ProbedBlocks {
    pub next_column: Option<u64>,
    pub next_row: Option<u64>,
}

impl Placement {
    pub fn of(
        call: &Call,
        occupancy: Occupancy,
        shared_bytes_per_block: u64,
        spilled_bytes: u32,
        hardware: &Hardware,
    ) -> Self {
        let sm_count = u64::from(hardware.device.sm_count);
        let blocks_per_wave = call
            .blocks()
            .min(sm_count * u64::from(occupancy.blocks_per_sm));
        Self {
            grid: call.grid,
            resident_blocks_per_sm: blocks_per_wave.div_ceil(sm_count),
            total_blocks_per_sm: call.blocks().div_ceil(sm_count),
            blocks_per_wave,
            warps_per_block: call.threads_per_block().div_ceil(WARP_SIZE as u64),
            shared_bytes_per_block,
            registers_per_thread: occupancy.registers,
            spilled_bytes,
        }
    }

    pub fn probed_blocks(&self) -> ProbedBlocks {
        let [x, y, z] = self.grid;
        ProbedBlocks {
            next_column: (x > 1).then_some(1),
            next_row: (y > 1 || z > 1).then_some(x.into()),
        }
    }
}

impl ProbedBlocks {
    pub fn indices(self) -> impl Iterator<Item = u64> {
        [Some(0), self.next_column, self.next_row]
            .into_iter()
            .flatten()
    }
}

/// The coordinates of a block in its grid, or of a thread in its block. x varies fastest.
pub fn coordinates(index: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}
