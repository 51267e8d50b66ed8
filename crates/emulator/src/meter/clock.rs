//! When a warp would reach each operation if it had the SM to itself.
//!
//! The assembler moves loads and independent arithmetic to the top of their basic block, so an operation starts once
//! its inputs are there and the block has begun. Basic blocks go in order.

use std::collections::VecDeque;
use std::ops::Add;

use crate::profile::Hardware;
use crate::program::{Access, Action, Collective, Cost, Kind, Memory, Op, Pipe};

/// The hardware tracks only a few groups of asynchronous copies.
const MAX_COPY_GROUPS: usize = 64;

/// Cycles, kept for each case: whether a block's first touch of a sector hits L2 is known only after all blocks.
#[derive(Clone, Copy, Default)]
pub struct Time {
    /// As if global memory were as near as L1.
    pub on_chip: f64,
    pub if_hits: f64,
    pub if_misses: f64,
}

impl Time {
    pub const ZERO: Self = Self {
        on_chip: 0.0,
        if_hits: 0.0,
        if_misses: 0.0,
    };

    #[inline]
    pub fn max(self, other: Self) -> Self {
        let max = |a: f64, b: f64| if a > b { a } else { b };
        Self {
            on_chip: max(self.on_chip, other.on_chip),
            if_hits: max(self.if_hits, other.if_hits),
            if_misses: max(self.if_misses, other.if_misses),
        }
    }

    pub fn min(self, other: Self) -> Self {
        let min = |a: f64, b: f64| if a < b { a } else { b };
        Self {
            on_chip: min(self.on_chip, other.on_chip),
            if_hits: min(self.if_hits, other.if_hits),
            if_misses: min(self.if_misses, other.if_misses),
        }
    }

    pub fn at_miss_rate(self, rate: f64) -> f64 {
        self.if_hits + rate * (self.if_misses - self.if_hits)
    }
}

impl Add<f64> for Time {
    type Output = Self;

    #[inline]
    fn add(self, cycles: f64) -> Self {
        Self {
            on_chip: self.on_chip + cycles,
            if_hits: self.if_hits + cycles,
            if_misses: self.if_misses + cycles,
        }
    }
}

/// An operation's cycles in one warp.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    /// Until the warp can issue something independent.
    issue: f64,
    /// Until the result can be used; for a memory access, the meter adds that.
    latency: f64,
    has_branch: bool,
}

/// The operation's machine instructions on this card.
pub fn machine_cost(op: &Op, hardware: &Hardware) -> Cost {
    op.cost.at(hardware.device.compute_capability)
}

impl Pace {
    pub fn of(op: &Op, hardware: &Hardware) -> Self {
        let (cost, sm) = (machine_cost(op, hardware), &hardware.sm);
        let slow = cost.on(Pipe::Special) + cost.on(Pipe::Convert);
        let quick = cost.instructions() - slow - cost.on(Pipe::Double) - cost.on(Pipe::IssueOnly);
        let (slow, branches) = if cost.has_branch {
            (1.0, sm.branch_latency)
        } else {
            (slow, 0.0)
        };
        let latency = match (&op.kind, &hardware.shuffle) {
            (Kind::Branch(_), _) => cost.instructions().ceil().min(2.0) * sm.branch_latency,
            (Kind::Access(_) | Kind::Barrier(_), _) => 0.0,
            (Kind::Collective(Collective::Shuffle { .. }), Some(shuffle)) => shuffle.latency,
            (Kind::Collective(_), _) => (1.0 + slow) * sm.special_latency,
            _ => {
                branches
                    + quick * sm.arithmetic_latency
                    + slow * sm.special_latency
                    + cost.on(Pipe::Double) * sm.double_latency
            }
        };
        // A warp has only its own scheduler's part of each pipe.
        let on_pipes = [Pipe::Float, Pipe::Double, Pipe::Integer, Pipe::Multiply].map(|pipe| {
            cost.on(pipe)
                * sm.results_per_clock.cycles_per_instruction(pipe)
                * sm.issue_per_clock.ceil()
        });
        let issue = on_pipes
            .into_iter()
            .fold(cost.instructions() * sm.warp_issue_cycles, f64::max);
        Self {
            issue,
            latency,
            has_branch: cost.has_branch,
        }
    }
}

