//! `history` and `changes`, which print series. Their records are made one at a time, since there may be millions.

mod changes;
mod points;

use std::rc::Rc;

use serde::{Serialize, Serializer};
use warpfleet_model::{Axes, Method, SeriesIdentity, UtcTime};

pub use self::changes::changes;
pub use self::points::history;
use crate::output::{Column, Field};

pub const NO_SERIES: &str =
    "No series match. Scheduled runs, runs with --track and `warpfleet import` feed them.";

/// A record of a series: the fields that name the series, followed by those of one point or one change.
#[derive(Serialize)]
struct SeriesRecord<'a, T> {
    project: &'a str,
    benchmark: &'a str,
    axes: &'a Axes,
    target: &'a str,
    emulated: bool,
    method: &'a Method,
    #[serde(flatten)]
    entry: &'a T,
}

/// One point or one change, with its series.
struct Row<T> {
    /// All rows of a series share this.
    series: Rc<SeriesIdentity>,
    entry: T,
}

impl<T: Serialize> Serialize for Row<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let record = SeriesRecord {
            project: &self.series.project,
            benchmark: &self.series.benchmark,
            axes: &self.series.axes,
            target: &self.series.target,
            emulated: self.series.is_emulated(),
            method: &self.series.method,
            entry: &self.entry,
        };
        record.serialize(serializer)
    }
}

/// The method is shown only if the series have several, since otherwise it tells none of them apart.
fn series_columns<T>(method_count: usize) -> Vec<Column<Row<T>>> {
    let mut columns: Vec<Column<Row<T>>> = vec![
        Column::new("project", |row| Field::text(&row.series.project)),
        Column::new("benchmark", |row| Field::text(&row.series.benchmark)),
        Column::new("axes", |row| Field::text(&row.series.axes)),
        Column::new("target", |row| Field::text(&row.series.target)),
    ];
    if method_count > 1 {
        columns.push(Column::new("method", |row| Field::text(&row.series.method)));
    }
    columns
}

/// Writes a time without its fraction of a second if that is zero, as it is for most imported points.
fn serialize_short_time<S: Serializer>(time: &UtcTime, serializer: S) -> Result<S::Ok, S::Error> {
    let timestamp = time.timestamp();
    if timestamp.subsec_nanosecond() == 0 {
        serializer.collect_str(&timestamp)
    } else {
        time.serialize(serializer)
    }
}
