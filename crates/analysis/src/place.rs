//! Places each cut exactly, once the levels on both sides and the noise are known.

use crate::fit::Fit;
use crate::scan::SHORTEST_SEGMENT;
use crate::series::Series;

/// The fit's bounds with each cut at the median of its posterior, which misses by less than the likeliest place does.
pub fn place(series: &Series, fit: &Fit) -> Vec<usize> {
    let mut bounds = fit.bounds.clone();
    let corrected = series.corrected(&fit.offsets);
    let (deviation, correlation) = (fit.deviation(), fit.correlation);
    for cut in fit.cuts() {
        // A drift has no jump to find, and its cuts would wander off to the ends.
        let leeway = |length: usize| {
            (length / 3)
                .max(SHORTEST_SEGMENT)
                .min(length.saturating_sub(SHORTEST_SEGMENT))
        };
        let rough = bounds[cut];
        let places =
            rough - leeway(rough - bounds[cut - 1])..=rough + leeway(bounds[cut + 1] - rough);
        let (before, after) = (fit.levels[cut - 1], fit.levels[cut]);
        // Being far beyond both levels says no more than being a little beyond them, and is what spikes do.
        let (lowest, highest) = (before.min(after) - deviation, before.max(after) + deviation);
        let residual =
            |at: usize, level: f64| (corrected[at].clamp(lowest, highest) - level) / deviation;
        // The negative log-likelihood of a point given the one before it, under first-order autoregressive noise.
        let cost = |at: usize, earlier_level: f64, level: f64| {
            (residual(at, level) - correlation * residual(at - 1, earlier_level)).powi(2)
                / (2.0 * (1.0 - correlation * correlation))
        };
        let mut passed = 0.0;
        let cost_of_place = |at: usize| {
            let total = passed + cost(at, before, after) - cost(at, after, after);
            passed += cost(at, before, before) - cost(at, after, after);
            total
        };
        let costs: Vec<f64> = places.clone().map(cost_of_place).collect();
        bounds[cut] = places.start() + posterior_median(&costs);
    }
    bounds
}

fn posterior_median(costs: &[f64]) -> usize {
    let least = costs.iter().copied().fold(f64::INFINITY, f64::min);
    let mut total = 0.0;
    let accumulate = |cost: &f64| {
        total += (least - cost).exp();
        total
    };
    let cumulative: Vec<f64> = costs.iter().map(accumulate).collect();
    cumulative.partition_point(|&mass| mass < total / 2.0)
}
