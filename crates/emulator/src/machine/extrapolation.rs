//! Extrapolates a long counted loop: it measures a window of iterations, and then repeats that
//! window's counts and time instead of executing the rest.

use std::ops::Range;

use super::{Fidelity, Lanes, Machine};
use crate::ir::{CountedLoop, Op, UNROLL_FACTORS};
use crate::lanes::lanes_of;
use crate::meter::{EventCounts, Time};

/// A loop is executed in full if the warp has fewer operations than this left in it.
const MIN_LOOP_OPERATIONS: u64 = 1 << 13;
const WINDOW_OPERATIONS: u64 = 1 << 9;
const MIN_WINDOW_ITERATIONS: u64 = 8;
const MAX_ITERATIONS: u64 = 1 << 32;
/// The last iterations are executed, so that the loop ends by its own test.
const FINAL_ITERATIONS: u64 = 2;

/// The state of extrapolation in one running path.
#[derive(Default)]
pub struct Extrapolation {
    /// The start of the loop that was last considered, so that it is not considered in every
    /// iteration.
    considered_loop: Option<usize>,
    window: Option<Window>,
}

/// The iterations that are being measured.
struct Window {
    loop_start: usize,
    iterations: u64,
    iterations_left: u64,
    /// How many more times the window fits into the loop.
    repeats: u64,
    started_at: Time,
    counts_at_start: Vec<SiteCounts>,
}

struct SiteCounts {
    site: usize,
    counts: EventCounts,
}

impl Machine<'_, '_> {
    /// Must be called each time that all of `lanes` go round the loop again. Returns whether a
    /// window is being measured, during which the warp's turn must not end.
    pub(super) fn try_extrapolating(
        &mut self,
        state: &mut Extrapolation,
        counted: CountedLoop,
        body: Range<usize>,
        lanes: Lanes,
    ) -> bool {
        match state.window.take() {
            Some(mut window) if window.loop_start == body.start => {
                window.iterations_left -= 1;
                if window.iterations_left == 0 {
                    self.repeat_window(window, counted, body, lanes);
                } else {
                    state.window = Some(window);
                }
            }
            _ => {
                let may_skip_values = self.budget.fidelity == Fidelity::SteeringValues;
                if may_skip_values && state.considered_loop != Some(body.start) {
                    state.considered_loop = Some(body.start);
                    state.window = self.open_window(counted, body, lanes);
                }
            }
        }
        state.window.is_some()
    }

    /// Returns `None` if the loop is too short, or if its length cannot be told.
    fn open_window(
        &self,
        counted: CountedLoop,
        body: Range<usize>,
        lanes: Lanes,
    ) -> Option<Window> {
        let body_length = body.len() as u64;
        let iterations = (WINDOW_OPERATIONS / body_length)
            .max(MIN_WINDOW_ITERATIONS)
            .next_multiple_of(UNROLL_FACTORS[0].into());

        // Most loops are too short, which the first lane already shows, so that lane is checked first.
        let mut remaining_by_lane =
            lanes_of(lanes.mask).map(|lane| self.remaining_iterations(counted, lanes.warp, lane));
        let mut remaining = remaining_by_lane.next().flatten()?;
        if remaining * body_length < MIN_LOOP_OPERATIONS || remaining < 4 * iterations {
            return None;
        }
        for in_other_lane in remaining_by_lane {
            remaining = remaining.min(in_other_lane?);
        }
        let windows = remaining.checked_sub(FINAL_ITERATIONS)? / iterations;
        let repeats = windows.checked_sub(1)?;

        let counts_at_start = self.program.ops[body.clone()]
            .iter()
            .filter_map(Op::access)
            .map(|access| SiteCounts {
                site: access.site,
                counts: self.meter.record.sites[access.site],
            })
            .collect();
        Some(Window {
            loop_start: body.start,
            iterations,
            iterations_left: iterations,
            repeats,
            started_at: self.warps[lanes.warp].clock.now(),
            counts_at_start,
        })
    }

    /// Returns `None` if the step is zero, or if the count is implausibly large.
    fn remaining_iterations(&self, counted: CountedLoop, warp: usize, lane: usize) -> Option<u64> {
        let counter = self.read(warp, counted.counter)[lane];
        let bound = self.read(warp, counted.bound)[lane];
        // Shifting to the top makes the arithmetic wrap at the counter's own width.
        let unused_bits = 64 - counted.bits;
        let step = (self.read(warp, counted.step)[lane] << unused_bits) as i64;
        let distance = if step < 0 {
            counter.wrapping_sub(bound)
        } else {
            bound.wrapping_sub(counter)
        };
        let remaining = (distance << unused_bits).checked_div(step.unsigned_abs())?;
        (remaining < MAX_ITERATIONS).then_some(remaining)
    }

    /// Advances the counts, the clock and the loop's counter as if the window had run `window.repeats` more
    /// times.
    fn repeat_window(
        &mut self,
        window: Window,
        counted: CountedLoop,
        body: Range<usize>,
        lanes: Lanes,
    ) {
        let skipped = window.iterations * window.repeats;
        let instructions_per_iteration: f64 = self.program.ops[body.clone()]
            .iter()
            .map(|op| self.meter.hardware.cost_of(op).instructions())
            .sum();
        self.skipped_instructions += skipped as f64 * instructions_per_iteration;

        let record = &mut self.meter.record;
        for count in &mut record.executions[body] {
            *count += skipped;
        }
        for SiteCounts { site, counts } in &window.counts_at_start {
            record.sites[*site].repeat_since(counts, window.repeats);
        }

        let clock = &mut self.warps[lanes.warp].clock;
        clock.repeat_since(window.started_at, window.repeats as f64);
        let now = clock.now();

        let counter = self.read(lanes.warp, counted.counter);
        let step = self.read(lanes.warp, counted.step);
        let advanced = std::array::from_fn(|lane| {
            counter[lane].wrapping_add(step[lane].wrapping_mul(skipped))
        });
        self.write(lanes, counted.counter, &advanced, now);
    }
}
