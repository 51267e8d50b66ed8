//! A suspect: an anomaly, with all that is known of the results around the moment that it began.

use std::collections::HashMap;

use warpfleet_model::{AlertCause, Axes, BeforeAfter, ResultId};
use warpfleet_store::alerts::KnownSlowdown;
use warpfleet_store::points::StoredPoint;
use warpfleet_store::provenance::Provenance;
use warpfleet_wording::short_commit;

use super::compare::{Anomaly, Claim, LaunchRecovery};
use super::history::SeriesHistory;

/// To narrow a range of commits, at most this many of the launches within it are measured too.
pub const MOST_REVISIONS_BETWEEN: usize = 4;

#[derive(Clone, Debug)]
pub struct Suspect {
    pub anomaly: Anomaly,
    /// The result behind the anomaly's point.
    pub current: Provenance,
    /// The span ends at the first result with the suspect's launch.
    pub span: Option<Span>,
    /// The last good result, if its launch differs from the launch that the same tuning configuration has in the
    /// suspect's run.
    pub previous_revision: Option<Provenance>,
    /// For a recovery, this says what `previous_revision` is.
    pub yardstick: Yardstick,
    /// Other launches that lie within the span, oldest first.
    pub revisions_between: Vec<Revision>,
    /// The last good result from the suspect's own card, or from any card if that one has none.
    pub last_good_on_card: Option<Provenance>,
    /// If another configuration of the tuning axes has won since the last good result, this is the former
    /// winner's result in the suspect's run.
    pub rival: Option<Provenance>,
    /// The benchmark's slowdowns since the previous revision that alerts have told of.
    pub known_slowdowns: Vec<KnownSlowdown>,
}

/// What shows whether a slower launch has recovered. A better compiler must not pass for a fix of the code, and the
/// good revision cannot be compiled anew.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Yardstick {
    GoodLaunch,
    /// The source is that of the good launch again.
    GoodSource,
    /// A launch from the present compiler that was still slow.
    SlowLaunch,
    /// This is the first launch from a new compiler, and is taken to be slow.
    Nothing,
}

/// The results on either side of the moment that a series moved.
#[derive(Clone, Debug)]
pub struct Span {
    pub good_point: StoredPoint,
    /// An imported point has no result.
    pub good: Option<Provenance>,
    pub bad_point: StoredPoint,
    pub bad: Provenance,
}

impl Span {
    pub fn commits(&self) -> BeforeAfter<Option<String>> {
        BeforeAfter {
            before: self.good_point.commit.clone(),
            after: self
                .bad
                .revision
                .as_ref()
                .map(|revision| revision.commit.clone()),
        }
    }

    /// Says where the code changed, as in "in the commits a..b" or "with run 7".
    pub fn describe(&self) -> String {
        if let Some(revision) = &self.bad.revision {
            let after = short_commit(&revision.commit);
            let before = self.good_point.commit.as_deref().map(short_commit);
            match before.filter(|&before| before != after) {
                Some(before) if revision.dirty => {
                    return format!("in the commits {before}..{after} or in uncommitted changes");
                }
                Some(before) => return format!("in the commits {before}..{after}"),
                None if revision.dirty => return format!("in uncommitted changes to {after}"),
                None => {}
            }
        }
        format!("with run {}", self.bad.cell.run)
    }
}

/// Successive points with one launch.
#[derive(Clone, Debug)]
pub struct Revision {
    pub first_point: StoredPoint,
    pub first: Provenance,
    pub last_point: StoredPoint,
    pub last: Provenance,
}

/// The results that the caller has loaded for one series. A series has many, so the caller loads only
/// those that the methods `results_needed` name.
#[derive(Default)]
pub struct KnownResults {
    by_id: HashMap<ResultId, Provenance>,
    /// The results of configurations that used to win.
    rivals: Vec<(Axes, Provenance)>,
}

impl KnownResults {
    pub fn insert(&mut self, result: Provenance) {
        self.by_id.insert(result.result, result);
    }

    pub fn insert_rival(&mut self, configuration: Axes, rival: Provenance) {
        self.rivals.push((configuration, rival));
    }

    pub fn get(&self, id: ResultId) -> Option<&Provenance> {
        self.by_id.get(&id)
    }

    pub fn of_point(&self, point: &StoredPoint) -> Option<&Provenance> {
        self.get(point.result?)
    }

    fn rival(&self, configuration: &Axes) -> Option<&Provenance> {
        let (_, rival) = self.rivals.iter().find(|(axes, _)| axes == configuration)?;
        Some(rival)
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
        if let Claim::LaunchRecovered(recovery) = &self.claim {
            needed.extend(recovery.cell.earlier_result);
            needed.push(recovery.cell.last_slow_result);
        }
        if let Some(last_good) = self.last_good {
            needed.extend(self.last_good_on_card(history, last_good).result);
            let between = (last_good..self.index).filter_map(|index| history.points[index].result);
            needed.extend(between);
        }
        needed
    }

