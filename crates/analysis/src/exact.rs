//! Changes in a series without noise.

use std::collections::HashMap;

use crate::{Change, Point, from_log, reaches};

/// A drift has ended once the time has stood still for this many results.
const RESULTS_AT_REST: usize = 10;

/// A source's latest result, and how far the series had moved by then. Both are logarithms.
struct Latest {
    log_time: f64,
    total_move: f64,
}

pub fn changes(points: &[Point], threshold: f64) -> Vec<Change> {
    let mut changes: Vec<Change> = Vec::new();
    let mut latest: HashMap<u32, Latest> = HashMap::new();
    let (mut total_move, mut unreported) = (0.0, 0.0);
    let mut at_rest = 0;
    let mut is_drifting = false;
    for (index, point) in points
        .iter()
        .enumerate()
        .filter(|(_, point)| point.is_usable())
    {
        let log_time = point.time_ns.ln();
        // A source is compared only with itself, less what other sources have shown in the meantime.
        let moved = match latest.get(&point.source) {
            Some(own) if own.log_time != log_time => {
                log_time - own.log_time - (total_move - own.total_move)
            }
            _ => 0.0,
        };
        total_move += moved;
        unreported += moved;
        latest.insert(
            point.source,
            Latest {
                log_time,
                total_move,
            },
        );
        at_rest = if reaches(moved, 0.0) { 0 } else { at_rest + 1 };
        is_drifting &= at_rest < RESULTS_AT_REST;

        let after_ns = point.time_ns;
        if reaches(moved, threshold) {
            changes.push(Change {
                index,
                before_ns: from_log(log_time - moved),
                after_ns,
                is_drift: false,
            });
            (unreported, is_drifting) = (0.0, false);
        } else if let Some(drift) = changes.last_mut()
            && is_drifting
            && unreported * (drift.after_ns - drift.before_ns) > 0.0
        {
            drift.after_ns = from_log(drift.after_ns.ln() + unreported);
            unreported = 0.0;
        } else if reaches(unreported, threshold) {
            changes.push(Change {
                index,
                before_ns: from_log(log_time - unreported),
                after_ns,
                is_drift: true,
            });
            (unreported, is_drifting) = (0.0, true);
        }
    }
    changes
}
