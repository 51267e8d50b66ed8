//! Results, and their samples.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexSet;
use prost::Message;
use rusqlite::{Connection, Result, Row, params};
use warpfleet_proto::v1;
use warpfleet_proto::v1::outcome::Kind;

use super::{Json, cards, json, now, rows, runs, tuning};
use crate::scheduler::{CellId, RunId};

const PAGE_ROWS: usize = 2000;
const PAGE_BYTES: usize = 2 << 20;

pub fn ended_cells(connection: &Connection, run: RunId) -> Result<Vec<u32>> {
    connection
        .prepare("SELECT cell FROM results WHERE run_id = ? AND row = 0 ORDER BY cell")?
        .query_map([run], |row| row.get(0))?
        .collect()
}

/// Where a result stands in its run.
#[derive(Clone, Copy, Debug)]
pub struct ResultKey {
    pub cell: CellId,
    pub row: u32,
}

impl ResultKey {
    /// From the columns `run_id`, `cell` and `row`.
    pub(super) fn read(row: &Row<'_>) -> Result<Self> {
        Ok(Self {
            cell: CellId {
                run: row.get("run_id")?,
                number: row.get("cell")?,
            },
            row: row.get("row")?,
        })
    }
}

#[derive(Clone, Debug)]
pub struct Measured {
    pub time_ns: f64,
    pub driver: Option<String>,
    pub is_disturbed: bool,
}

/// The benchmark, the key of the axes and the method of a series that a program's row feeds.
pub type RowSeries = (String, String, String);

/// By cell and, for a program, by series: the fastest result.
pub fn measured(
    connection: &Connection,
    run: RunId,
) -> Result<HashMap<(u32, Option<RowSeries>), Measured>> {
    let mut statement = connection.prepare(
        "SELECT cell, program NOT NULL, benchmark, axes, method, time_ns, environment ->> 'driver', disturbance IS NOT NULL
         FROM results WHERE run_id = ? AND status = 'ok' ORDER BY time_ns DESC",
    )?;
    let lineages = tuning::lineages(connection, run)?;
    let rows = statement.query_map([run], |row| {
        let (cell, is_row, benchmark, Json(axes), method, time_ns, driver, is_disturbed): (
            _,
            bool,
            String,
            _,
            _,
            _,
            _,
            _,
        ) = row.try_into()?;
        let key = lineages
            .get(&benchmark)
            .filter(|_| is_row)
            .map(|lineage| lineage.series_key(&axes));
        Ok((
            (cell, key.map(|key| (benchmark, key, method))),
            Measured {
                time_ns,
                driver,
                is_disturbed,
            },
        ))
    })?;
    rows.collect()
}

pub fn set_expected(connection: &Connection, result: i64, expected_ns: f64) -> Result<()> {
    connection
        .prepare_cached("UPDATE results SET expected_ns = ? WHERE id = ?")?
        .execute(params![expected_ns, result])
        .map(drop)
}

