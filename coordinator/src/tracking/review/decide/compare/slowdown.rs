//! The two ways in which a measured series' level can seem to have risen: a jump, and a lasting step.

use warpfleet_analysis::{Change, Level};
use warpfleet_model::ChangeCause;

use super::{Anomaly, Claim, Comparer, POINTS_OF_LASTING_LEVEL};
use crate::tracking::detection::PLACEMENT_ERROR;

/// A result is measured again if it lies this many standard errors above the level.
const SUSPECT_DEVIATIONS: f64 = 3.0;
/// The new measurement confirms a slowdown if it lies this many standard errors above the level. Its
/// rounds share one night's conditions, so together they count as one result.
pub(super) const CONFIRMING_DEVIATIONS: f64 = 4.0;
/// A card that has joined a longer series needs this many results before its own offset can be trusted.
const POINTS_OF_LASTING_OFFSET: usize = 6;
/// A speed-up that nothing explains must hold most of this many results before its end counts as a slowdown.
const RECENT_POINTS: usize = 19;

impl Comparer<'_> {
    /// Finds a single result that is far above the series' level.
    pub(super) fn jump(&self, index: usize) -> Option<Anomaly> {
        let mut anomaly = self.against_level(Claim::Jumped, index)?;
        let level = self.level(index)?;
        let threshold = self.history.series.threshold;
        let least_rise = threshold.max(SUSPECT_DEVIATIONS * self.standard_error(index, level));
        let suspect_from_ns = anomaly.expected_ns * (1.0 + least_rise);
        if anomaly.limit_ns.is_infinite() || anomaly.seen_ns < suspect_from_ns {
            return None;
        }

        let end = self.end_of_past();
        let rise = (anomaly.seen_ns / level.time_ns).ln();
        anomaly.last_good = self.last_point_before_move(end, rise, index);
        anomaly.is_repeated = self
            .excess(end - 1)
            .is_some_and(|excess| excess >= least_rise.max(rise / 2.0));
        Some(anomaly)
    }

    /// An anomaly that is judged by the level, as far as the series has a lasting one.
    pub(super) fn against_level(&self, claim: Claim, index: usize) -> Option<Anomaly> {
        let Some(level) = self.level(index) else {
            return self.anomaly(claim, index, f64::INFINITY);
        };
        let ratios = self.recent_ratios(self.end_of_past());
        let level_ns = level.time_ns * self.depth_of_dip(&ratios, index);
        let expected_ns = self.expected_despite_alerts(index, level_ns);

        let mut anomaly = self.anomaly(claim, index, expected_ns)?;
        // A step that was just settled leads on from the level before it.
        let is_after_step = self
            .history
            .last_step()
            .is_some_and(|last| last.step.settlement.is_some());
        let has_lasted = level.points >= POINTS_OF_LASTING_LEVEL
            || (is_after_step && ratios.len() > POINTS_OF_LASTING_LEVEL);
        let points = &self.history.points;
        let on_card = points[..self.end_of_past()]
            .iter()
            .filter(|point| point.source == points[index].source);
        let is_offset_doubtful = level.knows_source
            && on_card.count() < POINTS_OF_LASTING_OFFSET.min(self.end_of_past() / 3);
        if (has_lasted && !is_offset_doubtful) || self.has_new_software(index) {
            let least_rise = CONFIRMING_DEVIATIONS * self.standard_error(index, level);
            anomaly.limit_ns = expected_ns * (1.0 + least_rise.max(self.history.series.threshold));
        }
        anomaly.recent_ns = self.recent_time_ns(self.end_of_past(), index);
        anomaly.is_new_card = !level.knows_source;
        anomaly.siblings = self.siblings(index, 1.0);
        Some(anomaly)
    }

    /// A new driver or toolchain is evidence of its own, which makes up for a level of few results.
    pub(super) fn has_new_software(&self, index: usize) -> bool {
        let points = &self.history.points;
        let mut earlier = points[..self.end_of_past()].iter();
        let last_on_card = earlier.rfind(|point| point.source == points[index].source);
        last_on_card
            .and_then(|last| last.host_software)
            .is_some_and(|software| Some(software) != points[index].host_software)
    }

    /// The level is an estimate too, which adds to the error of a result's distance from it.
    fn standard_error(&self, index: usize, level: Level) -> f64 {
        self.noise(index).cautious * (1.0 + level.relative_variance).sqrt()
    }

    /// The level may have followed a few fast results that nothing explains. This returns the factor that leads back
    /// to what most of the recent results say, or 1.
    fn depth_of_dip(&self, recent_ratios: &[f64], index: usize) -> f64 {
        let median = recent_ratios
            .get(recent_ratios.len() / 2)
            .copied()
            .unwrap_or(1.0);
        let least_depth = self
            .history
            .series
            .threshold
            .max(self.noise(index).likely.std_dev);
        if median >= 1.0 + least_depth {
            median
        } else {
            1.0
        }
    }

    fn recent_time_ns(&self, end: usize, same_timer_as: usize) -> Option<f64> {
        let history = self.history;
        let timer = &history.points[same_timer_as].source.timer;
        let mut times_ns = Vec::new();
        for index in end.saturating_sub(RECENT_POINTS)..end {
            let point = &history.points[index];
            if history.is_usable(index)
                && point.source.timer == *timer
                && point.source.card_alert.is_none()
            {
                times_ns.push(point.time_ns * history.moved_since(index, &[ChangeCause::Code]));
            }
        }
        times_ns.sort_by(f64::total_cmp);
        times_ns.get(times_ns.len() / 2).copied()
    }

    /// How the last results before `end` compare with the present level, once the settled steps since are allowed
    /// for. Each is a ratio, and the list is sorted.
    fn recent_ratios(&self, end: usize) -> Vec<f64> {
        let history = self.history;
        let Some(last) = history.points[..end].last() else {
            return Vec::new();
        };
        let start = end.saturating_sub(RECENT_POINTS);

        let causes = [
            ChangeCause::Code,
            ChangeCause::Environment,
            ChangeCause::Unknown,
        ];
        let mut ratios = Vec::new();
        for index in start..end {
            let point = &history.points[index];
            if point.source.timer == last.source.timer
                && point.host_software == last.host_software
                && let Some(excess) = self.excess(index)
            {
                ratios.push(excess.exp() * history.moved_since(index, &causes));
            }
        }
        ratios.sort_by(f64::total_cmp);
        ratios
    }

    /// The time to expect of the point's card: `level_ns`, adjusted by the active alerts on that card.
    fn expected_despite_alerts(&self, index: usize, level_ns: f64) -> f64 {
        let card = &self.history.points[index].source.name;
        let mut expected_ns = level_ns;
        // A card that is known to be slow is no news as long as it gets no slower.
        for cell in self
            .cells_blamed_on_cards()
            .filter(|cell| cell.source == *card)
        {
            if let Some(times_ns) = cell.times_ns {
                expected_ns = expected_ns.max(times_ns.after * self.moved_by_others(cell));
            }
        }
        // The level of a drifting series rises with the drift, and would hide it. Comparing with the alert's
        // time instead lets further drift extend the alert.
        for cell in self.unexplained_cells().filter(|cell| cell.source == *card) {
            if let Some(times_ns) = cell.times_ns {
                expected_ns = expected_ns.min(times_ns.after * self.moved_by_others(cell));
            }
        }
        expected_ns
    }

    /// Finds a lasting step or drift that the detector sees, and that no review has settled yet.
    pub(super) fn step(&self) -> Option<Anomaly> {
        let points = &self.history.points;
        let change = self.history.changes.last()?;
        let index = *self.new_points.last()?;
        let first = &points[change.index];
        let is_speedup = change.after_ns < change.before_ns;
        let is_other_timer = first.source.timer != points[index].source.timer;
        if is_speedup || first.result.is_none() || is_other_timer || self.is_settled(change) {
            return None;
        }

        let levels = self.history.levels(points.len(), index);
        let level = levels.map(|levels| levels.of(self.history.source_of(index)));
        let seen_ns = level.map_or(change.after_ns, |level| level.time_ns);
        let before_over_after = change.before_ns / change.after_ns;
        let claim = if change.is_drift {
            Claim::Drifted
        } else {
            Claim::Stepped
        };

        // The step may only be the end of a few fast results.
        let mut expected_ns = seen_ns * before_over_after;
        let ratios = self.recent_ratios(change.index);
        if let Some(level) = self.level(index)
            && let Some(median) = ratios.get(ratios.len() / 2)
            && !change.is_drift
        {
            expected_ns =
                expected_ns.max(level.time_ns * median / (1.0 + self.noise(index).likely.std_dev));
        }
        let mut anomaly = self.anomaly(claim, index, expected_ns.min(seen_ns))?;
        anomaly.seen_ns = seen_ns;
        anomaly.limit_ns = seen_ns.midpoint(seen_ns * before_over_after);
        if !change.is_drift {
            anomaly.since = first.position;
            anomaly.recent_ns = self.recent_time_ns(change.index, index);
        }
        anomaly.last_good = self.last_point_before_step(change, index);
        anomaly.siblings = self.siblings(index, before_over_after);
        Some(anomaly)
    }

    /// Whether a review has settled a step at about the change's first point, or later.
    fn is_settled(&self, change: &Change) -> bool {
        let last_step = self.history.steps.last();
        last_step.is_some_and(|last| last.index + PLACEMENT_ERROR >= change.index)
    }
}
