//! Runs one warp's turn. This is the interpreter's inner loop.

use warpfleet_model::ReasonCode;

use super::extrapolation::Extrapolation;
use super::paths::{Path, State};
use super::unrolled::UnrollPosition;
use super::{Lanes, Machine, Stop};
use crate::ir::{Barrier, Branch, Edge, Kind, Op};
use crate::lanes::{Row, WARP_SIZE};
use crate::meter::{OpTiming, Time};

/// Diverged lanes that poll let the others run after this many iterations, because one of the
/// others may hold the lock.
const POLLS_BEFORE_YIELDING: u32 = 256;
const LAST_RANK: u64 = u64::MAX;

/// The path that a warp is executing.
struct RunningPath {
    pc: usize,
    lanes: Lanes,
    unroll_position: UnrollPosition,
    extrapolation: Extrapolation,
}

/// An operation that is about to be issued.
#[derive(Clone, Copy)]
struct Issue {
    /// The path's lanes that the operation's guard lets through.
    active: Lanes,
    inputs_ready_at: Time,
    timing: OpTiming,
}

impl Machine<'_, '_> {
    /// Runs the warp until it has done `work`, or has nothing left to run. A turn also ends at the
    /// first branch after a global access, so that the warps reach the caches nearly in step.
    pub(super) fn take_turn(&mut self, warp: usize, work: u64) -> Result<(), Stop> {
        let mut turn_end = self.work + work;
        while self.work <= turn_end {
            if let Some(path) = self.warps[warp].paths.take_next() {
                self.run_path(warp, path, &mut turn_end)?;
            } else if !self.release_awaiting_lanes(warp)? {
                break;
            }
        }
        Ok(())
    }

    /// Runs until the path exits, diverges or has to wait, or until the turn is over.
    fn run_path(&mut self, warp: usize, start: Path, turn_end: &mut u64) -> Result<(), Stop> {
        let ops = &self.program.ops[..];
        let mut path = RunningPath {
            pc: start.at.pc,
            lanes: Lanes {
                warp,
                mask: start.mask,
            },
            unroll_position: UnrollPosition::default(),
            extrapolation: Extrapolation::default(),
        };
        let mut is_released = start.state == State::Released;
        let mut result = [0; WARP_SIZE];
        if start.state == State::Ready
            && !self.enter_basic_block(start.at, &mut path.unroll_position, &mut path.lanes)
        {
            return Ok(());
        }

        loop {
            if self.straight[path.pc].run_length > 0 {
                path.pc = self.run_straight(path.pc, path.lanes);
            }
            let op = &ops[path.pc];
            if matches!(op.kind, Kind::Collective(_)) {
                if !self.gather_lanes(path.pc, &mut path.lanes, is_released) {
                    return Ok(());
                }
                is_released = false;
            }

            let issue = Issue {
                active: self.active_lanes(op, path.lanes),
                inputs_ready_at: self.inputs_ready_at(op, warp),
                timing: self.meter.count_op(path.pc, warp, path.lanes.mask),
            };
            self.work += 1;

            match &op.kind {
                Kind::Compute(_) | Kind::Collective(_) if !self.needs_value(op) => {
                    let done = self.issue(issue);
                    self.skip_value(op, issue.active, done);
                }
                Kind::Compute(function) => {
                    let done = self.issue(issue);
                    let a = self.read(warp, op.inputs[0]);
                    let b = self.read(warp, op.inputs[1]);
                    let c = self.read(warp, op.inputs[2]);
                    function(a, b, c, &mut result);
                    self.write(issue.active, op.outputs[0], &result, done);
                }
                Kind::Branch(branch) => {
                    if self.execute_branch(branch, issue, &mut path, *turn_end) {
                        continue;
                    }
                    return Ok(());
                }
                _ if issue.active.mask == 0 => {
                    self.meter.count_inactive_op(op);
                    self.issue(issue);
                }
                Kind::Access(access) => {
                    let clock = &mut self.warps[warp].clock;
                    let start = clock.issue_access(access, issue.inputs_ready_at, issue.timing);
                    let is_global = self.execute_access(op, access, issue.active, start)?;
                    if is_global {
                        *turn_end = 0;
                    }
                }
                Kind::Collective(collective) => {
                    let done = self.issue(issue);
                    self.execute_collective(op, *collective, issue.active, done);
                }
                Kind::Barrier(barrier) => return self.execute_barrier(op, *barrier, issue, &path),
                _ => {
                    let done = self.issue(issue);
                    if let Some(values) = self.execute_rare(op, issue.active)? {
                        self.write(issue.active, op.outputs[0], &values, done);
                    }
                }
            }
            path.pc += 1;
        }
    }

    /// Returns the time at which the operation's result is ready.
    #[inline(always)]
    fn issue(&mut self, issue: Issue) -> Time {
        let clock = &mut self.warps[issue.active.warp].clock;
        clock.issue(issue.inputs_ready_at, issue.timing)
    }

