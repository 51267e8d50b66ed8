//! Holds a run's points against their series, and picks those that deserve a second measurement.

use std::collections::HashSet;
use std::ops::Range;

use rusqlite::{Connection, Result};
use warpfleet_analysis::{Level, noise_between_runs};

use super::track::Track;
use crate::store::alerts::Hit;
use crate::store::points::Point;
use crate::store::provenance::{self, Provenance};
use crate::store::series::Series;

/// In deviations of one result: how far out a result must lie to be measured again, ...
const SUSPECT: f64 = 3.0;
/// ... and the new measurement, to confirm it. Its rounds share a night, so they count as one result.
pub const CONFIRMED: f64 = 4.0;
/// Healthy cards of one model differ by a few percent.
pub const LAG: f64 = 0.05;
/// A series tells its own noise from so many points on.
const ENOUGH_POINTS: usize = 10;
/// The detector places a small step within so many points.
const PLACEMENT: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// This one result is far above the series' level.
    Jumped,
    /// The series has a lasting step or drift that no single result showed.
    Stepped,
    /// The kernel and the emulator changed at once, so only a run of the previous kernel can tell.
    Rebuilt,
    Lags,
    Recovered {
        hit: i64,
        is_about_gpu: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Suspect {
    pub series: Series,
    pub claim: Claim,
    pub point: Point,
    pub now: Provenance,
    /// What the time should be, and what it seems to be.
    pub expected_ns: f64,
    pub seen_ns: f64,
    /// A new measurement confirms the claim from here up or, for a recovery, from here down.
    pub limit_ns: f64,
    /// The relative deviation of one result.
    pub noise: f64,
    pub is_new_card: bool,
    /// When the new level began, if the claim holds.
    pub since: String,
    pub past: Option<Past>,
    /// Other cards with results in the series, the best witness first, each with what it should measure.
    pub siblings: Vec<(String, Option<f64>)>,
    /// Cards that have an alert of their own, and so are no witnesses.
    pub ailing: Vec<String>,
}

/// The results around the moment that it went wrong. An imported point has no provenance.
#[derive(Clone, Debug)]
pub struct Past {
    pub last_good: Point,
    pub of_last_good: Option<Provenance>,
    /// The same, but from the suspect's own card if it had any.
    pub on_card: Option<Provenance>,
    /// The first with the suspect's launch.
    pub first_bad: Provenance,
}

impl Suspect {
    /// The last good result, if its launch was another.
    pub fn previous_revision(&self) -> Option<&Provenance> {
        self.past.as_ref()?.of_last_good.as_ref().filter(|earlier| earlier.launch_hash != self.now.launch_hash)
    }
}

/// One series in the review of one run.
pub struct Examination<'a> {
    pub connection: &'a Connection,
    pub track: &'a Track,
    pub hits: &'a [Hit],
    /// The run's points: one, or one for each card.
    pub new: Vec<usize>,
}

