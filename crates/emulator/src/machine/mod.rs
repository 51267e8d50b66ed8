//! Executes a program one block at a time, warp by warp.

mod access;
mod atomic;
mod barrier;
mod collective;
mod global;
mod paths;
mod schedule;
mod shortcut;
mod start;
mod straight;
mod transfer;
mod unrolled;
mod warp;
mod words;

use std::sync::atomic::AtomicBool;

use warpfleet_model::{Call, Reason, ReasonCode};

pub use global::{GlobalMemory, address_of_region, region_at};
pub use start::{Addresses, coordinates};

use crate::lanes::{Mask, Row, WARP_SIZE, lanes_of, true_lanes};
use crate::meter::{Clock, Meter, Time};
use crate::program::{Memory, Op, Program, Slot};
use barrier::Barriers;
use paths::Paths;
use straight::Straight;
use words::Words;

/// Where shared and local memory appear among generic addresses. Both lie below every buffer.
pub const SHARED_WINDOW: u64 = 0x7e << 32;
pub const LOCAL_WINDOW: u64 = 0x7f << 32;

pub fn memory_at(generic_address: u64) -> Memory {
    match generic_address >> 32 << 32 {
        SHARED_WINDOW => Memory::Shared,
        LOCAL_WINDOW => Memory::Local,
        _ => Memory::Global,
    }
}

/// Why execution ended early.
#[derive(Debug)]
pub enum Stop {
    Failed(Reason),
    /// A branch or an address depends on a value in memory that was not computed.
    NeedsValues {
        from_this_call: bool,
    },
    OutOfWork,
}

impl From<Reason> for Stop {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

/// How much of a call is executed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fidelity {
    /// Enough to count: only values that decide a branch or an address are computed, and long loops are extrapolated.
    Pattern,
    /// Every value, in the blocks that are sampled.
    Values,
    /// Every value of every block.
    Full,
}

impl Fidelity {
    #[inline]
    fn needs_value(self, op: &Op) -> bool {
        op.steers || self != Self::Pattern
    }
}

/// What a call may spend. Work is counted in operations of one warp, and memory accesses count as several.
#[derive(Clone, Copy)]
pub struct Allowance<'a> {
    pub work: u64,
    pub fidelity: Fidelity,
    pub cancelled: &'a AtomicBool,
}

/// The state of one call, reused from block to block.
pub struct Machine<'a, 'g> {
    program: &'a Program,
    straight: Vec<Straight<'a>>,
    call: &'a Call,
    allowance: Allowance<'a>,
    global: &'a mut GlobalMemory<'g>,
    pub meter: Meter<'a>,
    /// The constants, then each warp's slots.
    rows: Vec<Row>,
    /// When each row's value is available.
    ready: Vec<Time>,
    warps: Vec<Warp>,
    shared: Words,
    /// The threads' frames, one after another.
    frames: Words,
    barriers: Barriers,
    block: [u32; 3],
    pub work: u64,
    /// Those of the iterations that were extrapolated.
    pub skipped_instructions: f64,
}

struct Warp {
    paths: Paths,
    clock: Clock,
    /// Turns taken while some of its lanes polled.
    polls: u32,
}

/// The lanes that execute an operation.
#[derive(Clone, Copy)]
struct Lanes {
    warp: usize,
    mask: Mask,
}

impl Machine<'_, '_> {
    #[inline]
    fn row_of(&self, warp: usize, slot: Slot) -> usize {
        let slot = slot as usize;
        if slot < self.program.constants.len() {
            slot
        } else {
            slot + warp * self.program.warp_slots
        }
    }

    #[inline]
    fn read(&self, warp: usize, slot: Slot) -> &Row {
        &self.rows[self.row_of(warp, slot)]
    }

    #[inline]
    fn write(&mut self, lanes: Lanes, slot: Slot, values: &Row, ready: Time) {
        let row = self.row_of(lanes.warp, slot);
        let target = &mut self.rows[row];
        if lanes.mask == self.warps[lanes.warp].paths.live {
            (*target, self.ready[row]) = (*values, ready);
        } else {
            lanes_of(lanes.mask).for_each(|lane| target[lane] = values[lane]);
            self.ready[row] = self.ready[row].max(ready);
        }
    }

    #[inline]
    fn needs_value(&self, op: &Op) -> bool {
        self.allowance.fidelity.needs_value(op)
    }

    /// Notes when the results would be ready, without computing them.
    #[inline]
    fn skip_value(&mut self, op: &Op, lanes: Lanes, ready: Time) {
        // A guard that does not steer was not computed either.
        let is_whole_warp = op.guard.is_none() && lanes.mask == self.warps[lanes.warp].paths.live;
        for &slot in &op.outputs {
            let row = self.row_of(lanes.warp, slot);
            self.ready[row] = if is_whole_warp {
                ready
            } else {
                self.ready[row].max(ready)
            };
        }
    }

    /// Those of `lanes` that the operation's guard lets through.
    #[inline]
    fn guarded(&self, op: &Op, lanes: Lanes) -> Lanes {
        let Some(guard) = op.guard else { return lanes };
        let truth = true_lanes(self.read(lanes.warp, guard.slot));
        Lanes {
            mask: lanes.mask & if guard.is_negated { !truth } else { truth },
            ..lanes
        }
    }

    #[inline]
    fn inputs_ready(&self, op: &Op, warp: usize) -> Time {
        let ready = |slot| self.ready[self.row_of(warp, slot)];
        let guard = op.guard.map_or(Time::ZERO, |guard| ready(guard.slot));
        op.inputs
            .iter()
            .fold(guard, |time, &slot| time.max(ready(slot)))
    }

    /// Names the instruction and the first of the lanes.
    #[cold]
    fn fault(&self, code: ReasonCode, op: &Op, lanes: Lanes, what: &str) -> Stop {
        let thread = lanes.warp * WARP_SIZE + lanes.mask.trailing_zeros() as usize;
        let (thread, block) = (
            start::coordinates(thread as u64, self.call.block),
            self.block,
        );
        Reason::new(
            code,
            format!(
                "{what}: {}, thread {thread:?} of block {block:?}",
                op.origin
            ),
        )
        .into()
    }
}
