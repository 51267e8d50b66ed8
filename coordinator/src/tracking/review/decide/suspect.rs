//! A suspect: an anomaly, with all that is known of the results around the moment that it began.

use std::collections::HashMap;

use warpfleet_model::{Axes, ResultId};
use warpfleet_store::points::StoredPoint;
use warpfleet_store::provenance::Provenance;

use super::compare::{Anomaly, Claim};
use super::history::SeriesHistory;

#[derive(Clone, Debug)]
pub struct Suspect {
    pub anomaly: Anomaly,
    /// The result behind the anomaly's point.
    pub current: Provenance,
    pub past: Option<Past>,
}

/// The results on either side of the moment that a series went wrong. An imported point has no result.
#[derive(Clone, Debug)]
pub struct Past {
    pub last_good_point: StoredPoint,
    pub last_good: Option<Provenance>,
    /// The last good result from the suspect's own card, or from any card if that one has none.
    pub last_good_on_card: Option<Provenance>,
    /// The first result with the same launch as the suspect's.
    pub first_bad: Provenance,
    /// If another configuration of the tuning axes has won since the last good result, this is the former
    /// winner's result in the suspect's run.
    pub rival: Option<Provenance>,
}

/// The results that the caller has loaded for one series. A series has many, so the caller loads only
/// the run's results without a point, and those that `Anomaly::results_needed` names.
#[derive(Default)]
pub struct KnownResults {
    by_id: HashMap<ResultId, Provenance>,
    /// By the id of the result that has beaten the rival.
    rivals: HashMap<ResultId, Provenance>,
}

impl KnownResults {
    pub fn insert(&mut self, result: Provenance) {
        self.by_id.insert(result.result, result);
    }

    pub fn insert_rival(&mut self, winner: ResultId, rival: Provenance) {
        self.rivals.insert(winner, rival);
    }

    pub fn get(&self, id: ResultId) -> Option<&Provenance> {
        self.by_id.get(&id)
    }

    fn of_point(&self, point: &StoredPoint) -> Option<&Provenance> {
        self.get(point.result?)
    }
}

/// The indices of the points on either side of a change.
struct ChangeBounds {
    last_good: usize,
    first_bad: usize,
}

impl Anomaly {
    pub fn results_needed(&self, history: &SeriesHistory) -> Vec<ResultId> {
        let mut needed = vec![self.result];
        if let Claim::Recovered {
            last_good_result, ..
        } = self.claim
        {
            needed.extend(last_good_result);
        }
        if let Some(last_good) = self.last_good {
            needed.extend(self.last_good_on_card(history, last_good).result);
            let between = (last_good..self.index).filter_map(|index| history.points[index].result);
            needed.extend(between);
        }
        needed
    }

    /// The values of the tuning axes that won in the last good result, if others have won now.
    pub fn earlier_best_if_beaten(
        &self,
        history: &SeriesHistory,
        known: &KnownResults,
    ) -> Option<Axes> {
        let bounds = self.bounds(history, known)?;
        let earlier_best = known
            .of_point(&history.points[bounds.last_good])?
            .best
            .as_ref()?;
        let current_best = known.get(self.result)?.best.as_ref();
        let has_won_again = current_best.is_some_and(|best| best.key() == earlier_best.key());
        (!has_won_again).then(|| earlier_best.clone())
    }

    fn last_good_on_card<'a>(
        &self,
        history: &'a SeriesHistory,
        last_good: usize,
    ) -> &'a StoredPoint {
        let earlier = &history.points[..=last_good];
        let on_card = earlier
            .iter()
            .rfind(|point| point.source == self.point.source);
        on_card.unwrap_or(&history.points[last_good])
    }

    /// Equal launches mean equal code, which narrows the range of the change from both sides.
    fn bounds(&self, history: &SeriesHistory, known: &KnownResults) -> Option<ChangeBounds> {
        let mut bounds = ChangeBounds {
            last_good: self.last_good?,
            first_bad: self.index,
        };
        let good_launch = known
            .of_point(&history.points[bounds.last_good])
            .map(|good| &good.launch_hash);
        let bad_launch = &known.get(self.result)?.launch_hash;
        for index in bounds.last_good + 1..self.index {
            let Some(result) = known.of_point(&history.points[index]) else {
                continue;
            };
            if result.launch_hash == *bad_launch {
                bounds.first_bad = index;
                break;
            }
            if Some(&result.launch_hash) == good_launch {
                bounds.last_good = index;
            }
        }
        Some(bounds)
    }

    fn past(&self, history: &SeriesHistory, known: &KnownResults) -> Option<Past> {
        let bounds = self.bounds(history, known)?;
        let last_good_point = &history.points[bounds.last_good];
        Some(Past {
            last_good_point: last_good_point.clone(),
            last_good: known.of_point(last_good_point).cloned(),
            last_good_on_card: known
                .of_point(self.last_good_on_card(history, self.last_good?))
                .cloned(),
            first_bad: known.of_point(&history.points[bounds.first_bad])?.clone(),
            rival: known.rivals.get(&self.result).cloned(),
        })
    }
}

impl Suspect {
    /// Returns `None` if the results show that there is nothing to the anomaly.
    pub fn new(
        mut anomaly: Anomaly,
        history: &SeriesHistory,
        known: &KnownResults,
    ) -> Option<Self> {
        let current = known.get(anomaly.result)?.clone();
        if let Claim::Recovered {
            last_good_result, ..
        } = anomaly.claim
        {
            let last_good = last_good_result.and_then(|id| known.get(id));
            if last_good.is_some_and(|good| good.launch_hash == current.launch_hash) {
                anomaly.limit_ns = f64::INFINITY;
            }
            if anomaly.seen_ns > anomaly.limit_ns {
                return None;
            }
        }

        let suspect = Self {
            past: anomaly.past(history, known),
            anomaly,
            current,
        };
        let is_only_a_new_emulator = suspect.anomaly.claim == Claim::EmulatorChanged
            && suspect.previous_revision().is_none();
        (!is_only_a_new_emulator).then_some(suspect)
    }

    pub fn is_emulated(&self) -> bool {
        self.anomaly.series.identity.is_emulated()
    }

    /// The last good result, if its launch differs from the launch that the same tuning configuration has in
    /// the suspect's run.
    pub fn previous_revision(&self) -> Option<&Provenance> {
        let past = self.past.as_ref()?;
        let same_configuration = past.rival.as_ref().unwrap_or(&self.current);
        past.last_good
            .as_ref()
            .filter(|good| good.launch_hash != same_configuration.launch_hash)
    }

    pub fn last_good_on_card(&self) -> Option<&Provenance> {
        self.past.as_ref()?.last_good_on_card.as_ref()
    }
}
