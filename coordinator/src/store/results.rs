//! Leases, and the results that end them. The first result of a cell wins.

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use uuid::Uuid;
use warpfleet_matrix::Resolved;
use warpfleet_proto::v1;
use warpfleet_proto::v1::outcome::Kind;

use super::{Json, cards, json, now};
use crate::scheduler::{AgentId, CellId, LeaseId, RunId};

const PAGE_ROWS: usize = 2000;
const PAGE_BYTES: usize = 2 << 20;

/// A lease as its holder must name it.
#[derive(Clone)]
pub struct Claim {
    pub lease: LeaseId,
    pub agent: AgentId,
    pub launch_hash: Vec<u8>,
}

pub fn insert_lease(
    connection: &Connection,
    claim: &Claim,
    agent_name: &str,
    cell: CellId,
    resolved: &Resolved,
) -> Result<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO leases SELECT ?, ?, ?, ?4, ?5, ?, ?, ?, ?, ?, ?, ?, ?
         WHERE (SELECT state FROM runs WHERE id = ?4) = 'running'
           AND NOT EXISTS (SELECT 1 FROM results WHERE run_id = ?4 AND cell = ?5)",
    )?;
    let values = params![
        claim.lease.0.as_bytes(),
        claim.agent.0.as_bytes(),
        claim.launch_hash,
        cell.run,
        cell.number,
        resolved.benchmark,
        Json(&resolved.axes),
        resolved.target as i64,
        resolved.cache.to_string(),
        resolved.bytes,
        resolved.operations,
        agent_name,
        Json(&resolved.provenance),
    ];
    statement.execute(values).map(drop)
}

/// Newest first, since an older lease of the same cell had been given up.
pub fn leases(connection: &Connection, run: RunId) -> Result<Vec<(LeaseId, AgentId, CellId)>> {
    let mut statement =
        connection.prepare("SELECT id, agent_id, cell FROM leases WHERE run_id = ? ORDER BY rowid DESC")?;
    let uuid = |row: &Row<'_>, column| row.get(column).map(Uuid::from_bytes);
    statement
        .query_map([run], |row| {
            Ok((LeaseId(uuid(row, 0)?), AgentId(uuid(row, 1)?), CellId { run, number: row.get(2)? }))
        })?
        .collect()
}

pub fn ended_cells(connection: &Connection, run: RunId) -> Result<Vec<u32>> {
    connection
        .prepare("SELECT cell FROM results WHERE run_id = ? ORDER BY cell")?
        .query_map([run], |row| row.get(0))?
        .collect()
}

#[derive(Clone, Debug)]
pub struct Measured {
    pub time_ns: f64,
    pub driver: Option<String>,
    pub is_disturbed: bool,
}

/// By cell, of those that have a time.
pub fn measured(connection: &Connection, run: RunId) -> Result<HashMap<u32, Measured>> {
    let mut statement = connection.prepare(
        "SELECT cell, time_ns, environment ->> 'driver', disturbance IS NOT NULL FROM results WHERE run_id = ? AND status = 'ok'",
    )?;
    let measured = |row: &Row<'_>| {
        Result::<_>::Ok(Measured { time_ns: row.get(1)?, driver: row.get(2)?, is_disturbed: row.get(3)? })
    };
    statement.query_map([run], |row| Ok((row.get(0)?, measured(row)?)))?.collect()
}

pub fn set_expected(connection: &Connection, result: i64, expected_ns: f64) -> Result<()> {
    connection
        .prepare_cached("UPDATE results SET expected_ns = ? WHERE id = ?")?
        .execute(params![expected_ns, result])
        .map(drop)
}

pub struct Recorded {
    pub cell: CellId,
    pub is_run_done: bool,
}

