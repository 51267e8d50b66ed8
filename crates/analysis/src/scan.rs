//! The evidence for a step at each place in a window, allowing for the cards that measured it.
//!
//! This is generalised least squares with a random offset for each card. With noise of variance 1, the points of a
//! card that gave n of them have the inverse covariance I - J / (n + p), where J is all ones and p is the prior's
//! weight (the Sherman-Morrison formula). So every term is a running sum, and a window takes linear time.

use std::ops::Range;

use crate::cards::prior_weight;
use crate::series::Series;

/// Two results in a row may be a spike.
pub const SHORTEST_SEGMENT: usize = 3;

#[derive(Clone, Copy)]
pub struct Split {
    pub cut: usize,
    /// The square of the step over its standard error, were the noise independent.
    pub evidence: f64,
}

#[derive(Clone, Copy, Default)]
struct Card {
    count: f64,
    sum: f64,
    passed: f64,
}

pub struct Scanner<'a> {
    series: &'a Series,
    values: &'a [f64],
    /// All zero between scans, so that a short window costs little however many cards there are.
    cards: Vec<Card>,
}

impl<'a> Scanner<'a> {
    /// `values` are the series' logarithms with spikes pulled in and the cards' offsets left in.
    pub fn new(series: &'a Series, values: &'a [f64]) -> Self {
        Self {
            series,
            values,
            cards: vec![Card::default(); series.sources.len()],
        }
    }

    pub fn best(&mut self, window: Range<usize>, deviation: f64) -> Option<Split> {
        let allowed = window.start + SHORTEST_SEGMENT..=window.end.saturating_sub(SHORTEST_SEGMENT);
        let mut best: Option<Split> = None;
        self.scan(window, deviation, |split| {
            if allowed.contains(&split.cut)
                && best.is_none_or(|best| split.evidence > best.evidence)
            {
                best = Some(split);
            }
        });
        best
    }

    pub fn evidence_at(&mut self, window: Range<usize>, cut: usize, deviation: f64) -> f64 {
        let mut evidence = 0.0;
        self.scan(window, deviation, |split| {
            if split.cut == cut {
                evidence = split.evidence;
            }
        });
        evidence
    }

    fn scan(&mut self, window: Range<usize>, deviation: f64, mut visit: impl FnMut(Split)) {
        let prior = prior_weight(deviation);
        let origin = self.values[window.start];
        let points = || {
            window.clone().map(|at| {
                (
                    self.series.cards[at],
                    (self.values[at] - origin) / deviation,
                )
            })
        };
        for (card, value) in points() {
            self.cards[card].count += 1.0;
            self.cards[card].sum += value;
        }
        let (mut total_weight, mut weighted_sum) = (0.0, 0.0);
        for (card, value) in points() {
            let weight = prior / (self.cards[card].count + prior);
            total_weight += weight;
            weighted_sum += weight * value;
        }
        let level = weighted_sum / total_weight;

        let (mut score, mut information, mut passed_weight) = (0.0, 0.0, 0.0);
        for ((card, value), cut) in points().zip(window.start + 1..window.end) {
            let card = &mut self.cards[card];
            let share = 1.0 / (card.count + prior);
            score += value - level - share * (card.sum - card.count * level);
            information += 1.0 - share * (2.0 * card.passed + 1.0);
            passed_weight += prior * share;
            card.passed += 1.0;
            let about_step = information - passed_weight * passed_weight / total_weight;
            visit(Split {
                cut,
                evidence: if about_step > 0.0 {
                    score * score / about_step
                } else {
                    0.0
                },
            });
        }
        for &card in &self.series.cards[window] {
            self.cards[card] = Card::default();
        }
    }
}
