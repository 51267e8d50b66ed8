//! Turns breakpoints into changes.
//!
//! Segmentation divides a drift into a staircase, which is a run of steps in one direction. This
//! module tells such a staircase from real steps, and reports it as one change.

use crate::Change;
use crate::fit::Fit;
use crate::log_scale::{from_log, reaches_threshold};
use crate::ramp::Ramp;
use crate::robust::{WINSORISING_SIGMAS, clamp_to_running_median, mean};
use crate::series::{Series, segments};

// The three margins are differences between explained sums of squares, in units of the noise's
// variance. They were tuned on simulated steps and ramps.

/// A breakpoint is a step, whatever its neighbours are, if a step fits this much better than a line.
const SHARP_STEP_MARGIN: f64 = 12.0;
/// A single breakpoint is a drift if a ramp fits this much better than a step.
const SINGLE_RAMP_MARGIN: f64 = 8.0;
/// A staircase may fit better than a ramp by up to this much for each breakpoint after the first, and
/// still be a drift. Each breakpoint was placed where it fits the noise best, which favours the
/// staircase.
const MARGIN_PER_BREAKPOINT: f64 = 4.0;

/// A move that is over in fewer points is too fast to be a drift.
const MIN_DRIFT_LENGTH: usize = 10;
/// A staircase with this many breakpoints can be a drift even if it is not straight.
const MIN_BREAKPOINTS_OF_CURVED_DRIFT: usize = 3;

/// Lists the fit's steps and drifts of at least `threshold`.
pub fn steps_and_drifts(series: &Series, fit: &Fit, threshold: f64) -> Vec<Change> {
    let classifier = Classifier::new(series, fit, threshold);
    let breakpoints: Vec<usize> = fit.breakpoints().collect();

    let mut changes = Vec::new();
    for staircase in breakpoints.chunk_by(|&left, &right| classifier.share_staircase(left, right)) {
        if let Some(levels) = classifier.as_drift(staircase) {
            if let Some(change) = classifier.change_at(staircase[0], levels) {
                changes.push(Change {
                    is_drift: true,
                    ..change
                });
            }
            continue;
        }

        for &breakpoint in staircase {
            let levels = Levels {
                before: fit.levels[breakpoint - 1],
                after: fit.levels[breakpoint],
            };
            if let Some(change) = classifier.change_at(breakpoint, levels) {
                changes.push(change);
            }
        }
    }
    changes
}

/// The levels on the two sides of a step or a drift, as logarithms.
#[derive(Clone, Copy)]
struct Levels {
    before: f64,
    after: f64,
}

struct Classifier<'a> {
    series: &'a Series,
    fit: &'a Fit,
    /// The logarithms of the times, without the cards' offsets and without outliers.
    values: Vec<f64>,
    threshold: f64,
}

impl<'a> Classifier<'a> {
    fn new(series: &'a Series, fit: &'a Fit, threshold: f64) -> Self {
        // The fit's own winsorised values are pulled towards their segment's level, which would turn
        // a steep ramp into a staircase.
        let corrected = series.corrected(&fit.offsets);
        let values = clamp_to_running_median(&corrected, WINSORISING_SIGMAS * fit.std_dev());
        Self {
            series,
            fit,
            values,
            threshold,
        }
    }

    /// Describes a move between two levels as a step, unless the move is under the threshold.
    fn change_at(&self, breakpoint: usize, levels: Levels) -> Option<Change> {
        if !reaches_threshold(levels.after - levels.before, self.threshold) {
            return None;
        }

        let position = self.fit.bounds[breakpoint];
        let offset = self.fit.offsets[self.series.cards[position]];
        Some(Change {
            index: self.series.indices[position],
            before_ns: from_log(levels.before + offset),
            after_ns: from_log(levels.after + offset),
            is_drift: false,
        })
    }