/// `None` if there is no such lease: its cell has ended, its run was cancelled, or it never existed.
pub fn record(connection: &Connection, claim: &Claim, outcome: &v1::Outcome) -> Result<Option<Recorded>> {
    let lease = connection
        .prepare_cached(
            "SELECT run_id, cell, provenance FROM leases WHERE id = ? AND agent_id = ? AND launch_hash = ?",
        )?
        .query_row(params![claim.lease.0.as_bytes(), claim.agent.0.as_bytes(), claim.launch_hash], |row| {
            Ok((CellId { run: row.get(0)?, number: row.get(1)? }, json::<BTreeMap<String, String>>(row, "provenance")?))
        })
        .optional()?;
    let Some((cell, provenance)) = lease else { return Ok(None) };
    let (status, reason, now) = (outcome.status(), outcome.reason(), now());
    let nothing = v1::Measurement::default();
    let measurement = outcome.measurement().unwrap_or(&nothing);
    let sampling = measurement.sampling.as_ref();
    let environment: BTreeMap<_, _> = measurement.environment.iter().chain(&provenance).collect();
    let values = params![
        now,
        status,
        reason.map(|reason| &reason.code),
        reason.map(|reason| &reason.text),
        outcome.measurement().map(|measurement| measurement.time_ns),
        sampling.map(|sampling| sampling.interval_ns),
        sampling.map(|sampling| sampling.precision_met),
        sampling.map(|sampling| &sampling.disturbance),
        measurement.checked,
        measurement.extrapolated,
        Json(&measurement.counters),
        Json(&measurement.resources),
        Json(&environment),
        claim.lease.0.as_bytes(),
    ];
    let result = connection
        .prepare_cached(
            "INSERT INTO results (run_id, cell, benchmark, axes, target_position, method, bytes, operations, agent,
                                  launch_hash, ended_at, status, reason_code, reason, time_ns, interval_ns, precision_met,
                                  disturbance, checked, extrapolated, counters, resources, environment)
             SELECT run_id, cell, benchmark, axes, target_position, method, bytes, operations, agent, launch_hash,
                    ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?
             FROM leases WHERE id = ?",
        )?
        .insert(values)?;
    cards::note_result(connection, result, &environment)?;
    if !measurement.samples_ns.is_empty() {
        connection
            .prepare_cached("INSERT INTO samples VALUES (?, ?)")?
            .execute(params![result, Json(&measurement.samples_ns)])?;
    }
    connection
        .prepare_cached("DELETE FROM leases WHERE run_id = ? AND cell = ?")?
        .execute(params![cell.run, cell.number])?;
    let is_run_done = connection
        .prepare_cached(
            "UPDATE runs SET ok = ok + (?2 = 'ok'), skipped = skipped + (?2 = 'skipped'), failed = failed + (?2 = 'failed'),
                             state = iif(ok + skipped + failed + 1 = cells, 'done', state),
                             ended_at = iif(ok + skipped + failed + 1 = cells, ?3, ended_at)
             WHERE id = ?1 RETURNING state = 'done'",
        )?
        .query_row(params![cell.run, status, now], |row| row.get(0))?;
    Ok(Some(Recorded { cell, is_run_done }))
}

pub fn page(connection: &Connection, request: v1::ListResultsRequest) -> Result<v1::ListResultsResponse> {
    let mut statement = connection.prepare_cached(
        "SELECT *, (SELECT samples_ns FROM samples WHERE ?3 AND result_id = id) AS samples_ns
         FROM results WHERE run_id = ?1 AND cell >= ?2 ORDER BY cell",
    )?;
    let (mut page, mut bytes) = (v1::ListResultsResponse::default(), 0);
    for result in statement.query_map(params![request.run, request.first_cell, request.with_samples], cell_result)? {
        let result = result?;
        if page.results.len() == PAGE_ROWS || bytes > PAGE_BYTES {
            page.next_cell = Some(result.cell);
            break;
        }
        bytes += result.encoded_len();
        page.results.push(result);
    }
    Ok(page)
}

pub(super) fn outcome(row: &Row<'_>) -> Result<v1::Outcome> {
    let reason = || Ok::<_, rusqlite::Error>(v1::Reason { code: row.get("reason_code")?, text: row.get("reason")? });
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
        samples_ns: row.get::<_, Option<Json<_>>>("samples_ns")?.map_or_else(Vec::new, |Json(samples)| samples),
        checked: row.get("checked")?,
        extrapolated: row.get("extrapolated")?,
        counters: json(row, "counters")?,
        resources: json(row, "resources")?,
        environment: json(row, "environment")?,
        sampling,
    })
}
