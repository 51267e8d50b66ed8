//! A series' points as the analysis sees them.

use rusqlite::{Connection, Result};
use warpfleet_analysis::{self as analysis, Change, Level, Noise};
use warpfleet_proto::v1;

use crate::store::points::{self, Point, Reading, SourceNumbers};
use crate::store::series::{self, Series, SeriesId};

/// A review looks at so many points, which keeps its cost from growing with the years.
const WINDOW: u32 = 1000;
/// Too near the window's start, a change lacks the points before it, so the stored ones stand.
const SETTLED: usize = 200;
/// How far apart two analyses may place one change.
const PLAY: usize = 10;

pub struct Track {
    pub series: Series,
    pub points: Vec<Point>,
    pub changes: Vec<Change>,
    values: Vec<analysis::Point>,
    is_whole: bool,
}

/// Gives the disturbed readings no time, so that the analysis passes over them.
pub fn usable_values(readings: Vec<Reading>) -> Vec<analysis::Point> {
    // On a GPU that is always shared, disturbed results are all there is.
    let keeps_disturbed = 2 * readings
        .iter()
        .filter(|reading| reading.is_disturbed)
        .count()
        > readings.len();
    let values = readings.into_iter().map(|reading| analysis::Point {
        time_ns: if reading.is_disturbed && !keeps_disturbed {
            f64::NAN
        } else {
            reading.time_ns
        },
        source: reading.source,
    });
    values.collect()
}

pub fn find_changes(series: &Series, values: &[analysis::Point]) -> Vec<Change> {
    let noise = if series.is_emulated() {
        Noise::None
    } else {
        Noise::Measured
    };
    analysis::changes(values, noise, series.threshold)
}

impl Track {
    pub fn load(connection: &Connection, id: SeriesId) -> Result<Self> {
        let series = series::get(connection, id)?;
        let points = points::latest(connection, id, WINDOW)?;
        let mut sources = SourceNumbers::default();
        let readings = points.iter().map(|point| Reading {
            time_ns: point.time_ns,
            is_disturbed: point.is_disturbed,
            source: sources.of(&point.source, point.gpu_alert),
        });
        let values = usable_values(readings.collect());
        let changes = find_changes(&series, &values);
        Ok(Self {
            is_whole: points.len() < WINDOW as usize,
            series,
            points,
            changes,
            values,
        })
    }

    pub fn is_usable(&self, index: usize) -> bool {
        self.values[index].time_ns.is_finite()
    }

    /// What the points before `end` lead one to expect of the card that measured the point `like`.
    pub fn level(&self, end: usize, like: usize) -> Option<Level> {
        let confirmed = self
            .points
            .partition_point(|point| point.at < self.series.level_since);
        let found = self
            .changes
            .iter()
            .map(|change| change.index)
            .rfind(|&index| index < end);
        analysis::level(
            &self.values[..end],
            confirmed.max(found.unwrap_or(0)),
            self.values[like].source,
        )
    }

    /// For each card that has taken turns with others: its last point, and its steady time relative to the fastest.
    pub fn standings(&self) -> Vec<(usize, f64)> {
        let last_point = |source| self.values.iter().rposition(|value| value.source == source);
        let offsets = analysis::offsets(&self.values).into_iter();
        offsets
            .filter_map(|(source, relative)| Some((last_point(source)?, relative)))
            .collect()
    }

    /// All of the series' changes, given those that were `stored`.
    pub fn all_changes(&self, stored: &[v1::Change]) -> Vec<v1::Change> {
        let index_of =
            |change: &v1::Change| self.points.partition_point(|point| point.at < change.at);
        let indices: Vec<_> = stored
            .iter()
            .map(index_of)
            .chain(self.changes.iter().map(|it| it.index))
            .collect();
        // Where no change is near, none can be lost or doubled.
        let is_quiet = |&seam: &usize| indices.iter().all(|index| index.abs_diff(seam) > PLAY);
        let seam = if self.is_whole {
            0
        } else {
            (SETTLED..3 * SETTLED).find(is_quiet).unwrap_or(SETTLED)
        };
        let found = self
            .changes
            .iter()
            .filter(|change| change.index >= seam)
            .map(|change| v1::Change {
                at: self.points[change.index].at.clone(),
                before_ns: change.before_ns,
                after_ns: change.after_ns,
                drift: change.is_drift,
                commit_before: self.points[..change.index]
                    .last()
                    .and_then(|point| point.commit.clone()),
                commit_after: self.points[change.index].commit.clone(),
            });
        stored
            .iter()
            .filter(|change| index_of(change) < seam)
            .cloned()
            .chain(found)
            .collect()
    }
}
