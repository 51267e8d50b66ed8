//! Compares a run's points in one series with that series' past.

mod anomaly;
mod cards;
mod emulated;
mod recovery;
mod slowdown;

use std::collections::HashMap;

use warpfleet_analysis::Level;
use warpfleet_model::ResultId;
use warpfleet_store::alerts::AlertedCell;

pub use self::anomaly::{Anomaly, Claim};
pub use self::cards::CardRatio;
use super::history::{CardTime, SeriesHistory};
use crate::tracking::detection::usual_noise;

/// From this many points on, a series' own spread is trusted as its noise.
const ENOUGH_POINTS: usize = 10;
/// After this many disturbed runs in a row, disturbance counts as a card's normal condition.
const DISTURBED_RUNS: usize = 3;
/// The detector places a small step to within this many points.
const PLACEMENT_ERROR: usize = 5;

/// What the comparison of one series has found.
pub struct Comparison {
    pub anomalies: Vec<Anomaly>,
    pub expectations: Vec<Expectation>,
    pub card_ratios: Vec<CardRatio>,
    /// The run's results in this series that have no time, or that lost to a faster configuration.
    pub results_without_point: Vec<ResultId>,
    /// The run has a point, and there were earlier ones to compare it with.
    pub has_past: bool,
}

/// The time that a series' past led one to expect of a result.
#[derive(Clone, Copy)]
pub struct Expectation {
    pub result: ResultId,
    pub time_ns: f64,
}

/// `results` are the run's results that belong to the series.
///
/// Returns `None` if a later run has been reviewed first, since that review judged newer points.
pub fn compare(history: &SeriesHistory, results: &[ResultId]) -> Option<Comparison> {
    let mut new_points = Vec::new();
    let mut results_without_point = results.to_vec();
    for (index, point) in history.points.iter().enumerate() {
        if let Some(result) = point.result
            && results.contains(&result)
        {
            new_points.push(index);
            results_without_point.retain(|&other| other != result);
        }
    }
    if let Some(&last) = new_points.last()
        && history.points[last + 1..]
            .iter()
            .any(|later| later.result.is_some())
    {
        return None;
    }

    let comparer = Comparer::new(history, new_points);
    Some(Comparison {
        anomalies: comparer.anomalies(),
        expectations: comparer.expectations(),
        card_ratios: comparer.card_ratios(),
        results_without_point,
        has_past: comparer.end_of_past() > 0,
    })
}

struct Comparer<'a> {
    history: &'a SeriesHistory,
    /// The indices of the run's points: one, or one for each card.
    new_points: Vec<usize>,
    /// The level that each new point is compared with, by the point's index. It is empty for an emulated
    /// series.
    levels: HashMap<usize, Level>,
    steady_card_times: Vec<CardTime>,
}

impl<'a> Comparer<'a> {
    fn new(history: &'a SeriesHistory, new_points: Vec<usize>) -> Self {
        let mut levels = HashMap::new();
        let mut steady_card_times = Vec::new();
        if !history.is_emulated()
            && let Some(&first) = new_points.first()
        {
            for &index in &new_points {
                if let Some(level) = history.level(first, index) {
                    levels.insert(index, level);
                }
            }
            steady_card_times = history.steady_card_times();
        }
        Self {
            history,
            new_points,
            levels,
            steady_card_times,
        }
    }

    fn expectations(&self) -> Vec<Expectation> {
        let with_expectation = self.new_points.iter().filter_map(|&index| {
            Some(Expectation {
                result: self.history.points[index].result?,
                time_ns: self.expected_ns(index)?,
            })
        });
        with_expectation.collect()
    }

    fn expected_ns(&self, index: usize) -> Option<f64> {
        if !self.history.is_emulated() {
            return self.levels.get(&index).map(|level| level.time_ns);
        }
        // An emulated time has no noise, so it should equal the last one from the same emulator.
        let points = &self.history.points;
        let previous = points[..index].last()?;
        (previous.source == points[index].source).then_some(previous.time_ns)
    }

    fn anomalies(&self) -> Vec<Anomaly> {
        let mut anomalies = Vec::new();
        if self.history.is_emulated() {
            anomalies.extend(self.emulated_slowdown());
        } else {
            for &index in &self.new_points {
                anomalies.extend(self.jump(index).or_else(|| self.lagging_card(index)));
            }
            if anomalies.is_empty() {
                anomalies.extend(self.step());
            }
        }
        for alerted in self.history.unrecovered_cells() {
            anomalies.extend(self.recovery(alerted));
        }
        anomalies
    }

    /// The index of the run's first point.
    fn end_of_past(&self) -> usize {
        self.new_points.first().copied().unwrap_or(0)
    }

    /// The series' entries in alerts that blame one card.
    fn cells_blamed_on_cards(&self) -> impl Iterator<Item = &AlertedCell> {
        self.history
            .unrecovered_cells()
            .filter(|alerted| alerted.is_of_card)
    }

    /// The relative standard deviation of one result. A series with few points gets at least `usual_noise`.
    fn noise(&self, time_ns: f64, level: Option<Level>) -> f64 {
        let own_spread = level.map_or(0.0, |level| level.spread);
        let usable_points = (0..self.end_of_past()).filter(|&index| self.history.is_usable(index));
        if usable_points.take(ENOUGH_POINTS).count() == ENOUGH_POINTS {
            return own_spread;
        }
        own_spread.max(usual_noise(&self.history.series.identity, time_ns))
    }

    /// An anomaly at the point `index`, with its limit at the threshold, and with no noise, past or siblings.
    ///
    /// Returns `None` for an imported point, which cannot be measured again.
    fn anomaly(&self, claim: Claim, index: usize, expected_ns: f64) -> Option<Anomaly> {
        let SeriesHistory { series, points, .. } = self.history;
        let point = &points[index];
        let same_card = points[..=index]
            .iter()
            .rev()
            .filter(|other| other.source == point.source);
        let disturbed_runs = same_card
            .take(DISTURBED_RUNS)
            .filter(|other| other.is_disturbed)
            .count();
        Some(Anomaly {
            series: series.clone(),
            claim,
            point: point.clone(),
            index,
            result: point.result?,
            expected_ns,
            seen_ns: point.time_ns,
            limit_ns: expected_ns * (1.0 + series.threshold),
            noise: 0.0,
            is_new_card: false,
            is_always_disturbed: disturbed_runs == DISTURBED_RUNS,
            open_topic: self
                .history
                .unrecovered_cells()
                .find_map(|alerted| alerted.unexplained_topic.clone()),
            since: points[self.end_of_past()].at,
            last_good: None,
            siblings: Vec::new(),
            blamed_cards: self
                .cells_blamed_on_cards()
                .map(|alerted| alerted.source.clone())
                .collect(),
        })
    }

    /// The last point before `first_doubtful` that is nearer to the old level than to the new one.
    ///
    /// The points just before may have been slow already, though not slow enough to be confirmed.
    fn last_good_before(&self, first_doubtful: usize, anomaly: &Anomaly) -> Option<usize> {
        let halfway_ns = anomaly.expected_ns.midpoint(anomaly.seen_ns);
        let candidates = first_doubtful.saturating_sub(2 * PLACEMENT_ERROR)..first_doubtful;
        let good = candidates
            .clone()
            .rfind(|&index| self.history.points[index].time_ns <= halfway_ns);
        good.or(candidates.last())
    }
}
