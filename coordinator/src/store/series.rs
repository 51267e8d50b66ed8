//! Series, and how results become their points.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde_json::{Map, Value};
use warpfleet_analysis::{noise_between_runs, noise_of_programs};
use warpfleet_matrix::{DEFAULT_THRESHOLD, axes_key};
use warpfleet_model::{Cache, EMULATED_PREFIX, HOST_PREFIX};
use warpfleet_proto::v1;

use super::tuning::{Contest, Entrant, Part};
use super::{Json, json};
use crate::scheduler::RunId;

pub type SeriesId = i64;
pub type Axes = Map<String, Value>;

const RESULTS_AT_ONCE: u32 = 2000;

#[derive(Clone, Debug)]
pub struct Identity {
    pub project: String,
    pub benchmark: String,
    pub axes: Axes,
    pub target: String,
    pub method: String,
}

#[derive(Clone, Debug)]
pub struct Series {
    pub id: SeriesId,
    pub identity: Identity,
    pub threshold: f64,
    pub level_since: String,
}

impl Series {
    pub fn is_emulated(&self) -> bool {
        self.identity.target.starts_with(EMULATED_PREFIX)
    }

    pub fn is_of_host(&self) -> bool {
        self.identity.target.starts_with(HOST_PREFIX)
    }

    /// The relative deviation between runs that is to be expected on its kind of target.
    pub fn usual_noise(&self, time_ns: f64) -> f64 {
        match self.identity.method.parse::<Cache>() {
            Ok(_) if !self.is_of_host() => noise_between_runs(time_ns),
            _ => noise_of_programs(time_ns, self.is_of_host()),
        }
    }
}

pub(super) fn series(row: &Row<'_>) -> Result<Series> {
    let identity = Identity {
        project: row.get("project")?,
        benchmark: row.get("benchmark")?,
        axes: json(row, "axes")?,
        target: row.get("target")?,
        method: row.get("method")?,
    };
    Ok(Series {
        id: row.get("id")?,
        identity,
        threshold: row.get("threshold")?,
        level_since: row.get("level_since")?,
    })
}

pub fn get(connection: &Connection, id: SeriesId) -> Result<Series> {
    connection
        .prepare_cached("SELECT * FROM series WHERE id = ?")?
        .query_row([id], series)
}

/// The columns that tell a series from all others.
pub(super) struct SeriesKey<'a> {
    pub project: &'a str,
    pub benchmark: &'a str,
    pub axes_key: &'a str,
    pub target: &'a str,
    pub method: &'a str,
}

impl Identity {
    fn key<'a>(&'a self, axes_key: &'a str) -> SeriesKey<'a> {
        let Self {
            project,
            benchmark,
            target,
            method,
            ..
        } = self;
        SeriesKey {
            project,
            benchmark,
            axes_key,
            target,
            method,
        }
    }
}

pub(super) fn find(connection: &Connection, key: &SeriesKey<'_>) -> Result<Option<SeriesId>> {
    connection
        .prepare_cached("SELECT id FROM series WHERE (project, benchmark, axes_key, target, method) = (?, ?, ?, ?, ?)")?
        .query_row([key.project, key.benchmark, key.axes_key, key.target, key.method], |row| row.get(0))
        .optional()
}

/// The new series counts as `only_imported` until a run's result joins it.
pub(super) fn add(
    connection: &Connection,
    key: &SeriesKey<'_>,
    axes_json: &str,
) -> Result<SeriesId> {
    connection
        .prepare_cached(
            "INSERT INTO series (project, benchmark, axes_key, target, method, axes, threshold, only_imported)
             VALUES (?, ?, ?, ?, ?, ?, ?, 1)",
        )?
        .insert(params![key.project, key.benchmark, key.axes_key, key.target, key.method, axes_json, DEFAULT_THRESHOLD])
}

