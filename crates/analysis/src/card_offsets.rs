//! Estimates each card's offset, which is the constant that the card adds to the logarithms of times.

use crate::robust::{dot, mean, median};
use crate::series::{Series, segments};

/// The prior standard deviation of a card's offset from its model's mean. It matters only where
/// cards never alternate, as in a move to a new card. There a jump of several times this size is a
/// change, and a smaller jump is the new card's offset.
const OFFSET_STD_DEV: f64 = 0.02;

/// The conjugate gradient method is exact after one iteration for each card. In a large fleet it is
/// close long before that.
const MAX_ITERATIONS: usize = 30;

/// A card's level at a handover is the median of up to this many results, so that one outlier is not
/// mistaken for the card's offset.
const RESULTS_AT_HANDOVER: usize = 5;

/// Returns how many results the prior of a zero offset is worth, given the noise of one result.
pub fn prior_weight(std_dev: f64) -> f64 {
    (std_dev / OFFSET_STD_DEV).powi(2)
}

/// A card and its level on one side of a handover.
struct CardLevel {
    card: usize,
    level: f64,
}

/// How far a card lay above a card that appeared earlier in the series, at one handover.
#[derive(Clone)]
struct Jump {
    earlier_card: usize,
    size: f64,
}

/// Estimates the offsets from the jumps at handovers, where one card takes over from another. A
/// handover at one of the `bounds` is left out, because its jump includes a step.
pub fn offsets_from_handovers(series: &Series, bounds: &[usize]) -> Vec<f64> {
    let mut offsets: Vec<f64> = Vec::new();

    // Each card is compared only with earlier cards, whose offsets are known by then.
    for jumps in jumps_by_card(series, bounds) {
        let mut estimates: Vec<f64> = jumps
            .iter()
            .map(|jump| offsets[jump.earlier_card] + jump.size)
            .collect();
        if estimates.is_empty() {
            offsets.push(0.0);
        } else {
            offsets.push(median(&mut estimates));
        }
    }
    offsets
}

fn jumps_by_card(series: &Series, bounds: &[usize]) -> Vec<Vec<Jump>> {
    let mut jumps = vec![Vec::new(); series.card_count()];

    for segment in segments(bounds) {
        for position in segment.start + 1..segment.end {
            if series.cards[position] == series.cards[position - 1] {
                continue;
            }

            let mut earlier = level_at_handover(series, (segment.start..position).rev());
            let mut later = level_at_handover(series, position..segment.end);
            // Cards are numbered by their first appearance. A jump is recorded from the lower number to
            // the higher, whichever way this handover went.
            if later.card < earlier.card {
                std::mem::swap(&mut earlier, &mut later);
            }
            jumps[later.card].push(Jump {
                earlier_card: earlier.card,
                size: later.level - earlier.level,
            });
        }
    }
    jumps
}

/// Takes the median of one card's results next to a handover. `positions` lead away from the handover.
fn level_at_handover(series: &Series, positions: impl Iterator<Item = usize>) -> CardLevel {
    let positions: Vec<usize> = positions.take(RESULTS_AT_HANDOVER).collect();
    let card = series.cards[positions[0]];

    let mut log_times: Vec<f64> = positions
        .into_iter()
        .take_while(|&position| series.cards[position] == card)
        .map(|position| series.log_times[position])
        .collect();
    CardLevel {
        card,
        level: median(&mut log_times),
    }
}

/// Estimates the offsets by a ridge regression of `values` on the cards, with a free level for each
/// segment. The normal equations are solved by the conjugate gradient method.
pub fn offsets_by_regression(
    series: &Series,
    values: &[f64],
    bounds: &[usize],
    std_dev: f64,
) -> Vec<f64> {
    let ridge = prior_weight(std_dev);
    let tolerance = 1e-3 * ridge * std_dev;
    let card_count = series.card_count();

    let mut offsets = vec![0.0; card_count];
    let mut residual = centred_sums_by_card(series, values, bounds);
    let mut direction = residual.clone();

    for _ in 0..MAX_ITERATIONS.min(card_count) {
        let squared_norm = dot(&residual, &residual);
        if squared_norm.sqrt() < tolerance {
            break;
        }

        let product = multiply_by_normal_matrix(series, bounds, ridge, &direction);
        let step_length = squared_norm / dot(&direction, &product);
        for card in 0..card_count {
            offsets[card] += step_length * direction[card];
            residual[card] -= step_length * product[card];
        }

        let norm_ratio = dot(&residual, &residual) / squared_norm;
        for card in 0..card_count {
            direction[card] = residual[card] + norm_ratio * direction[card];
        }
    }
    offsets
}

/// Computes (XᵀX + ridge I) `vector`, where X has a column for each card that marks the card's points
/// and is centred within each segment.
fn multiply_by_normal_matrix(
    series: &Series,
    bounds: &[usize],
    ridge: f64,
    vector: &[f64],
) -> Vec<f64> {
    let values: Vec<f64> = series.cards.iter().map(|&card| vector[card]).collect();

    let mut product = centred_sums_by_card(series, &values, bounds);
    for (sum, entry) in product.iter_mut().zip(vector) {
        *sum += ridge * entry;
    }
    product
}

/// Sums for each card how far its values lie from the means of their segments.
fn centred_sums_by_card(series: &Series, values: &[f64], bounds: &[usize]) -> Vec<f64> {
    let mut sums = vec![0.0; series.card_count()];
    for segment in segments(bounds) {
        let level = mean(&values[segment.clone()]);
        for position in segment {
            sums[series.cards[position]] += values[position] - level;
        }
    }
    sums
}
