//! Reads a series' points, and keeps the changes that were found in them.

use rusqlite::{Connection, Result, params};
use warpfleet_proto::v1;

use super::Json;
use super::series::{self, Series, SeriesId};

const PAGE_POINTS: u32 = 1000;
const PAGE_SERIES: usize = 1000;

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
        "SELECT at, time_ns, source, gpu_alert, disturbed, git_commit, result_id FROM points
         WHERE series_id = ? ORDER BY at DESC, number DESC LIMIT ?",
    )?;
    let rows = statement.query_map(params![id, most], |row| {
        let (at, time_ns, source, gpu_alert, is_disturbed, commit, result) = row.try_into()?;
        Ok(Point { at, time_ns, source, gpu_alert, is_disturbed, commit, result })
    })?;
    let mut points = rows.collect::<Result<Vec<_>>>()?;
    points.reverse();
    Ok(points)
}

pub fn page(connection: &Connection, id: SeriesId, skipped: u32) -> Result<Vec<v1::Point>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, points.time_ns, source, git_commit, run_id, disturbed, labels, gpu_alert, coalesce(best, '')
         FROM points LEFT JOIN results ON id = result_id WHERE points.series_id = ? ORDER BY at, number LIMIT ? OFFSET ?",
    )?;
    let rows = statement.query_map(params![id, PAGE_POINTS, skipped], |row| {
        let (at, time_ns, source, commit, run, disturbed, labels, card_alert, best_json) = row.try_into()?;
        let labels = Option::map(labels, |Json(labels)| labels).unwrap_or_default();
        Ok(v1::Point { at, time_ns, source, commit, run, disturbed, labels, card_alert, best_json })
    })?;
    rows.collect()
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
        .prepare_cached("UPDATE points SET gpu_alert = ? WHERE series_id = ? AND at >= ? AND source = ?")?
        .execute(params![alert, id, since, source])
        .map(drop)
}

/// Oldest first.
pub fn changes(connection: &Connection, id: SeriesId) -> Result<Vec<v1::Change>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, before_ns, after_ns, drift, commit_before, commit_after FROM changes
         WHERE series_id = ? ORDER BY at, rowid",
    )?;
    let rows = statement.query_map([id], |row| {
        let (at, before_ns, after_ns, drift, commit_before, commit_after) = row.try_into()?;
        Ok(v1::Change { at, before_ns, after_ns, drift, commit_before, commit_after })
    })?;
    rows.collect()
}

pub fn replace_changes(connection: &Connection, id: SeriesId, changes: &[v1::Change]) -> Result<()> {
    connection.prepare_cached("DELETE FROM changes WHERE series_id = ?")?.execute([id])?;
    let mut insert = connection.prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    changes.iter().try_for_each(|v1::Change { at, before_ns, after_ns, drift, commit_before, commit_after }| {
        insert.execute(params![id, at, before_ns, after_ns, drift, commit_before, commit_after]).map(drop)
    })
}

/// The series that have points, each with its changes.
pub fn page_of_series(
    connection: &Connection,
    request: &v1::ListSeriesRequest,
    is_wanted: impl Fn(&Series) -> bool,
) -> Result<v1::ListSeriesResponse> {
    let mut statement = connection.prepare_cached(
        "SELECT * FROM series WHERE id >= ?1 AND points > 0 AND +project = coalesce(?2, project)
           AND (NOT ?3 OR EXISTS (SELECT 1 FROM changes WHERE series_id = series.id)) ORDER BY id",
    )?;
    let mut page = v1::ListSeriesResponse::default();
    let values = params![request.first_series, request.project, request.only_with_changes];
    for found in statement.query_map(values, series::series)? {
        let found = found?;
        if page.series.len() == PAGE_SERIES {
            page.next_series = Some(found.id);
            break;
        }
        if is_wanted(&found) {
            let series::Identity { project, benchmark, axes, target, method } = found.identity;
            let (axes_json, changes) = (serde_json::Value::from(axes).to_string(), changes(connection, found.id)?);
            page.series.push(v1::Series { id: found.id, project, benchmark, axes_json, target, method, changes });
        }
    }
    Ok(page)
}
