//! Decides from new measurements whether an alert's cell has recovered.

use warpfleet_analysis::Difference;
use warpfleet_model::AlertState;
use warpfleet_store::alerts::AlertedCell;

use super::compare::LaunchRecovery;
use super::remeasurement::Remeasurement;
use super::revisions::{Pair, SIGMAS_BEYOND_DOUBT};
use super::suspect::Suspect;
use crate::tracking::detection::CARD_TOLERANCE;

/// A cell that is wrongly left open gets another chance with the next launch, so this is less strict.
const SIGMAS_TO_STAY_OPEN: f64 = 3.0;
/// Two slowdowns cannot be told apart if their sizes are within this many standard errors.
const ERRORS_OF_EQUAL_SIZES: f64 = 5.0;
/// A stored size is from at least three rounds of each revision, so its variance is at most this many times that
/// of one result.
const VARIANCE_OF_STORED_SIZE: f64 = 2.0 / 3.0;
/// Every combination of this many older slowdowns is considered.
const MOST_OLDER_CELLS: usize = 8;

pub enum Outcome {
    Recovered,
    /// The launch is slower than the last good one. `now_ns` is set if it is faster than it was.
    StillSlow {
        now_ns: Option<f64>,
    },
    /// The time is back, but that may be the end of an older slowdown and not of this one.
    Ambiguous,
}

/// Whether a cell that is blamed on its environment or its card is back at its old level, which other causes have
/// just moved by `factor`.
pub fn of_level(suspect: &Suspect, remeasured: &Remeasurement, factor: f64) -> bool {
    let time_ns = remeasured.current_ns().unwrap_or(suspect.anomaly.seen_ns);
    // Faster code can hide a card that is as slow as ever.
    let sibling_ns = remeasured.sibling_ns();
    let still_lags = sibling_ns.is_some_and(|sibling_ns| lags_behind(time_ns, sibling_ns));
    time_ns <= factor * suspect.anomaly.limit_ns && !still_lags
}

pub fn lags_behind(time_ns: f64, sibling_ns: f64) -> bool {
    time_ns >= sibling_ns * (1.0 + CARD_TOLERANCE)
}

/// The logarithm of what is left of a cell's slowdown.
fn size_left(cell: &AlertedCell) -> f64 {
    cell.times_ns.map_or(0.0, |times_ns| {
        (cell.now_ns.unwrap_or(times_ns.after) / times_ns.before).ln()
    })
}

/// Judges the suspect's launch by the launch from before the cell's slowdown. Returns `None` while that is undecided.
pub fn of_launch(
    suspect: &Suspect,
    claim: &LaunchRecovery,
    remeasured: &Remeasurement,
) -> Option<Outcome> {
    let is_good_launch_back = suspect.previous_revision.is_none();
    if is_good_launch_back {
        return Some(Outcome::Recovered);
    }
    let Some(pair) = Pair::of(suspect, remeasured) else {
        let is_only_slowdown = claim.other_cells.is_empty();
        return (claim.is_evident && is_only_slowdown).then_some(Outcome::Recovered);
    };

    let newer_cells = claim
        .other_cells
        .iter()
        .filter(|other| other.position > claim.cell.position);
    // Nobody undoes a slowdown that was accepted as intended, so those are no part of what is left.
    let accepted = newer_cells
        .clone()
        .filter(|other| other.alert.state == AlertState::Accepted);
    let left = without(pair.difference, accepted);

    let size = size_left(&claim.cell);
    let threshold = suspect.anomaly.series.threshold.ln_1p();
    let least_unfixed = size.min(pair.sought_size(suspect).max(2.0 * threshold));
    let is_near_old_time = left.size < least_unfixed / 2.0;
    // If the budget has run out, it is enough that the slowdown as a whole is gone.
    let ruled_out = if remeasured.obstacle.is_some() {
        size
    } else {
        least_unfixed
    };
    if is_near_old_time && left.sigmas_below(ruled_out) >= SIGMAS_BEYOND_DOUBT {
        if may_be_other_fix(suspect, claim, &left) {
            return Some(Outcome::Ambiguous);
        }
        return Some(Outcome::Recovered);
    }
    if is_near_old_time || left.sigmas_above(0.0) < SIGMAS_TO_STAY_OPEN {
        return None;
    }

    let own_part = without(pair.difference, newer_cells);
    let gain = without(own_part, [&claim.cell].into_iter());
    let is_partly_fixed = own_part.size > 0.0
        && -gain.size >= threshold
        && gain.sigmas_below(0.0) >= SIGMAS_TO_STAY_OPEN;
    let before_ns = claim.cell.times_ns?.before;
    Some(Outcome::StillSlow {
        now_ns: is_partly_fixed.then(|| before_ns * own_part.size.exp()),
    })
}

/// Takes what is left of these cells' slowdowns out of a difference.
fn without<'a>(
    mut difference: Difference,
    cells: impl Iterator<Item = &'a AlertedCell>,
) -> Difference {
    for cell in cells {
        difference = difference.minus(
            size_left(cell),
            difference.std_dev * VARIANCE_OF_STORED_SIZE.sqrt(),
        );
    }
    difference
}

/// Whether the launch would have the time that it has if the cell's slowdown were still there, and some older
/// slowdowns had been fixed instead.
fn may_be_other_fix(suspect: &Suspect, claim: &LaunchRecovery, left: &Difference) -> bool {
    let mut older: Vec<&AlertedCell> = claim.other_cells.iter().collect();
    older.retain(|other| {
        other.position < claim.cell.position && other.alert.state != AlertState::Accepted
    });
    older.truncate(MOST_OLDER_CELLS);

    // This is 0 if the older slowdowns are all still there, and the cell's own is too.
    let gain = without(*left, [&claim.cell].into_iter());
    for combination in 1..1_u32 << older.len() {
        let mut mismatch = gain;
        for (bit, &cell) in older.iter().enumerate() {
            if combination >> bit & 1 == 1 {
                mismatch = mismatch.minus(
                    -size_left(cell),
                    gain.std_dev * VARIANCE_OF_STORED_SIZE.sqrt(),
                );
            }
        }
        let tolerance =
            (ERRORS_OF_EQUAL_SIZES * mismatch.standard_error).max(suspect.anomaly.series.threshold);
        if mismatch.size.abs() <= tolerance {
            return true;
        }
    }
    false
}
