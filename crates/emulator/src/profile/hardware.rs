//! Describes the fields of a profile file. Cycles and latencies are counted in the SMs' clock.
//!
//! `instructions` and `results_per_clock` come from `generations.toml`, unless the profile has its own.

use serde::Deserialize;
use warpfleet_model::Device;
use warpfleet_ptx::Type;

use super::tensor::{Bulk, Tensor};
use crate::ir::Pipe;
use crate::lanes::WARP_SIZE;
use crate::rules::{Banks, Coalescing};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hardware {
    pub name: String,
    /// Names a built-in profile that supplies whatever this one leaves out.
    #[serde(rename = "based_on")]
    _based_on: Option<String>,
    /// Says which measurements the profile was validated against, if any. The text completes the
    /// sentence "Its times were held against ...".
    pub held_against: Option<String>,
    pub device: Device,
    pub limits: Limits,
    pub sm: Sm,
    #[serde(default)]
    pub instructions: Instructions,
    #[serde(default)]
    pub tensor: Tensor,
    #[serde(default)]
    pub bulk: Bulk,
    pub shared: Shared,
    pub shuffle: Option<Shuffle>,
    pub l1: L1,
    pub link: Link,
    pub translation: Option<Translation>,
    pub l2: Option<L2>,
    pub dram: Dram,
    pub launch: LaunchCosts,
}

impl Hardware {
    /// Some advice concerns only the profiler of compute capability 1.x.
    pub fn has_first_profiler(&self) -> bool {
        self.device.compute_capability.major == 1
    }

    pub fn ns_per_cycle(&self) -> f64 {
        1000.0 / f64::from(self.device.clock_mhz)
    }

    /// Old profilers call these groups clusters, which is why the profile's key does.
    pub fn sm_groups(&self) -> u32 {
        self.device.sm_count.div_ceil(self.limits.sms_per_cluster)
    }
}

/// The limits that decide occupancy.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub max_blocks_per_sm: u32,
    pub registers_per_sm: u32,
    pub max_registers_per_thread: u32,
    /// Registers are allocated in multiples of this number.
    pub register_unit: u32,
    /// The counts of registers per thread at which the allocation unit doubles.
    #[serde(default)]
    pub double_unit_at: Vec<u32>,
    /// The register file has this many parts, and each warp's registers lie in one of them. Without
    /// parts, registers are allocated to whole blocks.
    pub register_file_parts: Option<u32>,
    pub shared_bytes_per_sm: u32,
    /// Shared memory is allocated in multiples of this size.
    pub shared_unit_bytes: u32,
    /// The shared memory that the system reserves for each block.
    pub reserved_shared_bytes: u32,
    pub sms_per_cluster: u32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sm {
    /// The warp instructions that an SM can issue in one cycle.
    pub issue_per_clock: f64,
    /// The cycles between two independent instructions of one warp.
    pub warp_issue_cycles: f64,
    /// The issue slots that an instruction on doubles takes.
    pub double_issue_slots: f64,
    #[serde(default)]
    pub results_per_clock: Pipes,
    pub arithmetic_latency: f64,
    pub double_latency: f64,
    pub special_latency: f64,
    pub branch_latency: f64,
    /// The extra latency of a branch at which the lanes diverge.
    pub divergence_latency: f64,
    pub barrier_latency: f64,
    /// How long each extra pass of a memory instruction blocks issue. This is 0 from Maxwell on.
    pub replay_cycles: f64,
    pub constant_cycles_per_address: f64,
}

/// What a generation's instructions can do.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Instructions {
    /// A shift and an addition then replace the wide multiply-add that computes an address.
    pub has_32_bit_addresses: bool,
    /// One instruction adds three integers, or combines three by logic.
    pub has_three_inputs: bool,
    /// These conversions run at the rate of the integer pipe: from floats to halves, and from integers of up
    /// to 32 bits to floats.
    pub converts_to_half_as_integer: bool,
    pub converts_from_integer_as_integer: bool,
    /// A parameter or a wide literal takes a load, where other cards take it as an operand.
    pub loads_operands: bool,
    /// The multiplier takes over the additions that the integer pipe has no time for.
    pub adds_on_multiplier: bool,
    /// The lanes that add 1 to one word of shared memory are counted in a single pass.
    pub counts_shared_increments: bool,
    /// A warp's lanes then cannot race with each other.
    pub lanes_run_in_lockstep: bool,
}

/// The throughput of each of an SM's pipes, in results per cycle.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pipes {
    float: f64,
    double: f64,
    /// An instruction on a single half takes as long as one on a pair.
    half_pairs: f64,
    bfloat_pairs: f64,
    integer: f64,
    multiply: f64,
    wide_multiply: f64,
    special: f64,
    convert: f64,
    convert_64_bits: f64,
}

impl Pipes {
    pub fn cycles_per_instruction(&self, pipe: Pipe) -> f64 {
        let results_per_cycle = match pipe {
            Pipe::Float => self.float,
            Pipe::Double => self.double,
            Pipe::Half => self.half_pairs,
            Pipe::Bfloat => self.bfloat_pairs,
            Pipe::Integer | Pipe::Add => self.integer,
            Pipe::Multiply => self.multiply,
            Pipe::WideMultiply => self.wide_multiply,
            Pipe::Special => self.special,
            Pipe::Convert => self.convert,
            Pipe::Convert64Bits => self.convert_64_bits,
            Pipe::IssueOnly => return 0.0,
        };
        WARP_SIZE as f64 / results_per_cycle
    }
}

