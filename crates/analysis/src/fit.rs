//! The levels, the cards' offsets and the noise of a series, given where it is cut.

use std::ops::Range;

use crate::cards::offsets_within_segments;
use crate::robust::{
    CLAMP_DEVIATIONS, LEAST_DEVIATION, deviation, deviation_of_neighbours, mean, median,
};
use crate::series::{Series, segments};

/// Until a series shows otherwise its noise is taken to wander, since wandering is what passes for steps.
const PRIOR_CORRELATION: f64 = 0.5;
const PRIOR_CORRELATION_POINTS: f64 = 30.0;
const MOST_CORRELATION: f64 = 0.8;

/// Noise with the most correlation spreads 1 / √(1 - 0.8) times as far as neighbours show. Anything more is a drift
/// or a missed step, and must not hide other steps.
const MOST_SPREAD_OVER_NEIGHBOURS: f64 = 2.24;

pub struct Fit {
    /// 0, each cut and the series' length.
    pub bounds: Vec<usize>,
    /// Each segment's level on a card with no offset.
    pub levels: Vec<f64>,
    pub offsets: Vec<f64>,
    /// The series' logarithms with spikes pulled in, and the offsets left in.
    pub cleaned: Vec<f64>,
    /// The standard deviation of one result, which may be 0.
    pub spread: f64,
    pub degrees_of_freedom: f64,
    /// Of each residual with the next.
    pub correlation: f64,
}

impl Fit {
    /// `offsets` is a first guess, for telling spikes from cards.
    pub fn new(series: &Series, bounds: Vec<usize>, offsets: &[f64]) -> Self {
        let fit = Self::from_guess(series, bounds, offsets);
        if offsets.len() > 1 {
            Self::from_guess(series, fit.bounds, &fit.offsets)
        } else {
            fit
        }
    }

    fn from_guess(series: &Series, bounds: Vec<usize>, offsets: &[f64]) -> Self {
        let mut residuals = series.corrected(offsets);
        let most_spread =
            MOST_SPREAD_OVER_NEIGHBOURS * deviation_of_neighbours(&residuals, series.tick);
        for segment in segments(&bounds) {
            let values = &mut residuals[segment];
            let centre = median(&mut values.to_vec());
            // With two modes the median is in one of them, so move on to the mean of what is near.
            let reach = CLAMP_DEVIATIONS
                * deviation(values.iter().map(|value| value - centre), series.tick);
            let shift: f64 = values
                .iter()
                .map(|value| (value - centre).clamp(-reach, reach))
                .sum();
            let centre = centre + shift / values.len() as f64;
            values.iter_mut().for_each(|value| *value -= centre);
        }
        let degrees_of_freedom = (series.len() + 2)
            .saturating_sub(bounds.len() + offsets.len())
            .max(1) as f64;
        let unbiasing = (series.len() as f64 / degrees_of_freedom).sqrt();
        let spread =
            (deviation(residuals.iter().copied(), series.tick) * unbiasing).min(most_spread);
        let noise = spread.max(LEAST_DEVIATION);

        let reach = CLAMP_DEVIATIONS * noise;
        let mut cleaned = series.logs.clone();
        for (value, residual) in cleaned.iter_mut().zip(&mut residuals) {
            let pulled = residual.clamp(-reach, reach);
            *value += pulled - *residual;
            *residual = pulled;
        }
        let offsets = match offsets.len() {
            1 => vec![0.0],
            _ => offsets_within_segments(series, &cleaned, &bounds, noise),
        };
        let corrected = series.without_offsets(&cleaned, &offsets);
        let levels = segments(&bounds)
            .map(|segment| mean(&corrected[segment]))
            .collect();
        let correlation = correlation(&residuals, bounds.len() - 1);
        Self {
            bounds,
            levels,
            offsets,
            cleaned,
            spread,
            degrees_of_freedom,
            correlation,
        }
    }

    pub fn deviation(&self) -> f64 {
        self.spread.max(LEAST_DEVIATION)
    }

    /// The cuts' numbers. Cut `n` lies at `bounds[n]`, between `levels[n - 1]` and `levels[n]`.
    pub fn cuts(&self) -> Range<usize> {
        1..self.levels.len()
    }

    /// The two segments that meet at a cut.
    pub fn around(&self, cut: usize) -> Range<usize> {
        self.bounds[cut - 1]..self.bounds[cut + 1]
    }

    pub fn step(&self, cut: usize) -> f64 {
        self.levels[cut] - self.levels[cut - 1]
    }

    /// How many times more a step between two segments varies than it would if the noise were independent.
    pub fn inflation(&self, cut: usize) -> f64 {
        let points = self.degrees_of_freedom;
        let correlation = (self.correlation * points
            + PRIOR_CORRELATION * PRIOR_CORRELATION_POINTS)
            / (points + PRIOR_CORRELATION_POINTS);
        let r = correlation.clamp(0.0, MOST_CORRELATION);
        // The sum of r^|i - j| over all pairs of n points, divided by n².
        let variance_of_mean = |n: f64| {
            (1.0 + r) / (1.0 - r) / n - 2.0 * r * (1.0 - r.powf(n)) / (n * (1.0 - r)).powi(2)
        };
        let [before, after] =
            [cut, cut + 1].map(|end| (self.bounds[end] - self.bounds[end - 1]) as f64);
        (variance_of_mean(before) + variance_of_mean(after)) / (1.0 / before + 1.0 / after)
    }
}

fn correlation(residuals: &[f64], segments: usize) -> f64 {
    let squares: f64 = residuals.iter().map(|residual| residual * residual).sum();
    let products: f64 = residuals.windows(2).map(|pair| pair[0] * pair[1]).sum();
    let points = residuals.len() as f64;
    let seen = products / (squares + points * (LEAST_DEVIATION / 10.0).powi(2));
    // Each fitted level takes about (1 + 3r) / n off the estimate (Kendall, 1954).
    (seen + segments as f64 * (1.0 + 3.0 * seen) / points).clamp(0.0, MOST_CORRELATION)
}
