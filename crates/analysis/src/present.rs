//! What a measured series says about the present: the next result, and how its cards compare.

use crate::cards::offsets_from_handovers;
use crate::fit::Fit;
use crate::robust::mean;
use crate::segment::segment;
use crate::series::{Series, segments};
use crate::{Point, from_log};

/// A card's offset is established by this many results, ...
const LEAST_RESULTS: usize = 4;
/// ... this many handovers from or to another card, since one or two could be a step and its revert, ...
const LEAST_HANDOVERS: usize = 3;
/// ... and a standard error so small that two equal cards do not come out 2% apart (4.7 standard errors).
const MOST_STANDARD_ERROR: f64 = 0.003;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub time_ns: f64,
    /// The relative standard deviation of one result, without spikes. It may be 0 and is never NaN.
    pub spread: f64,
    /// How many results, from any card, the level rests on.
    pub points: usize,
    /// Whether the card has results anywhere in the series. If not, the level is that of the other cards.
    pub knows_source: bool,
}

/// What the next result from `source` should be, if the present level began at `points[since]`.
///
/// The spread and the cards' offsets come from the whole series. `None` if no usable point is that late.
pub fn level(points: &[Point], since: usize, source: u32) -> Option<Level> {
    let series = Series::new(points)?;
    let start = series.indices.partition_point(|&index| index < since);
    if start == series.len() {
        return None;
    }
    let Fit {
        mut bounds,
        mut offsets,
        ..
    } = segment(&series);
    if let Err(position) = bounds.binary_search(&start) {
        bounds.insert(position, start);
    }
    if start > 0 {
        // The search did not know of this step, and may have taken part of it for a card's offset.
        offsets = offsets_from_handovers(&series, &bounds);
    }
    let fit = Fit::new(&series, bounds, &offsets);
    let card = series
        .sources
        .iter()
        .position(|&known| known == Some(source));
    let shift = |at: usize| {
        card.map_or(0.0, |card| {
            fit.offsets[card] - fit.offsets[series.cards[at]]
        })
    };
    let values: Vec<f64> = (start..series.len())
        .map(|at| fit.cleaned[at] + shift(at))
        .collect();
    Some(Level {
        time_ns: from_log(mean(&values)),
        spread: fit.spread,
        points: values.len(),
        knows_source: card.is_some(),
    })
}

#[derive(Clone, Copy, Default)]
struct Service {
    first: usize,
    last: usize,
    /// Only those in segments that another card has results in too.
    results: usize,
    handovers: usize,
}

/// Each card's steady time relative to the fastest, in order of source; empty unless two cards can be compared.
///
/// Only cards that took turns can be: after a move for good, a slower card and slower code look the same.
pub fn offsets(points: &[Point]) -> Vec<(u32, f64)> {
    let Some(series) = Series::new(points).filter(|series| series.sources.len() > 1) else {
        return Vec::new();
    };
    let fit = segment(&series);
    let services = services(&series, &fit);
    let is_established = |&card: &usize| {
        let Service {
            results, handovers, ..
        } = services[card];
        series.sources[card].is_some()
            && results >= LEAST_RESULTS
            && handovers >= LEAST_HANDOVERS
            && fit.spread / (results as f64).sqrt() <= MOST_STANDARD_ERROR
    };
    // Cards whose service overlaps form a generation, and only the latest generation is of interest.
    let mut generations: Vec<Vec<usize>> = Vec::new();
    let mut end = 0;
    for card in (0..services.len()).filter(is_established) {
        match generations.last_mut() {
            Some(generation) if services[card].first < end => generation.push(card),
            _ => generations.push(vec![card]),
        }
        end = end.max(services[card].last);
    }
    let Some(cards) = generations.into_iter().rfind(|cards| cards.len() > 1) else {
        return Vec::new();
    };
    let fastest = cards
        .iter()
        .map(|&card| fit.offsets[card])
        .fold(f64::INFINITY, f64::min);
    let relative =
        |card: usize| Some((series.sources[card]?, from_log(fit.offsets[card] - fastest)));
    let mut offsets: Vec<_> = cards.into_iter().filter_map(relative).collect();
    offsets.sort_by_key(|&(source, _)| source);
    offsets
}

fn services(series: &Series, fit: &Fit) -> Vec<Service> {
    let mut services = vec![
        Service {
            first: usize::MAX,
            ..Service::default()
        };
        series.sources.len()
    ];
    for segment in segments(&fit.bounds) {
        let cards = &series.cards[segment.clone()];
        let mut is_shared = false;
        for pair in cards.windows(2).filter(|pair| pair[0] != pair[1]) {
            pair.iter().for_each(|&card| services[card].handovers += 1);
            is_shared = true;
        }
        for (at, &card) in segment.zip(cards) {
            let service = &mut services[card];
            (service.first, service.last) = (service.first.min(at), at);
            service.results += usize::from(is_shared);
        }
    }
    services
}
