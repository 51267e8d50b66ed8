//! Holds a run's points against their series, and picks those that deserve a second measurement.

mod past;
mod recovery;
mod slowdown;

use std::collections::HashMap;

use rusqlite::{Connection, Result};
use warpfleet_analysis::Level;

use super::suspect::{Claim, Suspect};
use super::track::Track;
use crate::store::alerts::Hit;
use crate::store::provenance;

/// A series tells its own noise from so many points on.
const ENOUGH_POINTS: usize = 10;
const DISTURBED_RUNS: usize = 3;
/// The detector places a small step within so many points.
const PLACEMENT: usize = 5;

/// One series in the review of one run.
pub struct Examination<'a> {
    connection: &'a Connection,
    track: &'a Track,
    hits: &'a [Hit],
    /// The run's points: one, or one for each card.
    new: Vec<usize>,
    /// What the past says of each of those, in a measured series.
    levels: HashMap<usize, Level>,
    /// See `Track::standings`.
    standings: Vec<(usize, f64)>,
}

impl<'a> Examination<'a> {
    pub fn new(
        connection: &'a Connection,
        track: &'a Track,
        hits: &'a [Hit],
        new: Vec<usize>,
    ) -> Self {
        let measured = || new.iter().filter(|_| !track.series.is_emulated());
        let levels = measured()
            .filter_map(|&index| Some((index, track.level(new[0], index)?)))
            .collect();
        let standings = measured()
            .next()
            .map(|_| track.standings())
            .unwrap_or_default();
        Self {
            connection,
            track,
            hits,
            new,
            levels,
            standings,
        }
    }

    /// Each new result that has a past, with the time that this led one to expect.
    pub fn expectations(&self) -> impl Iterator<Item = (i64, f64)> {
        let points = &self.track.points;
        self.new.iter().filter_map(|&index| {
            let last = points[..index].last().filter(|last| {
                self.track.series.is_emulated() && last.source == points[index].source
            });
            points[index].result.zip(
                self.levels
                    .get(&index)
                    .map(|level| level.time_ns)
                    .or(last.map(|last| last.time_ns)),
            )
        })
    }

    /// Each card's time over the median of the other cards': in this run if it had several, or else as they took turns.
    pub fn ratios_of_cards(&self) -> Vec<(&str, f64)> {
        let tonight = self
            .new
            .iter()
            .map(|&index| (index, self.track.points[index].time_ns));
        let mut cards: Vec<_> = if self.new.len() > 1 {
            tonight.collect()
        } else {
            self.standings.clone()
        };
        cards.sort_by(|a, b| a.1.total_cmp(&b.1));
        let ratio = |(rank, &(index, own)): (usize, &(usize, f64))| {
            let other = |position: usize| cards[position + usize::from(position >= rank)].1;
            let last = cards.len().checked_sub(2)?;
            Some((
                self.track.points[index].source.as_str(),
                own / other(last / 2).midpoint(other(last.div_ceil(2))),
            ))
        };
        cards.iter().enumerate().filter_map(ratio).collect()
    }

    pub fn suspects(&self) -> Result<Vec<Suspect>> {
        let mut suspects = Vec::new();
        if self.track.series.is_emulated() {
            suspects.extend(
                self.new
                    .last()
                    .map(|&index| self.emulated(index))
                    .transpose()?
                    .flatten(),
            );
        } else {
            for &index in &self.new {
                suspects.extend(
                    self.jump(index)
                        .transpose()
                        .or_else(|| self.lag(index).transpose())
                        .transpose()?,
                );
            }
            if suspects.is_empty() {
                suspects.extend(self.step()?);
            }
        }
        for hit in self.hits.iter().filter(|hit| !hit.has_recovered) {
            suspects.extend(self.recovery(hit)?);
        }
        Ok(suspects)
    }

    /// Where the past ends.
    fn start(&self) -> usize {
        self.new.first().copied().unwrap_or(0)
    }

    fn card_hits(&self) -> impl Iterator<Item = &Hit> {
        self.hits
            .iter()
            .filter(|hit| hit.is_of_card && !hit.has_recovered)
    }

    fn noise(&self, time_ns: f64, level: Option<Level>) -> f64 {
        let spread = level.map_or(0.0, |level| level.spread);
        let is_young = (0..self.start())
            .filter(|&index| self.track.is_usable(index))
            .nth(ENOUGH_POINTS - 1)
            .is_none();
        if is_young {
            spread.max(self.track.series.usual_noise(time_ns))
        } else {
            spread
        }
    }

    /// With the limit at the threshold, and no witnesses.
    fn suspect(&self, claim: Claim, index: usize, expected_ns: f64) -> Result<Option<Suspect>> {
        let (Track { series, points, .. }, Some(result)) =
            (self.track, self.track.points[index].result)
        else {
            return Ok(None);
        };
        let on_card = points[..=index]
            .iter()
            .rev()
            .filter(|point| point.source == points[index].source);
        Ok(Some(Suspect {
            series: series.clone(),
            claim,
            point: points[index].clone(),
            now: provenance::of_result(self.connection, result)?,
            expected_ns,
            seen_ns: points[index].time_ns,
            limit_ns: expected_ns * (1.0 + series.threshold),
            noise: 0.0,
            is_new_card: false,
            is_always_disturbed: on_card
                .take_while(|point| point.is_disturbed)
                .nth(DISTURBED_RUNS - 1)
                .is_some(),
            open_topic: self
                .hits
                .iter()
                .filter(|hit| !hit.has_recovered)
                .find_map(|hit| hit.unexplained_topic.clone()),
            since: points[self.start()].at.clone(),
            past: None,
            siblings: Vec::new(),
            ailing: self.card_hits().map(|hit| hit.source.clone()).collect(),
        }))
    }
}
