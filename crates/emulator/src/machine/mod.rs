//! Executes a program one block at a time, warp by warp.
//!
//! `start` sets up a call and its blocks, `schedule` gives the warps their turns, and `warp` holds the
//! interpreter's loop. Each of the other files executes one kind of operation, or holds one part of the
//! machine's state.

mod access;
mod async_copy;
mod atomic;
mod barrier;
mod bounds;
mod collective;
mod convergence;
mod extrapolation;
mod global;
mod paths;
mod registers;
mod schedule;
mod start;
mod straight;
mod transfer;
mod unrolled;
mod warp;
mod words;

use std::sync::atomic::AtomicBool;

use warpfleet_model::{Call, Reason, ReasonCode};

pub use global::GlobalMemory;
pub use start::CallRegions;

use crate::ir::Op;
use crate::lanes::{Mask, Row, WARP_SIZE, first_lane};
use crate::meter::{Clock, Meter, Time};
use crate::placement::coordinates;
use crate::program::Program;
use barrier::Barriers;
use paths::Paths;
use straight::StraightOp;
use words::Words;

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
    /// Computes only the values that decide a branch or an address, and extrapolates long loops.
    /// That is enough for the counts.
    SteeringValues,
    /// Computes every value, but only in the blocks that are sampled.
    AllValues,
    /// Computes every value of every block.
    Full,
}

impl Fidelity {
    #[inline]
    fn needs_value(self, op: &Op) -> bool {
        op.steers || self != Self::SteeringValues
    }
}

/// How much the host may spend on a call.
#[derive(Clone, Copy)]
pub struct Budget<'a> {
    /// Work is counted in operations of one warp, and a memory access counts as several.
    pub work: u64,
    pub fidelity: Fidelity,
    pub cancelled: &'a AtomicBool,
}

/// The state of one call, which is reused from block to block.
pub struct Machine<'a, 'g> {
    program: &'a Program,
    /// This has an entry for each operation.
    straight: Vec<StraightOp<'a>>,
    call: &'a Call,
    budget: Budget<'a>,
    global: &'a mut GlobalMemory<'g>,
    pub meter: Meter<'a>,
    /// The register file: first the constants, and then each warp's own slots.
    rows: Vec<Row>,
    /// When each row's value becomes available.
    ready_at: Vec<Time>,
    warps: Vec<Warp>,
    shared: Words,
    /// The threads' stack frames, one after another.
    frames: Words,
    barriers: Barriers,
    /// The coordinates of the current block.
    block: [u32; 3],
    /// The work that the call has cost so far.
    pub work: u64,
    /// The machine instructions in the loop iterations that were extrapolated.
    pub skipped_instructions: f64,
}

#[derive(Default)]
struct Warp {
    paths: Paths,
    clock: Clock,
    /// How often the warp's diverged paths have gone round a polling loop since one of them last let the
    /// others run.
    polls: u32,
}

/// The lanes of one warp that execute an operation.
#[derive(Clone, Copy)]
struct Lanes {
    warp: usize,
    mask: Mask,
}

impl Lanes {
    #[inline]
    fn with_mask(self, mask: Mask) -> Self {
        Self { mask, ..self }
    }
}

impl Machine<'_, '_> {
    #[inline]
    fn needs_value(&self, op: &Op) -> bool {
        self.budget.fidelity.needs_value(op)
    }

    /// Makes a failure that names the instruction, and the thread in the first of `lanes`.
    #[cold]
    fn fault(&self, code: ReasonCode, op: &Op, lanes: Lanes, what: &str) -> Stop {
        let thread_index = lanes.warp * WARP_SIZE + first_lane(lanes.mask);
        let thread = coordinates(thread_index as u64, self.call.block);
        let text = format!(
            "{what}: {}, thread {thread:?} of block {:?}",
            op.origin, self.block
        );
        Reason::new(code, text).into()
    }
}
