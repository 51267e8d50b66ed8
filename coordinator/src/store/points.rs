//! Reads a series' points for the analysis.

use indexmap::IndexSet;
use rusqlite::{Connection, Result, params};
use warpfleet_analysis::Change;
use warpfleet_proto::v1;

use super::series::SeriesId;

#[derive(Clone, Debug)]
pub struct Point {
    pub at: String,
    pub time_ns: f64,
    pub source: String,
    pub gpu_alert: Option<i64>,
    pub is_disturbed: bool,
    pub commit: Option<String>,
    /// `None` if it was imported.
    pub result: Option<i64>,
}

/// The last `most`, oldest first.
pub fn latest(connection: &Connection, id: SeriesId, most: u32) -> Result<Vec<Point>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, time_ns, source, gpu_alert, disturbed, git_commit, result_id FROM visible_points
         WHERE series_id = ? ORDER BY at DESC, number DESC LIMIT ?",
    )?;
    let rows = statement.query_map(params![id, most], |row| {
        let (at, time_ns, source, gpu_alert, is_disturbed, commit, result) = row.try_into()?;
        Ok(Point {
            at,
            time_ns,
            source,
            gpu_alert,
            is_disturbed,
            commit,
            result,
        })
    })?;
    let mut points = rows.collect::<Result<Vec<_>>>()?;
    points.reverse();
    Ok(points)
}

/// From `since` on, the card's results in the series count as those of the card with `alert`.
pub fn set_gpu_alert(
    connection: &Connection,
    id: SeriesId,
    source: &str,
    since: &str,
    alert: Option<i64>,
) -> Result<()> {
    connection
        .prepare_cached(
            "UPDATE points SET gpu_alert = ? WHERE series_id = ? AND at >= ? AND source = ?",
        )?
        .execute(params![alert, id, since, source])
        .map(drop)
}

/// What the analysis needs of a point.
pub struct Reading {
    pub time_ns: f64,
    pub is_disturbed: bool,
    /// See `SourceNumbers`.
    pub source: u32,
}

/// Numbers a series' sources in order of first appearance. A card under an alert counts as another card.
#[derive(Default)]
pub struct SourceNumbers(IndexSet<(String, Option<i64>)>);

impl SourceNumbers {
    pub fn of(&mut self, source: &str, gpu_alert: Option<i64>) -> u32 {
        self.0.insert_full((source.into(), gpu_alert)).0 as u32
    }
}

/// All of a series, oldest first.
pub fn readings(connection: &Connection, id: SeriesId) -> Result<Vec<Reading>> {
    let mut statement = connection.prepare_cached(
        "SELECT time_ns, disturbed, source, gpu_alert FROM visible_points WHERE series_id = ? ORDER BY at, number",
    )?;
    let mut sources = SourceNumbers::default();
    let rows = statement.query_map([id], |row| {
        let source = sources.of(row.get_ref(2)?.as_str()?, row.get(3)?);
        Ok(Reading {
            time_ns: row.get(0)?,
            is_disturbed: row.get(1)?,
            source,
        })
    })?;
    rows.collect()
}

/// Gives dates and commits to the changes that were found in a series' `readings`.
pub fn date_changes(
    connection: &Connection,
    id: SeriesId,
    changes: &[Change],
) -> Result<Vec<v1::Change>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, git_commit FROM visible_points WHERE series_id = ? ORDER BY at, number",
    )?;
    let mut rows = statement.query([id])?;
    let mut dated = Vec::with_capacity(changes.len());
    let mut commit_before = None;
    for index in 0.. {
        let Some(change) = changes.get(dated.len()) else {
            break;
        };
        let Some(row) = rows.next()? else { break };
        if index == change.index {
            dated.push(v1::Change {
                at: row.get(0)?,
                before_ns: change.before_ns,
                after_ns: change.after_ns,
                drift: change.is_drift,
                commit_before: commit_before.take(),
                commit_after: row.get(1)?,
            });
        }
        if changes
            .get(dated.len())
            .is_some_and(|next| next.index == index + 1)
        {
            commit_before = row.get(1)?;
        }
    }
    Ok(dated)
}
