//! The random numbers of fills. Each is a pure function of a seed and an index.

use std::f64::consts::{LN_2, SQRT_2};

use crate::ElementType;

/// A point misses the unit circle this often in a row with a probability of 2^-71.
const MAX_TRIES: u64 = 32;
/// With this many terms, the logarithm's series is exact to 12 digits.
const LOGARITHM_TERMS: u32 = 8;

/// This is SplitMix64 (Steele, Lea and Flood, 2014), which can jump to any index. The GPU's fill
/// kernel computes the same numbers.
#[inline]
pub(super) fn random_bits(seed: u64, index: u64) -> u64 {
    let state = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

/// Maps 64 random bits to a number from 0 to `span`, inclusive.
#[inline]
pub(super) fn scale_to_span(bits: u64, span: u64) -> u64 {
    let choices = u128::from(span) + 1;
    ((u128::from(bits) * choices) >> 64) as u64
}

/// Maps 64 random bits to a number in [0, 1). It uses no more bits than the element's type holds, so
/// that rounding to that type never gives 1.
#[inline]
pub(super) fn scale_to_fraction(bits: u64, element: ElementType) -> f64 {
    let precision = element.precision().unwrap_or(f64::MANTISSA_DIGITS);
    let numerator = bits >> (64 - precision);
    numerator as f64 / (1u64 << precision) as f64
}

/// A number from the standard normal distribution, by the polar method (Marsaglia and Bray, 1964).
pub(super) fn standard_normal(seed: u64, index: u64) -> f64 {
    let own_seed = random_bits(seed, index);
    for attempt in 0..MAX_TRIES {
        let bits = random_bits(own_seed, attempt);
        let x = f64::from(bits as i32) / f64::from(1u32 << 31);
        let y = f64::from((bits >> 32) as i32) / f64::from(1u32 << 31);
        let square = x * x + y * y;
        if square > 0.0 && square < 1.0 {
            return x * (-2.0 * logarithm(square) / square).sqrt();
        }
    }
    0.0
}

/// The natural logarithm of a positive, normal number. It uses only operations that a GPU rounds as the
/// host does, which the libraries' logarithms do not promise.
fn logarithm(value: f64) -> f64 {
    const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let mut exponent = (value.to_bits() >> MANTISSA_BITS) as i32 - 1023;
    let fraction_bits = value.to_bits() & ((1 << MANTISSA_BITS) - 1);
    let mut mantissa = f64::from_bits(fraction_bits | 1f64.to_bits());
    if mantissa > SQRT_2 {
        mantissa *= 0.5;
        exponent += 1;
    }

    // ln(m) = 2 (z + z^3 / 3 + z^5 / 5 + ...), where z = (m - 1) / (m + 1).
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 0.0;
    for term in (0..LOGARITHM_TERMS).rev() {
        series = series * (z * z) + 2.0 / f64::from(2 * term + 1);
    }
    f64::from(exponent) * LN_2 + z * series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_has_twelve_digits() {
        for value in [2e-19, 1e-5, 0.3, 0.5, 0.707, 0.708, 0.999_999] {
            assert!(
                (logarithm(value) / f64::ln(value) - 1.0).abs() < 1e-12,
                "{value}"
            );
        }
    }

    #[test]
    fn normal_numbers_have_the_distributions_tails() {
        const COUNT: u64 = 400_000;
        let values = Vec::from_iter((0..COUNT).map(|index| standard_normal(1, index)));
        let shares_below = [(-3.0, 0.00135), (-1.0, 0.15866), (0.0, 0.5), (2.0, 0.97725)];
        for (bound, expected) in shares_below {
            let below = values.iter().filter(|&&value| value < bound).count();
            let standard_error = f64::sqrt(expected * (1.0 - expected) / COUNT as f64);
            let error = below as f64 / COUNT as f64 - expected;
            assert!(error.abs() < 4.0 * standard_error, "{bound}: {error}");
        }
    }
}
