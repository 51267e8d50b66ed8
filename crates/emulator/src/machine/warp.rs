//! One warp's turn: the loop that executes operations.

use warpfleet_model::ReasonCode;

use super::paths::{Path, State};
use super::shortcut::Shortcut;
use super::unrolled::Round;
use super::{Lanes, Machine, Stop};
use crate::lanes::{Row, WARP_SIZE};
use crate::program::{Edge, Kind, Op};

/// Diverged lanes that poll let the others run after this many iterations, since one of those may hold the lock.
const POLLS_BEFORE_YIELDING: u32 = 256;
const LAST_RANK: u64 = u64::MAX;

impl Machine<'_, '_> {
    /// A turn also ends at the first branch after a global access, so that warps meet the caches nearly in step.
    pub(super) fn take_turn(&mut self, warp: usize, work: u64) -> Result<(), Stop> {
        let mut until = self.work + work;
        while self.work <= until {
            match self.warps[warp].paths.take_next() {
                Some(path) => self.run_path(warp, path, &mut until)?,
                None if self.release_awaiting_lanes(warp)? => {}
                None => break,
            }
        }
        Ok(())
    }

    /// Runs until the path ends, diverges or waits, or the turn is over.
    fn run_path(&mut self, warp: usize, path: Path, until: &mut u64) -> Result<(), Stop> {
        let ops = &self.program.ops[..];
        let (mut pc, mut lanes) = (
            path.at.pc,
            Lanes {
                warp,
                mask: path.mask,
            },
        );
        let mut is_released = path.state == State::Released;
        let mut shortcut = Shortcut::default();
        let mut result = [0; WARP_SIZE];
        let mut round = Round::default();
        if path.state == State::Ready && !self.enter(path.at, &mut round, &mut lanes) {
            return Ok(());
        }
        loop {
            if self.straight[pc].length > 0 {
                pc = self.run_straight(pc, lanes);
            }
            let op = &ops[pc];
            if matches!(op.kind, Kind::Collective(_))
                && !self.gather_lanes(pc, &mut lanes, std::mem::take(&mut is_released))
            {
                return Ok(());
            }
            let (active, ready) = (self.guarded(op, lanes), self.inputs_ready(op, warp));
            let pace = self.meter.execute(pc, warp, lanes.mask);
            self.work += 1;
            match &op.kind {
                Kind::Compute(_) | Kind::Collective(_) if !self.needs_value(op) => {
                    let done = self.warps[warp].clock.issue(ready, pace);
                    self.skip_value(op, active, done);
                }
                Kind::Compute(function) => {
                    let done = self.warps[warp].clock.issue(ready, pace);
                    function(
                        self.read(warp, op.inputs[0]),
                        self.read(warp, op.inputs[1]),
                        self.read(warp, op.inputs[2]),
                        &mut result,
                    );
                    self.write(active, op.outputs[0], &result, done);
                }
                Kind::Branch(branch) => {
                    let edge = if active.mask == 0 {
                        branch.otherwise
                    } else {
                        branch.taken
                    };
                    round.left = round.left.saturating_sub(1);
                    let is_within_round = round.left > 0 && edge.pc <= pc;
                    if !is_within_round {
                        self.warps[warp].clock.branch(ready, pace);
                    }
                    if active.mask != 0 && active.mask != lanes.mask {
                        self.warps[warp]
                            .clock
                            .delay(self.meter.hardware.sm.divergence_latency);
                        self.park(
                            pc,
                            branch.otherwise,
                            Lanes {
                                warp,
                                mask: lanes.mask & !active.mask,
                            },
                        );
                        self.park(pc, branch.taken, active);
                        return Ok(());
                    }
                    let must_go_on = match branch.counted_loop {
                        Some(counted) if edge.pc <= pc => {
                            self.try_shortcut(&mut shortcut, counted, edge.pc..pc + 1, lanes)
                        }
                        _ => false,
                    };
                    let is_alone = self.warps[warp].paths.waiting.is_empty();
                    if edge == Edge::EXIT
                        || !(must_go_on || is_within_round || (is_alone && self.work <= *until))
                    {
                        self.park(pc, edge, lanes);
                        return Ok(());
                    }
                    if !self.enter(edge, &mut round, &mut lanes) {
                        return Ok(());
                    }
                    pc = edge.pc;
                    continue;
                }
                _ if active.mask == 0 => {
                    self.meter.skip(op);
                    self.warps[warp].clock.issue(ready, pace);
                }
                Kind::Access(access) => {
                    if self.access(op, access, active, ready, pace)? {
                        *until = 0;
                    }
                }
                Kind::Collective(collective) => {
                    let done = self.warps[warp].clock.issue(ready, pace);
                    self.collective(op, *collective, active, done);
                }
                Kind::Barrier(barrier) => {
                    self.warps[warp].clock.branch(ready, pace);
                    let state = self.arrive(op, *barrier, active)?;
                    let paths = &mut self.warps[warp].paths;
                    paths.add(Edge::to(pc + 1), active.mask, state);
                    paths.add(Edge::to(pc + 1), lanes.mask & !active.mask, State::Ready);
                    return Ok(());
                }
                _ => {
                    let done = self.warps[warp].clock.issue(ready, pace);
                    if let Some(values) = self.rare(op, active)? {
                        self.write(active, op.outputs[0], &values, done);
                    }
                }
            }
            pc += 1;
        }
    }

    /// Puts lanes that took `edge` from the branch at `pc` among the warp's waiting paths.
    fn park(&mut self, pc: usize, mut edge: Edge, lanes: Lanes) {
        let warp = &mut self.warps[lanes.warp];
        if self.program.polls && edge.pc <= pc && !warp.paths.waiting.is_empty() {
            warp.polls = (warp.polls + 1) % POLLS_BEFORE_YIELDING;
            if warp.polls == 0 {
                edge.rank = LAST_RANK;
            }
        }
        warp.paths.add(edge, lanes.mask, State::Ready);
    }

    /// Returns the operation's result, if it has one.
    fn rare(&mut self, op: &Op, lanes: Lanes) -> Result<Option<Row>, Stop> {
        let (clock, hardware) = (&mut self.warps[lanes.warp].clock, self.meter.hardware);
        match op.kind {
            Kind::ActiveMask => return Ok(Some([lanes.mask.into(); _])),
            Kind::ReadClock { in_nanoseconds } => {
                let scale = if in_nanoseconds {
                    1000.0 / f64::from(hardware.device.clock_mhz)
                } else {
                    1.0
                };
                return Ok(Some([(clock.read() * scale) as u64; _]));
            }
            Kind::Fence => clock.delay(
                hardware
                    .l2
                    .as_ref()
                    .map_or(hardware.dram.latency, |l2| l2.latency),
            ),
            Kind::CommitCopies => clock.commit_copies(),
            Kind::AwaitCopies(groups) => clock.await_copies(groups),
            Kind::Trap(what) => return Err(self.fault(ReasonCode::KernelTrap, op, lanes, what)),
            Kind::Unsupported(what) => {
                return Err(self.fault(ReasonCode::UnsupportedByEmulator, op, lanes, what));
            }
            _ => {}
        }
        Ok(None)
    }
}
