//! Extrapolates a long counted loop from a window of its iterations.

use std::ops::Range;

use super::{Fidelity, Lanes, Machine};
use crate::lanes::lanes_of;
use crate::meter::{Tally, Time, machine_cost};
use crate::program::{CountedLoop, Op, UNROLLED};

/// Shorter loops, in operations of one warp, are executed in full.
const LEAST_OPERATIONS: u64 = 1 << 13;
const WINDOW_OPERATIONS: u64 = 1 << 9;
const LEAST_WINDOW: u64 = 8;
const MOST_ITERATIONS: u64 = 1 << 32;

#[derive(Default)]
pub struct Shortcut {
    /// The start of the latest loop that was found too short.
    declined: Option<usize>,
    window: Option<Window>,
}

struct Window {
    start: usize,
    iterations: u64,
    left: u64,
    /// How many more times the window fits into the loop.
    repeats: u64,
    time: Time,
    tallies: Vec<(usize, Tally)>,
}

impl Machine<'_, '_> {
    /// Called as all of `lanes` go round the loop again. Returns whether a window is being measured.
    pub(super) fn try_shortcut(
        &mut self,
        shortcut: &mut Shortcut,
        counted: CountedLoop,
        body: Range<usize>,
        lanes: Lanes,
    ) -> bool {
        match shortcut
            .window
            .take()
            .filter(|window| window.start == body.start)
        {
            Some(window) if window.left == 1 => self.skip(window, counted, body, lanes),
            Some(window) => {
                shortcut.window = Some(Window {
                    left: window.left - 1,
                    ..window
                })
            }
            None if self.allowance.fidelity != Fidelity::Pattern
                || shortcut.declined == Some(body.start) => {}
            None => {
                shortcut.declined = Some(body.start);
                shortcut.window = self.open_window(counted, body, lanes);
            }
        }
        shortcut.window.is_some()
    }

    fn open_window(
        &self,
        counted: CountedLoop,
        body: Range<usize>,
        lanes: Lanes,
    ) -> Option<Window> {
        let [counter, step, bound] =
            [counted.counter, counted.step, counted.bound].map(|slot| self.read(lanes.warp, slot));
        let unused = 64 - counted.bits;
        let remaining = |lane: usize| {
            let step = (step[lane] << unused) as i64;
            let (from, to) = if step < 0 {
                (bound[lane], counter[lane])
            } else {
                (counter[lane], bound[lane])
            };
            (to.wrapping_sub(from) << unused)
                .checked_div(step.unsigned_abs())
                .filter(|&left| left < MOST_ITERATIONS)
        };
        let mut remaining = lanes_of(lanes.mask).map(remaining);
        let (length, first) = (body.len() as u64, remaining.next()??);
        let iterations = (WINDOW_OPERATIONS / length)
            .max(LEAST_WINDOW)
            .next_multiple_of(UNROLLED[0].into());
        if first * length < LEAST_OPERATIONS || first < 4 * iterations {
            return None;
        }
        let remaining = remaining.try_fold(first, |least, left| Some(least.min(left?)))?;
        // The last iterations are executed, so that the loop ends by its own test.
        let repeats = (remaining.checked_sub(2)? / iterations).checked_sub(1)?;
        let sites = self.program.ops[body.clone()]
            .iter()
            .filter_map(Op::access)
            .map(|access| access.site);
        let tallies = sites
            .map(|site| (site, self.meter.record.sites[site]))
            .collect();
        Some(Window {
            start: body.start,
            iterations,
            left: iterations,
            repeats,
            time: self.warps[lanes.warp].clock.now(),
            tallies,
        })
    }

    fn skip(&mut self, window: Window, counted: CountedLoop, body: Range<usize>, lanes: Lanes) {
        let skipped = window.iterations * window.repeats;
        let costs = self.program.ops[body.clone()]
            .iter()
            .map(|op| machine_cost(op, self.meter.hardware).instructions());
        self.skipped_instructions += skipped as f64 * costs.sum::<f64>();
        self.meter.record.executed[body]
            .iter_mut()
            .for_each(|count| *count += skipped);
        for (site, before) in window.tallies {
            self.meter.record.sites[site].repeat_since(&before, window.repeats);
        }
        let clock = &mut self.warps[lanes.warp].clock;
        clock.repeat_since(window.time, window.repeats as f64);
        let (now, counter, step) = (
            clock.now(),
            self.read(lanes.warp, counted.counter),
            self.read(lanes.warp, counted.step),
        );
        let advanced = std::array::from_fn(|lane| {
            counter[lane].wrapping_add(step[lane].wrapping_mul(skipped))
        });
        self.write(lanes, counted.counter, &advanced, now);
    }
}
