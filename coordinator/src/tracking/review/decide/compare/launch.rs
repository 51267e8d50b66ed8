//! Decides when a changed launch is worth measuring beside an earlier one, and beside which.
//!
//! A small slowdown hides in the noise of one result, and any slowdown hides behind a new card, driver or timer.
//! Measuring two revisions in turn reveals both, so slight evidence is enough to ask for that.

use warpfleet_analysis::Change;
use warpfleet_store::points::StoredPoint;

use super::{Anomaly, Claim, Comparer};
use crate::tracking::review::decide::sought_size;

/// A step of the sought size escapes its first result only if that is this many standard errors too low.
const MARGIN_OF_FIRST_RESULT: f64 = 1.6;
/// The same holds for the mean of its first two results.
const MARGIN_OF_TWO_RESULTS: f64 = 2.6;
/// A level predicts a card's time once it has this many results from that card.
const RESULTS_OF_FAMILIAR_CARD: usize = 2;
/// The detector needs about this many results to follow what a new driver or timer does to the level.
const RESULTS_OF_FAMILIAR_SOFTWARE: usize = 6;
/// The search for the last good point goes back until the points are e⁶ times as likely to be good as not.
const ENOUGH_LOG_ODDS: f64 = 6.0;
const MOST_POINTS_BACK: usize = 10;

