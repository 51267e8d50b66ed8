//! What an explanation holds. Its texts are whole sentences, or lower-case phrases where that is said.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Explanation {
    /// The same as a run's.
    pub time_ns: f64,
    pub extrapolated: bool,
    /// How far the profile was held against measurements.
    pub accuracy: String,
    /// The timed calls, whose times add up to the whole.
    pub calls: Vec<CallExplanation>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallExplanation {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// With the cost of launching it.
    pub time_ns: f64,
    /// What limits the call.
    pub limit: String,
    /// Longest first. They overlap, so they do not add up.
    pub resources: Vec<ResourceTime>,
    pub occupancy: OccupancyReport,
    /// A run's counters, for this call alone.
    pub counters: BTreeMap<String, u64>,
    /// Costliest first.
    pub accesses: Vec<AccessReport>,
    /// Costliest first.
    pub findings: Vec<Finding>,
    pub races: Vec<SharedRace>,
    pub unused_shared: Vec<UnusedShared>,
    /// Facts that help to read the rest.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ResourceTime {
    /// A phrase, such as "DRAM bandwidth".
    pub resource: &'static str,
    pub time_ns: f64,
    /// Of the call's time.
    pub share: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OccupancyReport {
    /// Resident warps as a share of the most that an SM can hold.
    pub fraction: f64,
    /// Resident at once.
    pub blocks_per_sm: u32,
    /// Each of "registers", "shared memory", "threads" and "blocks" that allows no more.
    pub capped_by: Vec<&'static str>,
    pub registers: u32,
    pub registers_are_estimated: bool,
    pub shared_bytes: u64,
    /// For each thread, without spills.
    pub local_bytes: u64,
    pub sms_per_cluster: u32,
    /// The least and the most that a cluster runs over the whole call.
    pub blocks_per_cluster: [u64; 2],
    /// The others end almost at once.
    pub blocks_with_work: u64,
    /// The above in words, with what would raise it.
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Place {
    /// Both are absent from PTX that was made without `-lineinfo`.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Of the first instruction.
    pub ptx_line: usize,
}

/// The accesses of one kind that one line makes to one buffer or variable.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AccessReport {
    #[serde(flatten)]
    pub place: Place,
    /// A phrase, such as "shared load of `tile`".
    pub what: String,
    /// By warps.
    pub requests: u64,
    /// Transactions in global and local memory, passes in shared memory, addresses in constant memory.
    pub cost_per_request: f64,
    /// Of the bytes that pass between the SMs and the memory system.
    pub share_of_traffic: f64,
    pub share_of_time: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    #[serde(flatten)]
    pub place: Place,
    /// A phrase, such as "shared load of `tile`".
    pub what: String,
    /// A phrase, such as "32-way bank conflict".
    pub cause: String,
    /// For how much of the call's time these instructions keep their busiest resource busy, or are waited for.
    pub share_of_time: f64,
    /// A phrase, such as "pad each row by one word".
    pub cure: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    BankConflict,
    Uncoalesced,
    PartitionCamping,
    DramPages,
    Translation,
    Latency,
    Bandwidth,
    AtomicContention,
    DivergentConstant,
    LocalMemory,
    Shuffle,
    RepeatedWork,
    Divergence,
    Arithmetic,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SharedRace {
    pub variable: String,
    /// The order is that of the emulator; on a GPU it can be either.
    pub places: [Place; 2],
    /// Both are phrases.
    pub cause: String,
    pub cure: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnusedShared {
    pub variable: String,
    /// Zero if the compiler has dropped it.
    pub bytes: u64,
    /// Both are phrases.
    pub cause: String,
    pub cure: String,
}

impl Explanation {
    /// Whether its shares of the time can be trusted for a GPU that measured `time_ns`.
    pub fn is_near(&self, time_ns: f64) -> bool {
        (0.67..1.5).contains(&(self.time_ns / time_ns))
    }
}
