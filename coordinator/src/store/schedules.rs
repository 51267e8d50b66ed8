//! Schedules, each with the matrix as it was last uploaded.

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use warpfleet_proto::v1;

use super::{now, runs};
use crate::scheduler::RunId;

const SELECT_SCHEDULES: &str =
    "SELECT name, project, cron, time_zone, timeout_s, paused, git_commit, git_branch, git_dirty,
                                       uploaded_at, due_at, last_run FROM schedules";

fn schedule(connection: &Connection, row: &Row<'_>) -> Result<v1::Schedule> {
    let last_run = row.get::<_, Option<RunId>>("last_run")?.map(|run| runs::get(connection, Some(run)));
    Ok(v1::Schedule {
        name: row.get("name")?,
        cron: row.get("cron")?,
        time_zone: row.get("time_zone")?,
        timeout_s: row.get("timeout_s")?,
        paused: row.get("paused")?,
        revision: runs::revision(row)?,
        uploaded_at: row.get("uploaded_at")?,
        due_at: row.get("due_at")?,
        last_run: last_run.transpose()?.flatten(),
        project: row.get("project")?,
    })
}

pub fn all(connection: &Connection) -> Result<Vec<v1::Schedule>> {
    let mut statement = connection.prepare_cached(&format!("{SELECT_SCHEDULES} ORDER BY name"))?;
    statement.query_map([], |row| schedule(connection, row))?.collect()
}

pub fn get(connection: &Connection, name: &str) -> Result<Option<v1::Schedule>> {
    let mut statement = connection.prepare_cached(&format!("{SELECT_SCHEDULES} WHERE name = ?"))?;
    statement.query_row([name], |row| schedule(connection, row)).optional()
}

pub fn submission(connection: &Connection, name: &str) -> Result<Vec<u8>> {
    connection.query_row("SELECT protobuf FROM schedules WHERE name = ?", [name], |row| row.get(0))
}

/// One that is replaced keeps its pause and its last run.
pub fn put(connection: &Connection, schedule: &v1::Schedule, submission: &v1::Submission) -> Result<()> {
    let v1::Schedule { name, project, cron, time_zone, timeout_s, due_at, .. } = schedule;
    let revision = submission.revision.as_ref();
    let (commit, branch, dirty) =
        (revision.map(|at| &at.commit), revision.map(|at| &at.branch), revision.map(|at| at.dirty));
    let protobuf = submission.encode_to_vec();
    connection
        .execute(
            "INSERT INTO schedules VALUES (?1, ?2, ?3, ?4, ?5, 0, ?6, ?7, ?8, ?9, ?10, NULL, ?11) ON CONFLICT DO UPDATE
             SET (project, cron, time_zone, timeout_s, git_commit, git_branch, git_dirty, uploaded_at, due_at, protobuf)
               = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
            params![name, project, cron, time_zone, timeout_s, commit, branch, dirty, now(), due_at, protobuf],
        )
        .map(drop)
}

pub fn set_paused(connection: &Connection, name: &str, is_paused: bool) -> Result<()> {
    connection.execute("UPDATE schedules SET paused = ? WHERE name = ?", params![is_paused, name]).map(drop)
}

pub fn set_due(connection: &Connection, name: &str, due_at: &str) -> Result<()> {
    connection.execute("UPDATE schedules SET due_at = ? WHERE name = ?", [due_at, name]).map(drop)
}

pub fn set_last_run(connection: &Connection, name: &str, run: RunId) -> Result<()> {
    connection.execute("UPDATE schedules SET last_run = ? WHERE name = ?", params![run, name]).map(drop)
}

pub fn remove(connection: &Connection, name: &str) -> Result<()> {
    connection.execute("DELETE FROM schedules WHERE name = ?", [name]).map(drop)
}
