//! Compares a run's points in one series with that series' past.

mod anomaly;
mod cards;
mod emulated;
mod launch;
mod recovery;
mod slowdown;

use warpfleet_analysis::{Level, Levels, Spread};
use warpfleet_model::{AlertCause, AlertCellId, ResultId};
use warpfleet_store::alerts::AlertedCell;

pub use self::anomaly::{Anomaly, Claim, LaunchRecovery, Noise};
pub use self::cards::CardRatio;
use super::history::{CardTime, SeriesHistory};
use crate::tracking::detection::usual_noise;

/// From this many points on, a series' own spread is trusted as its noise.
const ENOUGH_POINTS: usize = 10;
/// After this many disturbed runs in a row, disturbance counts as a card's normal condition.
const DISTURBED_RUNS: usize = 3;
/// A level needs this many results that agree, since one or two may have been lucky.
const POINTS_OF_LASTING_LEVEL: usize = 3;
/// The measurements that settled a step count as this many results at its new level. They share one night's
/// conditions, so they count for less than their number.
const POINTS_OF_SETTLED_STEP: f64 = 2.0;
/// The usual noise of a method is trusted as much as a spread with these degrees of freedom.
const DEGREES_OF_USUAL_NOISE: f64 = 4.0;
/// Noise changes with time, so no series is trusted more than this.
const MOST_DEGREES: f64 = 60.0;

/// What the comparison of one series has found.
pub struct Comparison {
    pub anomalies: Vec<Anomaly>,
    pub partial_fixes: Vec<PartialFix>,
    pub expectations: Vec<Expectation>,
    pub card_ratios: Vec<CardRatio>,
    /// The run's results in this series that have no time, or that lost to a faster configuration.
    pub results_without_point: Vec<ResultId>,
    /// The run has a point, and there were earlier ones to compare it with.
    pub has_past: bool,
}

impl Comparison {
    /// The results without a point, and the last good result to compare those with.
    pub fn results_needed(&self, history: &SeriesHistory) -> Vec<ResultId> {
        let mut needed = self.results_without_point.clone();
        if !needed.is_empty() {
            needed.extend(history.points.last().and_then(|last| last.result));
        }
        needed
    }
}

/// The time that a series' past led one to expect of a result.
#[derive(Clone, Copy)]
pub struct Expectation {
    pub result: ResultId,
    pub time_ns: f64,
}

/// An alert's cell that has got better, but has not recovered.
#[derive(Clone, Copy, Debug)]
pub struct PartialFix {
    pub cell: AlertCellId,
    /// The time that is left, on the scale of the cell's time before the slowdown.
    pub now_ns: f64,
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
    let cells = history.alerted_cells.iter();
    Some(Comparison {
        anomalies: comparer.anomalies(),
        partial_fixes: cells
            .filter_map(|cell| comparer.partial_fix(cell))
            .collect(),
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
    /// The level before the run, for each timer of the run's points. It is empty for an emulated series.
    levels: Vec<TimerLevels<'a>>,
    steady_card_times: Vec<CardTime>,
}

struct TimerLevels<'a> {
    timer: &'a str,
    levels: Option<Levels>,
}

impl<'a> Comparer<'a> {
    fn new(history: &'a SeriesHistory, new_points: Vec<usize>) -> Self {
        let mut levels: Vec<TimerLevels<'a>> = Vec::new();
        let mut steady_card_times = Vec::new();
        if !history.is_emulated()
            && let Some(&first) = new_points.first()
        {
            for &index in &new_points {
                let timer = &history.points[index].source.timer;
                if levels.iter().all(|known| known.timer != timer) {
                    levels.push(TimerLevels {
                        timer,
                        levels: history.levels(first, index),
                    });
                }
            }
            steady_card_times = history.steady_card_times(first);
        }
        Self {
            history,
            new_points,
            levels,
            steady_card_times,
        }
    }

