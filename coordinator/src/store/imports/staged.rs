//! An import in memory. Each distinct text is held once, so that a point takes a few dozen bytes.

use std::collections::{BTreeMap, HashMap};

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde_json::Value;
use warpfleet_matrix::axes_key;

use crate::store::series::{Axes, SeriesKey};

pub struct ImportedPoint {
    pub project: String,
    pub benchmark: String,
    pub axes_json: String,
    pub target: String,
    pub method: String,
    pub date: Date,
    pub time_ns: f64,
    pub source: String,
    pub is_disturbed: bool,
    pub commit: Option<String>,
    pub labels: BTreeMap<String, String>,
}

pub enum Date {
    At(Timestamp),
    /// When the file with this hash was first imported.
    OfFile(Vec<u8>),
}

#[derive(Debug, thiserror::Error)]
#[error("its axes are not a JSON object")]
pub struct BadAxes;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TextId(u32);

#[derive(Default)]
pub(super) struct Texts(IndexSet<Box<str>>);

impl Texts {
    fn add(&mut self, text: &str) -> TextId {
        self.find(text)
            .unwrap_or_else(|| TextId(self.0.insert_full(text.into()).0 as u32))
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
    /// For `StagedImport::series`.
    pub series: u32,
    /// Since 1970. A point of an undated file gets it once the database has been asked.
    pub at_ms: i64,
    /// An index into `StagedImport::undated_files`.
    pub undated_file: Option<u32>,
    pub time_ns: f64,
    pub source: TextId,
    pub is_disturbed: bool,
    pub commit: Option<TextId>,
    pub labels_json: Option<TextId>,
}

#[derive(Default)]
pub struct StagedImport {
    pub(super) texts: Texts,
    /// By the JSON that arrived, which is thus parsed only once.
    axes: HashMap<TextId, StagedAxes>,
    /// In order of first appearance, each with the JSON of its axes.
    series: IndexMap<StagedKey, TextId>,
    pub(super) undated_files: IndexSet<Vec<u8>>,
    pub(super) points: Vec<StagedPoint>,
}

/// Rounds down, as the text of a time in the database does.
pub(super) fn milliseconds(time: Timestamp) -> i64 {
    time.as_second() * 1000 + i64::from(time.subsec_nanosecond().div_euclid(1_000_000))
}

impl StagedImport {
    pub fn point_count(&self) -> usize {
        self.points.len()
    }

    pub fn push(&mut self, point: ImportedPoint) -> Result<(), BadAxes> {
        let axes = self.add_axes(&point.axes_json)?;
        let key = StagedKey {
            project: self.texts.add(&point.project),
            benchmark: self.texts.add(&point.benchmark),
            axes_key: axes.key,
            target: self.texts.add(&point.target),
            method: self.texts.add(&point.method),
        };
        let entry = self.series.entry(key);
        let series = entry.index() as u32;
        entry.or_insert(axes.json);
        let (at_ms, undated_file) = match point.date {
            Date::At(time) => (milliseconds(time), None),
            Date::OfFile(hash) => (0, Some(self.undated_files.insert_full(hash).0 as u32)),
        };
        let labels = (!point.labels.is_empty()).then(|| Value::from_iter(point.labels));
        self.points.push(StagedPoint {
            series,
            at_ms,
            undated_file,
            time_ns: point.time_ns,
            source: self.texts.add(&point.source),
            is_disturbed: point.is_disturbed,
            commit: point.commit.map(|commit| self.texts.add(&commit)),
            labels_json: labels.map(|labels| self.texts.add(&labels.to_string())),
        });
        Ok(())
    }

    fn add_axes(&mut self, json: &str) -> Result<StagedAxes, BadAxes> {
        let arrived = self.texts.add(json);
        if let Some(&known) = self.axes.get(&arrived) {
            return Ok(known);
        }
        let parsed: Axes = serde_json::from_str(json).map_err(|_| BadAxes)?;
        let axes = StagedAxes {
            key: self.texts.add(&axes_key(&parsed)),
            json: self.texts.add(&Value::Object(parsed).to_string()),
        };
        self.axes.insert(arrived, axes);
        Ok(axes)
    }

    /// The key of the point's series, and the JSON of its axes.
    pub(super) fn series(&self, point: &StagedPoint) -> (SeriesKey<'_>, &str) {
        let entry = &self.series.as_slice().get_index(point.series as usize);
        let (key, &axes_json) = entry.expect("`push` adds a point's series before the point");
        let key = SeriesKey {
            project: self.texts.get(key.project),
            benchmark: self.texts.get(key.benchmark),
            axes_key: self.texts.get(key.axes_key),
            target: self.texts.get(key.target),
            method: self.texts.get(key.method),
        };
        (key, self.texts.get(axes_json))
    }
}
