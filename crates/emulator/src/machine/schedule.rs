//! Gives a block's warps their turns, and notices when none of them can make progress.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;

use warpfleet_model::{Reason, ReasonCode};

use super::paths::Path;
use super::{Lanes, Machine, Stop};

/// A warp's turn ends after this much work, or earlier if the warp accesses global memory.
const TURN_WORK: u64 = 4096;
/// A block is checked for an endless loop after this much work, and again each time that its work doubles.
const FIRST_LOOP_CHECK_WORK: u64 = 1 << 21;
const LOOP_CHECK_ROUNDS: usize = 8;

impl Machine<'_, '_> {
    /// Runs the current block to its end.
    pub(super) fn run_warps(&mut self) -> Result<(), Stop> {
        let work_before = self.work;
        let mut next_check = FIRST_LOOP_CHECK_WORK;
        while self.run_round(TURN_WORK)? {
            if self.work - work_before > next_check {
                next_check *= 2;
                self.check_for_endless_loop()?;
            }
        }
        Ok(())
    }

    /// Gives each warp one turn, and returns whether any warp is still live.
    fn run_round(&mut self, turn_work: u64) -> Result<bool, Stop> {
        let work_before = self.work;
        for warp in 0..self.warps.len() {
            self.take_turn(warp, turn_work)?;
            if self.work > self.budget.work {
                return Err(Stop::OutOfWork);
            }
        }

        if self.budget.cancelled.load(Ordering::Relaxed) {
            return Err(Reason::new(ReasonCode::TimeLimit, "the launch was cancelled").into());
        }
        if self.warps.iter().all(|warp| warp.paths.has_exited()) {
            return Ok(false);
        }
        let any_barrier_opened = self.open_barriers();
        if !any_barrier_opened && self.work == work_before {
            return Err(self.stuck(ReasonCode::Deadlock, "a barrier can never be met"));
        }
        Ok(true)
    }

    /// Runs a few rounds of the shortest possible turns, and fails if the block returns to an earlier state,
    /// because it would then loop for ever.
    fn check_for_endless_loop(&mut self) -> Result<(), Stop> {
        let mut earlier_states = Vec::new();
        while earlier_states.len() < LOOP_CHECK_ROUNDS && self.run_round(0)? {
            let state = self.hash_state();
            // A diverged path that polls lets the warp's other paths run only now and then. Until it does,
            // the state can repeat although the loop is not endless.
            let may_yield =
                self.program.polls && self.warps.iter().any(|warp| warp.paths.has_several_ready());
            if earlier_states.contains(&state) && !may_yield {
                return Err(self.endless_loop());
            }
            earlier_states.push(state);
        }
        Ok(())
    }

    fn hash_state(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.rows.hash(&mut hasher);
        self.shared.all().hash(&mut hasher);
        self.frames.all().hash(&mut hasher);
        self.global.change_count.hash(&mut hasher);
        for warp in &self.warps {
            for path in &warp.paths.waiting {
                path.at.pc.hash(&mut hasher);
                path.mask.hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    fn endless_loop(&self) -> Stop {
        if self.program.blocks_interact && self.call.blocks() > 1 {
            let what = "the emulator cannot wait for a later block";
            self.stuck(ReasonCode::UnsupportedByEmulator, what)
        } else {
            self.stuck(ReasonCode::TimeLimit, "an endless loop")
        }
    }

    /// Makes a failure that blames a path that can run, or else one that waits at a barrier.
    fn stuck(&self, code: ReasonCode, what: &str) -> Stop {
        self.blame_first_path(&code, what, |path| !path.is_at_barrier())
            .or_else(|| self.blame_first_path(&code, what, Path::is_at_barrier))
            .unwrap_or_else(|| Reason::new(code, what).into())
    }

    fn blame_first_path(
        &self,
        code: &ReasonCode,
        what: &str,
        is_to_blame: fn(&Path) -> bool,
    ) -> Option<Stop> {
        for (index, warp) in self.warps.iter().enumerate() {
            if let Some(path) = warp.paths.waiting.iter().find(|path| is_to_blame(path)) {
                let pc = if path.is_at_barrier() {
                    path.at.pc - 1
                } else {
                    path.at.pc
                };
                let lanes = Lanes {
                    warp: index,
                    mask: path.mask,
                };
                return Some(self.fault(code.clone(), &self.program.ops[pc], lanes, what));
            }
        }
        None
    }
}
