//! Estimates the levels, the cards' offsets and the noise of a series, given its breakpoints.

use std::ops::Range;

use crate::card_offsets::offsets_by_regression;
use crate::robust::{
    MIN_STD_DEV, WINSORISING_SIGMAS, dot, mean, median, robust_std_dev, std_dev_from_differences,
};
use crate::series::{Series, segments};

/// The noise is assumed to be autocorrelated until a series shows otherwise, because autocorrelated
/// noise is easily mistaken for steps. The prior is worth `PRIOR_AUTOCORRELATION_POINTS` results.
const PRIOR_AUTOCORRELATION: f64 = 0.5;
const PRIOR_AUTOCORRELATION_POINTS: f64 = 30.0;
const MAX_AUTOCORRELATION: f64 = 0.8;

/// With the highest autocorrelation, the noise is 1 / √(1 - 0.8) times as large as the differences
/// between neighbours show. Anything more is a drift or a missed step, and must not hide other steps.
const MAX_STD_DEV_RATIO: f64 = 2.24;

/// A model of a series. Breakpoints are numbered from 1: breakpoint `n` lies at the position
/// `bounds[n]`, between `levels[n - 1]` and `levels[n]`.
pub struct Fit {
    /// 0, the position of each breakpoint, and the series' length.
    pub bounds: Vec<usize>,
    /// Each segment's level on a card with no offset.
    pub levels: Vec<f64>,
    /// Each card's offset.
    pub offsets: Vec<f64>,
    /// The winsorised logarithms of the times. They still include the cards' offsets.
    pub winsorised: Vec<f64>,
    /// The standard deviation of one result. It may be 0, so divide by `std_dev()` instead.
    pub raw_std_dev: f64,
    pub degrees_of_freedom: f64,
    /// The correlation of each residual with the next.
    pub autocorrelation: f64,
}

impl Fit {
    /// `initial_offsets` are a first estimate, which is needed to tell outliers from slow cards.
    pub fn new(series: &Series, bounds: Vec<usize>, initial_offsets: &[f64]) -> Self {
        let first = Self::estimate(series, bounds, initial_offsets);
        if series.card_count() == 1 {
            return first;
        }
        Self::estimate(series, first.bounds, &first.offsets)
    }

    fn estimate(series: &Series, bounds: Vec<usize>, initial_offsets: &[f64]) -> Self {
        let resolution = series.resolution;
        let mut residuals = series.corrected(initial_offsets);
        let max_std_dev = MAX_STD_DEV_RATIO * std_dev_from_differences(&residuals, resolution);
        for segment in segments(&bounds) {
            subtract_centre(&mut residuals[segment], resolution);
        }

        // The parameters are a level for each segment, and an offset for each card but one.
        let segment_count = bounds.len() - 1;
        let parameter_count = segment_count + series.card_count() - 1;
        let degrees_of_freedom = series.len().saturating_sub(parameter_count).max(1) as f64;
        let bias_correction = (series.len() as f64 / degrees_of_freedom).sqrt();
        let residual_std_dev = robust_std_dev(residuals.iter().copied(), resolution);
        let raw_std_dev = (residual_std_dev * bias_correction).min(max_std_dev);
        let std_dev = raw_std_dev.max(MIN_STD_DEV);

        let limit = WINSORISING_SIGMAS * std_dev;
        let mut winsorised = series.log_times.clone();
        for (value, residual) in winsorised.iter_mut().zip(&mut residuals) {
            let clamped = residual.clamp(-limit, limit);
            *value += clamped - *residual;
            *residual = clamped;
        }

        let offsets = if series.card_count() == 1 {
            vec![0.0]
        } else {
            offsets_by_regression(series, &winsorised, &bounds, std_dev)
        };
        let corrected = series.subtract_offsets(&winsorised, &offsets);
        let levels = segments(&bounds)
            .map(|segment| mean(&corrected[segment]))
            .collect();

        Self {
            bounds,
            levels,
            offsets,
            winsorised,
            raw_std_dev,
            degrees_of_freedom,
            autocorrelation: autocorrelation(&residuals, segment_count),
        }
    }

