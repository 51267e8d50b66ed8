//! The series that each matrix had results in, and so is expected to have results in again.
//!
//! A `matrix` here names a schedule, or a matrix together with the options that narrow it.

use rusqlite::{Connection, named_params, params};
use warpfleet_model::{Axes, Run, RunId, SeriesId, Submission};

use crate::SqlResult;
use crate::series::{StoredSeries, read_series};
use crate::sql::{RowExt, Sql};

pub fn matrix_of_schedule(name: &str) -> String {
    format!("schedule {name}")
}

pub fn matrix_of_run(run: &Run, submission: &Submission) -> String {
    match &run.schedule {
        Some(name) => matrix_of_schedule(name),
        None => serde_json::json!([run.name, submission.targets, submission.axes]).to_string(),
    }
}

/// From now on the matrix is expected to have results in every series in which this run has.
pub fn add_run(connection: &Connection, run: &Run, matrix: &str) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "INSERT OR IGNORE INTO expected_series (project, matrix, series_id)
         SELECT ?, ?, series.id FROM results JOIN series ON series.id = series_id WHERE run_id = ?",
    )?;
    statement.execute(params![run.project, matrix, Sql(run.id)])?;
    Ok(())
}

/// The series that the matrix is expected to have results in, and in which this run has none.
pub fn absent_from(
    connection: &Connection,
    run: &Run,
    matrix: &str,
) -> SqlResult<Vec<StoredSeries>> {
    let mut statement = connection.prepare_cached(
        "SELECT series.* FROM expected_series JOIN series ON series.id = series_id
         WHERE expected_series.project = :project AND matrix = :matrix
           AND series_id NOT IN (SELECT series_id FROM results WHERE run_id = :run AND series_id NOT NULL)",
    )?;
    let values = named_params! { ":project": run.project, ":matrix": matrix, ":run": Sql(run.id) };
    statement.query_map(values, read_series)?.collect()
}

/// Whether the run has any benchmark that the matrix is expected to have.
pub fn shares_benchmark(connection: &Connection, run: &Run, matrix: &str) -> SqlResult<bool> {
    let mut statement = connection.prepare_cached(
        "SELECT 1 FROM expected_series JOIN series ON series.id = series_id
         WHERE expected_series.project = ? AND matrix = ?
           AND declared_as IN (SELECT name FROM run_benchmarks WHERE run_id = ?)",
    )?;
    statement.exists(params![run.project, matrix, Sql(run.id)])
}

pub fn remove(
    connection: &Connection,
    project: &str,
    matrix: &str,
    series: SeriesId,
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "DELETE FROM expected_series WHERE project = ? AND matrix = ? AND series_id = ?",
    )?;
    statement.execute(params![project, matrix, Sql(series)])?;
    Ok(())
}

/// Returns the series that the matrix was expected to have results in.
pub fn remove_matrix(
    connection: &Connection,
    project: &str,
    matrix: &str,
) -> SqlResult<Vec<SeriesId>> {
    let mut statement = connection.prepare(
        "DELETE FROM expected_series WHERE project = ? AND matrix = ? RETURNING series_id",
    )?;
    statement
        .query_map([project, matrix], |row| row.decode(0))?
        .collect()
}

/// Only a schedule is sure to run again. Any other matrix may have been run just once.
pub fn by_any_schedule(connection: &Connection, series: SeriesId) -> SqlResult<bool> {
    let mut statement = connection.prepare_cached(
        "SELECT 1 FROM expected_series WHERE series_id = ? AND matrix GLOB 'schedule *'",
    )?;
    statement.exists([Sql(series)])
}

pub fn by_any_matrix(connection: &Connection, series: SeriesId) -> SqlResult<bool> {
    let mut statement =
        connection.prepare_cached("SELECT 1 FROM expected_series WHERE series_id = ?")?;
    statement.exists([Sql(series)])
}

/// Which cell a result is of, and whether it has a time.
#[derive(Clone, Debug)]
pub struct ResultOutline {
    /// If a program gave no rows at all, this is the program's name.
    pub benchmark: String,
    /// The program of which the result is a row.
    pub program: Option<String>,
    pub axes: Axes,
    pub target: String,
    pub has_time: bool,
}

/// The run's results that have no time, or that are rows of programs.
pub fn failures_and_rows(connection: &Connection, run: RunId) -> SqlResult<Vec<ResultOutline>> {
    let mut statement = connection.prepare_cached(
        "SELECT benchmark, program, axes, name, status = 'ok' FROM results
         JOIN run_targets ON run_targets.run_id = results.run_id AND position = target_position
         WHERE results.run_id = ? AND (status != 'ok' OR program NOT NULL)",
    )?;
    let results = statement.query_map([Sql(run)], |row| {
        Ok(ResultOutline {
            benchmark: row.get(0)?,
            program: row.get(1)?,
            axes: row.decode(2)?,
            target: row.get(3)?,
            has_time: row.get(4)?,
        })
    })?;
    results.collect()
}
