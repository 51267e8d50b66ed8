//! Finds the steps that come with a source's first results. The detector takes those for the source's own
//! offset, but they can hide a real change.

use std::collections::HashSet;

use crate::log_scale::{from_log, reaches_threshold};
use crate::robust::{median, std_dev_from_differences};
use crate::{Change, Noise, Point};

/// A measured level on either side is the median of this many results.
const LEAST_RESULTS: usize = 3;
const MOST_RESULTS: usize = 9;
const STANDARD_ERRORS: f64 = 4.0;

struct UsablePoint {
    index: usize,
    source: u32,
    log_time: f64,
}

/// Lists each step of at least `least_change` at which a new source takes over. A measured source that takes
/// turns with others from its start has no such step.
pub fn steps_at_new_sources(points: &[Point], noise: Noise, least_change: f64) -> Vec<Change> {
    if points.iter().all(|point| point.source == points[0].source) {
        return Vec::new();
    }
    let mut usable = Vec::new();
    for (index, point) in points.iter().enumerate() {
        if point.is_usable() {
            usable.push(UsablePoint {
                index,
                source: point.source,
                log_time: point.time_ns.ln(),
            });
        }
    }

    let mut seen = HashSet::new();
    let mut steps = Vec::new();
    for (position, first) in usable.iter().enumerate() {
        if !seen.insert(first.source) || position == 0 {
            continue;
        }
        let most = match noise {
            Noise::Measured => MOST_RESULTS,
            Noise::None => 1,
        };
        let mut before: Vec<f64> = usable[position.saturating_sub(most)..position]
            .iter()
            .map(|point| point.log_time)
            .collect();
        let mut after: Vec<f64> = usable[position..]
            .iter()
            .take(most)
            .take_while(|point| point.source == first.source)
            .map(|point| point.log_time)
            .collect();

        let least_by_chance = match noise {
            Noise::Measured => least_significant_step(&before, &after),
            Noise::None => 0.0,
        };
        let level_before = median(&mut before);
        let level_after = median(&mut after);
        let size = level_after - level_before;
        if reaches_threshold(size, least_change) && size.abs() >= least_by_chance {
            steps.push(Change {
                index: first.index,
                before_ns: from_log(level_before),
                after_ns: from_log(level_after),
                is_drift: false,
            });
        }
    }
    steps
}

fn least_significant_step(before: &[f64], after: &[f64]) -> f64 {
    if before.len() < LEAST_RESULTS || after.len() < LEAST_RESULTS {
        return f64::INFINITY;
    }
    let std_dev = std_dev_from_differences(before, 0.0).max(std_dev_from_differences(after, 0.0));
    let relative_variance = 1.0 / before.len() as f64 + 1.0 / after.len() as f64;
    STANDARD_ERRORS * std_dev * relative_variance.sqrt()
}
