//! Refines the position of each breakpoint, once the levels on both sides and the noise are known.

use std::ops::RangeInclusive;

use crate::fit::Fit;
use crate::scan::MIN_SEGMENT_LENGTH;
use crate::series::Series;

/// Returns the fit's bounds with each breakpoint moved to the median of its posterior distribution.
/// The median misses the true position by less than the most likely position does.
pub fn place_breakpoints(series: &Series, fit: &Fit) -> Vec<usize> {
    let corrected = series.corrected(&fit.offsets);
    let mut bounds = fit.bounds.clone();

    for breakpoint in fit.breakpoints() {
        let position = bounds[breakpoint];
        let first = position - max_shift(position - bounds[breakpoint - 1]);
        let last = position + max_shift(bounds[breakpoint + 1] - position);

        let model = StepModel {
            values: &corrected,
            before: fit.levels[breakpoint - 1],
            after: fit.levels[breakpoint],
            std_dev: fit.std_dev(),
            autocorrelation: fit.autocorrelation,
        };
        bounds[breakpoint] = first + posterior_median(&model.costs_of_step(first..=last));
    }
    bounds
}

/// Returns how far a breakpoint may move into a segment. There must be a limit, because a drift has
/// no jump to find and its breakpoints would wander off to the ends.
fn max_shift(segment_length: usize) -> usize {
    let spare_points = segment_length.saturating_sub(MIN_SEGMENT_LENGTH);
    (segment_length / 3)
        .max(MIN_SEGMENT_LENGTH)
        .min(spare_points)
}

/// One step between two known levels, under first-order autoregressive noise. A *cost* is a negative
/// log-likelihood.
struct StepModel<'a> {
    values: &'a [f64],
    before: f64,
    after: f64,
    std_dev: f64,
    autocorrelation: f64,
}

impl StepModel<'_> {
    /// Returns the cost of a step at each position, relative to all points being at the later level.
    fn costs_of_step(&self, positions: RangeInclusive<usize>) -> Vec<f64> {
        let mut costs = Vec::new();
        let mut cost_of_earlier_points = 0.0;

        for position in positions {
            let if_before_step = self.cost_of_point(position, self.before, self.before);
            let if_at_step = self.cost_of_point(position, self.before, self.after);
            let if_after_step = self.cost_of_point(position, self.after, self.after);

            costs.push(cost_of_earlier_points + if_at_step - if_after_step);
            cost_of_earlier_points += if_before_step - if_after_step;
        }
        costs
    }

    /// Returns the cost of a point at `level`, given the point before it at `previous_level`.
    fn cost_of_point(&self, position: usize, previous_level: f64, level: f64) -> f64 {
        let r = self.autocorrelation;
        let residual = self.standardised_residual(position, level);
        let previous_residual = self.standardised_residual(position - 1, previous_level);
        (residual - r * previous_residual).powi(2) / (2.0 * (1.0 - r * r))
    }

    fn standardised_residual(&self, position: usize, level: f64) -> f64 {
        // A value far beyond both levels is an outlier. It is clamped, so that it cannot decide the
        // position alone.
        let lowest = self.before.min(self.after) - self.std_dev;
        let highest = self.before.max(self.after) + self.std_dev;
        (self.values[position].clamp(lowest, highest) - level) / self.std_dev
    }
}

/// Returns the index at which the probabilities that the costs imply add up to one half.
fn posterior_median(costs: &[f64]) -> usize {
    let min_cost = costs.iter().copied().fold(f64::INFINITY, f64::min);

    let mut total = 0.0;
    let mut cumulative = Vec::with_capacity(costs.len());
    for cost in costs {
        total += (min_cost - cost).exp();
        cumulative.push(total);
    }
    cumulative.partition_point(|&mass| mass < total / 2.0)
}
