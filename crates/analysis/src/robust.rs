//! Estimates that a few wild values do not move.

/// A value further than this many deviations from its level counts only as that far (winsorising).
pub const CLAMP_DEVIATIONS: f64 = 3.0;

/// The least noise that is assumed, so that constant series divide by something.
pub const LEAST_DEVIATION: f64 = 1e-4;

/// Reorders `values`, which must not be empty.
pub fn median(values: &mut [f64]) -> f64 {
    let is_even = values.len().is_multiple_of(2);
    let (below, &mut middle, _) = values.select_nth_unstable_by(values.len() / 2, f64::total_cmp);
    if is_even {
        middle.midpoint(below.iter().copied().fold(f64::MIN, f64::max))
    } else {
        middle
    }
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The root mean square of the residuals that are not spikes; 0 if there are none.
///
/// The usual median absolute deviation collapses when half of the values agree, as they do with two modes or a
/// coarse timer. So spikes are told by the 80th percentile, and the rest count in full. One `tick` is never a spike.
pub fn deviation(residuals: impl Iterator<Item = f64>, tick: f64) -> f64 {
    // Of a normal variable's magnitudes, 80% are under Φ⁻¹(0.9) deviations.
    const NORMAL_PERCENTILE_80: f64 = 1.2816;
    // Leaves out 0.006% of normal values and 0.1% of their variance, which needs no correction.
    const SPIKE_DEVIATIONS: f64 = 4.0;
    let mut sizes: Vec<f64> = residuals.map(f64::abs).collect();
    let Some(last) = sizes.len().checked_sub(1) else {
        return 0.0;
    };
    let (_, &mut percentile, _) = sizes.select_nth_unstable_by((last * 4 + 2) / 5, f64::total_cmp);
    let largest = (SPIKE_DEVIATIONS * percentile / NORMAL_PERCENTILE_80).max(1.5 * tick);
    sizes.retain(|&size| size <= largest);
    (sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64).sqrt()
}

/// The noise as neighbours' differences show it, which steps hardly touch.
pub fn deviation_of_neighbours(values: &[f64], tick: f64) -> f64 {
    deviation(values.windows(2).map(|pair| pair[1] - pair[0]), tick) / std::f64::consts::SQRT_2
}

/// Pulls each value to within `reach` of the median of the five around it: two in a row go, three stay.
pub fn without_spikes(values: &[f64], reach: f64) -> Vec<f64> {
    let width = values.len().min(5);
    let pulled = |(index, value): (usize, &f64)| {
        let start = index.saturating_sub(2).min(values.len() - width);
        let mut window = [0.0; 5];
        window[..width].copy_from_slice(&values[start..start + width]);
        let centre = median(&mut window[..width]);
        value.clamp(centre - reach, centre + reach)
    };
    values.iter().enumerate().map(pulled).collect()
}