    /// Moves `path` to the branch's target and returns true, or sets its lanes aside and returns
    /// false.
    #[inline(always)]
    fn execute_branch(
        &mut self,
        branch: &Branch,
        issue: Issue,
        path: &mut RunningPath,
        turn_end: u64,
    ) -> bool {
        let RunningPath { pc, lanes, .. } = *path;
        let taking = issue.active;
        let edge = if taking.mask == 0 {
            branch.not_taken
        } else {
            branch.taken
        };
        let is_back_edge = edge.pc <= pc;

        // Machine code has no branch between the iterations that were unrolled together.
        let position = &mut path.unroll_position;
        position.iterations_left = position.iterations_left.saturating_sub(1);
        let is_unrolled_away = is_back_edge && position.iterations_left > 0;
        if !is_unrolled_away {
            self.warps[lanes.warp]
                .clock
                .branch(issue.inputs_ready_at, issue.timing);
        }

        let diverges = taking.mask != 0 && taking.mask != lanes.mask;
        if diverges {
            self.warps[lanes.warp]
                .clock
                .delay(self.meter.hardware.sm.divergence_latency);
            self.set_aside(
                pc,
                branch.not_taken,
                lanes.with_mask(lanes.mask & !taking.mask),
            );
            self.set_aside(pc, branch.taken, taking);
            return false;
        }

        let mut is_measuring_window = false;
        if is_back_edge && let Some(counted) = branch.extrapolated_loop {
            let body = edge.pc..pc + 1;
            is_measuring_window =
                self.try_extrapolating(&mut path.extrapolation, counted, body, lanes);
        }
        let is_only_path = self.warps[lanes.warp].paths.waiting.is_empty();
        let keeps_running =
            is_measuring_window || is_unrolled_away || (is_only_path && self.work <= turn_end);
        if edge == Edge::EXIT || !keeps_running {
            self.set_aside(pc, edge, lanes);
            return false;
        }

        path.pc = edge.pc;
        self.enter_basic_block(edge, &mut path.unroll_position, &mut path.lanes)
    }

    /// A barrier always stops the running path. The lanes that the barrier's guard excludes do not wait, and
    /// become a path that is ready to run.
    #[inline(always)]
    fn execute_barrier(
        &mut self,
        op: &Op,
        barrier: Barrier,
        issue: Issue,
        path: &RunningPath,
    ) -> Result<(), Stop> {
        let Lanes { warp, mask } = path.lanes;
        self.warps[warp]
            .clock
            .branch(issue.inputs_ready_at, issue.timing);
        let state = self.arrive_at_barrier(op, barrier, issue.active)?;

        let after = Edge::to(path.pc + 1);
        let paths = &mut self.warps[warp].paths;
        paths.add(after, issue.active.mask, state);
        paths.add(after, mask & !issue.active.mask, State::Ready);
        Ok(())
    }

    /// Puts the lanes that took `edge` from the branch at `pc` among the warp's waiting paths.
    fn set_aside(&mut self, pc: usize, mut edge: Edge, lanes: Lanes) {
        let warp = &mut self.warps[lanes.warp];
        if self.program.polls && edge.pc <= pc && !warp.paths.waiting.is_empty() {
            warp.polls = (warp.polls + 1) % POLLS_BEFORE_YIELDING;
            if warp.polls == 0 {
                edge.rank = LAST_RANK;
            }
        }
        warp.paths.add(edge, lanes.mask, State::Ready);
    }

    /// Executes an operation of one of the infrequent kinds, and returns its result if it has one.
    fn execute_rare(&mut self, op: &Op, lanes: Lanes) -> Result<Option<Row>, Stop> {
        let clock = &mut self.warps[lanes.warp].clock;
        let hardware = self.meter.hardware;
        match op.kind {
            Kind::ActiveMask => return Ok(Some([lanes.mask.into(); WARP_SIZE])),
            Kind::ReadClock { in_nanoseconds } => {
                let mut time = clock.read();
                if in_nanoseconds {
                    time *= hardware.ns_per_cycle();
                }
                return Ok(Some([time as u64; WARP_SIZE]));
            }
            Kind::Fence => match &hardware.l2 {
                Some(l2) => clock.delay(l2.latency),
                None => clock.delay(hardware.dram.latency),
            },
            Kind::CommitCopies => clock.commit_copies(),
            Kind::AwaitCopies(pending_groups) => clock.await_copies(pending_groups),
            Kind::Trap(what) => return Err(self.fault(ReasonCode::KernelTrap, op, lanes, what)),
            Kind::Unsupported(what) => {
                return Err(self.fault(ReasonCode::UnsupportedByEmulator, op, lanes, what));
            }
            _ => {}
        }
        Ok(None)
    }
}