    /// What the points before the run lead one to expect of the card and the timer of the point `index`.
    fn level(&self, index: usize) -> Option<Level> {
        let source = &self.history.points[index].source;
        let of_timer = self
            .levels
            .iter()
            .find(|known| known.timer == source.timer)?;
        let mut level = of_timer.levels.as_ref()?.of(self.history.source_of(index));

        if let Some(last) = self.history.last_step()
            && let Some(settlement) = &last.step.settlement
            && last.index == self.history.level_start(self.end_of_past())
        {
            let is_only_step = self
                .history
                .steps
                .iter()
                .filter(|other| other.index == last.index)
                .count()
                == 1;
            let is_same_source = self.history.points[last.index].source == *source
                && last.step.source == source.name;
            if is_only_step && is_same_source {
                let weight = 1.0 / level.relative_variance;
                let total = weight + POINTS_OF_SETTLED_STEP;
                level.time_ns = (weight * level.time_ns
                    + POINTS_OF_SETTLED_STEP * settlement.times_ns.after)
                    / total;
                level.relative_variance = 1.0 / total;
            }
        }
        Some(level)
    }

    /// The logarithm of the ratio of a point's time to the level.
    fn excess(&self, index: usize) -> Option<f64> {
        let level = self
            .level(index)
            .filter(|_| self.history.is_usable(index))?;
        Some((self.history.points[index].time_ns / level.time_ns).ln())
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
            return self.level(index).map(|level| level.time_ns);
        }
        // An emulated time has no noise, so it should equal the last one from the same emulator.
        let points = &self.history.points;
        let previous = points[self.history.settled_start().min(index)..index].last()?;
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
            if anomalies.is_empty() {
                // The launch is the same on every card, so one card is enough to compare two revisions.
                let mut points = self.new_points.iter();
                anomalies.extend(points.find_map(|&index| self.changed_launch(index)));
            }
        }
        for cell in &self.history.alerted_cells {
            anomalies.extend(self.unconfirmed(cell).or_else(|| self.recovery(cell)));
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
            .alerted_cells
            .iter()
            .filter(|cell| cell.is_of_card)
    }

    /// The series' entries in active alerts of unknown cause.
    fn unexplained_cells(&self) -> impl Iterator<Item = &AlertedCell> {
        self.history.alerted_cells.iter().filter(|cell| {
            cell.alert.cause == Some(AlertCause::Unknown)
                && cell.alert.state.is_active()
                && !cell.is_of_launch
        })
    }

    /// The noise of results like the point `index`. A series with few points relies on `usual_noise`.
    fn noise(&self, index: usize) -> Noise {
        if self.history.is_emulated() {
            return Noise::default();
        }
        let SeriesHistory { series, points, .. } = self.history;
        let timer = &points[index].source.timer;
        let comparable = (0..self.end_of_past())
            .filter(|&other| self.history.is_usable(other) && points[other].source.timer == *timer);
        let count = comparable.count();
        let level = self.level(index);

        // A spread from few points is often too low.
        let cautious = level.map_or(0.0, |level| level.spread) * (1.0 + 4.0 / count.max(1) as f64);
        match level {
            Some(level) if count >= ENOUGH_POINTS => Noise {
                cautious,
                likely: Spread {
                    std_dev: level.short_term_spread,
                    degrees_of_freedom: MOST_DEGREES.min(count as f64 / 2.0),
                },
                is_known: true,
            },
            _ => {
                let usual = usual_noise(&series.identity, points[index].time_ns);
                Noise {
                    cautious: cautious.max(usual),
                    likely: Spread {
                        std_dev: usual,
                        degrees_of_freedom: DEGREES_OF_USUAL_NOISE,
                    },
                    is_known: false,
                }
            }
        }
    }

    /// An anomaly at the point `index`, with no limit, past or siblings.
    ///
    /// Returns `None` for an imported point, which cannot be measured again.
    fn anomaly(&self, claim: Claim, index: usize, expected_ns: f64) -> Option<Anomaly> {
        let SeriesHistory { series, points, .. } = self.history;
        let point = &points[index];
        let same_card = points[..=index]
            .iter()
            .rev()
            .filter(|other| other.source.name == point.source.name);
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
            limit_ns: f64::INFINITY,
            recent_ns: None,
            noise: self.noise(index),
            is_new_card: false,
            is_always_disturbed: disturbed_runs == DISTURBED_RUNS,
            is_repeated: false,
            unexplained_alert: self.unexplained_cells().next().map(|cell| cell.alert.id),
            since: points[self.end_of_past().min(index)].position,
            last_good: None,
            upgrade: None,
            siblings: Vec::new(),
            blamed_cards: self
                .cells_blamed_on_cards()
                .map(|cell| cell.source.clone())
                .collect(),
        })
    }
}
