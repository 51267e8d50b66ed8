//! Estimates location and scale in ways that a few outliers do not disturb.

use std::f64::consts::SQRT_2;

/// Values are winsorised at this many standard deviations: one that lies further from its level
/// counts as lying only this far.
pub const WINSORISING_SIGMAS: f64 = 3.0;

/// At least this much noise is assumed, so that a constant series causes no division by zero.
pub const MIN_STD_DEV: f64 = 1e-4;

/// Returns the median of `values`, which must not be empty, and reorders them.
pub fn median(values: &mut [f64]) -> f64 {
    let count = values.len();
    let (below, &mut middle, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    if count.is_multiple_of(2) {
        let lower_middle = below.iter().copied().fold(f64::MIN, f64::max);
        middle.midpoint(lower_middle)
    } else {
        middle
    }
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Returns the root mean square of the residuals that are not outliers, or 0 if there are none.
///
/// The usual median absolute deviation collapses when half of the values agree, as they do with two
/// modes or a coarse timer. So the 80th percentile identifies the outliers, and all other residuals
/// count in full. A residual of one step of the timer's `resolution` is never an outlier.
pub fn robust_std_dev(residuals: impl Iterator<Item = f64>, resolution: f64) -> f64 {
    // Of a normal variable's magnitudes, 80% are under Φ⁻¹(0.9) standard deviations.
    const NORMAL_PERCENTILE_80: f64 = 1.2816;
    // This leaves out 0.006% of normal values and 0.1% of their variance, which needs no correction.
    const OUTLIER_SIGMAS: f64 = 4.0;

    let mut magnitudes: Vec<f64> = residuals.map(f64::abs).collect();
    if magnitudes.is_empty() {
        return 0.0;
    }

    // The rank is 4/5 of the last index, rounded to the nearest integer.
    let rank = ((magnitudes.len() - 1) * 4 + 2) / 5;
    let (_, &mut percentile_80, _) = magnitudes.select_nth_unstable_by(rank, f64::total_cmp);
    let limit = (OUTLIER_SIGMAS * percentile_80 / NORMAL_PERCENTILE_80).max(1.5 * resolution);
    magnitudes.retain(|&magnitude| magnitude <= limit);

    let sum_of_squares = dot(&magnitudes, &magnitudes);
    (sum_of_squares / magnitudes.len() as f64).sqrt()
}

/// Estimates the noise from the differences between neighbours, which steps hardly affect.
pub fn std_dev_from_differences(values: &[f64], resolution: f64) -> f64 {
    let differences = values.windows(2).map(|pair| pair[1] - pair[0]);
    robust_std_dev(differences, resolution) / SQRT_2
}

/// Clamps each value to within `max_distance` of the median of the five values around it. So one or
/// two outliers in a row are suppressed, and three in a row stay.
pub fn clamp_to_running_median(values: &[f64], max_distance: f64) -> Vec<f64> {
    const WIDTH: usize = 5;

    let width = values.len().min(WIDTH);
    let mut buffer = [0.0; WIDTH];
    let window = &mut buffer[..width];

    let mut clamped = Vec::with_capacity(values.len());
    for (index, value) in values.iter().enumerate() {
        let start = index.saturating_sub(WIDTH / 2).min(values.len() - width);
        window.copy_from_slice(&values[start..start + width]);
        let centre = median(window);
        clamped.push(value.clamp(centre - max_distance, centre + max_distance));
    }
    clamped
}

/// Returns the sum of the products of the pairs, as far as the shorter slice goes.
pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
