//! The steady offset of each card, as a logarithm.

use std::ops::Range;

use crate::robust::{mean, median};
use crate::series::{Series, segments};

/// How far a card is expected to lie from its model's mean. It matters only where cards never meet, as in a move to
/// a new one: there a jump of several times this size is a change, and a smaller one is the card.
const OFFSET_DEVIATION: f64 = 0.02;

/// Conjugate gradients are exact after one iteration a card, and close long before that in a large fleet.
const MOST_ITERATIONS: usize = 30;

/// Enough that a spike at a handover is not taken for the card's offset.
const RESULTS_AT_HANDOVER: usize = 5;

/// How many results the belief in a zero offset is worth.
pub fn prior_weight(deviation: f64) -> f64 {
    (deviation / OFFSET_DEVIATION).powi(2)
}

/// Offsets from the jumps where one card takes over from another, but not across the steps that are known so far.
pub fn offsets_from_handovers(series: &Series, bounds: &[usize]) -> Vec<f64> {
    let mut handovers = vec![Vec::new(); series.sources.len()];
    for Range { start, end } in segments(bounds) {
        for at in (start + 1..end).filter(|&at| series.cards[at] != series.cards[at - 1]) {
            let (leaving, arriving) = (
                card_and_level(series, (start..at).rev()),
                card_and_level(series, at..end),
            );
            let (older, newer) = if leaving.0 < arriving.0 {
                (leaving, arriving)
            } else {
                (arriving, leaving)
            };
            handovers[newer.0].push((older.0, newer.1 - older.1));
        }
    }
    let mut offsets: Vec<f64> = Vec::new();
    for jumps in &handovers {
        let mut guesses = Vec::from_iter(jumps.iter().map(|&(older, jump)| offsets[older] + jump));
        offsets.push(if guesses.is_empty() {
            0.0
        } else {
            median(&mut guesses)
        });
    }
    offsets
}

/// The card of the first of `places`, and the median of its first few results in a row there.
fn card_and_level(series: &Series, places: impl Iterator<Item = usize>) -> (usize, f64) {
    let places: Vec<usize> = places.take(RESULTS_AT_HANDOVER).collect();
    let card = series.cards[places[0]];
    let turn = places.iter().take_while(|&&at| series.cards[at] == card);
    (
        card,
        median(&mut turn.map(|&at| series.logs[at]).collect::<Vec<_>>()),
    )
}

/// The ridge regression of `values` on the cards, with a free level for each segment.
pub fn offsets_within_segments(
    series: &Series,
    values: &[f64],
    bounds: &[usize],
    deviation: f64,
) -> Vec<f64> {
    let prior = prior_weight(deviation);
    let totals_by_card = |values: &[f64]| {
        let mut totals = vec![0.0; series.sources.len()];
        for segment in segments(bounds) {
            let level = mean(&values[segment.clone()]);
            segment.for_each(|at| totals[series.cards[at]] += values[at] - level);
        }
        totals
    };
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();

    let mut offsets = vec![0.0; series.sources.len()];
    let mut residual = totals_by_card(values);
    let mut direction = residual.clone();
    for _ in 0..MOST_ITERATIONS.min(offsets.len()) {
        let error = dot(&residual, &residual);
        if error.sqrt() < 1e-3 * prior * deviation {
            break;
        }
        let mut image = totals_by_card(
            &series
                .cards
                .iter()
                .map(|&card| direction[card])
                .collect::<Vec<_>>(),
        );
        image
            .iter_mut()
            .zip(&direction)
            .for_each(|(image, direction)| *image += prior * direction);
        let stride = error / dot(&direction, &image);
        for card in 0..offsets.len() {
            offsets[card] += stride * direction[card];
            residual[card] -= stride * image[card];
        }
        let carried = dot(&residual, &residual) / error;
        direction
            .iter_mut()
            .zip(&residual)
            .for_each(|(direction, residual)| *direction = residual + carried * *direction);
    }
    offsets
}
