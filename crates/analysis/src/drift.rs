//! Turns cuts into changes. A drift is cut into a staircase, which is told from real steps and reported as one.

use crate::fit::Fit;
use crate::ramp::Ramp;
use crate::robust::{CLAMP_DEVIATIONS, mean, without_spikes};
use crate::series::{Series, segments};
use crate::{Change, from_log, reaches};

// The three margins are in units of the noise's variance, and were set on simulated steps and ramps.

/// A cut is a step, whatever its neighbours are, if it fits this much better than a line.
const SHARP_MARGIN: f64 = 12.0;
/// A single cut is a drift if a ramp fits this much better.
const LONE_RAMP_MARGIN: f64 = 8.0;
/// Each further cut may fit this much better than the ramp, since it was placed where the noise suits it.
const MARGIN_PER_STAIR: f64 = 4.0;

/// A move that is over in fewer points is not slow.
const SHORTEST_DRIFT: usize = 10;
/// This many cuts one way can be a drift even if it is not straight.
const STAIRS_IN_A_CREEP: usize = 3;

pub fn steps_and_drifts(series: &Series, fit: &Fit, threshold: f64) -> Vec<Change> {
    // The fit pulls values towards their segment's level, which would turn a steep ramp into stairs.
    let values = without_spikes(
        &series.corrected(&fit.offsets),
        CLAMP_DEVIATIONS * fit.deviation(),
    );
    let stairs = Stairs {
        fit,
        values: &values,
        threshold,
    };
    let change = |cut: usize, (before, after): (f64, f64), is_drift: bool| {
        let at = fit.bounds[cut];
        let time_ns = |level: f64| from_log(level + fit.offsets[series.cards[at]]);
        let change = Change {
            index: series.indices[at],
            before_ns: time_ns(before),
            after_ns: time_ns(after),
            is_drift,
        };
        reaches(after - before, threshold).then_some(change)
    };

    let cuts: Vec<usize> = fit.cuts().collect();
    let stands_alone =
        |cut: usize| reaches(fit.step(cut), threshold) && stairs.sharpness(cut) > SHARP_MARGIN;
    let mut changes = Vec::new();
    for flight in cuts
        .chunk_by(|&a, &b| fit.step(a) * fit.step(b) > 0.0 && !stands_alone(a) && !stands_alone(b))
    {
        match if stands_alone(flight[0]) {
            None
        } else {
            stairs.as_drift(flight)
        } {
            Some(levels) => changes.extend(change(flight[0], levels, true)),
            None => changes.extend(
                flight
                    .iter()
                    .filter_map(|&cut| change(cut, (fit.levels[cut - 1], fit.levels[cut]), false)),
            ),
        }
    }
    changes
}

struct Stairs<'a> {
    fit: &'a Fit,
    values: &'a [f64],
    threshold: f64,
}

impl Stairs<'_> {
    /// How much better a step fits than a line does, over as many points before the cut as after.
    fn sharpness(&self, cut: usize) -> f64 {
        let (at, around) = (self.fit.bounds[cut], self.fit.around(cut));
        let reach = (at - around.start).min(around.end - at);
        let by_step = self.explained_by_steps(&[at - reach, at, at + reach]);
        (by_step - Ramp::line(&self.values[at - reach..at + reach]).explained) / self.variance(cut)
    }

    /// The levels before and after a flight of cuts that all go one way, if it is a drift.
    fn as_drift(&self, flight: &[usize]) -> Option<(f64, f64)> {
        let (fit, first, last) = (self.fit, flight[0], flight[flight.len() - 1]);
        let bounds = &fit.bounds[first - 1..=last + 1];
        let (start, end) = (bounds[0], fit.bounds[last + 1]);
        let ramp = Ramp::fit(
            &self.values[start..end],
            fit.bounds[first] - start,
            fit.bounds[last] - start,
        );
        if ramp.length < SHORTEST_DRIFT {
            return None;
        }
        let advantage = (ramp.explained - self.explained_by_steps(bounds)) / self.variance(first);
        let needed = if flight.len() == 1 {
            LONE_RAMP_MARGIN
        } else {
            -MARGIN_PER_STAIR * (flight.len() - 1) as f64
        };
        if advantage > needed {
            return Some((ramp.before, ramp.after));
        }
        let (before, after) = (fit.levels[first - 1], fit.levels[last]);
        let is_curve = flight.iter().map(|&cut| self.sharpness(cut)).sum::<f64>() < 0.0;
        let listed: f64 = flight
            .iter()
            .map(|&cut| fit.step(cut))
            .filter(|&step| reaches(step, self.threshold))
            .sum();
        let is_mostly_small_steps = listed / (after - before) < 0.5;
        (flight.len() >= STAIRS_IN_A_CREEP && (is_curve || is_mostly_small_steps))
            .then_some((before, after))
    }

    fn explained_by_steps(&self, bounds: &[usize]) -> f64 {
        let overall = mean(&self.values[bounds[0]..bounds[bounds.len() - 1]]);
        segments(bounds)
            .map(|segment| segment.len() as f64 * (mean(&self.values[segment]) - overall).powi(2))
            .sum()
    }

    fn variance(&self, cut: usize) -> f64 {
        self.fit.deviation().powi(2) * self.fit.inflation(cut)
    }
}
