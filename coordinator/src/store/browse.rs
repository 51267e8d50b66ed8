//! What the dashboard reads of runs. Only counting them and paging through them may cost more as they grow in number.

use std::collections::HashMap;
use std::ops::Range;

use indexmap::IndexMap;
use rusqlite::{Connection, OptionalExtension, Result, params};
use warpfleet_proto::v1;

use super::results::ResultKey;
use super::runs::{self, SELECT_RUNS};
use super::series::{Axes, SeriesId};
use super::{Json, json, results};
use crate::scheduler::RunId;

const MOST_RUNS_A_NIGHT: u32 = 200;

/// The newest tracked run of each matrix, of those within a day of the very newest. Oldest first.
pub fn last_night(connection: &Connection) -> Result<Vec<v1::Run>> {
    let mut statement = connection.prepare_cached(&format!(
        "{SELECT_RUNS} WHERE tracked ORDER BY id DESC LIMIT ?"
    ))?;
    let (mut night, time) = (Vec::<v1::Run>::new(), |run: &v1::Run| {
        run.submitted_at
            .parse::<jiff::Timestamp>()
            .unwrap_or_default()
    });
    for run in statement.query_map([MOST_RUNS_A_NIGHT], runs::run)? {
        let run = run?;
        if night
            .first()
            .is_some_and(|newest| time(newest).duration_since(time(&run)).as_hours() >= 24)
        {
            break;
        }
        if !night.iter().any(|newer| {
            (&newer.project, &newer.name, &newer.schedule)
                == (&run.project, &run.name, &run.schedule)
        }) {
            night.push(run);
        }
    }
    night.reverse();
    Ok(night)
}

pub fn run_count(connection: &Connection) -> Result<usize> {
    connection
        .query_row("SELECT count(*) FROM runs", [], |row| row.get::<_, u32>(0))
        .map(|count| count as usize)
}

/// Newest first.
pub fn runs_at(connection: &Connection, rows: Range<usize>) -> Result<Vec<v1::Run>> {
    let query = format!("{SELECT_RUNS} ORDER BY id DESC LIMIT ? OFFSET ?");
    connection
        .prepare_cached(&query)?
        .query_map([rows.len() as i64, rows.start as i64], runs::run)?
        .collect()
}

/// The last earlier run of the same matrix that was completed.
pub fn run_before(connection: &Connection, run: &v1::Run) -> Result<Option<RunId>> {
    connection
        .prepare_cached(
            "SELECT id FROM runs WHERE (project, name) = (?, ?) AND id < ? AND state = 'done' ORDER BY id DESC LIMIT 1",
        )?
        .query_row(params![run.project, run.name, run.id], |row| row.get(0))
        .optional()
}

/// Steps from name to name through the index. A program's results are mostly under the names of its rows.
pub fn benchmark_names(connection: &Connection) -> Result<Vec<String>> {
    let mut statement = connection.prepare_cached(
        "WITH RECURSIVE names (name) AS (
             SELECT min(name) FROM run_benchmarks
             UNION ALL SELECT (SELECT min(name) FROM run_benchmarks WHERE name > names.name) FROM names WHERE name NOT NULL)
         SELECT name FROM names WHERE name NOT NULL AND (
             SELECT program IS NOT name OR EXISTS (SELECT 1 FROM results WHERE results.run_id = own.run_id AND benchmark = name)
             FROM run_benchmarks AS own WHERE own.name = names.name
               AND EXISTS (SELECT 1 FROM submissions WHERE submissions.run_id = own.run_id) ORDER BY run_id DESC LIMIT 1)",
    )?;
    statement.query_map([], |row| row.get(0))?.collect()
}

/// The newest that have the benchmark in a matrix of their own and any result, and the newest tracked one that is done.
pub fn runs_with(connection: &Connection, benchmark: &str, most: u32) -> Result<Vec<v1::Run>> {
    let mut statement = connection.prepare_cached(
        "WITH own AS NOT MATERIALIZED (
             SELECT run_id, tracked AND state = 'done' AS is_whole FROM run_benchmarks JOIN runs ON id = run_id
             WHERE run_benchmarks.name = ?1 AND (state = 'done' OR ok + skipped + failed > 0)
               AND EXISTS (SELECT 1 FROM submissions WHERE submissions.run_id = id))
         SELECT * FROM (SELECT run_id FROM own ORDER BY run_id DESC LIMIT ?2)
         UNION SELECT * FROM (SELECT run_id FROM own WHERE is_whole ORDER BY run_id DESC LIMIT 1) ORDER BY 1 DESC",
    )?;
    statement
        .query_map(params![benchmark, most], |row| {
            runs::get(connection, row.get(0)?)
        })?
        .filter_map(Result::transpose)
        .collect()
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub cells: u32,
    pub skipped: u32,
    pub failed: u32,
    /// How many had a level to be held against, and the sum of the logarithms of their times over it.
    pub compared: u32,
    logs: f64,
    /// The most by which one of them is over its level, or 0.
    pub worst: f64,
}

