//! Decides which cuts noise can explain: those too small for it, and those that do not last.

use crate::fit::Fit;
use crate::robust::{LEAST_DEVIATION, deviation_of_neighbours};
use crate::scan::{SHORTEST_SEGMENT, Scanner};
use crate::series::{Series, segments};

/// Twice the log-likelihood ratio that a cut needs. Like the constants below, it was set on simulated noise.
const EVIDENCE_TO_STAY: f64 = 19.0;

/// The noise near a cut is judged on at least this many points a side, ...
const NEARBY_POINTS: usize = 30;
/// ... and replaces that of the series only if it is larger by more than chance makes it.
const NOISIER_NEARBY: f64 = 1.6;

/// How much of a step a point must have made to count as having left the old level. The newest points are asked for
/// less than an excursion in the past is, because they cannot wait for more results.
const SHARE_OF_STEP_WHEN_NEWEST: f64 = 0.45;
const SHARE_OF_STEP: f64 = 0.6;

/// A run of points is taken for spikes if the series' own spikes would line up like that this often a point.
const CHANCE_OF_SPIKES: f64 = 3e-5;
/// Added to the count of points, so that one spike in a short series does not make spikes common.
const PRIOR_CALM_POINTS: f64 = 50.0;

/// The numbers of the cuts that should go, weakest first.
pub fn weak_cuts(series: &Series, fit: &Fit) -> Vec<usize> {
    let judge = Judge::new(series, fit);
    let mut scanner = Scanner::new(series, &fit.cleaned);
    let mut weak = Vec::new();
    for cut in fit.cuts() {
        let deviation = judge.deviation_near(cut) * fit.inflation(cut).sqrt();
        let mut evidence_at = |at: usize| scanner.evidence_at(fit.around(cut), at, deviation);
        let mut squared_t = evidence_at(fit.bounds[cut]);
        // Else a spike as one card leaves would pass for a step, and the card that arrives for a fast one.
        if let Some(handover) = lasting_handover_near(series, fit.bounds[cut]) {
            squared_t = squared_t.min(evidence_at(handover));
        }
        // The likelihood ratio when the variance is estimated too: a short series needs a larger step.
        let evidence = fit.degrees_of_freedom * (squared_t / fit.degrees_of_freedom).ln_1p();
        if evidence < EVIDENCE_TO_STAY || !judge.lasts(cut - 1, cut) || !judge.lasts(cut, cut - 1) {
            weak.push((evidence, cut));
        }
    }
    weak.sort_by(|a, b| a.0.total_cmp(&b.0));
    weak.into_iter().map(|(_, cut)| cut).collect()
}

/// Where, no more than a spike's length from `at`, one card takes over from another for longer than that.
fn lasting_handover_near(series: &Series, at: usize) -> Option<usize> {
    let is_one_turn = |start: usize| {
        series
            .cards
            .get(start..start + SHORTEST_SEGMENT)
            .is_some_and(|cards| cards.iter().all(|&card| card == cards[0]))
    };
    let mut near = (at + 1 - SHORTEST_SEGMENT).max(SHORTEST_SEGMENT)..at + SHORTEST_SEGMENT;
    near.find(|&at| {
        series.cards[at] != series.cards[at - 1]
            && is_one_turn(at - SHORTEST_SEGMENT)
            && is_one_turn(at)
    })
}

struct Judge<'a> {
    fit: &'a Fit,
    tick: f64,
    corrected: Vec<f64>,
    /// How far each point is from its level, in ascending order.
    residuals: Vec<f64>,
}

impl<'a> Judge<'a> {
    fn new(series: &Series, fit: &'a Fit) -> Self {
        let corrected = series.corrected(&fit.offsets);
        let mut residuals = Vec::with_capacity(corrected.len());
        for (segment, level) in segments(&fit.bounds).zip(&fit.levels) {
            residuals.extend(corrected[segment].iter().map(|value| value - level));
        }
        residuals.sort_unstable_by(f64::total_cmp);
        Self {
            fit,
            tick: series.tick,
            corrected,
            residuals,
        }
    }

    /// The noise near a cut, and at least that of the series. Noise often changes when the code does.
    fn deviation_near(&self, cut: usize) -> f64 {
        let (at, around) = (self.fit.bounds[cut], self.fit.around(cut));
        let reach = (at - around.start).min(around.end - at).max(NEARBY_POINTS);
        let sides = [
            at.saturating_sub(reach)..at,
            at..self.corrected.len().min(at + reach),
        ];
        let nearby = sides
            .into_iter()
            .filter(|side| side.len() >= NEARBY_POINTS / 3)
            .map(|side| deviation_of_neighbours(&self.corrected[side], self.tick));
        // Rounded times that flicker at all may at any time do so evenly, with a deviation of half a tick.
        let flicker = if self.fit.spread > LEAST_DEVIATION {
            self.tick / 2.0
        } else {
            0.0
        };
        let overall = self.fit.deviation().max(flicker);
        nearby
            .filter(|&nearby| nearby > NOISIER_NEARBY * overall)
            .fold(overall, f64::max)
    }

    /// Whether more points in a row of `segment` have left its neighbour's level than spikes can account for.
    fn lasts(&self, segment: usize, neighbour: usize) -> bool {
        let Fit { levels, bounds, .. } = self.fit;
        let share = if segment + 1 == levels.len() {
            SHARE_OF_STEP_WHEN_NEWEST
        } else {
            SHARE_OF_STEP
        };
        let step = levels[segment] - levels[neighbour];
        let distance = |value: &f64| (value - levels[neighbour]) * step.signum();
        let mut runs = self.corrected[bounds[segment]..bounds[segment + 1]]
            .split(|value| distance(value) <= share * step.abs());
        runs.any(|run| {
            let chance: f64 = run
                .iter()
                .map(|value| self.share_beyond(value - levels[neighbour]))
                .product();
            run.len() >= SHORTEST_SEGMENT && chance < CHANCE_OF_SPIKES
        })
    }

    /// The share of all points that stray from their level about as far as `residual`, or further, the same way.
    fn share_beyond(&self, residual: f64) -> f64 {
        let bar = SHARE_OF_STEP * residual;
        let below = self.residuals.partition_point(|&other| other < bar);
        let beyond = if residual > 0.0 {
            self.residuals.len() - below
        } else {
            below
        };
        beyond as f64 / (self.residuals.len() as f64 + PRIOR_CALM_POINTS)
    }
}
