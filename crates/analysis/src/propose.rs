//! Proposes more breakpoints than there are steps, by seeded binary segmentation (Kovács, Li,
//! Bühlmann and Munk, 2023).
//!
//! Windows of every width overlap, so each step has a window to itself and no other step can hide it.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::scan::{MIN_SEGMENT_LENGTH, Scanner, Split};

/// A split is proposed if its squared t statistic exceeds this, which is well under what a breakpoint
/// needs in order to be significant.
const MIN_SQUARED_T: f64 = 12.0;

const MIN_WINDOW_WIDTH: usize = 2 * MIN_SEGMENT_LENGTH;

/// The best split of one window.
struct Proposal {
    split: Split,
    window: Range<usize>,
}

/// Returns the bounds of the proposed segments: 0, the position of each breakpoint, and `length`.
pub fn propose_bounds(scanner: &mut Scanner, length: usize, std_dev: f64) -> Vec<usize> {
    let mut proposals = Vec::new();
    for width in window_widths(length) {
        let last_start = length - width;
        for start in (0..last_start).step_by(width / 3).chain([last_start]) {
            let window = start..start + width;
            if let Some(split) = scanner.best_split(window.clone(), std_dev)
                && split.squared_t > MIN_SQUARED_T
            {
                proposals.push(Proposal { split, window });
            }
        }
    }

    // The strongest proposal goes first. A proposal is dropped if its window already holds an accepted
    // breakpoint, since it most likely shows the same step.
    proposals.sort_by(|a, b| b.split.squared_t.total_cmp(&a.split.squared_t));
    let mut bounds = BTreeSet::from([0, length]);
    for Proposal { split, window } in proposals {
        let is_explained = bounds.range(window.start + 1..window.end).next().is_some();
        if !is_explained {
            bounds.insert(split.position);
        }
    }
    bounds.into_iter().collect()
}

/// Halves the series' length again and again, and ends with the narrowest window that can be split.
fn window_widths(length: usize) -> Vec<usize> {
    let mut widths = Vec::new();
    let mut width = length;
    while width > MIN_WINDOW_WIDTH {
        widths.push(width);
        width /= 2;
    }

    if length >= MIN_WINDOW_WIDTH {
        widths.push(MIN_WINDOW_WIDTH);
    }
    widths
}
