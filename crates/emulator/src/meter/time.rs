//! A point in a block's life, under each assumption about where its loads find their data.

use std::ops::{Add, Sub};

/// Cycles since the block started. Whether a block's first touch of a sector hits in L2 is known
/// only after all blocks have run, so each case is tracked.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
pub struct Time {
    /// The time if global memory were as near as L1.
    pub on_chip: f64,
    /// The time if every first touch hits in L2.
    pub if_hits: f64,
    /// The time if every first touch goes to DRAM.
    pub if_misses: f64,
    /// With a fourth number, a time fills one of the host's vectors.
    pub(super) padding: f64,
}

impl Time {
    pub const ZERO: Self = Self {
        on_chip: 0.0,
        if_hits: 0.0,
        if_misses: 0.0,
        padding: 0.0,
    };

    /// Applies `combine` to the two times in each case.
    #[inline(always)]
    pub fn zip_with(self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            on_chip: combine(self.on_chip, other.on_chip),
            if_hits: combine(self.if_hits, other.if_hits),
            if_misses: combine(self.if_misses, other.if_misses),
            padding: combine(self.padding, other.padding),
        }
    }

    /// This uses a plain comparison, which is one instruction, whereas `f64::max` also has to handle NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip_with(other, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        self.zip_with(other, |a, b| if a < b { a } else { b })
    }

    pub fn miss_penalty(self) -> f64 {
        self.if_misses - self.if_hits
    }

    pub fn at_miss_rate(self, rate: f64) -> f64 {
        self.if_hits + rate * self.miss_penalty()
    }
}

impl Add<f64> for Time {
    type Output = Self;

    #[inline(always)]
    fn add(self, cycles: f64) -> Self {
        Self {
            on_chip: self.on_chip + cycles,
            if_hits: self.if_hits + cycles,
            if_misses: self.if_misses + cycles,
            padding: self.padding + cycles,
        }
    }
}

impl Add for Time {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a + b)
    }
}

impl Sub for Time {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip_with(other, |a, b| a - b)
    }
}
