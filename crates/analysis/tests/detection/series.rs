//! Generates series for the tests, from a shape and noise.

use std::iter::repeat_n;

use fastrand::Rng;
use warpfleet_analysis::Point;

use crate::noise::NoiseKind;

pub const BASE_NS: f64 = 10_000.0;

/// Generates fifty series on card 0. `shape` gives the true time at each index, as a multiple of
/// `BASE_NS`.
pub fn noisy(
    kind: NoiseKind,
    std_dev: f64,
    length: usize,
    shape: impl Fn(usize) -> f64,
) -> Vec<Vec<Point>> {
    let mut rng = Rng::with_seed(11);
    let mut all = Vec::new();
    for _ in 0..50 {
        let noises = kind.sample(&mut rng, length).into_iter().enumerate();
        let times_ns =
            noises.map(|(index, noise)| BASE_NS * shape(index) * (1.0 + std_dev * noise));
        all.push(exact(times_ns));
    }
    all
}

/// Makes a series of these times on card 0.
pub fn exact(times_ns: impl IntoIterator<Item = f64>) -> Vec<Point> {
    times_ns
        .into_iter()
        .map(|time_ns| Point { time_ns, source: 0 })
        .collect()
}

/// Makes a stretch of equal points on card 0.
pub fn plateau(time_ns: f64, length: usize) -> Vec<Point> {
    exact(repeat_n(time_ns, length))
}

/// Gives every point of every series the source that `source_at` returns for its index.
pub fn set_sources(all: &mut [Vec<Point>], source_at: impl Fn(usize) -> u32) {
    for points in all {
        for (index, point) in points.iter_mut().enumerate() {
            point.source = source_at(index);
        }
    }
}

/// A relative change of the time by `size`, from the index `start` on.
#[derive(Clone, Copy)]
pub struct Step {
    pub start: usize,
    pub size: f64,
}

impl Step {
    pub fn new(start: usize, size: f64) -> Self {
        Self { start, size }
    }

    pub fn factor_at(self, index: usize) -> f64 {
        if index < self.start {
            1.0
        } else {
            1.0 + self.size
        }
    }
}

/// Returns the shape of a series that has these steps.
pub fn steps(steps: &[Step]) -> impl Fn(usize) -> f64 {
    move |index| steps.iter().map(|step| step.factor_at(index)).product()
}

/// Returns the shape of a series that changes evenly by `size` in the course of 200 points.
pub fn drift(size: f64) -> impl Fn(usize) -> f64 {
    move |index| 1.0 + size * index as f64 / 200.0
}

/// This is the shape of a series that never changes.
pub fn flat(_index: usize) -> f64 {
    1.0
}
