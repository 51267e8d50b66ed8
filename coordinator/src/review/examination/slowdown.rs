//! The ways in which a series can seem to have got slower.

use std::collections::HashSet;

use rusqlite::Result;
use warpfleet_analysis::Level;

use super::{Examination, PLACEMENT};
use crate::review::suspect::{Claim, LAG, Suspect};
use crate::review::track::Track;

/// In deviations of one result: how far out a result must lie to be measured again, ...
const SUSPECT: f64 = 3.0;
/// ... and the new measurement, to confirm it. Its rounds share a night, so they count as one result.
const CONFIRMED: f64 = 4.0;
const ROUNDING: f64 = 1e-9;

impl Examination<'_> {
    pub(super) fn jump(&self, index: usize) -> Result<Option<Suspect>> {
        let (point, threshold) = (&self.track.points[index], self.track.series.threshold);
        let Some(&level) = self.levels.get(&index) else {
            return Ok(None);
        };
        let level = self.fallen_level(index, level).unwrap_or(level);
        let known_as_slow = self
            .card_hits()
            .filter(|hit| hit.source == point.source)
            .filter_map(|hit| hit.times_ns);
        let expected_ns = known_as_slow.fold(level.time_ns, |expected_ns, [_, after_ns]| {
            expected_ns.max(after_ns)
        });
        // The level of a series that drifts on rises with it, but its alert must keep up.
        let drifting = self.hits.iter().filter(|hit| {
            !hit.has_recovered && hit.unexplained_topic.is_some() && hit.source == point.source
        });
        let expected_ns = drifting
            .filter_map(|hit| hit.times_ns)
            .fold(expected_ns, |expected_ns, [_, after_ns]| {
                expected_ns.min(after_ns)
            });
        let noise = self.noise(expected_ns, Some(level));
        let error = noise * (1.0 + 1.0 / level.points.max(1) as f64).sqrt();
        if point.time_ns < expected_ns * (1.0 + threshold.max(SUSPECT * error)) {
            return Ok(None);
        }
        let Some(suspect) = self.suspect(Claim::Jumped, index, expected_ns)? else {
            return Ok(None);
        };
        Ok(Some(Suspect {
            limit_ns: expected_ns * (1.0 + threshold.max(CONFIRMED * error)),
            noise,
            is_new_card: !level.knows_source,
            past: self.past(&suspect, self.start()..index)?,
            siblings: self.siblings(index, 1.0),
            ..suspect
        }))
    }

    /// The card's last two results, if both lie far below `level`. The detector would need a third.
    fn fallen_level(&self, index: usize, level: Level) -> Option<Level> {
        let points = &self.track.points;
        let is_own = |&other: &usize| {
            points[other].source == points[index].source && self.track.is_usable(other)
        };
        let mut last = (0..self.start())
            .rev()
            .take(PLACEMENT * self.new.len())
            .filter(is_own)
            .map(|other| &points[other]);
        let (last, before) = last
            .next()
            .zip(last.next())
            .filter(|(_, before)| before.at >= self.track.series.level_since)?;
        let (time_ns, noise) = (
            last.time_ns.max(before.time_ns),
            self.noise(level.time_ns, Some(level)),
        );
        (time_ns * (1.0 + LAG.max(CONFIRMED * noise)) <= level.time_ns).then_some(Level {
            time_ns,
            points: 2,
            ..level
        })
    }

    pub(super) fn step(&self) -> Result<Option<Suspect>> {
        let Track {
            series,
            points,
            changes,
            ..
        } = self.track;
        let (Some(change), Some(&index)) = (changes.last(), self.new.last()) else {
            return Ok(None);
        };
        let around = &points[change.index.saturating_sub(PLACEMENT)].at;
        let is_known = series.level_since >= *around
            || self
                .hits
                .iter()
                .any(|hit| hit.times_ns.is_some() && hit.at >= *around);
        if is_known || change.after_ns < change.before_ns || points[change.index].result.is_none() {
            return Ok(None);
        }
        let level = self.track.level(points.len(), index);
        let (seen_ns, shrink) = (
            level.map_or(change.after_ns, |level| level.time_ns),
            change.before_ns / change.after_ns,
        );
        let Some(mut suspect) = self.suspect(Claim::Stepped, index, seen_ns * shrink)? else {
            return Ok(None);
        };
        (suspect.seen_ns, suspect.limit_ns) = (seen_ns, seen_ns.midpoint(suspect.expected_ns));
        Ok(Some(Suspect {
            noise: self.noise(seen_ns, level),
            since: points[if change.is_drift {
                self.start()
            } else {
                change.index
            }]
            .at
            .clone(),
            past: self.past(
                &suspect,
                change.index.saturating_sub(PLACEMENT / 2).max(1)..index,
            )?,
            siblings: self.siblings(index, shrink),
            ..suspect
        }))
    }

    pub(super) fn lag(&self, index: usize) -> Result<Option<Suspect>> {
        let (points, point, standings) = (
            &self.track.points,
            &self.track.points[index],
            &self.standings,
        );
        let tonight = self.new.iter().map(|&other| (other, points[other].time_ns));
        let own = standings
            .iter()
            .find(|&&(last, _)| last == index)
            .map(|&(_, relative)| relative);
        let steadily = standings
            .iter()
            .filter_map(|&(other, relative)| Some((other, point.time_ns * relative / own?)));
        let others = tonight
            .chain(steadily)
            .filter(|&(other, _)| points[other].source != point.source);
        let fastest = others
            .filter(|&(other, _)| !points[other].source.is_empty())
            .min_by(|a, b| a.1.total_cmp(&b.1));
        let least = LAG.max(self.track.series.threshold);
        let Some((fastest, expected_ns)) =
            fastest.filter(|(_, time_ns)| point.time_ns >= time_ns * (1.0 + least))
        else {
            return Ok(None);
        };
        if self.card_hits().any(|hit| hit.source == point.source) {
            return Ok(None);
        }
        let noise = self.noise(expected_ns, self.levels.get(&index).copied());
        Ok(self
            .suspect(Claim::Lags, index, expected_ns)?
            .map(|suspect| Suspect {
                limit_ns: expected_ns * (1.0 + least.max(CONFIRMED * noise)),
                noise,
                siblings: vec![(points[fastest].source.clone(), None)],
                ..suspect
            }))
    }

    /// Against the fastest result since the last alert, so that small steps add up and none is missed.
    pub(super) fn emulated(&self, index: usize) -> Result<Option<Suspect>> {
        let Track { series, points, .. } = self.track;
        let (mut growth, mut worst) = (1.0, (1.0, index));
        for later in (1..=index).rev().take_while(|&later| {
            points[later].result.is_some() && points[later].at > series.level_since
        }) {
            // What a new emulator version does to the time is left out.
            if points[later - 1].source == points[later].source {
                growth *= points[later].time_ns / points[later - 1].time_ns;
            }
            if growth > worst.0 * (1.0 + ROUNDING) {
                worst = (growth, later);
            }
        }
        let (claim, expected_ns, first_bad) = match worst {
            (growth, first_bad) if growth >= 1.0 + series.threshold => {
                (Claim::Jumped, points[index].time_ns / growth, first_bad)
            }
            _ if index > 0 && points[index - 1].source != points[index].source => {
                (Claim::Rebuilt, f64::INFINITY, index)
            }
            _ => return Ok(None),
        };
        let Some(suspect) = self.suspect(claim, index, expected_ns)? else {
            return Ok(None);
        };
        let suspect = Suspect {
            past: self.past_from(&suspect, first_bad - 1, index)?,
            limit_ns: expected_ns,
            ..suspect
        };
        Ok((claim == Claim::Jumped || suspect.previous_revision().is_some()).then_some(suspect))
    }

    fn siblings(&self, index: usize, scale: f64) -> Vec<(String, Option<f64>)> {
        const MOST: usize = 4;
        let points = &self.track.points;
        let mut seen = HashSet::from(["", points[index].source.as_str()]);
        let others = (0..self.start())
            .rev()
            .filter(|&other| seen.insert(&points[other].source))
            .take(MOST);
        let expected_ns = |other| {
            self.track
                .level(self.start(), other)
                .map(|level| level.time_ns * scale)
        };
        others
            .map(|other| (points[other].source.clone(), expected_ns(other)))
            .collect()
    }
}
