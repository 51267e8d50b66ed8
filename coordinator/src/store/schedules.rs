//! Schedules, each with the matrix as it was last uploaded.

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, Row, named_params, params};
use warpfleet_proto::v1;

use super::blobs::uses::{self, Uses};
use super::tokens::{self, Author, TokenId};
use super::{now, runs};
use crate::scheduler::RunId;

/// A schedule from before authors were recorded stops with any token that could have added it.
const SELECT_SCHEDULES: &str = "
    SELECT name, project, cron, time_zone, timeout_s, paused, git_commit, git_branch, git_dirty, uploaded_at, due_at,
           last_run, author, token_id, stop_announced,
           (SELECT min(id) FROM tokens
            WHERE schedules.author IS NULL AND role IN ('submitter', 'admin')
              AND uploaded_at BETWEEN created_at AND revoked_at) AS possible_token_id
    FROM schedules";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScheduleKey {
    pub project: String,
    pub name: String,
}

impl ScheduleKey {
    pub fn of(schedule: &v1::Schedule) -> Self {
        Self {
            project: schedule.project.clone(),
            name: schedule.name.clone(),
        }
    }
}

#[derive(Clone)]
pub struct StoredSchedule {
    pub schedule: v1::Schedule,
    /// The token that added or adopted it.
    pub token: Option<TokenId>,
    /// The token whose end has stopped it.
    pub stopped_by: Option<TokenId>,
    pub is_stop_announced: bool,
}

fn stored(connection: &Connection, row: &Row<'_>) -> Result<StoredSchedule> {
    let last_run = row
        .get::<_, Option<RunId>>("last_run")?
        .map(|run| runs::get(connection, Some(run)));
    let token: Option<TokenId> = row.get("token_id")?;
    let owner = token.or(row.get("possible_token_id")?);
    let stopped = owner
        .map(|owner| tokens::get(connection, owner))
        .transpose()?
        .flatten()
        .and_then(|owner| {
            let ending = owner.ending()?;
            Some(match token {
                Some(_) => format!("its token `{}` {ending}", owner.token.name),
                None => format!(
                    "the token `{}`, which may have added it, {ending}",
                    owner.token.name
                ),
            })
        });
    let stopped_by = owner.filter(|_| stopped.is_some());
    let schedule = v1::Schedule {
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
        author: row.get("author")?,
        stopped,
    };
    Ok(StoredSchedule {
        schedule,
        token,
        stopped_by,
        is_stop_announced: row.get("stop_announced")?,
    })
}

pub fn all_stored(connection: &Connection) -> Result<Vec<StoredSchedule>> {
    let mut statement =
        connection.prepare_cached(&format!("{SELECT_SCHEDULES} ORDER BY name, project"))?;
    statement
        .query_map([], |row| stored(connection, row))?
        .collect()
}

pub fn all(connection: &Connection) -> Result<Vec<v1::Schedule>> {
    Ok(all_stored(connection)?
        .into_iter()
        .map(|stored| stored.schedule)
        .collect())
}

pub fn get(connection: &Connection, key: &ScheduleKey) -> Result<Option<StoredSchedule>> {
    let mut statement = connection.prepare_cached(&format!(
        "{SELECT_SCHEDULES} WHERE project = ? AND name = ?"
    ))?;
    statement
        .query_row([&key.project, &key.name], |row| stored(connection, row))
        .optional()
}

pub fn submission(connection: &Connection, key: &ScheduleKey) -> Result<Option<Vec<u8>>> {
    let query = "SELECT protobuf FROM schedules WHERE project = ? AND name = ?";
    connection
        .query_row(query, [&key.project, &key.name], |row| row.get(0))
        .optional()
}

/// One that is replaced keeps its pause and its last run.
pub fn put(
    connection: &Connection,
    schedule: &v1::Schedule,
    submission: &v1::Submission,
) -> Result<()> {
    let revision = submission.revision.as_ref();
    let mut statement = connection.prepare(
        "INSERT INTO schedules (name, project, cron, time_zone, timeout_s, git_commit, git_branch, git_dirty, uploaded_at,
                                due_at, protobuf)
         VALUES (:name, :project, :cron, :time_zone, :timeout_s, :commit, :branch, :dirty, :now, :due_at, :protobuf)
         ON CONFLICT DO UPDATE
         SET (cron, time_zone, timeout_s, git_commit, git_branch, git_dirty, uploaded_at, due_at, protobuf)
           = (:cron, :time_zone, :timeout_s, :commit, :branch, :dirty, :now, :due_at, :protobuf)",
    )?;
    statement.execute(named_params! {
        ":name": schedule.name,
        ":project": schedule.project,
        ":cron": schedule.cron,
        ":time_zone": schedule.time_zone,
        ":timeout_s": schedule.timeout_s,
        ":commit": revision.map(|revision| &revision.commit),
        ":branch": revision.map(|revision| &revision.branch),
        ":dirty": revision.map(|revision| revision.dirty),
        ":now": now(),
        ":due_at": schedule.due_at,
        ":protobuf": submission.encode_to_vec(),
    })?;
    uses::set_schedule(
        connection,
        &ScheduleKey::of(schedule),
        &Uses::of(submission),
    )
}

fn set(
    connection: &Connection,
    key: &ScheduleKey,
    column: &'static str,
    value: impl rusqlite::ToSql,
) -> Result<()> {
    let update = format!("UPDATE schedules SET {column} = ? WHERE project = ? AND name = ?");
    connection
        .execute(&update, params![value, key.project, key.name])
        .map(drop)
}

pub fn set_owner(connection: &Connection, key: &ScheduleKey, owner: &Author) -> Result<()> {
    set(connection, key, "author", &owner.name)?;
    set(connection, key, "token_id", owner.token)?;
    set_stop_announced(connection, key, false)
}

pub fn set_stop_announced(
    connection: &Connection,
    key: &ScheduleKey,
    is_announced: bool,
) -> Result<()> {
    set(connection, key, "stop_announced", is_announced)
}

pub fn set_paused(connection: &Connection, key: &ScheduleKey, is_paused: bool) -> Result<()> {
    set(connection, key, "paused", is_paused)
}

pub fn set_due(connection: &Connection, key: &ScheduleKey, due_at: &str) -> Result<()> {
    set(connection, key, "due_at", due_at)
}

pub fn set_last_run(connection: &Connection, key: &ScheduleKey, run: RunId) -> Result<()> {
    set(connection, key, "last_run", run)
}

pub fn remove(connection: &Connection, key: &ScheduleKey) -> Result<()> {
    connection
        .execute(
            "DELETE FROM schedules WHERE project = ? AND name = ?",
            [&key.project, &key.name],
        )
        .map(drop)
}