    /// Tells whether two neighbouring breakpoints could be parts of one drift.
    fn share_staircase(&self, left: usize, right: usize) -> bool {
        let is_same_direction = self.fit.step(left) * self.fit.step(right) > 0.0;
        is_same_direction && !self.is_sharp_step(left) && !self.is_sharp_step(right)
    }

    fn is_sharp_step(&self, breakpoint: usize) -> bool {
        reaches_threshold(self.fit.step(breakpoint), self.threshold)
            && self.sharpness(breakpoint) > SHARP_STEP_MARGIN
    }

    /// Returns how much better a step fits than a line, over equally many points on each side.
    fn sharpness(&self, breakpoint: usize) -> f64 {
        let position = self.fit.bounds[breakpoint];
        let half_width = self.fit.shorter_side(breakpoint);
        let start = position - half_width;
        let end = position + half_width;

        let by_step = self.squares_explained_by_steps(&[start, position, end]);
        let by_line = Ramp::line(&self.values[start..end]).explained_squares;
        (by_step - by_line) / self.noise_variance(breakpoint)
    }

    /// Returns the levels before and after a staircase if the staircase is a drift.
    fn as_drift(&self, staircase: &[usize]) -> Option<Levels> {
        let fit = self.fit;
        let first = staircase[0];
        let last = staircase[staircase.len() - 1];
        if self.is_sharp_step(first) {
            return None;
        }

        let start = fit.bounds[first - 1];
        let end = fit.bounds[last + 1];
        let ramp = Ramp::fit(
            &self.values[start..end],
            fit.bounds[first] - start,
            fit.bounds[last] - start,
        );
        if ramp.length < MIN_DRIFT_LENGTH {
            return None;
        }

        let by_steps = self.squares_explained_by_steps(&fit.bounds[first - 1..=last + 1]);
        let ramp_advantage = (ramp.explained_squares - by_steps) / self.noise_variance(first);
        if ramp_advantage > required_ramp_advantage(staircase.len()) {
            return Some(Levels {
                before: ramp.before,
                after: ramp.after,
            });
        }

        let levels = Levels {
            before: fit.levels[first - 1],
            after: fit.levels[last],
        };
        self.is_curved_drift(staircase, levels).then_some(levels)
    }

    /// Tells whether a staircase that fits no straight ramp is gradual all the same.
    fn is_curved_drift(&self, staircase: &[usize], levels: Levels) -> bool {
        if staircase.len() < MIN_BREAKPOINTS_OF_CURVED_DRIFT {
            return false;
        }

        let total_sharpness: f64 = staircase
            .iter()
            .map(|&breakpoint| self.sharpness(breakpoint))
            .sum();
        let is_smooth = total_sharpness < 0.0;

        let sum_of_large_steps: f64 = staircase
            .iter()
            .map(|&breakpoint| self.fit.step(breakpoint))
            .filter(|&step| reaches_threshold(step, self.threshold))
            .sum();
        let is_mostly_small_steps = sum_of_large_steps / (levels.after - levels.before) < 0.5;

        is_smooth || is_mostly_small_steps
    }

    /// Returns the sum of squares that a separate mean for each segment explains.
    fn squares_explained_by_steps(&self, bounds: &[usize]) -> f64 {
        let overall_mean = mean(&self.values[bounds[0]..bounds[bounds.len() - 1]]);

        let mut explained = 0.0;
        for segment in segments(bounds) {
            let values = &self.values[segment];
            explained += values.len() as f64 * (mean(values) - overall_mean).powi(2);
        }
        explained
    }

    fn noise_variance(&self, breakpoint: usize) -> f64 {
        self.fit.std_dev().powi(2) * self.fit.variance_inflation(breakpoint)
    }
}

fn required_ramp_advantage(breakpoint_count: usize) -> f64 {
    if breakpoint_count == 1 {
        SINGLE_RAMP_MARGIN
    } else {
        -MARGIN_PER_BREAKPOINT * (breakpoint_count - 1) as f64
    }
}
