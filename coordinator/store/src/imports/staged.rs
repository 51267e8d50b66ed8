//! An import in memory. Each distinct text is held once, so that a point takes a few dozen bytes.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use warpfleet_model::{Axes, Method, UtcTime};

use crate::SqlResult;
use crate::series::SeriesKey;
use crate::sql::cannot_bind;

pub struct ImportedPoint {
    pub project: String,
    pub benchmark: String,
    /// The axes stay text here, so that each distinct text is parsed only once.
    pub axes_json: String,
    pub target: String,
    pub method: Method,
    pub date: Date,
    pub time_ns: f64,
    pub source: String,
    pub is_disturbed: bool,
    pub commit: Option<String>,
    pub labels: BTreeMap<String, String>,
}

pub enum Date {
    At(UtcTime),
    /// The point has no date of its own. It gets the time at which the file with this hash was
    /// first imported.
    OfFile(Vec<u8>),
}

#[derive(Debug, thiserror::Error)]
#[error("its axes are not a JSON object")]
pub struct BadAxes;

/// A timestamp in milliseconds since 1970, which takes half the memory of a `UtcTime`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Milliseconds(i64);

impl From<UtcTime> for Milliseconds {
    fn from(time: UtcTime) -> Self {
        Self(time.timestamp().as_millisecond())
    }
}

impl Milliseconds {
    pub fn to_time(self) -> SqlResult<UtcTime> {
        let timestamp = Timestamp::from_millisecond(self.0).map_err(cannot_bind)?;
        Ok(timestamp.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TextId(u32);

/// Interns texts.
#[derive(Default)]
pub(super) struct Texts(IndexSet<Box<str>>);

impl Texts {
    fn add(&mut self, text: &str) -> TextId {
        if let Some(id) = self.find(text) {
            return id;
        }
        let (index, _) = self.0.insert_full(text.into());
        TextId(index as u32)
    }

    pub fn find(&self, text: &str) -> Option<TextId> {
        self.0.get_index_of(text).map(|index| TextId(index as u32))
    }

    pub fn get(&self, TextId(index): TextId) -> &str {
        &self.0[index as usize]
    }
}

#[derive(PartialEq, Eq, Hash)]
struct StagedKey {
    project: TextId,
    benchmark: TextId,
    axes_key: TextId,
    target: TextId,
    method: TextId,
}

#[derive(Clone, Copy)]
struct StagedAxes {
    key: TextId,
    json: TextId,
}

#[derive(Clone, Copy)]
pub(super) struct StagedPoint {
    /// An index into `StagedImport::series`.
    pub series: u32,
    /// A point of an undated file gets its date when the `Plan` is made.
    pub at: Milliseconds,
    /// An index into `StagedImport::undated_files`.
    pub undated_file: Option<u32>,
    pub time_ns: f64,
    pub source: TextId,
    pub is_disturbed: bool,
    pub commit: Option<TextId>,
    pub labels_json: Option<TextId>,
}

/// Splits points that are sorted by series into the points of each series.
pub(super) fn by_series(points: &[StagedPoint]) -> impl Iterator<Item = &[StagedPoint]> {
    points.chunk_by(|first, second| first.series == second.series)
}

/// What it takes to find a point's series in the database, or to add it there.
pub(super) struct StagedSeries<'a> {
    pub key: SeriesKey<'a>,
    pub axes_json: &'a str,
}

#[derive(Default)]
pub struct StagedImport {
    /// The author and the file's name are only for the list of imports.
    pub author: Option<String>,
    pub file: Option<String>,
    pub(super) texts: Texts,
    /// The parsed axes, by the JSON in which they arrived.
    axes: HashMap<TextId, StagedAxes>,
    /// The JSON of each series' axes. The series are in order of first appearance.
    series: IndexMap<StagedKey, TextId>,
    /// The hashes of the files whose points have no dates.
    pub(super) undated_files: IndexSet<Vec<u8>>,
    pub(super) points: Vec<StagedPoint>,
}

impl StagedImport {
    pub fn point_count(&self) -> usize {
        self.points.len()
    }

    pub fn push(&mut self, point: ImportedPoint) -> Result<(), BadAxes> {
        let mut staged = StagedPoint {
            series: self.add_series(&point)?,
            at: Milliseconds::default(),
            undated_file: None,
            time_ns: point.time_ns,
            source: self.texts.add(&point.source),
            is_disturbed: point.is_disturbed,
            commit: point.commit.map(|commit| self.texts.add(&commit)),
            labels_json: self.add_labels(&point.labels),
        };
        match point.date {
            Date::At(time) => staged.at = time.into(),
            Date::OfFile(hash) => {
                let (index, _) = self.undated_files.insert_full(hash);
                staged.undated_file = Some(index as u32);
            }
        }
        self.points.push(staged);
        Ok(())
    }

    /// Returns the index of the point's series.
    fn add_series(&mut self, point: &ImportedPoint) -> Result<u32, BadAxes> {
        let axes = self.add_axes(&point.axes_json)?;
        let entry = self.series.entry(StagedKey {
            project: self.texts.add(&point.project),
            benchmark: self.texts.add(&point.benchmark),
            axes_key: axes.key,
            target: self.texts.add(&point.target),
            method: self.texts.add(point.method.name()),
        });
        let index = entry.index();
        entry.or_insert(axes.json);
        Ok(index as u32)
    }

    fn add_axes(&mut self, json: &str) -> Result<StagedAxes, BadAxes> {
        let arrived = self.texts.add(json);
        if let Some(&known) = self.axes.get(&arrived) {
            return Ok(known);
        }

        let parsed = Axes::from_json(json).map_err(|_| BadAxes)?;
        let axes = StagedAxes {
            key: self.texts.add(parsed.key().as_str()),
            json: self.texts.add(&parsed.to_json()),
        };
        self.axes.insert(arrived, axes);
        Ok(axes)
    }

    fn add_labels(&mut self, labels: &BTreeMap<String, String>) -> Option<TextId> {
        if labels.is_empty() {
            return None;
        }
        // A map of texts always serializes.
        let json = serde_json::to_string(labels).ok()?;
        Some(self.texts.add(&json))
    }

    pub(super) fn series_of(&self, point: &StagedPoint) -> StagedSeries<'_> {
        let entry = self.series.get_index(point.series as usize);
        let (key, &axes_json) = entry.expect("`push` adds a point's series before the point");
        StagedSeries {
            key: SeriesKey {
                project: self.texts.get(key.project),
                benchmark: self.texts.get(key.benchmark),
                axes_key: self.texts.get(key.axes_key),
                target: self.texts.get(key.target),
                method: self.texts.get(key.method),
            },
            axes_json: self.texts.get(axes_json),
        }
    }
}
