//! Whether a series that is in an alert seems to be back at its old level.

use warpfleet_store::alerts::AlertedCell;

use super::{Anomaly, Claim, Comparer, ENOUGH_POINTS};
use crate::tracking::review::decide::CARD_TOLERANCE;

impl Comparer<'_> {
    pub(super) fn recovery(&self, alerted: &AlertedCell) -> Option<Anomaly> {
        let times_ns = alerted.times_ns?;
        let index = self.point_to_judge_recovery(alerted)?;
        let scale = self.scale_since(alerted, index);
        let threshold = self.history.series.threshold;
        let tolerance = if alerted.is_of_card {
            CARD_TOLERANCE.max(threshold) / 2.0
        } else {
            threshold
        };
        let halfway_ns = times_ns.before.midpoint(times_ns.after);
        let limit_ns = scale * halfway_ns.min(times_ns.before * (1.0 + tolerance));

        // The scale hides a fix that came along with a new version of the emulator. Such a fix shows only
        // in the launch, so the anomaly is kept until the launches have been compared.
        let last_good_result = alerted
            .earlier_result
            .filter(|_| self.history.is_emulated());
        if self.history.points[index].time_ns > limit_ns && last_good_result.is_none() {
            return None;
        }

        let claim = Claim::Recovered {
            cell: alerted.id,
            is_of_card: alerted.is_of_card,
            last_good_result,
        };
        let mut anomaly = self.anomaly(claim, index, scale * times_ns.before)?;
        anomaly.limit_ns = limit_ns;
        Some(anomaly)
    }

    /// Chooses the new point by which to judge whether this cell has recovered. A point from the card on
    /// which the cell was slow is preferred.
    fn point_to_judge_recovery(&self, alerted: &AlertedCell) -> Option<usize> {
        let points = &self.history.points;
        let same_card = self
            .new_points
            .iter()
            .find(|&&index| points[index].source == alerted.source);
        if same_card.is_some() || alerted.is_of_card {
            return same_card.copied();
        }
        // If the alert blames the environment, such as a new driver, another card may never have had that
        // change. Its point therefore counts only once the slow card is out of use.
        let is_card_in_use = points
            .iter()
            .rev()
            .take(ENOUGH_POINTS)
            .any(|point| point.source == alerted.source);
        if alerted.is_of_environment && !self.history.is_emulated() && is_card_in_use {
            return None;
        }
        self.new_points.first().copied()
    }

    /// The factor by which a change of card, or of the emulator's version, has moved the time since the
    /// alert.
    fn scale_since(&self, alerted: &AlertedCell, index: usize) -> f64 {
        let points = &self.history.points;
        let alerted_index = points
            .partition_point(|point| point.at < alerted.at)
            .min(index);
        if self.history.is_emulated() {
            let mut scale = 1.0;
            for [earlier, later] in points[alerted_index..=index].array_windows() {
                if earlier.source != later.source {
                    scale *= later.time_ns / earlier.time_ns;
                }
            }
            return scale;
        }
        if points[index].source == alerted.source {
            return 1.0;
        }
        let level_of_new_card = self.history.level(self.end_of_past(), index);
        let level_of_old_card = self.history.level(self.end_of_past(), alerted_index);
        match (level_of_new_card, level_of_old_card) {
            (Some(new), Some(old)) => new.time_ns / old.time_ns,
            _ => 1.0,
        }
    }
}
