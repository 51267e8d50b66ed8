//! Seeded noise of four kinds, each with a standard deviation of 1.

use std::f64::consts::TAU;

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Normal,
    /// Student's t(3), and on top of its deviation of 1, spikes of +8 on 2% of points.
    HeavyTails,
    /// Two equally likely modes at ±0.95.
    Bimodal,
    /// AR(1) with a coefficient of 0.5.
    Correlated,
}

pub const KINDS: [Kind; 4] = [
    Kind::Normal,
    Kind::HeavyTails,
    Kind::Bimodal,
    Kind::Correlated,
];

impl Kind {
    pub fn sample(self, rng: &mut Rng, length: usize) -> Vec<f64> {
        let mut previous = normal(rng);
        let next = |_| {
            previous = match self {
                Self::Normal => normal(rng),
                Self::HeavyTails => {
                    // t(3) is a normal over √(χ²/3), and its deviation is √3.
                    let chi_squared: f64 = (0..3).map(|_| normal(rng).powi(2)).sum();
                    normal(rng) / chi_squared.sqrt() + if rng.f64() < 0.02 { 8.0 } else { 0.0 }
                }
                Self::Bimodal => {
                    (if rng.bool() { 0.95 } else { -0.95 }) + rest_of_unit(0.95) * normal(rng)
                }
                Self::Correlated => 0.5 * previous + rest_of_unit(0.5) * normal(rng),
            };
            previous
        };
        (0..length).map(next).collect()
    }
}

/// The deviation that makes a total of 1 with an independent `part`.
fn rest_of_unit(part: f64) -> f64 {
    (1.0 - part * part).sqrt()
}

/// The Box-Muller transform.
fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}
