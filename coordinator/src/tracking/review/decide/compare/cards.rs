//! Compares the cards of one model with each other.

use std::collections::HashSet;

use super::anomaly::Sibling;
use super::slowdown::CONFIRMING_DEVIATIONS;
use super::{Anomaly, Claim, Comparer};
use crate::tracking::detection::CARD_TOLERANCE;
use crate::tracking::review::decide::history::CardTime;

const MOST_SIBLINGS: usize = 4;

/// A card's time in one series, divided by the median time of the other cards.
pub struct CardRatio {
    pub uuid: String,
    pub ratio: f64,
}

impl Comparer<'_> {
    /// The times of the run's points that have the same timer as the point `index`, in nanoseconds.
    fn new_card_times(&self, index: usize) -> Vec<CardTime> {
        let points = &self.history.points;
        let timer = &points[index].source.timer;
        let same_timer = self
            .new_points
            .iter()
            .filter(|&&other| points[other].source.timer == *timer);
        let times = same_timer.map(|&index| CardTime {
            index,
            time: points[index].time_ns,
        });
        times.collect()
    }

    /// Uses this run's times if it measured several cards. Otherwise uses the cards' steady times from the
    /// runs in which they took turns.
    pub(super) fn card_ratios(&self) -> Vec<CardRatio> {
        let mut cards = if self.new_points.len() > 1 {
            self.new_card_times(self.end_of_past())
        } else {
            self.steady_card_times.clone()
        };
        if cards.len() < 2 {
            return Vec::new();
        }
        cards.sort_by(|first, second| first.time.total_cmp(&second.time));
        let ratios = cards.iter().enumerate().map(|(rank, card)| CardRatio {
            uuid: self.history.points[card.index].source.name.clone(),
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
            .any(|alerted| alerted.source == point.source.name);
        let lags = point.time_ns >= expected_ns * (1.0 + least_lag);
        if !lags || is_blamed_already {
            return None;
        }

        let mut anomaly = self.anomaly(Claim::CardLags, index, expected_ns)?;
        anomaly.limit_ns =
            expected_ns * (1.0 + least_lag.max(CONFIRMING_DEVIATIONS * anomaly.noise.cautious));
        anomaly.siblings = vec![Sibling {
            uuid: points[fastest.index].source.name.clone(),
            expected_ns: None,
        }];
        Some(anomaly)
    }

    /// Returns the fastest other card, with a time in nanoseconds. That is either what the card measured in
    /// this run, or the time of the point `index` scaled by how the two cards usually compare.
    fn fastest_other_card(&self, index: usize) -> Option<CardTime> {
        let points = &self.history.points;
        let mut cards = self.new_card_times(index);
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
            let other = &points[card.index].source;
            let own = &points[index].source;
            !other.name.is_empty() && other.name != own.name && other.timer == own.timer
        });
        cards
            .into_iter()
            .min_by(|first, second| first.time.total_cmp(&second.time))
    }

    /// The other cards that measured the series most recently, each with its level times `scale`.
    pub(super) fn siblings(&self, index: usize, scale: f64) -> Vec<Sibling> {
        let points = &self.history.points;
        // An imported point may have an empty source, which is no card.
        let mut seen = HashSet::from(["", points[index].source.name.as_str()]);
        let mut siblings = Vec::new();
        for other in (0..self.end_of_past()).rev() {
            if siblings.len() < MOST_SIBLINGS && seen.insert(&points[other].source.name) {
                let level = self.level(other);
                siblings.push(Sibling {
                    uuid: points[other].source.name.clone(),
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