impl Examination<'_> {
    pub fn suspects(&self) -> Result<Vec<Suspect>> {
        let mut suspects = Vec::new();
        if self.track.series.is_emulated() {
            suspects.extend(self.new.last().map(|&index| self.emulated(index)).transpose()?.flatten());
        } else {
            let standings = self.track.standings();
            for &index in &self.new {
                suspects.extend(
                    self.jump(index).transpose().or_else(|| self.lag(index, &standings).transpose()).transpose()?,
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

    fn open_gpu_hits(&self) -> impl Iterator<Item = &Hit> {
        self.hits.iter().filter(|hit| hit.is_about_gpu && !hit.has_recovered)
    }

    fn noise(&self, time_ns: f64, level: Option<Level>) -> f64 {
        let spread = level.map_or(0.0, |level| level.spread);
        let is_young = (0..self.start()).filter(|&index| self.track.is_usable(index)).nth(ENOUGH_POINTS - 1).is_none();
        if is_young { spread.max(noise_between_runs(time_ns)) } else { spread }
    }

    /// With the limit at the threshold, and no witnesses.
    fn suspect(&self, claim: Claim, index: usize, expected_ns: f64) -> Result<Option<Suspect>> {
        let (Track { series, points, .. }, Some(result)) = (self.track, self.track.points[index].result) else {
            return Ok(None);
        };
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
            since: points[self.start()].at.clone(),
            past: None,
            siblings: Vec::new(),
            ailing: self.open_gpu_hits().map(|hit| hit.source.clone()).collect(),
        }))
    }

    fn jump(&self, index: usize) -> Result<Option<Suspect>> {
        let (point, threshold) = (&self.track.points[index], self.track.series.threshold);
        let Some(level) = self.track.level(self.start(), index) else { return Ok(None) };
        let known_as_slow =
            self.open_gpu_hits().filter(|hit| hit.source == point.source).filter_map(|hit| hit.times_ns);
        let expected_ns = known_as_slow.fold(level.time_ns, |expected_ns, [_, after_ns]| expected_ns.max(after_ns));
        let noise = self.noise(expected_ns, Some(level));
        let error = noise * (1.0 + 1.0 / level.points.max(1) as f64).sqrt();
        if point.time_ns < expected_ns * (1.0 + threshold.max(SUSPECT * error)) {
            return Ok(None);
        }
        let Some(suspect) = self.suspect(Claim::Jumped, index, expected_ns)? else { return Ok(None) };
        Ok(Some(Suspect {
            limit_ns: expected_ns * (1.0 + threshold.max(CONFIRMED * error)),
            noise,
            is_new_card: !level.knows_source,
            past: self.past(&suspect, self.start()..index)?,
            siblings: self.siblings(index, 1.0),
            ..suspect
        }))
    }

    fn step(&self) -> Result<Option<Suspect>> {
        let Track { series, points, changes, .. } = self.track;
        let (Some(change), Some(&index)) = (changes.last(), self.new.last()) else { return Ok(None) };
        let around = &points[change.index.saturating_sub(PLACEMENT)].at;
        let is_known =
            series.level_since >= *around || self.hits.iter().any(|hit| hit.times_ns.is_some() && hit.at >= *around);
        if is_known || change.after_ns < change.before_ns || points[change.index].result.is_none() {
            return Ok(None);
        }
        let level = self.track.level(points.len(), index);
        let (seen_ns, shrink) =
            (level.map_or(change.after_ns, |level| level.time_ns), change.before_ns / change.after_ns);
        let Some(mut suspect) = self.suspect(Claim::Stepped, index, seen_ns * shrink)? else { return Ok(None) };
        (suspect.seen_ns, suspect.limit_ns) = (seen_ns, seen_ns.midpoint(suspect.expected_ns));
        Ok(Some(Suspect {
            noise: self.noise(seen_ns, level),
            since: points[if change.is_drift { self.start() } else { change.index }].at.clone(),
            past: self.past(&suspect, change.index.saturating_sub(PLACEMENT / 2).max(1)..index)?,
            siblings: self.siblings(index, shrink),
            ..suspect
        }))
    }

    fn lag(&self, index: usize, standings: &[(usize, f64)]) -> Result<Option<Suspect>> {
        let (points, point) = (&self.track.points, &self.track.points[index]);
        let tonight = self.new.iter().map(|&other| (other, points[other].time_ns));
        let own = standings.iter().find(|&&(last, _)| last == index).map(|&(_, relative)| relative);
        let steadily = standings.iter().filter_map(|&(other, relative)| Some((other, point.time_ns * relative / own?)));
        let others = tonight.chain(steadily).filter(|&(other, _)| points[other].source != point.source);
        let fastest = others.filter(|&(other, _)| !points[other].source.is_empty()).min_by(|a, b| a.1.total_cmp(&b.1));
        let least = LAG.max(self.track.series.threshold);
        let Some((fastest, expected_ns)) = fastest.filter(|(_, time_ns)| point.time_ns >= time_ns * (1.0 + least))
        else {
            return Ok(None);
        };
        if self.open_gpu_hits().any(|hit| hit.source == point.source) {
            return Ok(None);
        }
        let noise = self.noise(expected_ns, self.track.level(self.start(), index));
        Ok(self.suspect(Claim::Lags, index, expected_ns)?.map(|suspect| Suspect {
            limit_ns: expected_ns * (1.0 + least.max(CONFIRMED * noise)),
            noise,
            siblings: vec![(points[fastest].source.clone(), None)],
            ..suspect
        }))
    }

    fn emulated(&self, index: usize) -> Result<Option<Suspect>> {
        let Track { points, changes, .. } = self.track;
        let (claim, expected_ns) = match changes.last().filter(|change| change.index == index) {
            Some(change) if change.after_ns > change.before_ns => (Claim::Jumped, change.before_ns),
            None if index > 0 && points[index - 1].source != points[index].source => (Claim::Rebuilt, f64::INFINITY),
            _ => return Ok(None),
        };
        let Some(suspect) = self.suspect(claim, index, expected_ns)? else { return Ok(None) };
        let suspect = Suspect { past: self.past(&suspect, index..index)?, limit_ns: expected_ns, ..suspect };
        Ok((claim == Claim::Jumped || suspect.previous_revision().is_some()).then_some(suspect))
    }

    fn recovery(&self, hit: &Hit) -> Result<Option<Suspect>> {
        let Track { series, points, .. } = self.track;
        let own = self.new.iter().find(|&&index| points[index].source == hit.source);
        let witness = own.or(self.new.first().filter(|_| !hit.is_about_gpu));
        let (Some(&index), Some([before_ns, after_ns])) = (witness, hit.times_ns) else { return Ok(None) };
        let then = points.partition_point(|point| point.at < hit.at).min(index);
        let scale = if series.is_emulated() {
            let handovers = points[then..=index].windows(2).filter(|pair| pair[0].source != pair[1].source);
            handovers.map(|pair| pair[1].time_ns / pair[0].time_ns).product()
        } else if points[index].source == hit.source {
            1.0
        } else {
            let [now, then] = [index, then].map(|like| self.track.level(self.start(), like));
            now.zip(then).map_or(1.0, |(now, then)| now.time_ns / then.time_ns)
        };
        let tolerance = if hit.is_about_gpu { LAG.max(series.threshold) / 2.0 } else { series.threshold };
        let limit_ns = scale * before_ns.midpoint(after_ns).min(before_ns * (1.0 + tolerance));
        if points[index].time_ns > limit_ns {
            return Ok(None);
        }
        let claim = Claim::Recovered { hit: hit.id, is_about_gpu: hit.is_about_gpu };
        Ok(self.suspect(claim, index, scale * before_ns)?.map(|suspect| Suspect { limit_ns, ..suspect }))
    }

    fn siblings(&self, index: usize, scale: f64) -> Vec<(String, Option<f64>)> {
        const MOST: usize = 4;
        let points = &self.track.points;
        let mut seen = HashSet::from(["", points[index].source.as_str()]);
        let others = (0..self.start()).rev().filter(|&other| seen.insert(&points[other].source)).take(MOST);
        let expected_ns = |other| self.track.level(self.start(), other).map(|level| level.time_ns * scale);
        others.map(|other| (points[other].source.clone(), expected_ns(other))).collect()
    }

    /// `doubtful` runs from the first point that may be bad up to the suspect's own.
    fn past(&self, suspect: &Suspect, doubtful: Range<usize>) -> Result<Option<Past>> {
        let points = &self.track.points;
        let of = |index: usize| {
            points[index].result.map(|result| provenance::of_result(self.connection, result)).transpose()
        };
        let is_good = |&index: &usize| points[index].time_ns <= suspect.expected_ns.midpoint(suspect.seen_ns);
        // The points just before may have been bad already, but not enough to be confirmed.
        let before = (doubtful.start.saturating_sub(2 * PLACEMENT)..doubtful.start).rev();
        let Some(mut last_good) = before.clone().find(is_good).or(before.max()) else { return Ok(None) };
        let on_card = (0..=last_good).rfind(|&index| points[index].source == suspect.point.source);
        let (on_card, mut of_last_good) = (of(on_card.unwrap_or(last_good))?, of(last_good)?);

        // Equal launches are equal code, which narrows the commits from both sides.
        let mut first_bad = suspect.now.clone();
        for index in last_good + 1..doubtful.end {
            let Some(later) = of(index)? else { continue };
            if later.launch_hash == suspect.now.launch_hash {
                first_bad = later;
                break;
            }
            if of_last_good.as_ref().is_some_and(|good| good.launch_hash == later.launch_hash) {
                (last_good, of_last_good) = (index, Some(later));
            }
        }
        Ok(Some(Past { last_good: points[last_good].clone(), of_last_good, on_card, first_bad }))
    }
}
