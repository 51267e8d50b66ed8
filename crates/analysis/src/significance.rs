//! Finds the weak breakpoints, whose step is either small enough to be noise or does not last.

use crate::fit::Fit;
use crate::robust::{MIN_STD_DEV, std_dev_from_differences};
use crate::scan::{MIN_SEGMENT_LENGTH, Scanner};
use crate::series::{Series, segments};

// The constants of this file were tuned on simulated noise.

/// A breakpoint is significant if twice its log-likelihood ratio reaches this value.
const CRITICAL_VALUE: f64 = 19.0;

/// The local noise at a breakpoint is estimated from at least this many points on each side, where
/// the series has them.
const LOCAL_POINTS: usize = 30;
/// The local noise replaces the series' noise only if it is this many times larger, which is more
/// than chance explains.
const MIN_LOCAL_NOISE_RATIO: f64 = 1.6;

/// A point has left the old level once it has made this fraction of the step.
const FRACTION_OF_STEP: f64 = 0.6;
/// The newest segment needs a smaller fraction, so that a recent step is found from its first few
/// results.
const FRACTION_OF_STEP_IN_NEWEST_SEGMENT: f64 = 0.45;

/// A run of points is dismissed as outliers if the series' own outliers would line up like that with
/// at least this probability at any one position.
const OUTLIER_RUN_PROBABILITY: f64 = 3e-5;
/// This pseudocount of ordinary points keeps one outlier in a short series from making outliers
/// seem common.
const PRIOR_ORDINARY_POINTS: f64 = 50.0;

struct WeakBreakpoint {
    breakpoint: usize,
    statistic: f64,
}

/// Returns the numbers of the weak breakpoints, with the weakest first.
pub fn weak_breakpoints(series: &Series, fit: &Fit) -> Vec<usize> {
    let mut tester = Tester::new(series, fit);

    let mut weak = Vec::new();
    for breakpoint in fit.breakpoints() {
        let statistic = tester.likelihood_ratio_statistic(breakpoint);
        if statistic < CRITICAL_VALUE || !tester.both_levels_last(breakpoint) {
            weak.push(WeakBreakpoint {
                breakpoint,
                statistic,
            });
        }
    }

    weak.sort_by(|a, b| a.statistic.total_cmp(&b.statistic));
    weak.into_iter().map(|entry| entry.breakpoint).collect()
}

/// Holds what the tests of all breakpoints of one fit share.
struct Tester<'a> {
    series: &'a Series,
    fit: &'a Fit,
    scanner: Scanner<'a>,
    /// The logarithms of the times less the cards' offsets, with their outliers.
    corrected: Vec<f64>,
    /// How far each point lies above its level, in ascending order.
    sorted_residuals: Vec<f64>,
}

impl<'a> Tester<'a> {
    fn new(series: &'a Series, fit: &'a Fit) -> Self {
        let corrected = series.corrected(&fit.offsets);

        let mut sorted_residuals = Vec::with_capacity(corrected.len());
        for (segment, level) in segments(&fit.bounds).zip(&fit.levels) {
            sorted_residuals.extend(corrected[segment].iter().map(|value| value - level));
        }
        sorted_residuals.sort_unstable_by(f64::total_cmp);

        Self {
            series,
            fit,
            scanner: Scanner::new(series, &fit.winsorised),
            corrected,
            sorted_residuals,
        }
    }

    /// Returns twice the log-likelihood ratio of a step at the breakpoint against no step.
    fn likelihood_ratio_statistic(&mut self, breakpoint: usize) -> f64 {
        let fit = self.fit;
        let position = fit.bounds[breakpoint];
        let window = fit.segments_around(breakpoint);
        let std_dev = self.local_std_dev(breakpoint) * fit.variance_inflation(breakpoint).sqrt();
        let mut squared_t = self.scanner.squared_t_at(window.clone(), position, std_dev);

        // The step must also be significant if it is moved to a nearby handover. Otherwise an outlier
        // just before the handover would be mistaken for a step, and the next card for a fast card.
        if let Some(handover) = lasting_handover_near(self.series, position) {
            squared_t = squared_t.min(self.scanner.squared_t_at(window, handover, std_dev));
        }

        // This form allows for the variance being an estimate, so a short series needs a larger step.
        fit.degrees_of_freedom * (squared_t / fit.degrees_of_freedom).ln_1p()
    }