    /// Returns the standard deviation of one result, raised where needed so that it is positive.
    pub fn std_dev(&self) -> f64 {
        self.raw_std_dev.max(MIN_STD_DEV)
    }

    /// Returns the numbers of the breakpoints.
    pub fn breakpoints(&self) -> Range<usize> {
        1..self.levels.len()
    }

    /// Returns the positions of the two segments that meet at a breakpoint.
    pub fn segments_around(&self, breakpoint: usize) -> Range<usize> {
        self.bounds[breakpoint - 1]..self.bounds[breakpoint + 1]
    }

    pub fn segment_length(&self, segment: usize) -> usize {
        self.bounds[segment + 1] - self.bounds[segment]
    }

    /// Returns the length of the shorter of the two segments that meet at a breakpoint.
    pub fn shorter_side(&self, breakpoint: usize) -> usize {
        self.segment_length(breakpoint - 1)
            .min(self.segment_length(breakpoint))
    }

    /// Returns how far the level rises at a breakpoint.
    pub fn step(&self, breakpoint: usize) -> f64 {
        self.levels[breakpoint] - self.levels[breakpoint - 1]
    }

    /// Returns the factor by which autocorrelation increases the variance of a breakpoint's step.
    pub fn variance_inflation(&self, breakpoint: usize) -> f64 {
        let points = self.degrees_of_freedom;
        let weighted_sum =
            self.autocorrelation * points + PRIOR_AUTOCORRELATION * PRIOR_AUTOCORRELATION_POINTS;
        let posterior = weighted_sum / (points + PRIOR_AUTOCORRELATION_POINTS);
        let autocorrelation = posterior.clamp(0.0, MAX_AUTOCORRELATION);

        let points_before = self.segment_length(breakpoint - 1) as f64;
        let points_after = self.segment_length(breakpoint) as f64;
        let variance = variance_of_mean(points_before, autocorrelation)
            + variance_of_mean(points_after, autocorrelation);
        let variance_if_independent = 1.0 / points_before + 1.0 / points_after;
        variance / variance_if_independent
    }
}

/// Turns a segment's values into residuals from their robust centre.
fn subtract_centre(values: &mut [f64], resolution: f64) {
    // With two modes, the median lies in one of them. So the centre is the winsorised mean.
    let median = median(&mut values.to_vec());
    let deviations = values.iter().map(|value| value - median);
    let limit = WINSORISING_SIGMAS * robust_std_dev(deviations.clone(), resolution);
    let clamped_sum: f64 = deviations
        .map(|deviation| deviation.clamp(-limit, limit))
        .sum();
    let centre = median + clamped_sum / values.len() as f64;

    for value in values {
        *value -= centre;
    }
}

/// Returns the variance of the mean of `n` points of AR(1) noise with variance 1 and autocorrelation
/// `r`. That is the sum of r^|i - j| over all pairs of points, divided by n².
fn variance_of_mean(n: f64, r: f64) -> f64 {
    (1.0 + r) / (1.0 - r) / n - 2.0 * r * (1.0 - r.powf(n)) / (n * (1.0 - r)).powi(2)
}

/// Estimates the autocorrelation at lag 1.
fn autocorrelation(residuals: &[f64], segment_count: usize) -> f64 {
    let points = residuals.len() as f64;
    let sum_of_squares = dot(residuals, residuals);
    let sum_of_products = dot(residuals, &residuals[1..]);
    // The small extra variance keeps a constant series from dividing by zero.
    let observed = sum_of_products / (sum_of_squares + points * (MIN_STD_DEV / 10.0).powi(2));

    // Each fitted level takes about (1 + 3r) / n off the estimate (Kendall, 1954).
    let bias = segment_count as f64 * (1.0 + 3.0 * observed) / points;
    (observed + bias).clamp(0.0, MAX_AUTOCORRELATION)
}
