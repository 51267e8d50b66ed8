//! Series, and how a run's results join them.

use rusqlite::{Connection, OptionalExtension, Row, named_params, params};
use warpfleet_model::{
    Axes, AxesKey, DEFAULT_THRESHOLD, ResultId, Run, RunId, SeriesId, SeriesIdentity,
};

use super::merge::change_axes;
use crate::SqlResult;
use crate::sql::{RowExt, Sql};

#[derive(Clone, Debug)]
pub struct StoredSeries {
    pub id: SeriesId,
    pub identity: SeriesIdentity,
    /// The smallest relative change in time that is worth reporting, such as 0.02 for 2%.
    pub threshold: f64,
    /// The name in the benchmark's file, which for a program's row is the program's name. A series that has
    /// only imported points has none.
    pub declared_as: Option<String>,
    /// The last run that counted for the series, whether it gave a time, failed or lacked the series.
    pub last_run: Option<RunId>,
}

pub(crate) fn read_series(row: &Row<'_>) -> SqlResult<StoredSeries> {
    Ok(StoredSeries {
        id: row.decode("id")?,
        identity: SeriesIdentity {
            project: row.get("project")?,
            benchmark: row.get("benchmark")?,
            axes: row.decode("axes")?,
            target: row.get("target")?,
            method: row.decode("method")?,
        },
        threshold: row.get("threshold")?,
        declared_as: row.get("declared_as")?,
        last_run: row.decode("last_run")?,
    })
}

/// Fails if there is no such series.
pub fn get(connection: &Connection, id: SeriesId) -> SqlResult<StoredSeries> {
    let mut statement = connection.prepare_cached("SELECT * FROM series WHERE id = ?")?;
    statement.query_row([Sql(id)], read_series)
}

/// The columns that tell a series from all others.
pub(crate) struct SeriesKey<'a> {
    pub project: &'a str,
    pub benchmark: &'a str,
    pub axes_key: &'a str,
    pub target: &'a str,
    pub method: &'a str,
}

impl<'a> SeriesKey<'a> {
    pub fn new(identity: &'a SeriesIdentity, axes_key: &'a AxesKey) -> Self {
        Self {
            project: &identity.project,
            benchmark: &identity.benchmark,
            axes_key: axes_key.as_str(),
            target: &identity.target,
            method: identity.method.name(),
        }
    }
}

pub(crate) fn find(connection: &Connection, key: &SeriesKey<'_>) -> SqlResult<Option<SeriesId>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM series
         WHERE (project, benchmark, axes_key, target, method) = (?, ?, ?, ?, ?)",
    )?;
    let values = [
        key.project,
        key.benchmark,
        key.axes_key,
        key.target,
        key.method,
    ];
    statement.query_row(values, |row| row.decode(0)).optional()
}

/// A new series is marked `only_imported`, which hides it while it has no visible points. `assign`
/// clears the mark when a run's result joins the series.
pub(crate) fn find_or_add(
    connection: &Connection,
    key: &SeriesKey<'_>,
    axes_json: &str,
) -> SqlResult<SeriesId> {
    if let Some(id) = find(connection, key)? {
        return Ok(id);
    }

    let mut statement = connection.prepare_cached(
        "INSERT INTO series
             (project, benchmark, axes_key, target, method, axes, threshold, only_imported)
         VALUES (:project, :benchmark, :axes_key, :target, :method, :axes, :threshold, 1)",
    )?;
    let rowid = statement.insert(named_params! {
        ":project": key.project,
        ":benchmark": key.benchmark,
        ":axes_key": key.axes_key,
        ":target": key.target,
        ":method": key.method,
        ":axes": axes_json,
        ":threshold": DEFAULT_THRESHOLD,
    })?;
    Ok(SeriesId(rowid))
}

/// A run's result, and the series that it belongs to.
pub struct Assignment<'a> {
    pub run: RunId,
    pub result: ResultId,
    pub identity: &'a SeriesIdentity,
    pub declared_as: &'a str,
    pub threshold: f64,
    /// The values of the result's tuning axes if the result is the fastest configuration, and so represents the
    /// series.
    pub best: Option<&'a Axes>,
}

