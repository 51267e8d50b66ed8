//! Leases, and the outcomes that end them. The first result of a cell wins, and so does its third breakdown.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use uuid::Uuid;
use warpfleet_matrix::Resolved;
use warpfleet_model::{Reason, ReasonCode};
use warpfleet_proto::v1;
use warpfleet_proto::v1::outcome::Kind;

use super::{Json, json, results, rows};
use crate::scheduler::{AgentId, CellId, Fate, LeaseId, Recorded, RunId, StoredLease};

pub const ATTEMPTS: u32 = 3;

/// A lease as its holder must name it.
#[derive(Clone)]
pub struct Claim {
    pub lease: LeaseId,
    pub agent: AgentId,
    pub launch_hash: Vec<u8>,
}

pub fn insert(
    connection: &Connection,
    claim: &Claim,
    agent_name: &str,
    cell: CellId,
    resolved: &Resolved,
) -> Result<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO leases SELECT ?, ?, ?, ?4, ?5, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0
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
        resolved.method,
        resolved.bytes,
        resolved.operations,
        agent_name,
        Json(&resolved.provenance),
        resolved.prefix,
    ];
    statement.execute(values).map(drop)
}

/// Newest first, since an older lease of the same cell had been given up.
pub fn of_run(connection: &Connection, run: RunId) -> Result<Vec<StoredLease>> {
    let mut statement = connection
        .prepare("SELECT id, agent_id, cell, broke_down, started FROM leases WHERE run_id = ? ORDER BY rowid DESC")?;
    let uuid = |row: &Row<'_>, column| row.get(column).map(Uuid::from_bytes);
    let leases = statement.query_map([run], |row| {
        let (id, agent) = (LeaseId(uuid(row, 0)?), AgentId(uuid(row, 1)?));
        Ok(StoredLease {
            id,
            agent,
            cell: CellId {
                run,
                number: row.get(2)?,
            },
            broke_down: row.get(3)?,
            started: row.get(4)?,
        })
    })?;
    leases.collect()
}

pub fn note_starts(connection: &Connection, leases: &[LeaseId]) -> Result<()> {
    let mut update =
        connection.prepare_cached("UPDATE leases SET started = 1 WHERE id = ? AND NOT started")?;
    leases
        .iter()
        .try_for_each(|lease| update.execute([lease.0.as_bytes()]).map(drop))
}

fn fate(outcome: &v1::Outcome) -> Fate {
    match &outcome.kind {
        Some(Kind::Failed(reason)) if reason.code.parse().is_ok_and(ReasonCode::is_breakdown) => {
            Fate::BrokeDown
        }
        _ if outcome.status() == "ok" => Fate::Ok,
        _ if outcome.status() == "skipped" => Fate::Skipped,
        _ => Fate::Failed,
    }
}

/// `None` if it changes nothing: its cell has ended, its run was cancelled, it was counted before, or it never existed.
pub fn record(
    connection: &Connection,
    claim: &Claim,
    outcome: &v1::Outcome,
) -> Result<Option<Recorded>> {
    let lease = connection
        .prepare_cached(
            "SELECT rowid, run_id, cell, broke_down, provenance FROM leases WHERE id = ? AND agent_id = ? AND launch_hash = ?",
        )?
        .query_row(params![claim.lease.0.as_bytes(), claim.agent.0.as_bytes(), claim.launch_hash], |row| {
            Ok((row.get(0)?, CellId { run: row.get(1)?, number: row.get(2)? }, row.get(3)?, json(row, "provenance")?))
        })
        .optional()?;
    let Some((row, cell, was_counted, provenance)) = lease else {
        return Ok(None);
    };
    let (rows, refusal) = match &outcome.kind {
        Some(Kind::Rows(rows)) => match rows_of(connection, row, rows)? {
            Ok(rows) => (rows, None),
            Err(reason) => (Vec::new(), Some(v1::Outcome::from(Err(reason)))),
        },
        _ => Default::default(),
    };
    let outcome = refusal.as_ref().unwrap_or(outcome);
    let recorded = Recorded {
        lease: claim.lease,
        agent: claim.agent,
        cell,
        fate: fate(outcome),
        has_ended: false,
        is_run_done: false,
    };
    let end = |outcome| {
        let is_run_done = results::insert(connection, row, cell, &provenance, outcome, &rows)?;
        Ok(Some(Recorded {
            has_ended: true,
            is_run_done,
            ..recorded
        }))
    };
    let Some(reason) = outcome
        .reason()
        .filter(|_| recorded.fate == Fate::BrokeDown)
    else {
        return end(outcome);
    };
    if was_counted {
        return Ok(None);
    }
    connection
        .prepare_cached("UPDATE leases SET broke_down = 1 WHERE rowid = ?")?
        .execute([row])?;
    let (attempts, agents): (u32, String) = connection
        .prepare_cached(
            "SELECT count(*), group_concat(agent, ', ') FROM leases WHERE run_id = ? AND cell = ? AND broke_down",
        )?
        .query_row(params![cell.run, cell.number], |row| row.try_into())?;
    if attempts < ATTEMPTS {
        return Ok(Some(recorded));
    }
    let text = format!(
        "{} (the last of {attempts} attempts, on {agents})",
        reason.text
    );
    end(&v1::Outcome {
        kind: Some(Kind::Failed(v1::Reason {
            text,
            ..reason.clone()
        })),
    })
}

fn rows_of<'a>(
    connection: &Connection,
    lease: i64,
    rows: &'a v1::Rows,
) -> Result<Result<Vec<rows::Row<'a>>, Reason>> {
    let mut statement =
        connection.prepare_cached("SELECT prefix, axes FROM leases WHERE rowid = ?")?;
    Ok(match statement.query_row([lease], |row| row.try_into())? {
        (Some::<String>(prefix), Json(axes)) => rows::of_cell(&prefix, &axes, rows),
        (None, _) => Err(Reason::new(
            ReasonCode::BadResult,
            "the agent sent rows for a kernel",
        )),
    })
}

/// For a lease that was running when its agent went silent.
pub fn record_loss(
    connection: &Connection,
    lease: LeaseId,
    agent: AgentId,
) -> Result<Option<Recorded>> {
    let mut statement = connection.prepare_cached("SELECT launch_hash FROM leases WHERE id = ?")?;
    let Some(launch_hash) = statement
        .query_row([lease.0.as_bytes()], |row| row.get(0))
        .optional()?
    else {
        return Ok(None);
    };
    let reason = Reason::new(
        ReasonCode::AgentLost,
        "its agent died or was cut off while it ran",
    );
    record(
        connection,
        &Claim {
            lease,
            agent,
            launch_hash,
        },
        &Err(reason).into(),
    )
}
