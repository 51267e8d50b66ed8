//! The median, which stands for the repeats of one measurement.

/// Sorts `times`, which must not be empty.
pub(crate) fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    f64::midpoint(times[(times.len() - 1) / 2], times[times.len() / 2])
}
