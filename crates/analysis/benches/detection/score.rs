//! Makes the benchmark's series and scores a detector on them.

use std::collections::BTreeSet;

use fastrand::Rng;
use warpfleet_analysis::{Noise, Point, changes};

use crate::noise::Kind;

const LENGTH: usize = 200;
const NOISE: f64 = 0.01;

/// Times in, the index of each change out.
pub type Detector<'a> = &'a mut dyn FnMut(&[f64]) -> Vec<usize>;

/// The crate's own detector, on one card and with the default threshold.
pub fn warpfleet(times: &[f64]) -> Vec<usize> {
    let points: Vec<Point> = times
        .iter()
        .map(|&time_ns| Point { time_ns, source: 0 })
        .collect();
    changes(&points, Noise::Measured, 0.01)
        .iter()
        .map(|change| change.index)
        .collect()
}

/// Which series to use. A smaller count takes the first of the same series.
#[derive(Clone, Copy)]
pub struct Sample {
    pub seed: u64,
    pub count: usize,
}

impl Sample {
    /// Series that step up by `size` somewhere in their middle half, each with the place of its step.
    pub fn series(self, kind: Kind, size: f64) -> impl Iterator<Item = (Vec<f64>, usize)> {
        let mut rng =
            Rng::with_seed(Rng::with_seed(self.seed ^ size.to_bits()).u64(..) ^ kind as u64).fork();
        (0..self.count).map(move |_| {
            let step = rng.usize(LENGTH / 4..LENGTH * 3 / 4);
            let time = |(at, noise): (usize, f64)| {
                1000.0 * (if at < step { 1.0 } else { 1.0 + size }) * (1.0 + NOISE * noise)
            };
            (
                kind.sample(&mut rng, LENGTH)
                    .into_iter()
                    .enumerate()
                    .map(time)
                    .collect(),
                step,
            )
        })
    }

    /// Per 1,000 points.
    pub fn false_alarms(self, kind: Kind, detect: Detector) -> f64 {
        self.per_thousand_points(
            self.series(kind, 0.0)
                .map(|(times, _)| detect(&times).len())
                .sum(),
        )
    }

    /// Per 1,000 points. Every place ever reported counts, so a false change that moves by a point counts twice.
    pub fn false_alarms_when_rerun(self, kind: Kind, detect: Detector) -> f64 {
        let ever_reported = |(times, _): (Vec<f64>, usize)| {
            (1..=LENGTH)
                .flat_map(|length| detect(&times[..length]))
                .collect::<BTreeSet<_>>()
                .len()
        };
        self.per_thousand_points(self.series(kind, 0.0).map(ever_reported).sum())
    }

    /// The percentage of 2% steps placed within 5 points.
    pub fn small_steps_placed(self, kind: Kind, detect: Detector) -> f64 {
        let is_placed = |(times, step): &(Vec<f64>, usize)| {
            detect(times).iter().any(|at| at.abs_diff(*step) <= 5)
        };
        self.percentage(self.series(kind, 0.02).filter(is_placed).count())
    }

    /// The percentage of 5% steps placed within 2 points when the series ends at their third point.
    pub fn large_steps_found_early(self, kind: Kind, detect: Detector) -> f64 {
        let is_found = |(times, step): &(Vec<f64>, usize)| {
            detect(&times[..step + 3])
                .iter()
                .any(|at| at.abs_diff(*step) <= 2)
        };
        self.percentage(self.series(kind, 0.05).filter(is_found).count())
    }

    fn per_thousand_points(self, alarms: usize) -> f64 {
        1000.0 * alarms as f64 / (self.count * LENGTH) as f64
    }

    fn percentage(self, series: usize) -> f64 {
        100.0 * series as f64 / self.count as f64
    }
}