impl Tally {
    pub fn change(&self) -> Option<f64> {
        (self.compared > 0).then(|| (self.logs / f64::from(self.compared)).exp_m1())
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cells: self.cells + other.cells,
            skipped: self.skipped + other.skipped,
            failed: self.failed + other.failed,
            compared: self.compared + other.compared,
            logs: self.logs + other.logs,
            worst: self.worst.max(other.worst),
        }
    }
}

/// By benchmark and position of the target, in the matrix's order.
pub fn tallies(connection: &Connection, run: RunId) -> Result<IndexMap<(String, usize), Tally>> {
    let mut statement = connection.prepare_cached(
        "SELECT benchmark, target_position, status = 'skipped', status = 'failed', time_ns / expected_ns FROM results
         WHERE run_id = ? ORDER BY cell, row",
    )?;
    let (mut tallies, mut rows) = (IndexMap::<_, Tally>::new(), statement.query([run])?);
    while let Some(row) = rows.next()? {
        let (benchmark, target, skipped, failed, ratio): (_, u32, _, _, Option<f64>) =
            row.try_into()?;
        let tally = tallies.entry((benchmark, target as usize)).or_default();
        *tally = *tally
            + Tally {
                cells: 1,
                skipped,
                failed,
                compared: ratio.is_some().into(),
                logs: ratio.map_or(0.0, f64::ln),
                worst: ratio.unwrap_or(1.0) - 1.0,
            };
    }
    Ok(tallies)
}

#[derive(Clone, Copy)]
pub struct Alarm {
    pub alert: i64,
    pub change: Option<f64>,
}

/// The cell in an open alert whose newest result is worst, by project, benchmark and target.
pub fn alarms(connection: &Connection) -> Result<HashMap<(String, String, String), Alarm>> {
    let mut statement = connection.prepare_cached(
        "SELECT series.project, benchmark, target, alert_id,
                max((SELECT time_ns FROM visible_points WHERE series_id = series.id AND (source = alert_cells.source OR NOT of_card)
                     ORDER BY at DESC, number DESC LIMIT 1) / before_ns - 1)
         FROM alerts INDEXED BY open_alerts CROSS JOIN alert_cells ON alert_id = alerts.id JOIN series ON series.id = series_id
         WHERE state IN ('open', 'acknowledged') AND recovered = 0 GROUP BY 1, 2, 3",
    )?;
    statement
        .query_map([], |row| {
            Ok((
                (row.get(0)?, row.get(1)?, row.get(2)?),
                Alarm {
                    alert: row.get(3)?,
                    change: row.get(4)?,
                },
            ))
        })?
        .collect()
}

/// Cells of one benchmark on one target that have no time for one kind of reason.
pub struct Loss {
    pub status: String,
    pub benchmark: String,
    pub target: String,
    pub cells: u32,
    pub first: ResultKey,
    /// The first one's.
    pub reason: String,
}

pub fn losses(connection: &Connection, run: &v1::Run) -> Result<Vec<Loss>> {
    let mut statement = connection.prepare_cached(
        "SELECT status, benchmark, name, count(*), min(cell) AS cell, reason, row, results.run_id
         FROM results JOIN run_targets ON run_targets.run_id = ?1 AND position = target_position
         WHERE ?2 AND results.run_id = ?1 AND status != 'ok' GROUP BY benchmark, name, reason_code ORDER BY 5",
    )?;
    let rows = statement.query_map(params![run.id, run.skipped + run.failed > 0], |row| {
        let (status, benchmark, target, cells, _, reason): (_, _, _, _, u32, _) = row.try_into()?;
        Ok(Loss {
            status,
            benchmark,
            target,
            cells,
            first: ResultKey::read(row)?,
            reason,
        })
    })?;
    rows.collect()
}

/// A run's results, or those of one benchmark or target.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub run: RunId,
    pub benchmark: Option<&'a str>,
    pub target: Option<&'a str>,
}

