//! Finds the changes in a measured series: those that its cards share, and the steps of one card alone.

use crate::Change;
use crate::drift::steps_and_drifts;
use crate::fit::Fit;
use crate::segmentation::fit_segments;
use crate::series::Series;

pub fn changes(series: &Series, threshold: f64) -> Vec<Change> {
    let all_cards = FittedSeries::new(series);
    let mut changes = steps_and_drifts(series, &all_cards.fit, threshold);

    // Among the results of the other cards, those of one card that has slowed look like outliers.
    // So each card's results are searched alone too.
    for card_series in series.split_by_card() {
        let one_card = FittedSeries::new(&card_series);
        for change in steps_and_drifts(&card_series, &one_card.fit, threshold) {
            if !change.is_drift && !is_shared(&change, &one_card, &all_cards) {
                changes.push(change);
            }
        }
    }

    changes.sort_by_key(|change| change.index);
    changes.dedup_by_key(|change| change.index);
    changes
}

/// A series and its fit. A point has another position in one card's series than in the whole series, so
/// the two are compared by the points' indices.
struct FittedSeries<'a> {
    series: &'a Series,
    fit: Fit,
}

impl<'a> FittedSeries<'a> {
    fn new(series: &'a Series) -> Self {
        Self {
            series,
            fit: fit_segments(series),
        }
    }

    /// Returns the number of the first breakpoint at or after `index`. If there is none, the number
    /// is one past the last breakpoint.
    fn first_breakpoint_from(&self, index: usize) -> usize {
        let segment_starts = &self.fit.bounds[..self.fit.levels.len()];
        segment_starts.partition_point(|&position| self.series.indices[position] < index)
    }

    fn middle_index(&self, segment: usize) -> usize {
        let bounds = &self.fit.bounds;
        self.series.indices[bounds[segment].midpoint(bounds[segment + 1])]
    }
}

/// Tells whether the whole series has a step in the same direction as one card's `change`, somewhere
/// between the middles of the card's two segments.
fn is_shared(change: &Change, one_card: &FittedSeries, all_cards: &FittedSeries) -> bool {
    let breakpoint = one_card.first_breakpoint_from(change.index);
    let step = one_card.fit.step(breakpoint);
    let middle_before = one_card.middle_index(breakpoint - 1);
    let middle_after = one_card.middle_index(breakpoint);

    let first = all_cards.first_breakpoint_from(middle_before + 1);
    let end = all_cards.first_breakpoint_from(middle_after + 1);
    (first..end).any(|other| all_cards.fit.step(other) * step > 0.0)
}
