//! Puts a measured series into the form that the statistics need.
//!
//! A *position* counts the usable points only. An *index* counts all of the caller's points.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::Point;

/// A card with no more results than this is a rare card.
const MAX_RESULTS_OF_RARE_CARD: usize = 2;

/// This many rare cards mean that cards are rented by the run. They are then pooled into one card.
const MIN_RARE_CARDS_TO_POOL: usize = 8;

/// No timer is this coarse. If even the smallest move between logarithms is this large, the times are
/// taken to be constant with outliers, and not rounded.
const MAX_RESOLUTION: f64 = 0.04;

/// The usable points of a series. There is at least one.
#[derive(Default)]
pub struct Series {
    /// The logarithms of the times. On this scale, noise, steps and the cards' offsets all add.
    pub log_times: Vec<f64>,
    /// Each point's card. Cards are numbered in the order of their first appearance.
    pub cards: Vec<usize>,
    /// Each point's index in the caller's slice.
    pub indices: Vec<usize>,
    /// Each card's source. `None` stands for the pool of rare cards, whose differences count as noise.
    pub sources: Vec<Option<u32>>,
    /// The smallest move between successive logarithms of one card. For rounded times, this is the
    /// timer's resolution. It may be 0.
    pub resolution: f64,
}

impl Series {
    /// Returns `None` if no point is usable.
    pub fn new(points: &[Point]) -> Option<Self> {
        let pooled_sources = sources_to_pool(points);
        let mut series = Self::default();
        let mut cards_by_source = HashMap::new();

        for (index, point) in points.iter().enumerate() {
            if !point.is_usable() {
                continue;
            }

            let source = if pooled_sources.contains(&point.source) {
                None
            } else {
                Some(point.source)
            };
            let card = *cards_by_source
                .entry(source)
                .or_insert(series.sources.len());
            if card == series.sources.len() {
                series.sources.push(source);
            }
            series.push(point.time_ns.ln(), card, index);
        }

        if series.log_times.is_empty() {
            return None;
        }
        series.resolution = series.smallest_move();
        Some(series)
    }

    fn push(&mut self, log_time: f64, card: usize, index: usize) {
        self.log_times.push(log_time);
        self.cards.push(card);
        self.indices.push(index);
    }

    fn smallest_move(&self) -> f64 {
        let mut latest_by_card: Vec<Option<f64>> = vec![None; self.card_count()];
        let mut smallest = MAX_RESOLUTION;

        for (&log_time, &card) in self.log_times.iter().zip(&self.cards) {
            if let Some(previous) = latest_by_card[card] {
                let size = (log_time - previous).abs();
                if size > 0.0 {
                    smallest = smallest.min(size);
                }
            }
            latest_by_card[card] = Some(log_time);
        }

        if smallest < MAX_RESOLUTION {
            smallest
        } else {
            0.0
        }
    }

    /// Makes a series for each card, except for the pool of rare cards. Returns none if there is
    /// only one card, since its series would be this one.
    pub fn split_by_card(&self) -> Vec<Self> {
        let mut parts = Vec::new();
        if self.card_count() == 1 {
            return parts;
        }

        for &source in &self.sources {
            parts.push(Self {
                sources: vec![source],
                resolution: self.resolution,
                ..Self::default()
            });
        }
        for (position, &card) in self.cards.iter().enumerate() {
            parts[card].push(self.log_times[position], 0, self.indices[position]);
        }

        parts.retain(|part| part.sources[0].is_some());
        parts
    }

    pub fn len(&self) -> usize {
        self.log_times.len()
    }

    pub fn card_count(&self) -> usize {
        self.sources.len()
    }

    /// Returns the logarithms of the times, less the offsets of their cards.
    pub fn corrected(&self, offsets: &[f64]) -> Vec<f64> {
        self.subtract_offsets(&self.log_times, offsets)
    }

    /// Subtracts from each point's value the offset of the point's card.
    pub fn subtract_offsets(&self, values: &[f64], offsets: &[f64]) -> Vec<f64> {
        values
            .iter()
            .zip(&self.cards)
            .map(|(value, &card)| value - offsets[card])
            .collect()
    }
}

/// Returns the sources of the rare cards if there are enough to pool, and otherwise none.
fn sources_to_pool(points: &[Point]) -> HashSet<u32> {
    let mut result_counts: HashMap<u32, usize> = HashMap::new();
    for point in points.iter().filter(|point| point.is_usable()) {
        *result_counts.entry(point.source).or_default() += 1;
    }

    result_counts.retain(|_, count| *count <= MAX_RESULTS_OF_RARE_CARD);
    if result_counts.len() < MIN_RARE_CARDS_TO_POOL {
        return HashSet::new();
    }
    result_counts.into_keys().collect()
}

/// Lists the segments between `bounds`, which are 0, the position of each breakpoint, and the
/// series' length.
pub fn segments(bounds: &[usize]) -> impl Iterator<Item = Range<usize>> {
    bounds.windows(2).map(|pair| pair[0]..pair[1])
}
