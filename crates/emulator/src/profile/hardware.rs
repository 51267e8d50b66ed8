//! The fields of a profile. Cycles, clocks and latencies are those of the SMs' clock.

use serde::Deserialize;
use warpfleet_model::Device;

use crate::program::Pipe;
use crate::rules::{Banks, Coalescing};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hardware {
    pub name: String,
    /// A built-in profile that gives whatever this one leaves out.
    #[serde(rename = "based_on")]
    _based_on: Option<String>,
    /// Completes "Its times were held against". Absent if they never were.
    pub held_against: Option<String>,
    pub device: Device,
    pub limits: Limits,
    pub sm: Sm,
    pub shared: Shared,
    pub shuffle: Option<Shuffle>,
    pub l1: L1,
    pub link: Link,
    pub translation: Option<Translation>,
    pub l2: Option<L2>,
    pub dram: Dram,
    pub launch: LaunchCosts,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub max_blocks_per_sm: u32,
    pub registers_per_sm: u32,
    pub max_registers_per_thread: u32,
    pub register_unit: u32,
    /// Counts of registers per thread at which the unit doubles.
    #[serde(default)]
    pub double_unit_at: Vec<u32>,
    /// Each warp's registers lie in one part. Without parts, registers go to whole blocks.
    pub register_file_parts: Option<u32>,
    pub shared_bytes_per_sm: u32,
    pub shared_unit_bytes: u32,
    /// For each block.
    pub reserved_shared_bytes: u32,
    pub sms_per_cluster: u32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sm {
    /// Warp instructions.
    pub issue_per_clock: f64,
    /// Between two independent instructions of one warp.
    pub warp_issue_cycles: f64,
    /// The turns at issue that an instruction on doubles takes.
    pub double_issue_slots: f64,
    pub results_per_clock: Pipes,
    pub arithmetic_latency: f64,
    pub double_latency: f64,
    pub special_latency: f64,
    pub branch_latency: f64,
    /// More for a branch at which the lanes part.
    pub divergence_latency: f64,
    pub barrier_latency: f64,
    /// How long each extra pass of a memory instruction blocks issue. From Maxwell on, it does not.
    pub replay_cycles: f64,
    pub constant_cycles_per_address: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pipes {
    float: f64,
    double: f64,
    integer: f64,
    multiply: f64,
    special: f64,
    convert: f64,
}

impl Pipes {
    pub fn cycles_per_instruction(&self, pipe: Pipe) -> f64 {
        let results = match pipe {
            Pipe::Float => self.float,
            Pipe::Double => self.double,
            Pipe::Integer | Pipe::Add => self.integer,
            Pipe::Multiply => self.multiply,
            Pipe::Special => self.special,
            Pipe::Convert => self.convert,
            Pipe::IssueOnly => return 0.0,
        };
        32.0 / results
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shared {
    pub banks: Banks,
    pub cycles_per_pass: f64,
    /// The least that any request holds the load/store unit.
    pub least_cycles: f64,
    /// For one that no lane makes.
    pub idle_cycles: f64,
    pub latency: f64,
    /// The passes that an atomic takes for each one of a store: on 32-bit integers, and on other types.
    pub atomic_passes: [u32; 2],
    /// No card is like this. It shows what conflicts cost.
    #[serde(skip)]
    pub has_no_conflicts: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shuffle {
    pub cycles: f64,
    /// With both the lane and the width in registers.
    pub two_register_cycles: f64,
    pub latency: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct L1 {
    pub coalescing: Coalescing,
    pub bytes: u32,
    pub holds: Holds,
    /// Shared memory is carved out of the same array, and a store updates a line instead of evicting it.
    pub is_unified: bool,
    pub latency: f64,
    pub lines_per_clock: f64,
}

/// Which global loads go through L1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holds {
    Nothing,
    ReadOnly,
    Everything,
}

/// Between one SM and the memory system.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// A request is one packet, and each sector that it stores is another.
    pub packets_out_per_clock: f64,
    pub sectors_in_per_clock: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Translation {
    pub entries: u32,
    pub page_bytes: u64,
    /// An SM resolves one miss in this many cycles.
    pub miss_cycles: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct L2 {
    /// What fits if every SM reads it. Less than the size where each half of the chip keeps its own copy.
    pub near_bytes: u64,
    pub latency: f64,
    pub loads_per_clock: f64,
    pub stores_per_clock: f64,
    pub sectors_per_clock: f64,
    /// Each takes a whole sector, but only one lane for each word.
    pub atomics_per_clock: f64,
    /// These share the rates, and take the addresses in runs of `slice_bytes`.
    pub slices: f64,
    pub slice_bytes: u64,
    /// What a miss reads from DRAM.
    pub fetch_bytes: u32,
}

impl L2 {
    pub fn load_cycles(&self, sectors: u64) -> f64 {
        self.loads_per_clock
            .recip()
            .max(sectors as f64 / self.sectors_per_clock)
    }

    pub fn store_cycles(&self, sectors: u64) -> f64 {
        self.stores_per_clock
            .recip()
            .max(sectors as f64 / self.sectors_per_clock)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dram {
    pub latency: f64,
    /// What the slowest of several loads takes longer, for each factor of e in their number.
    pub latency_spread: f64,
    /// The share of the peak bandwidth that a stream reaches.
    pub efficiency: f64,
    /// The run of addresses that one opening of a page serves.
    pub page_bytes: u64,
    pub pages_per_ns: f64,
    /// What a further line from an open page costs, as a share of an opening.
    pub open_page_cost: f64,
    /// Between two atomics on one word: of integers, and of floats.
    pub atomic_cycles: [f64; 2],
    pub camping: Option<Camping>,
}

/// For cards that take the partition from the address without hashing it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Camping {
    pub partitions: u64,
    pub partition_bytes: u64,
    /// How much of the imbalance that warps in perfect step would cause remains as they drift apart.
    pub lockstep: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LaunchCosts {
    /// What events measure around a kernel that does next to nothing.
    pub first_call_ns: f64,
    pub next_call_ns: f64,
    /// From a block's end to the start of the next in its place.
    pub block_turnover_ns: f64,
    pub blocks_per_ns: f64,
    /// The exponent of the norm that joins latency with the SM's throughput: 1 adds them, 16 nearly takes the larger.
    pub sm_overlap: f64,
    /// The same for the throughput of L2 and DRAM.
    pub memory_overlap: f64,
}