    /// Returns the noise near a breakpoint, and at least the noise of the whole series. The two can
    /// differ because noise often changes when the code does.
    fn local_std_dev(&self, breakpoint: usize) -> f64 {
        let position = self.fit.bounds[breakpoint];
        let width = self.fit.shorter_side(breakpoint).max(LOCAL_POINTS);
        let before = position.saturating_sub(width)..position;
        let after = position..self.corrected.len().min(position + width);

        let overall = self.overall_std_dev();
        let mut largest = overall;
        for side in [before, after] {
            if side.len() < LOCAL_POINTS / 3 {
                continue;
            }
            let local = std_dev_from_differences(&self.corrected[side], self.series.resolution);
            if local > MIN_LOCAL_NOISE_RATIO * overall {
                largest = largest.max(local);
            }
        }
        largest
    }

    fn overall_std_dev(&self) -> f64 {
        let is_constant = self.fit.raw_std_dev <= MIN_STD_DEV;
        if is_constant {
            return self.fit.std_dev();
        }

        // Rounded times that vary at all may at any moment start to alternate evenly between two
        // values. Their standard deviation is then half of the resolution.
        self.fit.std_dev().max(self.series.resolution / 2.0)
    }

    fn both_levels_last(&self, breakpoint: usize) -> bool {
        let segment_before = breakpoint - 1;
        let segment_after = breakpoint;
        self.level_lasts(segment_before, segment_after)
            && self.level_lasts(segment_after, segment_before)
    }

    /// Tells whether `segment` has a run of points away from the level of the `neighbour` segment
    /// that is too long for outliers to explain.
    fn level_lasts(&self, segment: usize, neighbour: usize) -> bool {
        let Fit { levels, bounds, .. } = self.fit;
        let is_newest = segment + 1 == levels.len();
        let fraction = if is_newest {
            FRACTION_OF_STEP_IN_NEWEST_SEGMENT
        } else {
            FRACTION_OF_STEP
        };
        let other_level = levels[neighbour];
        let step = levels[segment] - other_level;
        let min_distance = fraction * step.abs();

        // A point that is still near the other level ends a run.
        let values = &self.corrected[bounds[segment]..bounds[segment + 1]];
        for run in values.split(|value| (value - other_level) * step.signum() <= min_distance) {
            let probability: f64 = run
                .iter()
                .map(|value| self.tail_probability(value - other_level))
                .product();
            if run.len() >= MIN_SEGMENT_LENGTH && probability < OUTLIER_RUN_PROBABILITY {
                return true;
            }
        }
        false
    }

    /// Returns the fraction of all points that stray from their level about as far as `residual` or
    /// further, in the same direction.
    fn tail_probability(&self, residual: f64) -> f64 {
        let cutoff = FRACTION_OF_STEP * residual;
        let count = self.sorted_residuals.len();
        let below = self
            .sorted_residuals
            .partition_point(|&other| other < cutoff);
        let in_tail = if residual > 0.0 { count - below } else { below };
        in_tail as f64 / (count as f64 + PRIOR_ORDINARY_POINTS)
    }
}

/// Finds a handover that is fewer than `MIN_SEGMENT_LENGTH` points from `position`, and at which each of
/// the two cards measures at least that many points in a row.
fn lasting_handover_near(series: &Series, position: usize) -> Option<usize> {
    let first = (position + 1 - MIN_SEGMENT_LENGTH).max(MIN_SEGMENT_LENGTH);
    let end = position + MIN_SEGMENT_LENGTH;

    (first..end).find(|&handover| {
        series.cards[handover] != series.cards[handover - 1]
            && stays_on_one_card(series, handover - MIN_SEGMENT_LENGTH)
            && stays_on_one_card(series, handover)
    })
}

/// Tells whether one card measured all of the `MIN_SEGMENT_LENGTH` points from `start` on.
fn stays_on_one_card(series: &Series, start: usize) -> bool {
    match series.cards.get(start..start + MIN_SEGMENT_LENGTH) {
        Some(cards) => cards.iter().all(|&card| card == cards[0]),
        None => false,
    }
}