impl Comparer<'_> {
    /// Finds a reason to compare the launch of the point `index` with an earlier one.
    pub(super) fn changed_launch(&self, index: usize) -> Option<Anomaly> {
        let (claim, last_good) = if self.is_unfamiliar(index) {
            (
                Claim::MayBeSlower,
                self.last_point_before_unfamiliar_ones()?,
            )
        } else {
            let rise = self.hinted_move(index)?;
            let claim = if rise > 0.0 {
                Claim::MayBeSlower
            } else {
                Claim::MayBeFaster
            };
            (
                claim,
                self.last_point_before_move(self.end_of_past(), rise, index)?,
            )
        };

        let points = &self.history.points;
        let upgrade = self.first_point_of_new_timer(last_good, index);
        if points[last_good].launch == points[index].launch && upgrade.is_none() {
            return None;
        }
        let mut anomaly = self.against_level(claim, index)?;
        anomaly.last_good = Some(last_good);
        anomaly.upgrade = upgrade.map(|first| points[first].position);
        Some(anomaly)
    }

    /// Returns the logarithm of the factor by which the last one or two results hint that the series has moved.
    fn hinted_move(&self, index: usize) -> Option<f64> {
        let level = self.level(index)?;
        let noise = self.noise(index);
        let std_dev = noise.likely.std_dev;
        let threshold = self.history.series.threshold;
        let sought = sought_size(threshold, std_dev);
        let previous = self.end_of_past() - 1;

        // A disturbed result says nothing of its launch, and the next usable one will.
        let mut excess = self.excess(index)?;
        if !noise.is_known && self.history.is_usable(previous) {
            // One unlucky result can still have raised the level of a short series.
            let points = &self.history.points;
            let rise = (points[index].time_ns / points[previous].time_ns).ln();
            excess = if rise > threshold {
                excess.max(rise)
            } else {
                excess
            };
        }

        let least_of_one =
            sought - MARGIN_OF_FIRST_RESULT * std_dev * (1.0 + level.relative_variance).sqrt();
        if excess >= least_of_one.max(sought / 4.0) {
            return Some(excess.max(sought));
        }
        if excess <= -sought {
            return Some(excess);
        }

        // The previous result is part of the level, and has drawn the level towards itself.
        let is_in_level = previous > self.history.level_start(self.end_of_past());
        let previous_excess = self.excess(previous).filter(|_| is_in_level)?;
        let pull = previous_excess / (level.points.max(2) - 1) as f64;
        let mean_excess = excess.midpoint(previous_excess) + pull;
        let least_of_two =
            sought - MARGIN_OF_TWO_RESULTS * std_dev * (0.5 + level.relative_variance).sqrt();
        (mean_excess >= least_of_two.max(sought / 4.0)).then_some(sought)
    }

    /// Whether the series has too few results from the point's card, software or timer to predict the point.
    pub(super) fn is_unfamiliar(&self, index: usize) -> bool {
        let points = &self.history.points;
        let point = &points[index];
        let earlier = &points[..index.min(self.end_of_past())];
        let is_rare = |is_alike: &dyn Fn(&StoredPoint) -> bool, enough: usize| {
            let alike = earlier.iter().filter(|other| is_alike(other)).count();
            alike < enough && alike < earlier.len()
        };

        let has_same_software = |other: &StoredPoint| {
            // The software of an imported or old point is not known.
            other.source.timer == point.source.timer
                && (other.host_software.is_none() || other.host_software == point.host_software)
        };
        is_rare(
            &|other| other.source.name == point.source.name,
            RESULTS_OF_FAMILIAR_CARD,
        ) || is_rare(&has_same_software, RESULTS_OF_FAMILIAR_SOFTWARE)
            || (!earlier.is_empty() && self.level(index).is_none())
    }

    /// Passes over the last few points if they were unfamiliar, and their launches could not be compared then.
    fn last_point_before_unfamiliar_ones(&self) -> Option<usize> {
        let points = &self.history.points;
        let mut candidates = self.candidates_before(self.end_of_past());
        let mut last_good = candidates.next()?;
        for earlier in candidates {
            let is_pending = !points[last_good].is_compared && self.is_unfamiliar(last_good);
            if !is_pending {
                break;
            }
            last_good = earlier;
        }
        Some(last_good)
    }

    /// The first point of the timer of the point `index`, if it comes after `last_good`.
    fn first_point_of_new_timer(&self, last_good: usize, index: usize) -> Option<usize> {
        let points = &self.history.points;
        let timer = &points[index].source.timer;
        let first = points
            .iter()
            .position(|point| point.source.timer == *timer)?;
        (first > last_good).then_some(first)
    }

    /// The indices from which a last good point may be chosen, newest first.
    fn candidates_before(&self, end: usize) -> impl Iterator<Item = usize> + use<> {
        let start = self
            .history
            .settled_start()
            .max(end.saturating_sub(MOST_POINTS_BACK));
        (start..end).rev()
    }

    /// The last point before `end` that surely came before the level moved by the logarithm `size`.
    ///
    /// The points just before may have moved already, and been lucky.
    pub(super) fn last_point_before_move(
        &self,
        end: usize,
        size: f64,
        index: usize,
    ) -> Option<usize> {
        let start = self.history.level_start(end);
        let candidates = self
            .candidates_before(end)
            .take_while(|&other| other >= start);
        self.last_point_at_old_level(candidates, 0.0, size, index)
    }

    pub(super) fn last_point_before_step(&self, change: &Change, index: usize) -> Option<usize> {
        let size = (change.after_ns / change.before_ns).ln();
        // The present level includes the step, unless the step's points are too few to have been detected before.
        let end = change.index.min(self.end_of_past());
        let is_in_level = self.history.level_start(self.end_of_past()) >= change.index;
        let old_level = if is_in_level { -size } else { 0.0 };
        self.last_point_at_old_level(self.candidates_before(end), old_level, size, index)
    }

    /// `old_level` is the excess that the points had before they moved by `size`.
    fn last_point_at_old_level(
        &self,
        candidates: impl Iterator<Item = usize>,
        old_level: f64,
        size: f64,
        index: usize,
    ) -> Option<usize> {
        let noise = self.noise(index);
        let variance = noise.likely.std_dev.powi(2).max(f64::MIN_POSITIVE);
        let mut log_odds = 0.0;
        let mut last_good = None;
        for candidate in candidates {
            last_good = Some(candidate);
            if let Some(excess) = self.excess(candidate) {
                let evidence = size * (size / 2.0 - (excess - old_level)) / variance;
                log_odds = (log_odds + evidence).max(0.0);
            }
            if log_odds >= ENOUGH_LOG_ODDS {
                break;
            }
        }
        last_good
    }
}
