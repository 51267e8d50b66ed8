//! Compares the cards of one model with each other.

use std::collections::HashSet;

use super::anomaly::Sibling;
use super::slowdown::CONFIRMING_DEVIATIONS;
use super::{Anomaly, Claim, Comparer};
use crate::tracking::review::decide::CARD_TOLERANCE;
use crate::tracking::review::decide::history::CardTime;

const MOST_SIBLINGS: usize = 4;

/// A card's time in one series, divided by the median time of the other cards.
pub struct CardRatio {
    pub uuid: String,
    pub ratio: f64,
}

impl Comparer<'_> {
    /// The times of the run's own points, in nanoseconds.
    fn new_card_times(&self) -> Vec<CardTime> {
        let points = &self.history.points;
        let times = self.new_points.iter().map(|&index| CardTime {
            index,
            time: points[index].time_ns,
        });
        times.collect()
    }

    /// Uses this run's times if it measured several cards. Otherwise uses the cards' steady times from the
    /// runs in which they took turns.
    pub(super) fn card_ratios(&self) -> Vec<CardRatio> {
        let mut cards = if self.new_points.len() > 1 {
            self.new_card_times()
        } else {
            self.steady_card_times.clone()
        };
        if cards.len() < 2 {
            return Vec::new();
        }
        cards.sort_by(|first, second| first.time.total_cmp(&second.time));
        let ratios = cards.iter().enumerate().map(|(rank, card)| CardRatio {
            uuid: self.history.points[card.index].source.clone(),
            ratio: card.time / median_without(&cards, rank),
        });
        ratios.collect()
    }

    /// Finds a card that is slower than the fastest other card of its model.
    pub(super) fn lagging_card(&self, index: usize) -> Option<Anomaly> {
        let points = &self.history.points;
        let point = &points[index];
        let fastest = self.fastest_other_card(index)?;
        let expected_ns = fastest.time;
        let least_lag = CARD_TOLERANCE.max(self.history.series.threshold);
        let is_blamed_already = self
            .cells_blamed_on_cards()
            .any(|alerted| alerted.source == point.source);
        let lags = point.time_ns >= expected_ns * (1.0 + least_lag);
        if !lags || is_blamed_already {
            return None;
        }

        let mut anomaly = self.anomaly(Claim::CardLags, index, expected_ns)?;
        anomaly.noise = self.noise(expected_ns, self.levels.get(&index).copied());
        anomaly.limit_ns =
            expected_ns * (1.0 + least_lag.max(CONFIRMING_DEVIATIONS * anomaly.noise));
        anomaly.siblings = vec![Sibling {
            uuid: points[fastest.index].source.clone(),
            expected_ns: None,
        }];
        Some(anomaly)
    }

    /// Returns the fastest other card, with a time in nanoseconds. That is either what the card measured in
    /// this run, or the time of the point `index` scaled by how the two cards usually compare.
    fn fastest_other_card(&self, index: usize) -> Option<CardTime> {
        let points = &self.history.points;
        let mut cards = self.new_card_times();
        if let Some(own) = self
            .steady_card_times
            .iter()
            .find(|card| card.index == index)
        {
            for other in &self.steady_card_times {
                cards.push(CardTime {
                    index: other.index,
                    time: points[index].time_ns * other.time / own.time,
                });
            }
        }
        cards.retain(|card| {
            let uuid = &points[card.index].source;
            !uuid.is_empty() && *uuid != points[index].source
        });
        cards
            .into_iter()
            .min_by(|first, second| first.time.total_cmp(&second.time))
    }

    /// The other cards that measured the series most recently, each with its level times `scale`.
    pub(super) fn siblings(&self, index: usize, scale: f64) -> Vec<Sibling> {
        let points = &self.history.points;
        // An imported point may have an empty source, which is no card.
        let mut seen = HashSet::from(["", points[index].source.as_str()]);
        let mut siblings = Vec::new();
        for other in (0..self.end_of_past()).rev() {
            if siblings.len() < MOST_SIBLINGS && seen.insert(&points[other].source) {
                let level = self.history.level(self.end_of_past(), other);
                siblings.push(Sibling {
                    uuid: points[other].source.clone(),
                    expected_ns: level.map(|level| level.time_ns * scale),
                });
            }
        }
        siblings
    }
}

/// The median time of two or more sorted cards, leaving out the one at `left_out`.
fn median_without(sorted: &[CardTime], left_out: usize) -> f64 {
    let last = sorted.len() - 2;
    let [lower, upper] = [last / 2, last.div_ceil(2)].map(|position| {
        let index = if position < left_out {
            position
        } else {
            position + 1
        };
        sorted[index].time
    });
    lower.midpoint(upper)
}
