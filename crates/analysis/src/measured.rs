//! Changes in a measured series: those that its cards share, and the steps of one card alone.

use crate::Change;
use crate::drift::steps_and_drifts;
use crate::fit::Fit;
use crate::segment::segment;
use crate::series::Series;

pub fn changes(series: &Series, threshold: f64) -> Vec<Change> {
    let shared = segment(series);
    let mut changes = steps_and_drifts(series, &shared, threshold);
    // Among the results of its siblings, those of one card that has slowed look like spikes.
    for card in series.of_each_card() {
        let own = segment(&card);
        let is_own =
            |change: &Change| !change.is_drift && !is_shared(change, &card, &own, series, &shared);
        changes.extend(
            steps_and_drifts(&card, &own, threshold)
                .into_iter()
                .filter(is_own),
        );
    }
    changes.sort_by_key(|change| change.index);
    changes.dedup_by_key(|change| change.index);
    changes
}

/// Whether the whole series is cut the same way between the middles of the card's segments around `change`.
fn is_shared(change: &Change, card: &Series, own: &Fit, series: &Series, shared: &Fit) -> bool {
    let cut = own.bounds.partition_point(|&at| {
        card.indices
            .get(at)
            .is_some_and(|&index| index < change.index)
    });
    let [from, to] =
        [cut - 1, cut].map(|start| card.indices[own.bounds[start].midpoint(own.bounds[start + 1])]);
    let index_of = |cut: usize| series.indices[shared.bounds[cut]];
    let first =
        shared.bounds[..shared.levels.len()].partition_point(|&at| series.indices[at] <= from);
    let mut nearby = (first..shared.levels.len()).take_while(|&cut| index_of(cut) <= to);
    nearby.any(|other| shared.step(other) * own.step(cut) > 0.0)
}
