//! A measured series in the form that the statistics need.

use std::collections::HashMap;
use std::ops::Range;

use crate::Point;

/// With this many cards that each gave only a result or two, cards are not kept but rented by the run.
const CROWD_OF_CARDS: usize = 8;

/// Times that never differ by less than this are steady with spikes, rather than rounded.
const LARGEST_TICK: f64 = 0.04;

/// The usable points, at least one.
#[derive(Default)]
pub struct Series {
    /// Logarithms of the times, so that noise, steps and cards' offsets all add.
    pub logs: Vec<f64>,
    /// Each point's card, numbered in order of first appearance.
    pub cards: Vec<usize>,
    /// Each point's index in the caller's slice.
    pub indices: Vec<usize>,
    /// Each card's source. `None` stands for a crowd of cards, whose differences count as noise.
    pub sources: Vec<Option<u32>>,
    /// The least that one card's logarithm ever moves, which for rounded times is their resolution. It may be 0.
    pub tick: f64,
}

impl Series {
    pub fn new(points: &[Point]) -> Option<Self> {
        let indices: Vec<usize> = (0..points.len())
            .filter(|&index| points[index].is_usable())
            .collect();
        let mut counts: HashMap<u32, usize> = HashMap::new();
        for &index in &indices {
            *counts.entry(points[index].source).or_default() += 1;
        }
        let is_rare = |count: usize| count <= 2;
        let has_crowd = counts.values().filter(|&&count| is_rare(count)).count() >= CROWD_OF_CARDS;

        let mut sources = Vec::new();
        let mut numbers = HashMap::new();
        let card_of = |&index: &usize| {
            let source =
                Some(points[index].source).filter(|source| !(has_crowd && is_rare(counts[source])));
            *numbers.entry(source).or_insert_with(|| {
                sources.push(source);
                sources.len() - 1
            })
        };
        let cards: Vec<usize> = indices.iter().map(card_of).collect();
        let logs: Vec<f64> = indices
            .iter()
            .map(|&index| points[index].time_ns.ln())
            .collect();
        let mut latest = vec![None; sources.len()];
        let moves = logs
            .iter()
            .zip(&cards)
            .filter_map(|(&log, &card)| Some((log - latest[card].replace(log)?).abs()));
        let tick = moves
            .filter(|&size| size > 0.0 && size < LARGEST_TICK)
            .reduce(f64::min)
            .unwrap_or(0.0);
        (!indices.is_empty()).then_some(Self {
            logs,
            cards,
            indices,
            sources,
            tick,
        })
    }

    /// Each known card's results as a series of their own; none if there is only one card.
    pub fn of_each_card(&self) -> Vec<Self> {
        if self.sources.len() == 1 {
            return Vec::new();
        }
        let empty = |&source| Self {
            sources: vec![source],
            tick: self.tick,
            ..Self::default()
        };
        let mut parts: Vec<Self> = self.sources.iter().map(empty).collect();
        for (at, &card) in self.cards.iter().enumerate() {
            parts[card].logs.push(self.logs[at]);
            parts[card].cards.push(0);
            parts[card].indices.push(self.indices[at]);
        }
        parts.retain(|part| part.sources[0].is_some());
        parts
    }

    pub fn len(&self) -> usize {
        self.logs.len()
    }

    /// The logarithms without the cards' offsets.
    pub fn corrected(&self, offsets: &[f64]) -> Vec<f64> {
        self.without_offsets(&self.logs, offsets)
    }

    pub fn without_offsets(&self, logs: &[f64], offsets: &[f64]) -> Vec<f64> {
        logs.iter()
            .zip(&self.cards)
            .map(|(log, &card)| log - offsets[card])
            .collect()
    }
}

/// The segments between `bounds`, which are 0, each cut and the series' length.
pub fn segments(bounds: &[usize]) -> impl Iterator<Item = Range<usize>> {
    bounds.windows(2).map(|pair| pair[0]..pair[1])
}