const SELECTED: &str = "results JOIN run_targets ON run_targets.run_id = ?1 AND position = target_position
                        WHERE results.run_id = ?1 AND benchmark = coalesce(?2, benchmark) AND name = coalesce(?3, name)";

/// A result in brief.
pub struct Brief {
    pub key: ResultKey,
    pub best: Option<Axes>,
    pub benchmark: String,
    pub axes: Axes,
    pub target: String,
    pub outcome: v1::Outcome,
    pub expected_ns: Option<f64>,
    pub series: Option<SeriesId>,
}

impl Selection<'_> {
    pub fn count(self, connection: &Connection) -> Result<usize> {
        let mut statement =
            connection.prepare_cached(&format!("SELECT count(*) FROM {SELECTED}"))?;
        statement
            .query_row(params![self.run, self.benchmark, self.target], |row| {
                row.get::<_, u32>(0)
            })
            .map(|count| count as usize)
    }

    pub fn briefs(self, connection: &Connection, rows: Range<usize>) -> Result<Vec<Brief>> {
        let query = format!(
            "SELECT results.*, name, NULL AS samples_ns FROM {SELECTED} ORDER BY cell, row LIMIT ?4 OFFSET ?5"
        );
        let values = params![
            self.run,
            self.benchmark,
            self.target,
            rows.len() as i64,
            rows.start as i64
        ];
        let brief = |row: &rusqlite::Row<'_>| {
            Ok(Brief {
                key: ResultKey::read(row)?,
                best: row.get::<_, Option<_>>("best")?.map(|Json(best)| best),
                benchmark: row.get("benchmark")?,
                axes: json(row, "axes")?,
                target: row.get("name")?,
                outcome: results::outcome(row)?,
                expected_ns: row.get("expected_ns")?,
                series: row.get("series_id")?,
            })
        };
        connection
            .prepare_cached(&query)?
            .query_map(values, brief)?
            .collect()
    }

    /// Without their samples.
    pub fn results(self, connection: &Connection) -> Result<Vec<v1::CellResult>> {
        let mut statement = connection.prepare_cached(&format!(
            "SELECT results.*, NULL AS samples_ns FROM {SELECTED} ORDER BY cell, row"
        ))?;
        statement
            .query_map(
                params![self.run, self.benchmark, self.target],
                results::cell_result,
            )?
            .collect()
    }

    /// Also without counters, resources and environment, which take most of the time to read.
    pub fn times(self, connection: &Connection) -> Result<Vec<v1::CellResult>> {
        let mut statement = connection.prepare_cached(&format!(
            "SELECT cell, benchmark, axes, target_position, method, status = 'failed', reason_code, reason, time_ns, interval_ns,
                    disturbance, row FROM {SELECTED} ORDER BY cell, row"
        ))?;
        let rows = statement.query_map(params![self.run, self.benchmark, self.target], |row| {
            let (
                cell,
                benchmark,
                axes_json,
                target,
                method,
                has_failed,
                code,
                text,
                time_ns,
                interval_ns,
                disturbance,
                row,
            ) = row.try_into()?;
            let sampling = Option::map(interval_ns, |interval_ns| v1::Sampling {
                interval_ns,
                precision_met: true,
                disturbance,
            });
            let reason = || v1::Reason {
                code: Option::unwrap_or_default(code),
                text: Option::unwrap_or_default(text),
                log: String::new(),
            };
            let kind = match time_ns {
                Some(time_ns) => v1::outcome::Kind::Measurement(v1::Measurement {
                    time_ns,
                    sampling,
                    ..Default::default()
                }),
                None if has_failed => v1::outcome::Kind::Failed(reason()),
                None => v1::outcome::Kind::Skipped(reason()),
            };
            Ok(v1::CellResult {
                cell,
                row,
                benchmark,
                axes_json,
                target,
                method,
                outcome: Some(v1::Outcome { kind: Some(kind) }),
                ..Default::default()
            })
        })?;
        rows.collect()
    }
}

/// The whole result, and its series if it has one.
pub fn result_of(
    connection: &Connection,
    ResultKey { cell, row }: ResultKey,
) -> Result<Option<(v1::CellResult, Option<SeriesId>)>> {
    let mut statement = connection.prepare_cached(
        "SELECT *, (SELECT samples_ns FROM samples WHERE result_id = id) AS samples_ns FROM results WHERE (run_id, cell, row) = (?, ?, ?)",
    )?;
    statement
        .query_row(params![cell.run, cell.number, row], |row| {
            Ok((results::cell_result(row)?, row.get("series_id")?))
        })
        .optional()
}
