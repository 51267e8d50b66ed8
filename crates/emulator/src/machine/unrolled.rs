//! Takes lanes through a loop as its unrolled machine code does: those with enough iterations left go first.

use super::paths::State;
use super::{Lanes, Machine};
use crate::lanes::{Mask, WARP_SIZE};
use crate::program::{Edge, UNROLLED};

/// A running path's place in an unrolled loop.
#[derive(Default)]
pub struct Round {
    /// An index into `UNROLLED`.
    stage: usize,
    /// Iterations until the machine code branches again.
    pub left: u32,
}

impl Machine<'_, '_> {
    /// Called as `lanes` come to the start of a basic block. Sets aside those that have too few iterations left for
    /// this stage, and returns whether any go on.
    #[inline]
    pub(super) fn enter(&mut self, at: Edge, round: &mut Round, lanes: &mut Lanes) -> bool {
        let Some((again, counted)) = self.program.unrolled_at[at.pc] else {
            *round = Round::default();
            return true;
        };
        if round.left > 0 && at == again {
            return true;
        }
        round.stage = match at.rank.checked_sub(again.rank) {
            Some(0) => round.stage,
            Some(stage @ 1..3) => stage as usize,
            _ => 0,
        };
        round.left = UNROLLED[round.stage];
        let [counter, step, bound] =
            [counted.counter, counted.step, counted.bound].map(|slot| self.read(lanes.warp, slot));
        let unused = 64 - counted.bits;
        let step = (step[0] << unused) as i64;
        let (from, to) = if step < 0 {
            (bound, counter)
        } else {
            (counter, bound)
        };
        let least = step
            .unsigned_abs()
            .saturating_mul(u64::from(round.left - 1));
        let has_enough =
            |lane: usize| round.left == 1 || to[lane].wrapping_sub(from[lane]) << unused > least;
        let enough =
            (0..WARP_SIZE).fold(0, |mask, lane| mask | Mask::from(has_enough(lane)) << lane);
        let later = Edge {
            rank: again.rank + round.stage as u64 + 1,
            ..again
        };
        self.warps[lanes.warp]
            .paths
            .add(later, lanes.mask & !enough, State::Ready);
        lanes.mask &= enough;
        lanes.mask != 0
    }
}