    fn yardstick(&self, known: &KnownResults) -> Yardstick {
        let Claim::LaunchRecovered(LaunchRecovery { cell, .. }) = &self.claim else {
            return Yardstick::GoodLaunch;
        };
        let fact = |result: Option<ResultId>, name: &str| known.get(result?)?.fact(name);
        let has_same = |result, name| fact(result, name) == fact(Some(self.result), name);

        let blames_code = cell.alert.cause == Some(AlertCause::Code);
        if !blames_code || has_same(cell.earlier_result, "compiler") {
            Yardstick::GoodLaunch
        } else if fact(cell.earlier_result, "source_hash").is_some()
            && has_same(cell.earlier_result, "source_hash")
            && has_same(cell.earlier_result, "compiler_options")
        {
            Yardstick::GoodSource
        } else if has_same(Some(cell.last_slow_result), "compiler") {
            Yardstick::SlowLaunch
        } else {
            Yardstick::Nothing
        }
    }

    /// The result to measure the anomaly's own beside.
    fn last_good_result<'a>(
        &self,
        history: &SeriesHistory,
        known: &'a KnownResults,
    ) -> Option<&'a Provenance> {
        match &self.claim {
            Claim::LaunchRecovered(recovery) => match self.yardstick(known) {
                Yardstick::GoodLaunch => known.get(recovery.cell.earlier_result?),
                Yardstick::SlowLaunch => known.get(recovery.cell.last_slow_result),
                Yardstick::GoodSource | Yardstick::Nothing => None,
            },
            _ => known.of_point(&history.points[self.bounds(history, known)?.last_good]),
        }
    }

    /// The values of the tuning axes that won in the last good result, if others have won now.
    pub fn earlier_best_if_beaten(
        &self,
        history: &SeriesHistory,
        known: &KnownResults,
    ) -> Option<Axes> {
        let earlier_best = self.last_good_result(history, known)?.best.as_ref()?;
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
            .rfind(|point| point.source.name == self.point.source.name);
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
}

impl ChangeBounds {
    fn span(&self, history: &SeriesHistory, known: &KnownResults) -> Option<Span> {
        let good_point = &history.points[self.last_good];
        let bad_point = &history.points[self.first_bad];
        Some(Span {
            good_point: good_point.clone(),
            good: known.of_point(good_point).cloned(),
            bad_point: bad_point.clone(),
            bad: known.of_point(bad_point)?.clone(),
        })
    }

    /// The last good point was chosen to lie shortly before the change, so the earliest launches matter most.
    fn revisions_between(&self, history: &SeriesHistory, known: &KnownResults) -> Vec<Revision> {
        let mut revisions: Vec<Revision> = Vec::new();
        for point in &history.points[self.last_good + 1..self.first_bad] {
            let Some(result) = known.of_point(point) else {
                continue;
            };
            match revisions.last_mut() {
                Some(revision) if revision.last.launch_hash == result.launch_hash => {
                    revision.last_point = point.clone();
                    revision.last = result.clone();
                }
                _ => revisions.push(Revision {
                    first_point: point.clone(),
                    first: result.clone(),
                    last_point: point.clone(),
                    last: result.clone(),
                }),
            }
        }
        revisions.truncate(MOST_REVISIONS_BETWEEN);
        revisions
    }
}

impl Suspect {
    /// Returns `None` if the results show that there is nothing to the anomaly.
    pub fn new(anomaly: Anomaly, history: &SeriesHistory, known: &KnownResults) -> Option<Self> {
        let current = known.get(anomaly.result)?;
        let earlier_best = anomaly.earlier_best_if_beaten(history, known);
        let rival = earlier_best.and_then(|configuration| known.rival(&configuration));
        let same_configuration = rival.unwrap_or(current);
        let previous_revision = anomaly
            .last_good_result(history, known)
            .filter(|good| good.launch_hash != same_configuration.launch_hash);

        let is_about_launch = matches!(anomaly.claim, Claim::MayBeSlower | Claim::MayBeFaster);
        if is_about_launch && previous_revision.is_none() && anomaly.upgrade.is_none() {
            return None;
        }

        let bounds = anomaly.bounds(history, known);
        let last_good_on_card = anomaly
            .last_good
            .and_then(|last_good| known.of_point(anomaly.last_good_on_card(history, last_good)));
        Some(Self {
            current: current.clone(),
            span: bounds
                .as_ref()
                .and_then(|bounds| bounds.span(history, known)),
            previous_revision: previous_revision.cloned(),
            revisions_between: match bounds {
                Some(bounds) if previous_revision.is_some() => {
                    bounds.revisions_between(history, known)
                }
                _ => Vec::new(),
            },
            last_good_on_card: last_good_on_card.cloned(),
            rival: rival.cloned(),
            known_slowdowns: Vec::new(),
            yardstick: anomaly.yardstick(known),
            anomaly,
        })
    }

    pub fn is_emulated(&self) -> bool {
        self.anomaly.series.identity.is_emulated()
    }

    pub fn card(&self) -> &str {
        &self.anomaly.point.source.name
    }
}
