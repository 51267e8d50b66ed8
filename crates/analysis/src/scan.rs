//! Tests for a step at each position of a window, allowing for the cards that measured the points.
//!
//! This is generalised least squares with a random offset for each card. With noise of variance 1,
//! the n points of one card have the inverse covariance I - J / (n + p), where J is all ones and p is
//! the prior's weight (the Sherman-Morrison formula). So every term is a running sum, and a window
//! takes linear time.

use std::ops::Range;

use crate::card_offsets::prior_weight;
use crate::series::Series;

/// A level needs this many results, because two in a row may both be outliers.
pub const MIN_SEGMENT_LENGTH: usize = 3;

/// A possible breakpoint.
#[derive(Clone, Copy)]
pub struct Split {
    /// The first position after the step.
    pub position: usize,
    /// The square of the step divided by its standard error, assuming independent noise.
    pub squared_t: f64,
}

/// The sums over one card's points in the window.
#[derive(Clone, Copy, Default)]
struct CardSums {
    count: f64,
    sum: f64,
    /// How many of the points the scan has passed.
    passed_count: f64,
}

pub struct Scanner<'a> {
    series: &'a Series,
    values: &'a [f64],
    /// These are all zero between scans. A scan resets only the cards that it has used, so a short
    /// window is cheap however many cards there are.
    card_sums: Vec<CardSums>,
}

impl<'a> Scanner<'a> {
    /// `values` are the winsorised logarithms of the series' times, including the cards' offsets.
    pub fn new(series: &'a Series, values: &'a [f64]) -> Self {
        Self {
            series,
            values,
            card_sums: vec![CardSums::default(); series.card_count()],
        }
    }

    /// Finds the most significant split that leaves at least `MIN_SEGMENT_LENGTH` points on each side.
    pub fn best_split(&mut self, window: Range<usize>, std_dev: f64) -> Option<Split> {
        let first = window.start + MIN_SEGMENT_LENGTH;
        let last = window.end.saturating_sub(MIN_SEGMENT_LENGTH);

        let mut best: Option<Split> = None;
        self.scan(window, std_dev, |split| {
            let is_allowed = (first..=last).contains(&split.position);
            if is_allowed && best.is_none_or(|best| split.squared_t > best.squared_t) {
                best = Some(split);
            }
        });
        best
    }

    /// Returns the statistic of the split at `position`, or 0 if that does not split the window.
    pub fn squared_t_at(&mut self, window: Range<usize>, position: usize, std_dev: f64) -> f64 {
        let mut squared_t = 0.0;
        self.scan(window, std_dev, |split| {
            if split.position == position {
                squared_t = split.squared_t;
            }
        });
        squared_t
    }

    /// Calls `visit` with each split of the window, from left to right.
    fn scan(&mut self, window: Range<usize>, std_dev: f64, mut visit: impl FnMut(Split)) {
        let prior = prior_weight(std_dev);
        let cards = &self.series.cards[window.clone()];
        let values = &self.values[window.clone()];
        let origin = values[0];
        let standardised = values.iter().map(|value| (value - origin) / std_dev);
        let points = cards.iter().copied().zip(standardised);

        for (card, value) in points.clone() {
            self.card_sums[card].count += 1.0;
            self.card_sums[card].sum += value;
        }

        // Estimate the window's level under the null hypothesis that it has no step.
        let mut total_weight = 0.0;
        let mut weighted_sum = 0.0;
        for (card, value) in points.clone() {
            let weight = prior / (self.card_sums[card].count + prior);
            total_weight += weight;
            weighted_sum += weight * value;
        }
        let level = weighted_sum / total_weight;

        // Move one point after another to the left of the split, and update the score test of a step.
        let mut score = 0.0;
        let mut information = 0.0;
        let mut passed_weight = 0.0;
        for ((card, value), position) in points.zip(window.start + 1..window.end) {
            let sums = &mut self.card_sums[card];
            let shrinkage = 1.0 / (sums.count + prior);
            score += value - level - shrinkage * (sums.sum - sums.count * level);
            information += 1.0 - shrinkage * (2.0 * sums.passed_count + 1.0);
            passed_weight += prior * shrinkage;
            sums.passed_count += 1.0;

            // `information` is the score's variance if the level were known. The level is estimated from
            // the same points, which lowers that variance.
            let step_information = information - passed_weight * passed_weight / total_weight;
            let squared_t = if step_information > 0.0 {
                score * score / step_information
            } else {
                0.0
            };
            visit(Split {
                position,
                squared_t,
            });
        }

        for &card in cards {
            self.card_sums[card] = CardSums::default();
        }
    }
}
