//! Describes how a call's blocks are spread over the device's SMs.

use warpfleet_model::Call;

use crate::cluster::Cluster;
use crate::occupancy::Occupancy;
use crate::profile::Hardware;

/// This is Hopper's figure.
const MAX_SMS_PER_GPC: u64 = 18;

#[derive(Clone, Copy)]
pub struct Placement {
    /// If the call has clusters, each "block" here is a cluster, and each "SM" is the SMs that hold one.
    pub cluster: Cluster,
    pub grid: [u32; 3],
    /// The SMs that can take blocks.
    pub sm_count: u64,
    /// The blocks that are resident together on the busiest SM.
    pub resident_blocks_per_sm: u64,
    /// The blocks that would fit on an SM.
    pub most_blocks_per_sm: u64,
    /// The blocks that the busiest SM runs over the whole call.
    pub total_blocks_per_sm: u64,
    /// The blocks that are resident together on the whole device.
    pub blocks_per_wave: u64,
    pub warps_per_block: u64,
    /// The shared memory that each SM sets aside, if the call has chosen that.
    pub carve_out_bytes: Option<u32>,

    pub registers_per_thread: u32,
    /// The bytes that the spill stores in the kernel's code write, for one thread.
    pub spilled_bytes: u32,
    /// The block from whose addresses those of a whole wave are inferred. It is never the last of its row or
    /// its plane, unless it is the only one.
    pub probed_block: u64,
}

/// The indices of the blocks whose addresses are recorded: a typical block and, where the grid has
/// them, its two neighbours.
#[derive(Clone, Copy)]
pub struct ProbedBlocks {
    pub first: u64,
    pub next_column: Option<u64>,
    pub next_row: Option<u64>,
}

impl Placement {
    pub fn of(
        call: &Call,
        occupancy: Occupancy,
        cluster: Cluster,
        spilled_bytes: u32,
        hardware: &Hardware,
    ) -> Self {
        let sm_count = places_for_clusters(cluster, hardware);
        let blocks = call.blocks() / cluster.blocks() as u64;
        let blocks_per_wave = blocks.min(sm_count * u64::from(occupancy.blocks_per_sm));
        Self {
            cluster,
            grid: std::array::from_fn(|axis| call.grid[axis] / cluster.shape[axis]),
            sm_count,
            resident_blocks_per_sm: blocks_per_wave.div_ceil(sm_count),
            most_blocks_per_sm: occupancy.blocks_per_sm.into(),
            total_blocks_per_sm: blocks.div_ceil(sm_count),
            blocks_per_wave,
            warps_per_block: cluster.warps() as u64,
            carve_out_bytes: occupancy.carve_out_bytes,
            registers_per_thread: occupancy.registers,
            spilled_bytes,
            probed_block: 0,
        }
    }

    pub fn blocks(&self) -> u64 {
        self.grid.into_iter().map(u64::from).product()
    }

    pub fn probed_blocks(&self) -> ProbedBlocks {
        let [x, y, z] = self.grid;
        let first = self.probed_block;
        ProbedBlocks {
            first,
            next_column: (x > 1).then_some(first + 1),
            next_row: (y > 1 || z > 1).then_some(first + u64::from(x)),
        }
    }

    /// Whether a block has the neighbours that the probed block needs.
    pub fn can_probe(&self, index: u64) -> bool {
        let [x, y, z] = coordinates(index, self.grid);
        let [columns, rows, planes] = self.grid;
        let has_next_row = if rows > 1 {
            y + 1 < rows
        } else {
            planes == 1 || z + 1 < planes
        };
        (columns == 1 || x + 1 < columns) && has_next_row
    }
}

/// How many clusters the device holds with one block on each SM. A cluster lies within one GPC, and the SMs are
/// assumed to be spread over those as evenly as their pairs allow.
fn places_for_clusters(cluster: Cluster, hardware: &Hardware) -> u64 {
    let sm_count = u64::from(hardware.device.sm_count);
    let blocks = cluster.blocks() as u64;
    if blocks == 1 {
        return sm_count;
    }
    let gpcs = sm_count.div_ceil(MAX_SMS_PER_GPC);
    let pairs_before = |gpc: u64| sm_count / 2 * gpc / gpcs;
    let places: u64 = (0..gpcs)
        .map(|gpc| 2 * (pairs_before(gpc + 1) - pairs_before(gpc)) / blocks)
        .sum();
    places.max(1)
}

impl ProbedBlocks {
    pub fn indices(self) -> impl Iterator<Item = u64> {
        [Some(self.first), self.next_column, self.next_row]
            .into_iter()
            .flatten()
    }
}

/// The coordinates of a block in its grid, or of a thread in its block. x varies fastest.
pub fn coordinates(index: u64, sizes: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = sizes.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|coordinate| coordinate as u32)
}