#[derive(Default)]
pub struct Clock {
    /// The start of the basic block, the latest start of an operation in it, and the cycles that it takes to issue.
    floor: Time,
    latest: Time,
    issue_cycles: f64,
    /// The latest store to shared memory, and to any other. A load cannot move above one that may alias it.
    stores: [Time; 2],
    open_copies: Time,
    copy_groups: VecDeque<Time>,
}

impl Clock {
    /// Issue overlaps with the latency of arithmetic, but a warp that waits for memory has nothing left to issue.
    #[inline]
    pub fn now(&self) -> Time {
        self.latest + (self.floor.on_chip + self.issue_cycles - self.latest.on_chip).max(0.0)
    }

    /// Returns when the result is ready.
    #[inline]
    pub fn issue(&mut self, inputs_ready: Time, pace: Pace) -> Time {
        if pace.issue == 0.0 {
            return inputs_ready;
        }
        let start = inputs_ready.max(self.floor);
        self.issue_cycles += pace.issue;
        if pace.has_branch {
            self.wait_until(start + pace.latency);
            return self.floor;
        }
        self.latest = self.latest.max(start);
        start + pace.latency
    }

    #[inline]
    pub fn branch(&mut self, inputs_ready: Time, pace: Pace) {
        self.latest = self.latest.max(inputs_ready);
        self.delay(pace.issue.max(pace.latency));
    }

    /// Returns when the access starts.
    #[inline]
    pub fn issue_access(&mut self, access: &Access, inputs_ready: Time, pace: Pace) -> Time {
        let stores = &mut self.stores[usize::from(access.memory != Memory::Shared)];
        let mut start = inputs_ready.max(self.floor);
        if !access.is_read_only {
            start = start.max(*stores);
        }
        self.latest = self.latest.max(start);
        self.issue_cycles += pace.issue;
        if matches!(access.action, Action::Store | Action::Atomic(_)) {
            *stores = start + pace.issue;
        }
        start
    }

    #[inline]
    pub fn wait_until(&mut self, time: Time) {
        self.start_block(self.now().max(time));
    }

    #[inline]
    pub fn delay(&mut self, cycles: f64) {
        self.start_block(self.now() + cycles);
    }

    #[inline]
    fn start_block(&mut self, time: Time) {
        (self.floor, self.latest, self.issue_cycles) = (time, time, 0.0);
    }

    /// What the kernel sees in `%clock`. Nothing moves across the reading.
    pub fn read(&mut self) -> f64 {
        self.delay(0.0);
        self.floor.if_misses
    }

    /// Lets the time since `before` pass so many more times.
    pub fn repeat_since(&mut self, before: Time, times: f64) {
        let repeat = |now: f64, before: f64| now + (now - before) * times;
        let Time {
            on_chip,
            if_hits,
            if_misses,
        } = self.now();
        self.wait_until(Time {
            on_chip: repeat(on_chip, before.on_chip),
            if_hits: repeat(if_hits, before.if_hits),
            if_misses: repeat(if_misses, before.if_misses),
        });
    }

    pub fn start_copy(&mut self, done: Time) {
        self.open_copies = self.open_copies.max(done);
    }

    pub fn commit_copies(&mut self) {
        self.await_copies(MAX_COPY_GROUPS);
        self.copy_groups.push_back(self.open_copies);
    }

    pub fn await_copies(&mut self, allowed_groups: usize) {
        while self.copy_groups.len() > allowed_groups
            && let Some(done) = self.copy_groups.pop_front()
        {
            self.wait_until(done);
        }
    }
}
