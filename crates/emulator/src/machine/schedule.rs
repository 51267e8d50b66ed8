//! Gives a block's warps their turns, and notices when none can make progress.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::Ordering;

use warpfleet_model::{Reason, ReasonCode};

use super::{Lanes, Machine, Stop};

/// The work in a turn, unless the warp goes to global memory first.
const TURN: u64 = 4096;
/// After this much work in one block, and each time that it doubles, the block is watched for an endless loop.
const FIRST_WATCH: u64 = 1 << 21;
const WATCHED_ROUNDS: usize = 8;

impl Machine<'_, '_> {
    pub(super) fn run_warps(&mut self) -> Result<(), Stop> {
        let (start, mut next_watch) = (self.work, FIRST_WATCH);
        while self.round(TURN)? {
            if self.work - start > next_watch {
                next_watch *= 2;
                self.watch()?;
            }
        }
        Ok(())
    }

    /// Returns whether any warp is left.
    fn round(&mut self, turn: u64) -> Result<bool, Stop> {
        let work_before = self.work;
        for warp in 0..self.warps.len() {
            self.take_turn(warp, turn)?;
            if self.work > self.allowance.work {
                return Err(Stop::OutOfWork);
            }
        }
        if self.allowance.cancelled.load(Ordering::Relaxed) {
            return Err(Reason::new(ReasonCode::TimeLimit, "the launch was cancelled").into());
        }
        if self.warps.iter().all(|warp| warp.paths.live == 0) {
            return Ok(false);
        }
        if !self.open_barriers() && self.work == work_before {
            return Err(self.stuck(ReasonCode::Deadlock, "a barrier can never be met"));
        }
        Ok(true)
    }

    /// Steps in short turns. A block that returns to an earlier state will do so for ever.
    fn watch(&mut self) -> Result<(), Stop> {
        let mut states = Vec::new();
        while states.len() < WATCHED_ROUNDS && self.round(0)? {
            let state = self.fingerprint();
            // Diverged lanes that poll give way only now and then, so their state repeats without being final.
            let may_yield =
                self.program.polls && self.warps.iter().any(|warp| warp.paths.has_several_ready());
            if states.contains(&state) && !may_yield {
                return Err(
                    match self.program.blocks_interact && self.call.blocks() > 1 {
                        true => self.stuck(
                            ReasonCode::UnsupportedByEmulator,
                            "the emulator cannot wait for a later block",
                        ),
                        false => self.stuck(ReasonCode::TimeLimit, "an endless loop"),
                    },
                );
            }
            states.push(state);
        }
        Ok(())
    }

    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (
            &self.rows,
            self.shared.all(),
            self.frames.all(),
            self.global.changes,
        )
            .hash(&mut hasher);
        self.warps
            .iter()
            .flat_map(|warp| &warp.paths.waiting)
            .for_each(|path| (path.at.pc, path.mask).hash(&mut hasher));
        hasher.finish()
    }

    /// Blames a path that can run if there is one, and otherwise one at a barrier.
    fn stuck(&self, code: ReasonCode, what: &str) -> Stop {
        let paths = self
            .warps
            .iter()
            .enumerate()
            .flat_map(|(index, warp)| warp.paths.waiting.iter().map(move |path| (index, path)));
        let Some((warp, path)) = paths.min_by_key(|(_, path)| path.is_at_barrier()) else {
            return Reason::new(code, what).into();
        };
        let op = &self.program.ops[path.at.pc - usize::from(path.is_at_barrier())];
        self.fault(
            code,
            op,
            Lanes {
                warp,
                mask: path.mask,
            },
            what,
        )
    }
}
