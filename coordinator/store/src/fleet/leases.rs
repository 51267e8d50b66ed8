//! The leases of cells that have not ended.
//!
//! A lease stays here until its cell ends, so that a late result still counts after the scheduler
//! has given the lease up.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Row, named_params, params};
use warpfleet_model::{AgentId, Axes, CellId, LeaseId, Method, RunId};

use super::result_rows::read_cell_id;
use crate::SqlResult;
use crate::sql::{Json, RowExt, Sql};

/// What an agent must state to report on a lease.
#[derive(Clone, Debug)]
pub struct Claim {
    pub lease: LeaseId,
    pub agent: AgentId,
    pub launch_hash: Vec<u8>,
}

/// A lease, with all that its cell's result will need besides the outcome.
#[derive(Clone, Debug)]
pub struct NewLease {
    pub claim: Claim,
    pub agent_name: String,
    pub cell: CellId,
    pub benchmark: String,
    pub axes: Axes,
    /// An index into the run's targets.
    pub target_position: u32,
    pub method: Method,
    pub bytes: Option<f64>,
    pub operations: Option<f64>,
    /// Facts that the coordinator knows, such as the compiler. They join the result's environment.
    pub provenance: BTreeMap<String, String>,
    /// What the names of a program's rows start with. A kernel has no rows, and so no prefix.
    pub row_prefix: Option<String>,
}

/// A lease whose cell has not ended. It is valid only in the transaction that found it.
#[derive(Clone, Debug)]
pub struct OpenLease {
    pub cell: CellId,
    pub benchmark: String,
    pub axes: Axes,
    pub row_prefix: Option<String>,
    pub provenance: BTreeMap<String, String>,
    /// `count_failure` has been called for this lease before.
    pub is_counted_as_failure: bool,
    pub(super) rowid: i64,
}

/// A lease as a restarted coordinator finds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StoredLease {
    pub id: LeaseId,
    pub agent: AgentId,
    pub cell: CellId,
    /// The agent has begun to run the cell, as recorded by `note_starts`.
    pub started: bool,
    /// The lease counts as a failed attempt.
    pub failed: bool,
}

/// The failed attempts at one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedAttempts {
    pub count: u32,
    /// The name of each attempt's agent, with commas between them.
    pub agents: String,
}

/// Stores nothing if the cell or its run has ended in the meantime.
pub fn insert(connection: &Connection, lease: &NewLease) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO leases (id, agent_id, launch_hash, run_id, cell, benchmark, axes,
                             target_position, method, bytes, operations, agent, provenance, prefix)
         SELECT :id, :agent_id, :launch_hash, :run_id, :cell, :benchmark, :axes,
                :target_position, :method, :bytes, :operations, :agent, :provenance, :prefix
         WHERE (SELECT state FROM runs WHERE id = :run_id) = 'running'
           AND NOT EXISTS (SELECT 1 FROM results WHERE run_id = :run_id AND cell = :cell)",
    )?;
    statement.execute(named_params! {
        ":id": Sql(lease.claim.lease),
        ":agent_id": Sql(lease.claim.agent),
        ":launch_hash": lease.claim.launch_hash,
        ":run_id": Sql(lease.cell.run),
        ":cell": lease.cell.number,
        ":benchmark": lease.benchmark,
        ":axes": Sql(&lease.axes),
        ":target_position": lease.target_position,
        ":method": Sql(&lease.method),
        ":bytes": lease.bytes,
        ":operations": lease.operations,
        ":agent": lease.agent_name,
        ":provenance": Json(&lease.provenance),
        ":prefix": lease.row_prefix,
    })?;
    Ok(())
}

/// Returns `None` if the lease's cell has ended, its run was cancelled, or the claim does not match
/// the stored lease.
pub fn find(connection: &Connection, claim: &Claim) -> SqlResult<Option<OpenLease>> {
    let mut statement = connection.prepare_cached(
        "SELECT rowid, run_id, cell, benchmark, axes, prefix, provenance, broke_down FROM leases
         WHERE id = ? AND agent_id = ? AND launch_hash = ?",
    )?;
    let values = params![Sql(claim.lease), Sql(claim.agent), claim.launch_hash];
    statement.query_row(values, read_open_lease).optional()
}

fn read_open_lease(row: &Row<'_>) -> SqlResult<OpenLease> {
    Ok(OpenLease {
        cell: read_cell_id(row)?,
        benchmark: row.get("benchmark")?,
        axes: row.decode("axes")?,
        row_prefix: row.get("prefix")?,
        provenance: row.json("provenance")?,
        is_counted_as_failure: row.get("broke_down")?,
        rowid: row.get("rowid")?,
    })
}

/// Lets the coordinator make a `Claim` for a lease whose agent has gone silent.
pub fn launch_hash(connection: &Connection, lease: LeaseId) -> SqlResult<Option<Vec<u8>>> {
    let mut statement = connection.prepare_cached("SELECT launch_hash FROM leases WHERE id = ?")?;
    statement
        .query_row([Sql(lease)], |row| row.get(0))
        .optional()
}

/// Marks the lease as a failed attempt, and returns all of the failed attempts at its cell.
pub fn count_failure(connection: &Connection, lease: &OpenLease) -> SqlResult<FailedAttempts> {
    let mut mark = connection.prepare_cached("UPDATE leases SET broke_down = 1 WHERE rowid = ?")?;
    mark.execute([lease.rowid])?;

    let mut attempts = connection.prepare_cached(
        "SELECT count(*) AS count, group_concat(agent, ', ') AS agents FROM leases
         WHERE run_id = ? AND cell = ? AND broke_down",
    )?;
    attempts.query_row(params![Sql(lease.cell.run), lease.cell.number], |row| {
        Ok(FailedAttempts {
            count: row.get("count")?,
            agents: row.get("agents")?,
        })
    })
}

/// The newest lease comes first, since an older lease of the same cell has been given up.
pub fn of_run(connection: &Connection, run: RunId) -> SqlResult<Vec<StoredLease>> {
    let mut statement = connection.prepare(
        "SELECT id, agent_id, run_id, cell, broke_down, started FROM leases
         WHERE run_id = ? ORDER BY rowid DESC",
    )?;
    let leases = statement.query_map([Sql(run)], |row| {
        Ok(StoredLease {
            id: row.decode("id")?,
            agent: row.decode("agent_id")?,
            cell: read_cell_id(row)?,
            started: row.get("started")?,
            failed: row.get("broke_down")?,
        })
    })?;
    leases.collect()
}

/// Records that the agents have begun to run these leases.
pub fn note_starts(connection: &Connection, leases: &[LeaseId]) -> SqlResult<()> {
    let mut update =
        connection.prepare_cached("UPDATE leases SET started = 1 WHERE id = ? AND NOT started")?;
    for lease in leases {
        update.execute([Sql(lease)])?;
    }
    Ok(())
}
