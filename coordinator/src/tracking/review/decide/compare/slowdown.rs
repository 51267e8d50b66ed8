//! The two ways in which a measured series can seem to have got slower: a jump, and a lasting step.

use warpfleet_analysis::Level;

use super::{Anomaly, Claim, Comparer, PLACEMENT_ERROR};
use crate::tracking::review::decide::CARD_TOLERANCE;

/// A result is measured again if it lies this many standard errors above the level.
const SUSPECT_DEVIATIONS: f64 = 3.0;
/// The new measurement confirms a slowdown if it lies this many standard errors above the level. Its
/// rounds share one night's conditions, so together they count as one result.
pub(super) const CONFIRMING_DEVIATIONS: f64 = 4.0;

impl Comparer<'_> {
    /// Finds a single result that is far above the series' level.
    pub(super) fn jump(&self, index: usize) -> Option<Anomaly> {
        let level = *self.levels.get(&index)?;
        let level = self.fallen_level(index, level).unwrap_or(level);
        let expected_ns = self.expected_despite_alerts(index, level.time_ns);
        let noise = self.noise(expected_ns, Some(level));
        // The level is an estimate too, which adds to the error of the difference.
        let standard_error = noise * (1.0 + 1.0 / level.points.max(1) as f64).sqrt();

        let threshold = self.history.series.threshold;
        let suspect_from_ns =
            expected_ns * (1.0 + threshold.max(SUSPECT_DEVIATIONS * standard_error));
        if self.history.points[index].time_ns < suspect_from_ns {
            return None;
        }

        let mut anomaly = self.anomaly(Claim::Jumped, index, expected_ns)?;
        anomaly.limit_ns =
            expected_ns * (1.0 + threshold.max(CONFIRMING_DEVIATIONS * standard_error));
        anomaly.noise = noise;
        anomaly.is_new_card = !level.knows_source;
        anomaly.last_good = self.last_good_before(self.end_of_past(), &anomaly);
        anomaly.siblings = self.siblings(index, 1.0);
        Some(anomaly)
    }

    /// The time to expect of the point's card: `level_ns`, adjusted by the active alerts on that card.
    fn expected_despite_alerts(&self, index: usize, level_ns: f64) -> f64 {
        let card = &self.history.points[index].source;
        let mut expected_ns = level_ns;
        // A card that is known to be slow is no news as long as it gets no slower.
        for alerted in self
            .cells_blamed_on_cards()
            .filter(|alerted| alerted.source == *card)
        {
            if let Some(times_ns) = alerted.times_ns {
                expected_ns = expected_ns.max(times_ns.after);
            }
        }
        // The level of a drifting series rises with the drift, and would hide it. Comparing with the alert's
        // time instead lets further drift extend the alert.
        for alerted in self
            .history
            .unrecovered_cells()
            .filter(|alerted| alerted.source == *card)
        {
            if alerted.unexplained_topic.is_some()
                && let Some(times_ns) = alerted.times_ns
            {
                expected_ns = expected_ns.min(times_ns.after);
            }
        }
        expected_ns
    }

    /// Returns a lower level if the card's last two results both lie far below `level`. The detector would
    /// see that speed-up only after a third result.
    fn fallen_level(&self, index: usize, level: Level) -> Option<Level> {
        let points = &self.history.points;
        let recent = (0..self.end_of_past())
            .rev()
            .take(PLACEMENT_ERROR * self.new_points.len());
        let mut same_card = recent.filter(|&other| {
            points[other].source == points[index].source && self.history.is_usable(other)
        });
        let last = &points[same_card.next()?];
        let second_last = &points[same_card.next()?];
        if Some(second_last.at) < self.history.series.level_since {
            return None;
        }

        let time_ns = last.time_ns.max(second_last.time_ns);
        let least_fall =
            CARD_TOLERANCE.max(CONFIRMING_DEVIATIONS * self.noise(level.time_ns, Some(level)));
        let has_fallen = time_ns * (1.0 + least_fall) <= level.time_ns;
        has_fallen.then_some(Level {
            time_ns,
            points: 2,
            ..level
        })
    }

    /// Finds a lasting step or drift that the detector sees, and that no alert has told of yet.
    pub(super) fn step(&self) -> Option<Anomaly> {
        let points = &self.history.points;
        let change = self.history.changes.last()?;
        let index = *self.new_points.last()?;
        let is_speedup = change.after_ns < change.before_ns;
        let is_imported = points[change.index].result.is_none();
        if is_speedup || is_imported || self.is_change_known(change.index) {
            return None;
        }

        let level = self.history.level(points.len(), index);
        let seen_ns = level.map_or(change.after_ns, |level| level.time_ns);
        let before_over_after = change.before_ns / change.after_ns;
        let mut anomaly = self.anomaly(Claim::Stepped, index, seen_ns * before_over_after)?;
        anomaly.seen_ns = seen_ns;
        anomaly.limit_ns = seen_ns.midpoint(anomaly.expected_ns);
        anomaly.noise = self.noise(seen_ns, level);
        if !change.is_drift {
            anomaly.since = points[change.index].at;
        }
        let first_doubtful = change.index.saturating_sub(PLACEMENT_ERROR / 2).max(1);
        anomaly.last_good = self.last_good_before(first_doubtful, &anomaly);
        anomaly.siblings = self.siblings(index, before_over_after);
        Some(anomaly)
    }

    /// Whether a new level or an alert has begun at about that point, or later.
    fn is_change_known(&self, change_index: usize) -> bool {
        let earliest = self.history.points[change_index.saturating_sub(PLACEMENT_ERROR)].at;
        self.history.series.level_since >= Some(earliest)
            || self
                .history
                .alerted_cells
                .iter()
                .any(|alerted| alerted.times_ns.is_some() && alerted.at >= earliest)
    }
}
