//! Predicts the next result of a measured series.

use crate::Point;
use crate::card_offsets::offsets_from_handovers;
use crate::fit::Fit;
use crate::log_scale::from_log;
use crate::robust::mean;
use crate::segmentation::fit_segments;
use crate::series::Series;

/// The time that a series' next result is expected to have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub time_ns: f64,
    /// The relative standard deviation of one result, without outliers. It may be 0 and is never NaN.
    pub spread: f64,
    /// How many results, from any card, the level is estimated from.
    pub points: usize,
    /// Whether the series gives the card an offset of its own. It does not if the card has no results,
    /// or is pooled with other rare cards. The level is then that of the cards that measured the points.
    pub knows_source: bool,
}

/// Predicts the next result from `source`, given that the present level began at `points[since]`.
///
/// The spread and the cards' offsets come from the whole series. Returns `None` if there is no
/// usable point at or after `since`.
pub fn level(points: &[Point], since: usize, source: u32) -> Option<Level> {
    let series = Series::new(points)?;
    let start = series.indices.partition_point(|&index| index < since);
    if start == series.len() {
        return None;
    }

    let fit = fit_with_breakpoint_at(&series, start);
    let card = series
        .sources
        .iter()
        .position(|&known| known == Some(source));

    // Convert each result to what the requested card would have measured.
    let mut values = fit.winsorised[start..].to_vec();
    if let Some(card) = card {
        for (value, &measuring_card) in values.iter_mut().zip(&series.cards[start..]) {
            *value += fit.offsets[card] - fit.offsets[measuring_card];
        }
    }

    Some(Level {
        time_ns: from_log(mean(&values)),
        spread: fit.raw_std_dev,
        points: values.len(),
        knows_source: card.is_some(),
    })
}

/// Fits the series with a segment that starts at `position`, whether or not the search finds one.
fn fit_with_breakpoint_at(series: &Series, position: usize) -> Fit {
    let found = fit_segments(series);

    let mut bounds = found.bounds;
    if let Err(insertion_point) = bounds.binary_search(&position) {
        bounds.insert(insertion_point, position);
    }

    let offsets = if position == 0 {
        found.offsets
    } else {
        // The search did not know of this step, and may have taken part of it for a card's offset.
        offsets_from_handovers(series, &bounds)
    };
    Fit::new(series, bounds, &offsets)
}
