//! Compares the speeds of the cards that measured a series.

use crate::Point;
use crate::fit::Fit;
use crate::log_scale::from_log;
use crate::segmentation::fit_segments;
use crate::series::{Series, segments};

/// A card's offset is reliable only after this many results.
const MIN_RESULTS: usize = 4;
/// The card also needs this many handovers from or to another card, because one or two could
/// coincide with a step and its revert.
const MIN_HANDOVERS: usize = 3;
/// The offset's standard error must be small enough that two equal cards do not appear 2% apart. At this
/// limit, 2% is 4.7 standard errors of the difference between two offsets.
const MAX_STANDARD_ERROR: f64 = 0.003;

/// When and how much one card was used in the series.
#[derive(Clone, Copy)]
struct CardUsage {
    first_position: usize,
    last_position: usize,
    /// This counts only the results in segments where another card has results too.
    comparable_results: usize,
    handovers: usize,
}

impl CardUsage {
    fn gives_reliable_offset(&self, std_dev: f64) -> bool {
        let standard_error = std_dev / (self.comparable_results as f64).sqrt();
        self.comparable_results >= MIN_RESULTS
            && self.handovers >= MIN_HANDOVERS
            && standard_error <= MAX_STANDARD_ERROR
    }
}

/// Returns each card's source and its time relative to the fastest card, in the order of the sources.
/// The list is empty unless at least two cards can be compared.
///
/// Only cards that took turns can be compared. After a permanent move to another card, a slower card
/// and slower code look the same.
pub fn offsets(points: &[Point]) -> Vec<(u32, f64)> {
    let Some(series) = Series::new(points) else {
        return Vec::new();
    };
    if series.card_count() == 1 {
        return Vec::new();
    }

    let fit = fit_segments(&series);
    let groups = groups_of_concurrent_cards(&series, &fit);
    // Only the latest group is of interest, since the cards of earlier groups are out of use.
    let Some(cards) = groups.into_iter().rfind(|cards| cards.len() > 1) else {
        return Vec::new();
    };

    let fastest_offset = cards
        .iter()
        .map(|&card| fit.offsets[card])
        .fold(f64::INFINITY, f64::min);
    let mut relative_times = Vec::new();
    for card in cards {
        if let Some(source) = series.sources[card] {
            relative_times.push((source, from_log(fit.offsets[card] - fastest_offset)));
        }
    }
    relative_times.sort_by_key(|&(source, _)| source);
    relative_times
}

/// Groups the cards whose offsets are reliable and whose periods of use overlap, oldest group first.
fn groups_of_concurrent_cards(series: &Series, fit: &Fit) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut last_position = 0;

    for (card, usage) in usage_by_card(series, fit).into_iter().enumerate() {
        let is_pool_of_rare_cards = series.sources[card].is_none();
        if is_pool_of_rare_cards || !usage.gives_reliable_offset(fit.raw_std_dev) {
            continue;
        }

        match groups.last_mut() {
            Some(group) if usage.first_position < last_position => group.push(card),
            _ => groups.push(vec![card]),
        }
        last_position = last_position.max(usage.last_position);
    }
    groups
}

fn usage_by_card(series: &Series, fit: &Fit) -> Vec<CardUsage> {
    let unused = CardUsage {
        first_position: usize::MAX,
        last_position: 0,
        comparable_results: 0,
        handovers: 0,
    };
    let mut usages = vec![unused; series.card_count()];

    for segment in segments(&fit.bounds) {
        let mut has_several_cards = false;
        for position in segment.start + 1..segment.end {
            let previous_card = series.cards[position - 1];
            let card = series.cards[position];
            if card != previous_card {
                usages[previous_card].handovers += 1;
                usages[card].handovers += 1;
                has_several_cards = true;
            }
        }

        for position in segment {
            let usage = &mut usages[series.cards[position]];
            usage.first_position = usage.first_position.min(position);
            usage.last_position = position;
            if has_several_cards {
                usage.comparable_results += 1;
            }
        }
    }
    usages
}
