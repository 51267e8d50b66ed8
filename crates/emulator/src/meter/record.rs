//! What is counted for each block.

use std::ops::{Index, IndexMut};

use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::{Probe, Time};
use crate::rules::LINE_BYTES;

/// Counted for each memory instruction. The names of the first ones are those of the public counters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    GlobalLoadRequests,
    GlobalStoreRequests,
    GlobalLoadTransactions,
    GlobalStoreTransactions,
    SharedLoadRequests,
    SharedStoreRequests,
    SharedLoadWavefronts,
    SharedStoreWavefronts,
    SharedBankConflicts,
    LocalLoadRequests,
    LocalStoreRequests,
    ConstantLoadRequests,
    AtomicRequests,

    /// Of any kind.
    Requests,
    /// Transactions, passes or addresses, by the kind of memory.
    Steps,
    /// What the lanes ask of global or local memory, and the sectors that this takes.
    LaneBytes,
    Sectors,
    /// Cycles from a request to its result.
    WaitIfHits,
    WaitIfMisses,
    /// In sixteenths of a cycle.
    LoadStoreTicks,
    /// Passes beyond a request's first.
    Replays,
    ConstantAddresses,
    PacketsOut,
    SectorsIn,
    TranslationMisses,
    L2Ticks,
    L2Sectors,
    /// Sectors that the block had not yet read, or not yet written.
    FirstTouches,
    /// Atomics that one sector must take one after another, summed over sectors.
    AtomicSteps,
}

pub const TICKS_PER_CYCLE: f64 = 16.0;
pub const L2_TICKS_PER_CYCLE: f64 = 8192.0;

impl Event {
    pub fn is_public(self) -> bool {
        self <= Self::AtomicRequests
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally<T = u64>(pub [T; Event::COUNT]);

impl<T> Index<Event> for Tally<T> {
    type Output = T;

    fn index(&self, event: Event) -> &T {
        &self.0[event as usize]
    }
}

impl<T> IndexMut<Event> for Tally<T> {
    fn index_mut(&mut self, event: Event) -> &mut T {
        &mut self.0[event as usize]
    }
}

impl Tally {
    /// Counts what happened since `before` so many more times.
    pub fn repeat_since(&mut self, before: &Self, times: u64) {
        for (now, before) in self.0.iter_mut().zip(before.0) {
            *now = now.saturating_add((*now - before).saturating_mul(times));
        }
    }
}

impl Tally<f64> {
    pub fn add_scaled(&mut self, other: &Self, weight: f64) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(total, count)| *total += weight * count);
    }

    pub fn add(&mut self, other: &Tally, weight: f64) {
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(total, count)| *total += weight * count as f64);
    }
}

/// What a block asks of one region that it has not asked before.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub read_bytes: f64,
    /// In whole sectors.
    pub written_bytes: f64,
    /// The part of those that the block had not read first.
    pub unread_written_bytes: f64,
    /// What the lanes stored, repeats included.
    pub stored_bytes: f64,
    /// Loads with a first touch among their lines, and those lines.
    pub waiting_requests: f64,
    pub awaited_lines: f64,
    /// Lines that it had not touched before.
    pub lines: f64,
    pub span: Span,
    /// In totals: the blocks that touch the region, and the sum of their spans.
    pub blocks: f64,
    pub block_spans: f64,
}

/// From the first line that is touched to the last.
#[derive(Clone, Copy)]
pub struct Span {
    first: u64,
    end: u64,
}

impl Default for Span {
    fn default() -> Self {
        Self {
            first: u64::MAX,
            end: 0,
        }
    }
}

impl Span {
    pub fn add(&mut self, line: u64) {
        *self = Self {
            first: self.first.min(line),
            end: self.end.max(line + 1),
        };
    }

    pub fn bytes(self) -> f64 {
        (self.end.saturating_sub(self.first) * LINE_BYTES) as f64
    }

    pub fn common_bytes(self, other: Self) -> f64 {
        Self {
            first: self.first.max(other.first),
            end: self.end.min(other.end),
        }
        .bytes()
    }
}

impl Traffic {
    pub fn add(&mut self, other: &Self, weight: f64) {
        self.read_bytes += weight * other.read_bytes;
        self.written_bytes += weight * other.written_bytes;
        self.unread_written_bytes += weight * other.unread_written_bytes;
        self.stored_bytes += weight * other.stored_bytes;
        self.waiting_requests += weight * other.waiting_requests;
        self.awaited_lines += weight * other.awaited_lines;
        self.lines += weight * other.lines;
        self.span = Span {
            first: self.span.first.min(other.span.first),
            end: self.span.end.max(other.span.end),
        };
        self.blocks += weight * f64::from(other.span.end > 0);
        self.block_spans += weight * other.span.bytes();
    }
}

#[derive(Default)]
pub struct BlockRecord {
    /// For each operation, by how many warps.
    pub executed: Vec<u64>,
    pub sites: Vec<Tally>,
    /// For each region, and last for local memory.
    pub regions: Vec<Traffic>,
    /// When its last warp ends, with the SM to itself.
    pub end: Time,
    /// What it cost the host.
    pub work: u64,
    pub probe: Option<Probe>,
}

impl BlockRecord {
    /// What must agree for two blocks to stand in for each other.
    pub fn signature(&self) -> [f64; 4] {
        let total = |events: &[Event]| {
            self.sites
                .iter()
                .flat_map(|site| events.iter().map(|&event| site[event] as f64))
                .sum()
        };
        [
            self.executed.iter().map(|&count| count as f64).sum(),
            total(&[
                Event::GlobalLoadRequests,
                Event::GlobalStoreRequests,
                Event::AtomicRequests,
            ]),
            total(&[
                Event::GlobalLoadTransactions,
                Event::GlobalStoreTransactions,
            ]),
            total(&[Event::SharedLoadWavefronts, Event::SharedStoreWavefronts]),
        ]
    }
}