/// Puts a result into its series, which is added if it is new. The series takes over the threshold, and the
/// identity's spelling of the axes.
pub fn assign(connection: &Connection, assignment: &Assignment<'_>) -> SqlResult<SeriesId> {
    let identity = assignment.identity;
    let axes_key = identity.axes.key();
    let axes_json = identity.axes.to_json();
    let id = find_or_add(connection, &SeriesKey::new(identity, &axes_key), &axes_json)?;

    let mut update_series = connection.prepare_cached(
        "UPDATE series SET threshold = :threshold, axes = :axes, declared_as = :declared_as,
                           last_run = :run, only_imported = 0
         WHERE id = :id",
    )?;
    update_series.execute(named_params! {
        ":threshold": assignment.threshold,
        ":axes": axes_json,
        ":declared_as": assignment.declared_as,
        ":run": Sql(assignment.run),
        ":id": Sql(id),
    })?;

    let best = assignment.best.filter(|best| !best.is_empty());
    let mut update_result =
        connection.prepare_cached("UPDATE results SET series_id = ?, best = ? WHERE id = ?")?;
    update_result.execute(params![Sql(id), Sql(best), Sql(assignment.result)])?;
    Ok(id)
}

/// The `last_run` of the series with this identity, if there is such a series.
pub fn last_run(connection: &Connection, identity: &SeriesIdentity) -> SqlResult<Option<RunId>> {
    let axes_key = identity.axes.key();
    let Some(id) = find(connection, &SeriesKey::new(identity, &axes_key))? else {
        return Ok(None);
    };
    let mut statement = connection.prepare_cached("SELECT last_run FROM series WHERE id = ?")?;
    statement.query_row([Sql(id)], |row| row.decode(0))
}

/// The last run, other than `run`, that counted for any series of a benchmark on a target.
pub fn last_run_of_benchmark(
    connection: &Connection,
    run: &Run,
    declared_as: &str,
    target: &str,
) -> SqlResult<Option<RunId>> {
    let mut statement = connection.prepare_cached(
        "SELECT max(last_run) FROM series
         WHERE project = ? AND declared_as = ? AND target = ? AND last_run != ?",
    )?;
    let values = params![run.project, declared_as, target, Sql(run.id)];
    statement.query_row(values, |row| row.decode(0))
}

pub fn set_last_run(connection: &Connection, id: SeriesId, run: RunId) -> SqlResult<()> {
    let mut statement = connection.prepare_cached("UPDATE series SET last_run = ? WHERE id = ?")?;
    statement.execute((Sql(run), Sql(id)))?;
    Ok(())
}

/// Reserves consecutive numbers for `count` new points, and returns the first.
pub(crate) fn reserve_point_numbers(
    connection: &Connection,
    id: SeriesId,
    count: usize,
) -> SqlResult<i64> {
    // `RETURNING` would need a statement journal, whose cost grows with the transaction.
    let mut select = connection.prepare_cached("SELECT points FROM series WHERE id = ?")?;
    let last: i64 = select.query_row([Sql(id)], |row| row.get(0))?;

    let mut update = connection.prepare_cached("UPDATE series SET points = ? WHERE id = ?")?;
    update.execute(params![last + count as i64, Sql(id)])?;
    Ok(last + 1)
}

/// When a benchmark gains an axis, its `earlier_axes` say which value that axis had until then.
/// This adds those values to the existing series of the run's benchmarks, so that their history
/// continues.
pub fn adopt_earlier_axes(connection: &Connection, run: &Run) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "SELECT series.*, earlier_axes
         FROM run_benchmarks JOIN series ON project = ? AND benchmark = name
         WHERE run_id = ? AND EXISTS (
             SELECT 1 FROM json_each(earlier_axes)
             WHERE key NOT IN (SELECT key FROM json_each(axes)))",
    )?;
    let rows = statement.query_map(params![run.project, Sql(run.id)], |row| {
        let mut series = read_series(row)?;
        series.identity.axes.fill_in(&row.decode("earlier_axes")?);
        Ok(series)
    })?;
    let filled_in: Vec<StoredSeries> = rows.collect::<SqlResult<_>>()?;

    for series in filled_in {
        change_axes(connection, series.id, &series.identity)?;
    }
    Ok(())
}

/// The results that one run has in one series.
#[derive(Clone, Debug)]
pub struct SeriesResults {
    pub series: SeriesId,
    pub results: Vec<ResultId>,
}

/// The series of the run's results, in the order of their cells.
pub fn of_run(connection: &Connection, run: RunId) -> SqlResult<Vec<SeriesResults>> {
    let mut statement = connection.prepare_cached(
        "SELECT series_id, json_group_array(results.id) AS results
         FROM results JOIN series ON series.id = series_id
         WHERE run_id = ? GROUP BY series_id ORDER BY min(cell)",
    )?;
    let series = statement.query_map([Sql(run)], |row| {
        let results: Vec<i64> = row.json("results")?;
        Ok(SeriesResults {
            series: row.decode("series_id")?,
            results: results.into_iter().map(ResultId).collect(),
        })
    })?;
    series.collect()
}
