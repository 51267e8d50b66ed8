//! What the first look at a run has brought up, before anything is measured again.

use std::collections::{BTreeSet, HashMap};

use warpfleet_model::{AlertCellId, AlertKind, ReasonCode, SeriesId, SeriesIdentity};
use warpfleet_store::alerts::AlertedCell;

use super::absence::Absence;
use super::compare::{CardRatio, Comparison, PartialFix};
use super::gaps::{Loss, is_loss};
use super::history::SeriesHistory;
use super::suspect::{KnownResults, Suspect};

/// For each benchmark, the targets on which it had a result and a past to compare that with.
pub type ComparedTargets = HashMap<String, BTreeSet<String>>;

pub struct SeriesScreening {
    pub suspects: Vec<Suspect>,
    /// The series has no time now, and no alert gives that reason yet.
    pub loss: Option<Loss>,
    /// The series' entries in alerts about a missing time whose reasons no longer hold.
    pub mended_cells: Vec<AlertCellId>,
    partial_fixes: Vec<PartialFix>,
    /// The series' id, if its alerts have it as no longer run.
    returned: Option<SeriesId>,
    /// The series' identity, if it had a past to be compared with.
    compared: Option<SeriesIdentity>,
    card_ratios: Vec<CardRatio>,
}

impl SeriesScreening {
    pub fn new(history: &SeriesHistory, comparison: Comparison, known: &KnownResults) -> Self {
        let has_had_times = !history.points.is_empty();
        let mut without_point = comparison
            .results_without_point
            .iter()
            .filter_map(|&id| known.get(id));
        let lost = without_point.find(|result| is_loss(result, has_had_times));
        let reason = lost.and_then(|result| result.outcome.as_ref().err());
        let reason = reason.map(|reason| &reason.code);

        let untimed_cells = history
            .alerted_cells
            .iter()
            .filter(|cell| cell.times_ns.is_none());
        let is_known = untimed_cells
            .clone()
            .any(|cell| cell.reason.as_ref() == reason);
        let loss = lost.filter(|_| !is_known).map(|result| {
            let last_point = history.points.last();
            Loss::new(history.series.clone(), result.clone(), last_point, known)
        });

        let anomalies = comparison.anomalies.into_iter();
        let is_back = history.alerted_cells.iter().any(|cell| cell.is_dropped);
        Self {
            suspects: anomalies
                .filter_map(|anomaly| Suspect::new(anomaly, history, known))
                .collect(),
            loss,
            mended_cells: untimed_cells
                .filter(|cell| is_mended(cell, reason))
                .map(|cell| cell.id)
                .collect(),
            partial_fixes: comparison.partial_fixes,
            returned: is_back.then_some(history.series.id),
            compared: comparison.has_past.then(|| history.series.identity.clone()),
            card_ratios: comparison.card_ratios,
        }
    }
}

/// `reason` is why the series has no time now, if it has none. A kernel that fails in a new way has not been
/// mended, but any result shows that its agent is back or that its row is.
fn is_mended(cell: &AlertedCell, reason: Option<&ReasonCode>) -> bool {
    let Some(reason) = reason else {
        return true;
    };
    let was_away = cell.reason == Some(ReasonCode::TargetAway);
    cell.alert.kind == AlertKind::Missing || (was_away && *reason != ReasonCode::TargetAway)
}

/// What a run says of the series in which it has no result.
pub struct OtherSeries {
    pub mended_cells: Vec<AlertCellId>,
    pub absences: Vec<Absence>,
}

#[derive(Default)]
pub struct RunScreening {
    /// In how many series the run has results.
    pub series_count: usize,
    pub suspects: Vec<Suspect>,
    pub losses: Vec<Loss>,
    pub absences: Vec<Absence>,
    pub mended_cells: Vec<AlertCellId>,
    pub partial_fixes: Vec<PartialFix>,
    pub returned_series: Vec<SeriesId>,
    pub compared_targets: ComparedTargets,
    /// For each card's UUID, its ratio to the other cards in each series.
    pub card_ratios: HashMap<String, Vec<f64>>,
}

impl RunScreening {
    pub fn add(&mut self, series: SeriesScreening) {
        self.suspects.extend(series.suspects);
        self.losses.extend(series.loss);
        self.mended_cells.extend(series.mended_cells);
        self.partial_fixes.extend(series.partial_fixes);
        self.returned_series.extend(series.returned);
        if let Some(identity) = series.compared {
            self.compared_targets
                .entry(identity.benchmark)
                .or_default()
                .insert(identity.target);
        }
        for card in series.card_ratios {
            self.card_ratios
                .entry(card.uuid)
                .or_default()
                .push(card.ratio);
        }
    }

    pub fn add_other_series(&mut self, others: OtherSeries) {
        self.mended_cells.extend(others.mended_cells);
        self.absences = others.absences;
    }

    /// Suspects are measured again in this order, so a budget that runs out costs only the mildest.
    pub fn put_worst_suspects_first(&mut self) {
        self.suspects
            .sort_by(|first, second| slowdown(second).total_cmp(&slowdown(first)));
    }
}

/// A suspect for which the series predicts no time ranks as if its time had not changed.
fn slowdown(suspect: &Suspect) -> f64 {
    let anomaly = &suspect.anomaly;
    if anomaly.expected_ns.is_finite() {
        anomaly.seen_ns / anomaly.expected_ns
    } else {
        1.0
    }
}
