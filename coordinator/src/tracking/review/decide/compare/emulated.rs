//! Finds slowdowns in an emulated series, which has no noise but may span several versions of the emulator.

use super::{Anomaly, Claim, Comparer};

/// A factor must exceed another by this share to count as larger, and not as a rounding error.
const ROUNDING: f64 = 1e-9;

/// By how much a point is slower than an earlier one.
struct Growth {
    factor: f64,
    /// The index of the first point after that earlier one.
    first_slower: usize,
}

impl Comparer<'_> {
    pub(super) fn emulated_slowdown(&self) -> Option<Anomaly> {
        let points = &self.history.points;
        let index = *self.new_points.last()?;
        let previous = index.checked_sub(1)?;
        let growth = self.largest_growth(index);

        let mut anomaly;
        if growth.factor >= 1.0 + self.history.series.threshold {
            anomaly = self.anomaly(Claim::Jumped, index, points[index].time_ns / growth.factor)?;
            anomaly.last_good = Some(growth.first_slower - 1);
        } else if points[previous].source != points[index].source {
            // The past predicts no time for a new version of the emulator, so the previous kernel must be run
            // on that version for comparison.
            anomaly = self.anomaly(Claim::EmulatorChanged, index, f64::INFINITY)?;
            anomaly.last_good = Some(previous);
        } else {
            return None;
        }
        anomaly.limit_ns = anomaly.expected_ns;
        Some(anomaly)
    }

    /// Compares the point with the fastest one since the last alert, so that small steps add up.
    fn largest_growth(&self, index: usize) -> Growth {
        let points = &self.history.points;
        let mut largest = Growth {
            factor: 1.0,
            first_slower: index,
        };
        let mut factor = 1.0;
        for later in (1..=index).rev() {
            let point = &points[later];
            let is_imported = point.result.is_none();
            if is_imported || Some(point.at) <= self.history.series.level_since {
                break;
            }
            // What a new version of the emulator does to the time is left out.
            let earlier = &points[later - 1];
            if earlier.source == point.source {
                factor *= point.time_ns / earlier.time_ns;
            }
            if factor > largest.factor * (1.0 + ROUNDING) {
                largest = Growth {
                    factor,
                    first_slower: later,
                };
            }
        }
        largest
    }
}
