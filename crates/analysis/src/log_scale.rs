//! Interprets the logarithms that the detector works with as times and relative changes.

/// Inverts the logarithm. The result stays finite and positive even where the times span hundreds
/// of orders of magnitude.
pub fn from_log(log: f64) -> f64 {
    log.exp().clamp(f64::MIN_POSITIVE, f64::MAX)
}

/// Tells whether a difference of logarithms is a relative change of at least `threshold`.
pub fn reaches_threshold(log_ratio: f64, threshold: f64) -> bool {
    // A move from 1000 to 1010 must count as 1%, whichever way the logarithms were rounded.
    const ROUNDING_ERROR: f64 = 1e-12;

    let size = log_ratio.exp_m1().abs();
    size > ROUNDING_ERROR && size + ROUNDING_ERROR >= threshold
}