/// Shared memory, and the load/store unit that serves it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shared {
    pub banks: Banks,
    pub cycles_per_pass: f64,
    /// Every request holds the load/store unit for at least this long.
    pub least_cycles: f64,
    /// A request in which no lane is active holds the load/store unit for this long.
    pub idle_cycles: f64,
    pub latency: f64,
    /// The passes that an atomic takes for each pass of a store: first on 32-bit integers, then on
    /// other types.
    atomic_passes: [u32; 2],
}

impl Shared {
    pub fn passes_per_atomic(&self, is_32_bit_integer: bool) -> u32 {
        let [on_32_bit_integers, on_other_types] = self.atomic_passes;
        if is_32_bit_integer {
            on_32_bit_integers
        } else {
            on_other_types
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shuffle {
    /// A shuffle holds the load/store unit for this long.
    pub cycles: f64,
    /// This replaces `cycles` if both the lane and the width are in registers.
    pub two_register_cycles: f64,
    pub latency: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct L1 {
    pub coalescing: Coalescing,
    pub bytes: u32,
    pub holds: Holds,
    /// Shared memory is carved out of the same array, and a store updates a line instead of
    /// evicting it.
    pub is_unified: bool,
    /// The capacities of shared memory that a unified L1 can be set to, besides the SM's most.
    #[serde(default)]
    pub carve_outs_kib: Vec<u32>,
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

/// The connection between one SM and the memory system.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// A request is one packet, and each sector that it stores is another. With a unified L1, a store of whole
    /// sectors sends only those, as measured on Hopper.
    pub packets_out_per_clock: f64,
    pub sectors_in_per_clock: f64,
}

/// An SM's cache of address translations (TLB).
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
    /// The bytes of data that L2 can hold if every SM reads them. This is less than the cache's size on cards
    /// where each half of the chip keeps its own copy.
    pub near_bytes: u64,
    pub latency: f64,
    pub loads_per_clock: f64,
    pub stores_per_clock: f64,
    pub sectors_per_clock: f64,
    /// One atomic step serves a whole sector, but only one lane for each of its words.
    pub atomics_per_clock: f64,
    /// The rates above are divided among this many slices. Consecutive runs of `slice_bytes` addresses belong
    /// to different slices.
    pub slices: f64,
    pub slice_bytes: u64,
    /// The bytes that a miss reads from DRAM.
    pub fetch_bytes: u32,
    /// Of the loads that repeat a neighbouring block's, this share is merged with it on the way to L2.
    #[serde(default)]
    pub merged_share: f64,
}

impl L2 {
    pub fn load_cycles(&self, sectors: u64) -> f64 {
        self.request_cycles(self.loads_per_clock, sectors)
    }

    pub fn store_cycles(&self, sectors: u64) -> f64 {
        self.request_cycles(self.stores_per_clock, sectors)
    }

    fn request_cycles(&self, requests_per_clock: f64, sectors: u64) -> f64 {
        let for_sectors = sectors as f64 / self.sectors_per_clock;
        requests_per_clock.recip().max(for_sectors)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dram {
    pub latency: f64,
    /// The slowest of n loads takes longer than one load by this many cycles times ln(n).
    pub latency_spread: f64,
    /// The share of the peak bandwidth that a stream reaches.
    pub efficiency: f64,
    /// The run of addresses that one opening of a DRAM page serves.
    pub page_bytes: u64,
    pub pages_per_ns: f64,
    /// The cost of a further line from an open page, as a share of the cost of opening a page.
    pub open_page_cost: f64,
    /// A store that leaves a sector for another warp to complete takes as long as this many more bytes.
    #[serde(default)]
    pub split_store_bytes: f64,
    /// The cycles between two atomics on one word: first for integers, then for floats.
    atomic_cycles: [f64; 2],
    pub camping: Option<Camping>,
}

impl Dram {
    pub fn cycles_per_atomic(&self, element: Type) -> f64 {
        let [on_integers, on_floats] = self.atomic_cycles;
        if element.is_float() {
            on_floats
        } else {
            on_integers
        }
    }
}

/// Partition camping, which affects cards that pick a memory partition without hashing the address.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Camping {
    pub partitions: u64,
    pub partition_bytes: u64,
    /// Warps in perfect lockstep would load the partitions unevenly. This share of that imbalance
    /// remains as the warps drift apart.
    pub lockstep: f64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LaunchCosts {
    /// The time that CUDA events measure around a kernel that does next to nothing.
    pub first_call_ns: f64,
    /// Such a kernel's own duration. The rest of `first_call_ns` is the launch's overhead.
    #[serde(default = "usual_empty_kernel_ns")]
    pub empty_kernel_ns: f64,
    /// What each further call adds besides its work: the gap before it, and its own start and end.
    pub next_call_ns: f64,
    /// The time from a block's end to the start of the block that replaces it.
    pub block_turnover_ns: f64,
    pub blocks_per_ns: f64,
    /// The exponent of the p-norm that combines the latency bound with an SM's throughput bound.
    /// 1 adds the two, and 16 nearly takes the larger.
    pub sm_overlap: f64,
    /// The blocks of later waves are out of step with each other, so the exponent rises by up to this much.
    #[serde(default)]
    pub gain_in_later_waves: f64,
    /// The exponent that combines the times of units which a warp uses in turn: the arithmetic and the load/store
    /// unit, and L2 and DRAM. Without it, the larger counts.
    pub unit_overlap: Option<f64>,
    /// The same exponent for the throughput of L2 and DRAM.
    pub memory_overlap: f64,
}

impl LaunchCosts {
    pub fn overhead_ns(&self) -> f64 {
        (self.first_call_ns - self.empty_kernel_ns).max(0.0)
    }
}

/// This is the H100's figure.
fn usual_empty_kernel_ns() -> f64 {
    1000.0
}
