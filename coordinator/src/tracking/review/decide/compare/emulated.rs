//! Finds slowdowns in an emulated series, which has no noise but may span several versions of the emulator.

use super::{Anomaly, Claim, Comparer};

/// A factor must exceed another by this share to count as larger, and not as a rounding error.
const ROUNDING: f64 = 1e-9;
/// If the previous revision could not be run on a new emulator, this many later reviews try again.
const RETRIES: usize = 5;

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

        if let Some(first) = self.unsettled_switch(index) {
            // The past predicts no time for another version of the emulator, so the previous kernel must be run
            // on that version for comparison.
            let mut anomaly = self.anomaly(Claim::MayBeSlower, index, f64::INFINITY)?;
            anomaly.last_good = Some(first - 1);
            let is_new = points[..first]
                .iter()
                .all(|point| point.source != points[index].source);
            anomaly.upgrade = is_new.then_some(points[first].position);
            return Some(anomaly);
        }

        let growth = self.largest_growth(index);
        if growth.factor < 1.0 + self.history.series.threshold {
            return None;
        }
        let is_gradual = points[index].time_ns
            < points[index - 1].time_ns * (1.0 + self.history.series.threshold);
        let claim = if is_gradual {
            Claim::Drifted
        } else {
            Claim::Jumped
        };
        let mut anomaly = self.anomaly(claim, index, points[index].time_ns / growth.factor)?;
        anomaly.last_good = Some(growth.first_slower - 1);
        Some(anomaly)
    }

    /// The index of a recent point that came from another emulator than the point before, if no review has compared
    /// the launches on either side since.
    fn unsettled_switch(&self, index: usize) -> Option<usize> {
        let points = &self.history.points;
        let earliest = (self.history.settled_start() + 1).max(index.saturating_sub(RETRIES));
        for later in (earliest..=index).rev() {
            if later < index && points[later].is_compared {
                return None;
            }
            let is_other_launch = points[later - 1].launch != points[later].launch;
            if points[later - 1].source != points[later].source
                && (later == index || is_other_launch)
            {
                return Some(later);
            }
        }
        None
    }

    /// Compares the point with the fastest one since the last alert, so that small steps add up.
    fn largest_growth(&self, index: usize) -> Growth {
        let points = &self.history.points;
        let mut largest = Growth {
            factor: 1.0,
            first_slower: index,
        };
        let mut factor = 1.0;
        for later in (self.history.settled_start() + 1..=index).rev() {
            let point = &points[later];
            let is_imported = point.result.is_none();
            if is_imported {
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
