//! Predicts the next result of a measured series.

use crate::Point;
use crate::card_offsets::offsets_from_handovers;
use crate::fit::Fit;
use crate::log_scale::from_log;
use crate::robust::{mean, std_dev_from_differences};
use crate::segmentation::fit_segments;
use crate::series::Series;

/// The time that a series' next result is expected to have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub time_ns: f64,
    /// The relative standard deviation of one result, without outliers. It may be 0 and is never NaN.
    pub spread: f64,
    /// The same, from the differences between successive results. Steps that the detector has missed do not inflate it.
    pub short_term_spread: f64,
    /// How many results, from any card, the level is estimated from. Outliers are not counted.
    pub points: usize,
    /// The variance of `time_ns` as an estimate, as a multiple of the variance of one result.
    pub relative_variance: f64,
    /// Whether the series gives the card an offset of its own. It does not if the card has no results,
    /// or is pooled with other rare cards. The level is then that of the cards that measured the points.
    pub knows_source: bool,
}

/// The present level of a series, for any of its cards.
pub struct Levels {
    series: Series,
    fit: Fit,
    /// The position of the level's first point.
    start: usize,
    short_term_spread: f64,
}

impl Levels {
    /// The present level began at `points[since]`, but the spread and the cards' offsets come from the whole
    /// series. Returns `None` if there is no usable point at or after `since`.
    pub fn new(points: &[Point], since: usize) -> Option<Self> {
        let series = Series::new(points)?;
        let start = series.indices.partition_point(|&index| index < since);
        if start == series.len() {
            return None;
        }
        let fit = fit_with_breakpoint_at(&series, start);
        let between_neighbours =
            std_dev_from_differences(&series.corrected(&fit.offsets), series.resolution);
        Some(Self {
            short_term_spread: between_neighbours.min(fit.raw_std_dev),
            series,
            fit,
            start,
        })
    }

    /// Predicts the next result from `source`.
    pub fn of(&self, source: u32) -> Level {
        let Self {
            series, fit, start, ..
        } = self;
        let card = series
            .sources
            .iter()
            .position(|&known| known == Some(source));

        // Convert each result to what the requested card would have measured.
        let mut values = fit.winsorised[*start..].to_vec();
        if let Some(card) = card {
            for (value, &measuring_card) in values.iter_mut().zip(&series.cards[*start..]) {
                *value += fit.offsets[card] - fit.offsets[measuring_card];
            }
        }

        let agreeing = (*start..series.len())
            .filter(|&position| fit.winsorised[position] == series.log_times[position]);
        Level {
            time_ns: from_log(mean(&values)),
            spread: fit.raw_std_dev,
            short_term_spread: self.short_term_spread,
            points: agreeing.count(),
            relative_variance: 1.0 / values.len() as f64 + self.variance_of_offset(card),
            knows_source: card.is_some(),
        }
    }

    /// A card's offset adds an error only if other cards have contributed to the level.
    fn variance_of_offset(&self, card: Option<usize>) -> f64 {
        let cards = &self.series.cards;
        let Some(card) = card else {
            return 0.0;
        };
        if cards[self.start..].iter().all(|&other| other == card) {
            return 0.0;
        }
        1.0 / cards.iter().filter(|&&other| other == card).count() as f64
    }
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
