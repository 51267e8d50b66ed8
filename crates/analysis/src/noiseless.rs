//! Finds the changes in a series without noise. All moves in this file are differences of logarithms.

use std::collections::HashMap;

use crate::log_scale::{from_log, reaches_threshold};
use crate::{Change, Point};

/// A drift has ended once the time has stood still for this many results.
const RESULTS_TO_END_DRIFT: usize = 10;

pub fn changes(points: &[Point], threshold: f64) -> Vec<Change> {
    let mut changes: Vec<Change> = Vec::new();
    let mut tracker = MoveTracker::default();
    // Moves under the threshold add up here until they are reported as a drift.
    let mut unreported_move = 0.0;
    let mut results_without_move = 0;
    let mut is_drifting = false;

    for (index, point) in points.iter().enumerate() {
        if !point.is_usable() {
            continue;
        }

        let latest_move = tracker.record(point.source, point.time_ns.ln());
        unreported_move += latest_move;

        if reaches_threshold(latest_move, 0.0) {
            results_without_move = 0;
        } else {
            results_without_move += 1;
        }
        if results_without_move >= RESULTS_TO_END_DRIFT {
            is_drifting = false;
        }

        if reaches_threshold(latest_move, threshold) {
            changes.push(step_to(point, index, latest_move));
            unreported_move = 0.0;
            is_drifting = false;
        } else if is_drifting
            && let Some(drift) = changes.last_mut()
            && is_in_direction_of(drift, unreported_move)
        {
            drift.after_ns = from_log(drift.after_ns.ln() + unreported_move);
            unreported_move = 0.0;
        } else if reaches_threshold(unreported_move, threshold) {
            changes.push(Change {
                is_drift: true,
                ..step_to(point, index, unreported_move)
            });
            unreported_move = 0.0;
            is_drifting = true;
        }
    }
    changes
}

/// Describes a step of the given size that ends at the point's time.
fn step_to(point: &Point, index: usize, size: f64) -> Change {
    Change {
        index,
        before_ns: from_log(point.time_ns.ln() - size),
        after_ns: point.time_ns,
        is_drift: false,
    }
}

fn is_in_direction_of(drift: &Change, further_move: f64) -> bool {
    further_move * (drift.after_ns - drift.before_ns) > 0.0
}

/// Follows how far the series moves. A result is compared only with the last one of the same source.
#[derive(Default)]
struct MoveTracker {
    total_move: f64,
    latest_by_source: HashMap<u32, LatestResult>,
}

struct LatestResult {
    log_time: f64,
    /// How far the series had moved by this result.
    total_move: f64,
}

impl MoveTracker {
    /// Returns the part of the source's move that other sources have not shown in the meantime.
    fn record(&mut self, source: u32, log_time: f64) -> f64 {
        let mut new_move = 0.0;
        if let Some(latest) = self.latest_by_source.get(&source)
            && latest.log_time != log_time
        {
            let shown_by_others = self.total_move - latest.total_move;
            new_move = log_time - latest.log_time - shown_by_others;
        }

        self.total_move += new_move;
        let result = LatestResult {
            log_time,
            total_move: self.total_move,
        };
        self.latest_by_source.insert(source, result);
        new_move
    }
}
