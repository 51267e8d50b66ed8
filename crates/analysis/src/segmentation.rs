//! Divides a measured series into segments. It proposes many breakpoints, and then prunes those that
//! noise can explain.

use crate::card_offsets::offsets_from_handovers;
use crate::fit::Fit;
use crate::place::place_breakpoints;
use crate::propose::propose_bounds;
use crate::robust::{
    MIN_STD_DEV, WINSORISING_SIGMAS, clamp_to_running_median, std_dev_from_differences,
};
use crate::scan::Scanner;
use crate::series::Series;
use crate::significance::weak_breakpoints;

/// Each round prunes a third or more of the weak breakpoints, so no series needs nearly this many.
const MAX_ROUNDS: usize = 60;

/// Finds the series' breakpoints, and returns the fit to them.
pub fn fit_segments(series: &Series) -> Fit {
    let offsets = offsets_from_handovers(series, &[0, series.len()]);
    let first_fit = search_and_prune(series, &offsets);
    if series.card_count() == 1 {
        return first_fit;
    }

    // A second search has better offsets, and so knows better which points are outliers.
    search_and_prune(series, &first_fit.offsets)
}

fn search_and_prune(series: &Series, initial_offsets: &[f64]) -> Fit {
    let corrected = series.corrected(initial_offsets);
    let std_dev = std_dev_from_differences(&corrected, series.resolution).max(MIN_STD_DEV);

    // The scanner allows for the cards itself, so it gets the values with their offsets.
    let mut values = clamp_to_running_median(&corrected, WINSORISING_SIGMAS * std_dev);
    for (value, &card) in values.iter_mut().zip(&series.cards) {
        *value += initial_offsets[card];
    }
    let mut scanner = Scanner::new(series, &values);

    let mut bounds = propose_bounds(&mut scanner, series.len(), std_dev);
    let mut offsets = initial_offsets.to_vec();
    let mut rounds = 0;
    loop {
        move_to_best_splits(&mut scanner, &mut bounds, std_dev);
        let rough_fit = Fit::new(series, bounds, &offsets);
        let placed_bounds = place_breakpoints(series, &rough_fit);
        let fit = Fit::new(series, placed_bounds, &rough_fit.offsets);

        bounds = pruned_bounds(series, &fit);
        rounds += 1;
        if bounds.len() == fit.bounds.len() || rounds == MAX_ROUNDS {
            return fit;
        }
        offsets = fit.offsets;
    }
}

/// Moves each breakpoint to the best split between its two neighbours.
fn move_to_best_splits(scanner: &mut Scanner, bounds: &mut [usize], std_dev: f64) {
    for breakpoint in 1..bounds.len() - 1 {
        let window = bounds[breakpoint - 1]..bounds[breakpoint + 1];
        if let Some(split) = scanner.best_split(window, std_dev) {
            bounds[breakpoint] = split.position;
        }
    }
}

/// Removes weak breakpoints, starting with the weakest. Two neighbours are never removed together,
/// because either may become significant once the other has gone.
fn pruned_bounds(series: &Series, fit: &Fit) -> Vec<usize> {
    let mut is_removed = vec![false; fit.bounds.len()];
    for breakpoint in weak_breakpoints(series, fit) {
        is_removed[breakpoint] = !is_removed[breakpoint - 1] && !is_removed[breakpoint + 1];
    }

    let mut kept = Vec::new();
    for (&bound, is_removed) in fit.bounds.iter().zip(is_removed) {
        if !is_removed {
            kept.push(bound);
        }
    }
    kept
}
