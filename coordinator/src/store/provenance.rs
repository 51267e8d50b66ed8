//! All that is known of how a result came about, for telling what changed.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result};
use warpfleet_proto::v1;

use super::{json, results, runs};
use crate::scheduler::CellId;

#[derive(Clone, Debug)]
pub struct Provenance {
    pub result: i64,
    pub cell: CellId,
    pub ended_at: String,
    pub launch_hash: Vec<u8>,
    pub revision: Option<v1::Revision>,
    pub environment: BTreeMap<String, String>,
    pub outcome: v1::Outcome,
}

impl Provenance {
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(String::as_str)
    }
}

pub fn of_result(connection: &Connection, result: i64) -> Result<Provenance> {
    let mut statement = connection.prepare_cached(
        "SELECT results.*, NULL AS samples_ns, git_commit, git_branch, git_dirty
         FROM results JOIN runs ON runs.id = run_id WHERE results.id = ?",
    )?;
    statement.query_row([result], |row| {
        Ok(Provenance {
            result,
            cell: CellId { run: row.get("run_id")?, number: row.get("cell")? },
            ended_at: row.get("ended_at")?,
            launch_hash: row.get("launch_hash")?,
            revision: runs::revision(row)?,
            environment: json(row, "environment")?,
            outcome: results::outcome(row)?,
        })
    })
}
