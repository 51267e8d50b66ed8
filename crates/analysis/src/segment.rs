//! Cuts a measured series where its level moves: proposes many cuts, then drops those that noise can explain.

use crate::cards::offsets_from_handovers;
use crate::evidence::weak_cuts;
use crate::fit::Fit;
use crate::place::place;
use crate::robust::{CLAMP_DEVIATIONS, LEAST_DEVIATION, deviation_of_neighbours, without_spikes};
use crate::scan::Scanner;
use crate::search::propose;
use crate::series::Series;

/// Each round drops a third or more of the weak cuts, so this is far more than a series needs.
const MOST_ROUNDS: usize = 60;

pub fn segment(series: &Series) -> Fit {
    let offsets = offsets_from_handovers(series, &[0, series.len()]);
    let fit = search_and_prune(series, &offsets);
    // The second search knows the cards better, and so which points are spikes.
    if offsets.len() > 1 {
        search_and_prune(series, &fit.offsets)
    } else {
        fit
    }
}

fn search_and_prune(series: &Series, offsets: &[f64]) -> Fit {
    let corrected = series.corrected(offsets);
    let deviation = deviation_of_neighbours(&corrected, series.tick).max(LEAST_DEVIATION);
    let mut values = without_spikes(&corrected, CLAMP_DEVIATIONS * deviation);
    values
        .iter_mut()
        .zip(&series.cards)
        .for_each(|(value, &card)| *value += offsets[card]);
    let mut scanner = Scanner::new(series, &values);

    let mut bounds = propose(&mut scanner, series.len(), deviation);
    let mut offsets = offsets.to_vec();
    let mut rounds = 0;
    loop {
        for cut in 1..bounds.len() - 1 {
            bounds[cut] = scanner
                .best(bounds[cut - 1]..bounds[cut + 1], deviation)
                .map_or(bounds[cut], |split| split.cut);
        }
        let rough = Fit::new(series, bounds, &offsets);
        let fit = Fit::new(series, place(series, &rough), &rough.offsets);
        bounds = without_weakest(series, &fit);
        rounds += 1;
        if bounds.len() == fit.bounds.len() || rounds == MOST_ROUNDS {
            return fit;
        }
        offsets = fit.offsets;
    }
}

/// Drops weak cuts, weakest first, but never two neighbours: either may be strong once the other has gone.
fn without_weakest(series: &Series, fit: &Fit) -> Vec<usize> {
    let mut is_dropped = vec![false; fit.bounds.len()];
    for cut in weak_cuts(series, fit) {
        is_dropped[cut] = !is_dropped[cut - 1] && !is_dropped[cut + 1];
    }
    fit.bounds
        .iter()
        .zip(is_dropped)
        .filter(|(_, is_dropped)| !is_dropped)
        .map(|(&bound, _)| bound)
        .collect()
}