/// Finds or adds the series of a run's result, and gives it the run's threshold and spelling of the axes.
fn join(connection: &Connection, identity: &Identity, threshold: f64) -> Result<SeriesId> {
    let axes_key = axes_key(&identity.axes);
    let key = identity.key(&axes_key);
    let axes_json = Value::Object(identity.axes.clone()).to_string();
    let id = match find(connection, &key)? {
        Some(id) => id,
        None => add(connection, &key, &axes_json)?,
    };
    connection
        .prepare_cached(
            "UPDATE series SET threshold = ?, axes = ?, only_imported = 0 WHERE id = ?",
        )?
        .execute(params![threshold, axes_json, id])?;
    Ok(id)
}

/// Gives the series that lack one of the benchmarks' `earlier_axes` its value, so that they go on.
pub fn adopt_earlier_axes(connection: &Connection, run: &v1::Run) -> Result<()> {
    let mut lacking = connection.prepare(
        "SELECT series.*, earlier_axes FROM run_benchmarks JOIN series ON project = ? AND benchmark = name
         WHERE run_id = ? AND EXISTS (SELECT 1 FROM json_each(earlier_axes) WHERE key NOT IN (SELECT key FROM json_each(axes)))",
    )?;
    let lacking = lacking.query_map(params![run.project, run.id], |row| {
        Ok((series(row)?, json(row, "earlier_axes")?))
    })?;
    for (
        Series {
            id, mut identity, ..
        },
        earlier,
    ) in lacking.collect::<Result<Vec<(_, Axes)>>>()?
    {
        earlier
            .into_iter()
            .for_each(|(axis, value)| _ = identity.axes.entry(axis).or_insert(value));
        match find(connection, &identity.key(&axes_key(&identity.axes)))? {
            Some(successor) => merge(connection, id, successor)?,
            None => drop(connection.execute(
                "UPDATE series SET axes = ?, axes_key = ? WHERE id = ?",
                params![Json(&identity.axes), axes_key(&identity.axes), id],
            )?),
        }
    }
    Ok(())
}

fn merge(connection: &Connection, from: SeriesId, into: SeriesId) -> Result<()> {
    for statement in [
        "UPDATE points SET series_id = ?2, number = number + (SELECT points FROM series WHERE id = ?2) WHERE series_id = ?1",
        "UPDATE series SET (unanalysed, points, only_imported, pending_import_id) = (
             SELECT 1, sum(points), min(only_imported), max(pending_import_id) FROM series WHERE id IN (?1, ?2))
         WHERE id = ?2",
        "UPDATE results SET series_id = ?2 WHERE id IN (SELECT result_id FROM points WHERE series_id = ?2
                                                       UNION SELECT result_id FROM alert_cells WHERE series_id = ?1)",
        "UPDATE alert_cells SET series_id = ?2 WHERE series_id = ?1",
        "UPDATE changes SET series_id = ?2 WHERE series_id = ?1",
    ] {
        connection.execute(statement, [from, into])?;
    }
    connection
        .execute("DELETE FROM series WHERE id = ?", [from])
        .map(drop)
}

/// Sets aside the numbers of `count` new points, and returns the first.
pub(super) fn take_numbers(connection: &Connection, id: SeriesId, count: usize) -> Result<i64> {
    // `RETURNING` would need a statement journal, whose cost grows with the transaction.
    let last: i64 = connection
        .prepare_cached("SELECT points FROM series WHERE id = ?")?
        .query_row([id], |row| row.get(0))?;
    connection
        .prepare_cached("UPDATE series SET points = ? WHERE id = ?")?
        .execute([last + count as i64, id])?;
    Ok(last + 1)
}

/// A cell and a row.
pub type Cursor = (u32, u32);

