//! Proposes cuts, more than there are steps, by seeded binary segmentation (Kovács, Li, Bühlmann and Munk, 2023).
//!
//! Windows of every width overlap, so each step has one to itself and no other step can hide it.

use std::collections::BTreeSet;

use crate::scan::{SHORTEST_SEGMENT, Scanner};

/// Well under what a cut needs in order to stay.
const EVIDENCE_TO_PROPOSE: f64 = 12.0;

/// The segments' bounds: 0, each cut and `length`.
pub fn propose(scanner: &mut Scanner, length: usize, deviation: f64) -> Vec<usize> {
    let mut proposals = Vec::new();
    let mut width = length;
    while width >= 2 * SHORTEST_SEGMENT {
        for start in (0..length - width)
            .step_by(width / 3)
            .chain([length - width])
        {
            let window = start..start + width;
            if let Some(split) = scanner
                .best(window.clone(), deviation)
                .filter(|split| split.evidence > EVIDENCE_TO_PROPOSE)
            {
                proposals.push((split, window));
            }
        }
        width = if width > 2 * SHORTEST_SEGMENT {
            (width / 2).max(2 * SHORTEST_SEGMENT)
        } else {
            0
        };
    }
    proposals.sort_by(|(a, _), (b, _)| b.evidence.total_cmp(&a.evidence));
    let mut bounds = BTreeSet::from([0, length]);
    for (split, window) in proposals {
        if bounds.range(window.start + 1..window.end).next().is_none() {
            bounds.insert(split.cut);
        }
    }
    bounds.into_iter().collect()
}
