//! Generates seeded noise of four kinds, each with a standard deviation of 1.

use std::f64::consts::TAU;

use fastrand::Rng;

const OUTLIER_PROBABILITY: f64 = 0.02;
const OUTLIER_SIZE: f64 = 8.0;
const MODE_DISTANCE: f64 = 0.95;
const AUTOCORRELATION: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub enum NoiseKind {
    Normal,
    /// Student's t with 3 degrees of freedom. Rare outliers come on top of its standard deviation of 1.
    HeavyTails,
    /// Two equally likely modes, one on each side of zero.
    Bimodal,
    /// A first-order autoregressive process, AR(1).
    Correlated,
}

pub const NOISE_KINDS: [NoiseKind; 4] = [
    NoiseKind::Normal,
    NoiseKind::HeavyTails,
    NoiseKind::Bimodal,
    NoiseKind::Correlated,
];

impl NoiseKind {
    pub fn sample(self, rng: &mut Rng, length: usize) -> Vec<f64> {
        let mut values = Vec::with_capacity(length);
        let mut value = normal(rng);
        for _ in 0..length {
            value = self.next_value(rng, value);
            values.push(value);
        }
        values
    }

    fn next_value(self, rng: &mut Rng, previous: f64) -> f64 {
        match self {
            Self::Normal => normal(rng),
            Self::HeavyTails => {
                // t(3) is a normal variable divided by √(χ²/3), and its standard deviation is √3.
                let chi_squared: f64 = (0..3).map(|_| normal(rng).powi(2)).sum();
                let value = normal(rng) / chi_squared.sqrt();
                let is_outlier = rng.f64() < OUTLIER_PROBABILITY;
                if is_outlier {
                    value + OUTLIER_SIZE
                } else {
                    value
                }
            }
            Self::Bimodal => {
                let mode = if rng.bool() {
                    MODE_DISTANCE
                } else {
                    -MODE_DISTANCE
                };
                mode + remaining_std_dev(MODE_DISTANCE) * normal(rng)
            }
            Self::Correlated => {
                AUTOCORRELATION * previous + remaining_std_dev(AUTOCORRELATION) * normal(rng)
            }
        }
    }
}

/// Returns the standard deviation that an independent term needs to bring the total up to 1.
fn remaining_std_dev(std_dev: f64) -> f64 {
    (1.0 - std_dev * std_dev).sqrt()
}

/// Draws a standard normal value by the Box-Muller transform.
fn normal(rng: &mut Rng) -> f64 {
    let radius = (-2.0 * (1.0 - rng.f64()).ln()).sqrt();
    let angle = TAU * rng.f64();
    radius * angle.cos()
}
