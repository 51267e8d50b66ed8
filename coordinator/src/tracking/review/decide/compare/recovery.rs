//! Whether a series that is in an alert seems to be back at its old time, or on its way there.

use warpfleet_model::{AlertCause, BeforeAfter, ChangeCause};
use warpfleet_store::alerts::AlertedCell;

use super::{
    Anomaly, Claim, Comparer, ENOUGH_POINTS, LaunchRecovery, POINTS_OF_LASTING_LEVEL, PartialFix,
};
use crate::tracking::detection::CARD_TOLERANCE;
use crate::tracking::review::decide::sought_size;

/// An unconfirmed cell is measured again in up to this many later reviews.
const RETRIES: usize = 5;
/// A recovery that may be luck counts once it has lasted this many results.
const POINTS_OF_LASTING_RECOVERY: usize = 5;
/// Without a new measurement, the last results must lie this many standard errors below the slow time.
const ERRORS_OF_EVIDENT_RECOVERY: f64 = 5.0;

impl Comparer<'_> {
    /// Takes up the result that raised an alert of unknown cause, if that could not be measured again then.
    pub(super) fn unconfirmed(&self, cell: &AlertedCell) -> Option<Anomaly> {
        let points = &self.history.points;
        let times_ns = cell.times_ns?;
        let newest = *self.new_points.first()?;
        if cell.is_confirmed || cell.alert.cause != Some(AlertCause::Unknown) {
            return None;
        }
        let index = (newest.saturating_sub(RETRIES)..newest)
            .find(|&other| points[other].result == Some(cell.result))?;

        let halfway_ns = times_ns.before.midpoint(times_ns.after);
        let claim = Claim::Unconfirmed {
            cell: cell.clone(),
            has_lasted: points[newest].time_ns > halfway_ns,
        };
        let mut anomaly = self.anomaly(claim, index, times_ns.before)?;
        anomaly.seen_ns = times_ns.after;
        anomaly.limit_ns = halfway_ns;
        anomaly.unexplained_alert = None;
        anomaly.last_good = points[..index]
            .iter()
            .rposition(|point| point.result == cell.earlier_result);
        let own_step = self
            .history
            .steps
            .iter()
            .rfind(|other| other.step.alert == Some(cell.alert.id));
        anomaly.since = own_step.map_or(cell.position, |own| own.step.position);
        Some(anomaly)
    }

    pub(super) fn recovery(&self, cell: &AlertedCell) -> Option<Anomaly> {
        let times_ns = cell.times_ns?;
        let index = self.point_to_judge_recovery(cell)?;
        if cell.is_of_launch && cell.earlier_result.is_some() {
            return self.launch_recovery(cell, times_ns, index);
        }

        let scale = self.scale_between_cards(cell, index) * self.moved_by_others(cell);
        let limit_ns = scale * self.time_of_recovery(cell, times_ns);
        let time_ns = self.history.points[index].time_ns;
        // A time far below the old one is more likely a lucky night than the end of the slowdown.
        let tolerance = CARD_TOLERANCE.max(ERRORS_OF_EVIDENT_RECOVERY * self.noise(index).cautious);
        let is_far_below = time_ns * (1.0 + tolerance) < scale * times_ns.before;
        let may_be_luck =
            is_far_below || self.is_software_blamed(cell) || !cell.alert.state.is_active();
        let is_doubtful =
            may_be_luck && !self.has_new_software(index) && !self.has_stayed_below(limit_ns, index);
        if time_ns > limit_ns || is_doubtful {
            return None;
        }
        let mut anomaly = self.anomaly(
            Claim::LevelRecovered(cell.clone()),
            index,
            scale * times_ns.before,
        )?;
        anomaly.limit_ns = limit_ns;
        Some(anomaly)
    }

    /// Whether the cell's slowdown came with a new driver or toolchain.
    fn is_software_blamed(&self, cell: &AlertedCell) -> bool {
        let points = &self.history.points;
        let index = self.history.index_of(cell.position);
        let Some(slow) = points.get(index) else {
            return false;
        };
        let mut recent = points[..index].iter().rev().take(ENOUGH_POINTS);
        cell.alert.cause == Some(AlertCause::Environment)
            && recent.any(|point| {
                point.source == slow.source && point.host_software != slow.host_software
            })
    }

    fn has_stayed_below(&self, limit_ns: f64, index: usize) -> bool {
        let points = &self.history.points;
        let on_card = points[..=index]
            .iter()
            .rev()
            .filter(|point| point.source == points[index].source);
        on_card
            .take_while(|point| point.time_ns <= limit_ns)
            .count()
            >= POINTS_OF_LASTING_RECOVERY
    }

    /// The time at or below which a cell has recovered, on the scale of its own times.
    fn time_of_recovery(&self, cell: &AlertedCell, times_ns: BeforeAfter<f64>) -> f64 {
        let threshold = self.history.series.threshold;
        let tolerance = if cell.is_of_card {
            CARD_TOLERANCE.max(threshold) / 2.0
        } else {
            threshold
        };
        let halfway_ns = times_ns.before.midpoint(times_ns.after);
        halfway_ns.min(times_ns.before * (1.0 + tolerance))
    }

    /// A faster card, driver or timer must not close an alert about the code, and a slower one must not keep it open.
    /// So the new launch is measured beside the last good one whenever it may have mended the slowdown.
    fn launch_recovery(
        &self,
        cell: &AlertedCell,
        times_ns: BeforeAfter<f64>,
        index: usize,
    ) -> Option<Anomaly> {
        let launch = self.history.points[index].launch;
        if launch == cell.last_slow_launch {
            return None;
        }

        let causes = [
            ChangeCause::Environment,
            ChangeCause::Upgrade,
            ChangeCause::Unknown,
        ];
        let scale = self.scale_between_cards(cell, index)
            * self
                .history
                .moved_since(self.history.index_of(cell.position), &causes);
        let halfway_ns = scale
            * times_ns
                .before
                .midpoint(cell.now_ns.unwrap_or(times_ns.after));
        let looks_better = self.history.is_emulated()
            || self.history.points[index].time_ns <= halfway_ns
            || self.has_fallen(index)
            || self.is_unfamiliar(index);
        // Nobody is waiting for a closed alert to recover, so that takes better reasons.
        let is_worth_measuring = launch == cell.earlier_launch
            || self.has_sped_up_since(cell)
            || (looks_better && cell.alert.state.is_active());
        if !is_worth_measuring {
            return None;
        }

        let mut other_cells = self.history.alerted_cells.clone();
        other_cells.retain(|other| {
            other.id != cell.id && other.is_of_launch && other.position != cell.position
        });
        let limit_ns = scale * self.time_of_recovery(cell, times_ns);
        let claim = Claim::LaunchRecovered(LaunchRecovery {
            cell: cell.clone(),
            is_evident: self.is_recovery_evident(cell, limit_ns, scale * times_ns.after, index),
            other_cells,
        });
        self.anomaly(claim, index, scale * times_ns.before)
    }

    fn has_fallen(&self, index: usize) -> bool {
        let sought = sought_size(
            self.history.series.threshold,
            self.noise(index).likely.std_dev,
        );
        self.excess(index).is_some_and(|excess| excess <= -sought)
    }

    /// Whether a review has settled a speed-up since the cell was last known to be slow.
    fn has_sped_up_since(&self, cell: &AlertedCell) -> bool {
        self.history.steps.iter().any(|later| {
            let step = &later.step;
            let is_speedup = step.settlement.as_ref().is_some_and(|settlement| {
                settlement.cause != ChangeCause::Upgrade && settlement.times_ns.log_ratio() < 0.0
            });
            is_speedup && step.results.after > Some(cell.last_slow_result)
        })
    }

    /// Whether the last results are back at the old time, with nothing but the launch to account for that.
    fn is_recovery_evident(
        &self,
        cell: &AlertedCell,
        limit_ns: f64,
        slow_ns: f64,
        index: usize,
    ) -> bool {
        let points = &self.history.points;
        let first_slow = self.history.index_of(cell.position).min(index);
        let Some(recent) = points[first_slow..=index].last_chunk::<POINTS_OF_LASTING_LEVEL>()
        else {
            return false;
        };
        let is_alike = recent.iter().all(|point| {
            point.source == points[first_slow].source
                && point.host_software == points[first_slow].host_software
        });

        let standard_error = self.noise(index).cautious / (recent.len() as f64).sqrt();
        let limit_ns = limit_ns.min(slow_ns / (1.0 + ERRORS_OF_EVIDENT_RECOVERY * standard_error));
        is_alike && recent.iter().all(|point| point.time_ns <= limit_ns)
    }

    /// Finds a lasting level between a cell's old time and its slow one. For a slower launch, `recovery` measures that.
    pub(super) fn partial_fix(&self, cell: &AlertedCell) -> Option<PartialFix> {
        let times_ns = cell.times_ns.filter(|_| !cell.is_of_launch)?;
        let index = self.point_to_judge_recovery(cell)?;
        let level = self.level(index)?;
        let is_new_level =
            self.history.level_start(self.end_of_past()) > self.history.index_of(cell.position);
        if !is_new_level || level.points < POINTS_OF_LASTING_LEVEL {
            return None;
        }

        let now_ns =
            level.time_ns / (self.scale_between_cards(cell, index) * self.moved_by_others(cell));
        let gain = (cell.now_ns.unwrap_or(times_ns.after) / now_ns).ln();
        let is_partial = now_ns > self.time_of_recovery(cell, times_ns)
            && gain >= sought_size(self.history.series.threshold, self.noise(index).cautious);
        is_partial.then_some(PartialFix {
            cell: cell.id,
            now_ns,
        })
    }

    /// Chooses the new point by which to judge whether this cell has recovered. A point from the card on
    /// which the cell was slow is preferred.
    fn point_to_judge_recovery(&self, cell: &AlertedCell) -> Option<usize> {
        let points = &self.history.points;
        let same_card = self
            .new_points
            .iter()
            .find(|&&index| points[index].source.name == cell.source);
        if same_card.is_some() || cell.is_of_card {
            return same_card.copied();
        }
        // If the alert blames the environment, such as a new driver, another card may never have had that
        // change. Its point therefore counts only once the slow card is out of use.
        let is_card_in_use = points
            .iter()
            .rev()
            .take(ENOUGH_POINTS)
            .any(|point| point.source.name == cell.source);
        let is_of_host = cell.alert.cause == Some(AlertCause::Environment) && !cell.is_of_launch;
        if is_of_host && is_card_in_use {
            return None;
        }
        self.new_points.first().copied()
    }

    /// The factor by which the code and upgrades have moved the time since an alert that blames neither.
    pub(super) fn moved_by_others(&self, cell: &AlertedCell) -> f64 {
        let index = self.history.index_of(cell.position);
        self.history
            .moved_since(index, &[ChangeCause::Code, ChangeCause::Upgrade])
    }

    /// The factor by which the card of the point `index` is slower than the card on which the cell was slow.
    fn scale_between_cards(&self, cell: &AlertedCell, index: usize) -> f64 {
        let points = &self.history.points;
        let same_timer_and_card = |&other: &usize| {
            points[other].source.name == cell.source
                && points[other].source.timer == points[index].source.timer
        };
        if points[index].source.name == cell.source {
            return 1.0;
        }
        let of_slow_card = (0..index).rfind(same_timer_and_card);
        match (
            self.level(index),
            of_slow_card.and_then(|other| self.level(other)),
        ) {
            (Some(own), Some(slow)) => own.time_ns / slow.time_ns,
            _ => 1.0,
        }
    }
}
