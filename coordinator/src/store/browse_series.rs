//! What the dashboard reads of series. No query's cost may grow with the length of the history.

use rusqlite::{Connection, OptionalExtension, Result, params};
use warpfleet_matrix::axes_key;

use super::Json;
use super::results::ResultKey;
use super::series::{self, Axes, Identity, Series, SeriesId};

pub fn find(connection: &Connection, id: SeriesId) -> Result<Option<Series>> {
    connection
        .prepare_cached("SELECT * FROM visible_series WHERE id = ?")?
        .query_row([id], series::series)
        .optional()
}

/// Each project and benchmark, with its numbers of series and targets.
pub fn benchmarks(connection: &Connection) -> Result<Vec<(String, String, u32, u32)>> {
    let mut statement = connection.prepare_cached(
        "SELECT project, benchmark, count(*), count(DISTINCT target) FROM visible_series WHERE has_points GROUP BY 1, 2",
    )?;
    statement.query_map([], |row| row.try_into())?.collect()
}

pub fn of_benchmark(
    connection: &Connection,
    project: Option<&str>,
    benchmark: &str,
) -> Result<Vec<Series>> {
    let mut statement = connection.prepare_cached(
        "SELECT * FROM visible_series WHERE benchmark = ? AND project = coalesce(?, project) ORDER BY NOT has_points, id",
    )?;
    statement
        .query_map(params![benchmark, project], series::series)?
        .collect()
}

/// The same cell on other targets.
pub fn twins(connection: &Connection, own: &Series) -> Result<Vec<Series>> {
    let Identity {
        project,
        benchmark,
        axes,
        method,
        ..
    } = &own.identity;
    let mut statement = connection.prepare_cached(
        "SELECT * FROM visible_series
         WHERE (project, benchmark, axes_key) = (?, ?, ?) AND method = ? AND id != ? AND has_points ORDER BY +id",
    )?;
    statement
        .query_map(
            params![project, benchmark, axes_key(axes), method, own.id],
            series::series,
        )?
        .collect()
}

#[derive(Default)]
pub struct Entry {
    /// It has only its time of day, its time and its source.
    pub is_outline: bool,
    pub at: String,
    pub time_ns: f64,
    pub source: String,
    pub commit: Option<String>,
    pub is_disturbed: bool,
    /// `None` if it was imported.
    pub result: Option<ResultKey>,
    pub best: Option<Axes>,
    pub interval_ns: Option<f64>,
    pub driver: Option<String>,
}

/// The last `most` points from `since` on, oldest first.
pub fn entries(
    connection: &Connection,
    id: SeriesId,
    since: &str,
    most: u32,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    visit_entries(connection, id, since, most, |entry| {
        entries.push(entry);
        Ok::<_, rusqlite::Error>(())
    })?;
    entries.reverse();
    Ok(entries)
}

/// The same points one at a time, newest first.
pub fn visit_entries<E: From<rusqlite::Error>>(
    connection: &Connection,
    id: SeriesId,
    since: &str,
    most: u32,
    mut visit: impl FnMut(Entry) -> Result<(), E>,
) -> Result<(), E> {
    let mut statement = connection.prepare_cached(
        "SELECT at, points.time_ns, source, git_commit, disturbed, result_id NOT NULL, best, interval_ns,
                coalesce(environment ->> 'driver', labels ->> 'driver'), run_id, cell, row
         FROM visible_points AS points LEFT JOIN results ON results.id = result_id
         WHERE points.series_id = ? AND at >= ? ORDER BY at DESC, number DESC LIMIT ?",
    )?;
    let mut rows = statement.query_map(params![id, since, most], |row| {
        let (at, time_ns, source, commit, is_disturbed, has_result, best, interval_ns, driver) =
            row.try_into()?;
        let result = bool::then(has_result, || ResultKey::read(row)).transpose()?;
        let best = Option::map(best, |Json(best)| best);
        Ok(Entry {
            is_outline: false,
            at,
            time_ns,
            source,
            commit,
            is_disturbed,
            result,
            best,
            interval_ns,
            driver,
        })
    })?;
    rows.try_for_each(|entry| visit(entry?))
}

/// The same points, without a visit to each one's result.
pub fn outline(
    connection: &Connection,
    id: SeriesId,
    since: &str,
    most: u32,
) -> Result<Vec<Entry>> {
    let mut statement = connection.prepare_cached(
        "SELECT at, time_ns, source FROM visible_points
         WHERE series_id = ? AND at >= ? ORDER BY at DESC, number DESC LIMIT ?",
    )?;
    let rows = statement.query_map(params![id, since, most], |row| {
        row.try_into().map(|(at, time_ns, source)| Entry {
            is_outline: true,
            at,
            time_ns,
            source,
            ..Entry::default()
        })
    })?;
    let mut entries = rows.collect::<Result<Vec<_>>>()?;
    entries.reverse();
    Ok(entries)
}

pub struct Recent {
    pub series: Series,
    pub at: String,
    pub times_ns: [f64; 2],
    pub commit: Option<String>,
}

pub fn recent_changes(connection: &Connection, most: u32) -> Result<Vec<Recent>> {
    let mut statement = connection.prepare_cached(
        "SELECT * FROM changes CROSS JOIN series ON id = series_id ORDER BY at DESC LIMIT ?",
    )?;
    let rows = statement.query_map([most], |row| {
        let times_ns = [row.get("before_ns")?, row.get("after_ns")?];
        Ok(Recent {
            series: series::series(row)?,
            at: row.get("at")?,
            times_ns,
            commit: row.get("commit_after")?,
        })
    })?;
    rows.collect()
}

/// Newest first.
pub fn alerts_of(connection: &Connection, id: SeriesId, most: u32) -> Result<Vec<i64>> {
    let mut statement = connection.prepare_cached(
        "SELECT DISTINCT alert_id FROM alert_cells WHERE series_id = ? ORDER BY 1 DESC LIMIT ?",
    )?;
    statement
        .query_map(params![id, most], |row| row.get(0))?
        .collect()
}
