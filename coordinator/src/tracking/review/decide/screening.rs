//! What the first look at a run has brought up, before anything is measured again.

use std::collections::{BTreeSet, HashMap};

use warpfleet_model::{AlertCellId, SeriesIdentity};

use super::compare::{CardRatio, Comparison};
use super::gaps::{Loss, is_loss};
use super::history::SeriesHistory;
use super::suspect::{KnownResults, Suspect};

/// For each benchmark, the targets on which it had a result and a past to compare that with.
pub type ComparedTargets = HashMap<String, BTreeSet<String>>;

pub struct SeriesScreening {
    pub suspects: Vec<Suspect>,
    /// The series has no time now, and no alert says so yet.
    pub loss: Option<Loss>,
    /// The series' entry in an alert about a missing time, if it has a time again.
    pub mended_cell: Option<AlertCellId>,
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
        let failing_cell = history
            .unrecovered_cells()
            .find(|alerted| alerted.times_ns.is_none());

        let mut loss = None;
        let mut mended_cell = None;
        match (lost, failing_cell) {
            (Some(result), None) => {
                loss = Some(Loss {
                    series: history.series.clone(),
                    result: result.clone(),
                })
            }
            (None, Some(alerted)) => mended_cell = Some(alerted.id),
            _ => {}
        }

        let anomalies = comparison.anomalies.into_iter();
        Self {
            suspects: anomalies
                .filter_map(|anomaly| Suspect::new(anomaly, history, known))
                .collect(),
            loss,
            mended_cell,
            compared: comparison.has_past.then(|| history.series.identity.clone()),
            card_ratios: comparison.card_ratios,
        }
    }
}

#[derive(Default)]
pub struct RunScreening {
    pub suspects: Vec<Suspect>,
    pub losses: Vec<Loss>,
    pub mended_cells: Vec<AlertCellId>,
    pub compared_targets: ComparedTargets,
    /// For each card's UUID, its ratio to the other cards in each series.
    pub card_ratios: HashMap<String, Vec<f64>>,
}

impl RunScreening {
    pub fn add(&mut self, series: SeriesScreening) {
        self.suspects.extend(series.suspects);
        self.losses.extend(series.loss);
        self.mended_cells.extend(series.mended_cell);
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

    /// Suspects are measured again in this order, so a budget that runs out costs only the mildest.
    pub fn put_worst_suspects_first(&mut self) {
        self.suspects
            .sort_by(|first, second| slowdown(second).total_cmp(&slowdown(first)));
    }
}

fn slowdown(suspect: &Suspect) -> f64 {
    suspect.anomaly.seen_ns / suspect.anomaly.expected_ns
}