/// Gives some of the run's results their series, unless they have one. Returns where to go on, if any is left.
pub fn add_results(
    connection: &Connection,
    run: &v1::Run,
    contest: &Contest,
    first: Cursor,
) -> Result<Option<Cursor>> {
    let mut statement = connection.prepare_cached(
        "SELECT id, cell, row, benchmark, axes, method, target_position, run_targets.name, status,
                (SELECT threshold FROM run_benchmarks WHERE run_id = ?1 AND name = benchmark)
         FROM results JOIN run_targets ON run_targets.run_id = ?1 AND position = target_position
         WHERE results.run_id = ?1 AND (cell, row) >= (?2, ?3) AND series_id IS NULL ORDER BY cell, row LIMIT ?4",
    )?;
    let rows = statement.query_map(params![run.id, first.0, first.1, RESULTS_AT_ONCE], |row| {
        let (
            id,
            cell,
            number,
            benchmark,
            Json(axes),
            method,
            target_position,
            target,
            status,
            threshold,
        ) = row.try_into()?;
        Ok((
            (cell, number),
            Entrant {
                id,
                benchmark,
                axes,
                method,
                target_position,
            },
            target,
            status,
            threshold,
        ))
    })?;
    let rows = rows.collect::<Result<Vec<(Cursor, _, _, String, f64)>>>()?;
    let next = rows.last().map(|((cell, row), ..)| (*cell, row + 1));
    for (_, entrant, target, status, threshold) in rows {
        let (axes, tuned) = match contest.part_of(&entrant, &status) {
            Part::Stands([axes, tuned]) => (axes, Some(tuned).filter(|_| status == "ok")),
            Part::RunnerUp(axes) => (axes, None),
            Part::Nothing => continue,
        };
        let Entrant {
            id: result,
            benchmark,
            method,
            ..
        } = entrant;
        let identity = Identity {
            project: run.project.clone(),
            benchmark,
            axes,
            target,
            method,
        };
        let id = join(connection, &identity, threshold)?;
        let best = tuned.as_ref().filter(|tuned| !tuned.is_empty());
        let mut update =
            connection.prepare_cached("UPDATE results SET series_id = ?, best = ? WHERE id = ?")?;
        update.execute(params![id, best.map(Json), result])?;
        if tuned.is_some() {
            add_point(
                connection,
                id,
                result,
                run.revision
                    .as_ref()
                    .map(|revision| revision.commit.as_str()),
            )?;
        }
    }
    Ok(next)
}

fn add_point(
    connection: &Connection,
    id: SeriesId,
    result: i64,
    commit: Option<&str>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO points (series_id, at, number, time_ns, source, gpu_alert, disturbed, git_commit, result_id)
         SELECT ?1, ended_at, ?2, time_ns, made_by,
                (SELECT max(alert_id) FROM alert_cells WHERE series_id = ?1 AND source = made_by AND of_card AND NOT recovered),
                disturbance IS NOT NULL, coalesce(environment ->> 'commit', ?3), ?4
         FROM (SELECT ended_at, time_ns, disturbance, environment,
                      coalesce(environment ->> 'uuid',
                               concat_ws('/', environment ->> 'model_version', environment ->> 'profile_hash')) AS made_by
               FROM results WHERE id = ?4)",
    )?;
    statement
        .execute(params![
            id,
            take_numbers(connection, id, 1)?,
            commit,
            result
        ])
        .map(drop)
}

/// The series of the run's results, in the order of their cells.
pub fn of_run(connection: &Connection, run: RunId) -> Result<Vec<(SeriesId, Vec<i64>)>> {
    let mut statement = connection.prepare(
        "SELECT series_id, json_group_array(results.id) AS results FROM results JOIN series ON series.id = series_id
         WHERE run_id = ? GROUP BY series_id ORDER BY min(cell)",
    )?;
    statement
        .query_map([run], |row| Ok((row.get(0)?, json(row, "results")?)))?
        .collect()
}

pub fn begin_level(connection: &Connection, id: SeriesId, at: &str) -> Result<()> {
    connection
        .prepare_cached("UPDATE series SET level_since = ? WHERE id = ?")?
        .execute(params![at, id])
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_s_own_timing_is_trusted_less_than_a_kernel_s() {
        let percent = |(target, method): (&str, &str)| {
            let (project, benchmark, axes) = Default::default();
            let identity = Identity {
                project,
                benchmark,
                axes,
                target: target.into(),
                method: method.into(),
            };
            let series = Series {
                id: 1,
                identity,
                threshold: DEFAULT_THRESHOLD,
                level_since: String::new(),
            };
            format!("{:.1}", 100.0 * series.usual_noise(1e9))
        };
        assert_eq!(
            [("gpu:a", "warm"), ("gpu:a", "nvbench"), ("host:a", "cold")].map(percent),
            ["0.3", "0.6", "6.0"]
        );
    }
}