/// Ends the cell of the lease at `lease`, with a result for each of `rows` if it has any. Gives whether that ends its run.
pub(super) fn insert(
    connection: &Connection,
    lease: i64,
    cell: CellId,
    provenance: &BTreeMap<String, String>,
    outcome: &v1::Outcome,
    rows: &[rows::Row<'_>],
) -> Result<bool> {
    let (status, now) = (outcome.status(), now());
    if let Some(Kind::Rows(v1::Rows { environment, .. })) = &outcome.kind {
        let shared = environment
            .clone()
            .into_iter()
            .chain(provenance.clone())
            .collect();
        for (number, row) in (0..).zip(rows) {
            insert_one(
                connection,
                lease,
                &now,
                &shared,
                row.outcome,
                Some((number, row)),
            )?;
        }
        let names = IndexSet::<_>::from_iter(rows.iter().map(|row| &row.benchmark));
        names
            .into_iter()
            .try_for_each(|name| runs::add_benchmark_of_rows(connection, lease, name))?;
    } else {
        insert_one(connection, lease, &now, provenance, outcome, None)?;
    }
    connection
        .prepare_cached("DELETE FROM leases WHERE run_id = ? AND cell = ?")?
        .execute(params![cell.run, cell.number])?;
    connection
        .prepare_cached(
            "UPDATE runs SET ok = ok + (?2 = 'ok'), skipped = skipped + (?2 = 'skipped'), failed = failed + (?2 = 'failed'),
                             state = iif(ok + skipped + failed + 1 = cells, 'done', state),
                             ended_at = iif(ok + skipped + failed + 1 = cells, ?3, ended_at)
             WHERE id = ?1",
        )?
        .execute(params![cell.run, status, now])?;
    connection
        .prepare_cached("SELECT state = 'done' FROM runs WHERE id = ?")?
        .query_row([cell.run], |row| row.get(0))
}

fn insert_one(
    connection: &Connection,
    lease: i64,
    now: &str,
    provenance: &BTreeMap<String, String>,
    outcome: &v1::Outcome,
    row: Option<(u32, &rows::Row<'_>)>,
) -> Result<()> {
    let (status, reason) = (outcome.status(), outcome.reason());
    let nothing = v1::Measurement::default();
    let measurement = outcome.measurement().unwrap_or(&nothing);
    let sampling = measurement.sampling.as_ref();
    let environment: BTreeMap<_, _> = measurement.environment.iter().chain(provenance).collect();
    let values = params![
        row.map_or(0, |(number, _)| number),
        row.map(|(_, row)| &row.benchmark),
        row.map(|(_, row)| Json(&row.axes)),
        row.map(|(_, row)| row.method),
        now,
        status,
        reason.map(|reason| &reason.code),
        reason.map(|reason| &reason.text),
        reason
            .map(|reason| &reason.log)
            .filter(|log| !log.is_empty()),
        outcome.measurement().map(|measurement| measurement.time_ns),
        sampling.map(|sampling| sampling.interval_ns),
        sampling.map(|sampling| sampling.precision_met),
        sampling.map(|sampling| &sampling.disturbance),
        measurement.checked,
        measurement.extrapolated,
        Json(&measurement.counters),
        Json(&measurement.resources),
        Json(&environment),
        lease,
    ];
    let result = connection
        .prepare_cached(
            "INSERT INTO results (run_id, cell, row, program, benchmark, axes, method, target_position, bytes, operations,
                                  agent, launch_hash, ended_at, status, reason_code, reason, log, time_ns, interval_ns,
                                  precision_met, disturbance, checked, extrapolated, counters, resources, environment)
             SELECT run_id, cell, ?1, iif(?2 IS NULL, NULL, benchmark), coalesce(?2, benchmark), coalesce(?3, axes),
                    coalesce(?4, method), target_position, bytes, operations, agent, launch_hash,
                    ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?
             FROM leases WHERE rowid = ?",
        )?
        .insert(values)?;
    cards::note_result(connection, result, &environment)?;
    if !measurement.samples_ns.is_empty() {
        connection
            .prepare_cached("INSERT INTO samples VALUES (?, ?)")?
            .execute(params![result, Json(&measurement.samples_ns)])?;
    }
    Ok(())
}

/// Looks at the oldest `most` alone. Gives how many went.
pub fn drop_samples(connection: &Connection, before: &str, most: u32) -> Result<usize> {
    connection.execute(
        "DELETE FROM samples WHERE result_id IN (SELECT result_id FROM samples ORDER BY result_id LIMIT ?)
           AND (SELECT ended_at FROM results WHERE id = result_id) < ?",
        params![most, before],
    )
}

pub fn page(
    connection: &Connection,
    request: v1::ListResultsRequest,
) -> Result<v1::ListResultsResponse> {
    let mut statement = connection.prepare_cached(
        "SELECT *, (SELECT samples_ns FROM samples WHERE ?3 AND result_id = id) AS samples_ns
         FROM results WHERE run_id = ?1 AND cell >= ?2 ORDER BY cell, row",
    )?;
    let (mut page, mut bytes) = (v1::ListResultsResponse::default(), 0);
    for result in statement.query_map(
        params![request.run, request.first_cell, request.with_samples],
        cell_result,
    )? {
        let result = result?;
        if result.row == 0 && (page.results.len() >= PAGE_ROWS || bytes > PAGE_BYTES) {
            page.next_cell = Some(result.cell);
            break;
        }
        bytes += result.encoded_len();
        page.results.push(result);
    }
    Ok(page)
}

pub(super) fn outcome(row: &Row<'_>) -> Result<v1::Outcome> {
    let reason = || {
        let log = row.get::<_, Option<_>>("log")?.unwrap_or_default();
        Ok::<_, rusqlite::Error>(v1::Reason {
            code: row.get("reason_code")?,
            text: row.get("reason")?,
            log,
        })
    };
    let kind = match row.get_ref("status")?.as_str()? {
        "ok" => Kind::Measurement(measurement(row)?),
        "skipped" => Kind::Skipped(reason()?),
        _ => Kind::Failed(reason()?),
    };
    Ok(v1::Outcome { kind: Some(kind) })
}

pub(super) fn cell_result(row: &Row<'_>) -> Result<v1::CellResult> {
    Ok(v1::CellResult {
        cell: row.get("cell")?,
        benchmark: row.get("benchmark")?,
        axes_json: row.get("axes")?,
        target: row.get("target_position")?,
        method: row.get("method")?,
        bytes: row.get("bytes")?,
        operations: row.get("operations")?,
        outcome: Some(outcome(row)?),
        agent: row.get("agent")?,
        ended_at: row.get("ended_at")?,
        row: row.get("row")?,
    })
}

fn measurement(row: &Row<'_>) -> Result<v1::Measurement> {
    let sampling = match row.get("interval_ns")? {
        Some(interval_ns) => Some(v1::Sampling {
            interval_ns,
            precision_met: row.get("precision_met")?,
            disturbance: row.get("disturbance")?,
        }),
        None => None,
    };
    Ok(v1::Measurement {
        time_ns: row.get("time_ns")?,
        samples_ns: row
            .get::<_, Option<Json<_>>>("samples_ns")?
            .map_or_else(Vec::new, |Json(samples)| samples),
        checked: row.get("checked")?,
        extrapolated: row.get("extrapolated")?,
        counters: json(row, "counters")?,
        resources: json(row, "resources")?,
        environment: json(row, "environment")?,
        sampling,
    })
}
