//! Generates the benchmark's series and scores a detector on them.

use std::collections::BTreeSet;

use fastrand::Rng;
use warpfleet_analysis::{Noise, Point, changes};

use crate::noise::NoiseKind;

const SERIES_LENGTH: usize = 200;
const RELATIVE_STD_DEV: f64 = 0.01;

/// A detector takes a series of times and returns the index of each change.
pub type Detector<'a> = &'a mut dyn FnMut(&[f64]) -> Vec<usize>;

/// Runs this crate's detector, on one card and with the default threshold.
pub fn warpfleet(times: &[f64]) -> Vec<usize> {
    let points: Vec<Point> = times
        .iter()
        .map(|&time_ns| Point { time_ns, source: 0 })
        .collect();
    let found = changes(&points, Noise::Measured, 0.01);
    found.iter().map(|change| change.index).collect()
}

pub struct SeriesWithStep {
    pub times: Vec<f64>,
    pub step_index: usize,
}

impl SeriesWithStep {
    /// Generates a series that steps up by `size` somewhere in its middle half.
    fn generate(rng: &mut Rng, kind: NoiseKind, size: f64) -> Self {
        let step_index = rng.usize(SERIES_LENGTH / 4..SERIES_LENGTH * 3 / 4);

        let mut times = Vec::new();
        for (index, noise) in kind.sample(rng, SERIES_LENGTH).into_iter().enumerate() {
            let level = if index < step_index { 1.0 } else { 1.0 + size };
            times.push(1000.0 * level * (1.0 + RELATIVE_STD_DEV * noise));
        }
        Self { times, step_index }
    }

    fn is_step_among(&self, indices: &[usize], tolerance: usize) -> bool {
        indices
            .iter()
            .any(|index| index.abs_diff(self.step_index) <= tolerance)
    }
}

/// A reproducible set of series. A smaller count gives the first series of the same set.
#[derive(Clone, Copy)]
pub struct Dataset {
    pub seed: u64,
    pub count: usize,
}

impl Dataset {
    /// Generates the series for one kind of noise and one size of step, which may be 0.
    pub fn series(self, kind: NoiseKind, size: f64) -> impl Iterator<Item = SeriesWithStep> {
        let seed_of_size = Rng::with_seed(self.seed ^ size.to_bits()).u64(..);
        let mut rng = Rng::with_seed(seed_of_size ^ kind as u64).fork();
        (0..self.count).map(move |_| SeriesWithStep::generate(&mut rng, kind, size))
    }

    /// Returns the false alarms per 1,000 points.
    pub fn false_alarms(self, kind: NoiseKind, detect: Detector) -> f64 {
        let mut alarms = 0;
        for series in self.series(kind, 0.0) {
            alarms += detect(&series.times).len();
        }
        self.per_thousand_points(alarms)
    }

    /// Returns the false alarms per 1,000 points when the detector runs again after each point. Every
    /// index that is ever reported counts, so a false change that moves by a point counts twice.
    pub fn false_alarms_when_rerun(self, kind: NoiseKind, detect: Detector) -> f64 {
        let mut alarms = 0;
        for series in self.series(kind, 0.0) {
            let mut reported = BTreeSet::new();
            for length in 1..=SERIES_LENGTH {
                reported.extend(detect(&series.times[..length]));
            }
            alarms += reported.len();
        }
        self.per_thousand_points(alarms)
    }

    /// Returns the percentage of 2% steps that are placed within 5 points.
    pub fn small_steps_placed(self, kind: NoiseKind, detect: Detector) -> f64 {
        let mut placed = 0;
        for series in self.series(kind, 0.02) {
            if series.is_step_among(&detect(&series.times), 5) {
                placed += 1;
            }
        }
        self.percentage(placed)
    }

    /// Returns the percentage of 5% steps that are placed within 2 points when the series ends at the
    /// step's third point.
    pub fn large_steps_found_early(self, kind: NoiseKind, detect: Detector) -> f64 {
        let mut found = 0;
        for series in self.series(kind, 0.05) {
            let times_so_far = &series.times[..series.step_index + 3];
            if series.is_step_among(&detect(times_so_far), 2) {
                found += 1;
            }
        }
        self.percentage(found)
    }

    fn per_thousand_points(self, alarms: usize) -> f64 {
        1000.0 * alarms as f64 / (self.count * SERIES_LENGTH) as f64
    }

    fn percentage(self, series_count: usize) -> f64 {
        100.0 * series_count as f64 / self.count as f64
    }
}
