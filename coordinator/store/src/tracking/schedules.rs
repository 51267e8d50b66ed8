//! Schedules, each with its matrix as it was last uploaded.

use rusqlite::{Connection, OptionalExtension, Row, ToSql, named_params, params};
use warpfleet_model::{
    RunId, Schedule, ScheduleKey, ScheduleOwnership, Submission, TokenId, Tracking, UtcTime,
};

use crate::blobs::uses::{self, Uses};
use crate::sql::{RowExt, Sql};
use crate::tokens::{self, Author};
use crate::{SqlResult, commits, now, runs};

/// A schedule that was added before the database recorded authors has no `token_id`. Its
/// `possible_token_id` is then a revoked token that could have added it.
const SELECT_SCHEDULES: &str = "
    SELECT name, project, cron, time_zone, timeout_s, paused, git_commit, git_branch, git_dirty,
           uploaded_at, due_at, last_run, author, token_id, stop_announced, tracking, tracking_note,
           (SELECT min(id) FROM tokens
            WHERE schedules.author IS NULL AND role IN ('submitter', 'admin')
              AND uploaded_at BETWEEN created_at AND revoked_at) AS possible_token_id
    FROM schedules";

#[derive(Clone, Debug)]
pub struct StoredSchedule {
    pub schedule: Schedule,
    /// The token that added or adopted the schedule.
    pub token: Option<TokenId>,
    /// The token that has stopped the schedule by expiring or being revoked.
    pub stopped_by: Option<TokenId>,
    /// An alert has already reported that the schedule has stopped.
    pub is_stop_announced: bool,
}

/// Why a schedule starts no runs.
struct Stop {
    token: TokenId,
    reason: String,
}

fn read_stop(connection: &Connection, row: &Row<'_>) -> SqlResult<Option<Stop>> {
    if let Some(owner) = row.decode("token_id")? {
        return stop_by(connection, owner, ScheduleOwnership::Recorded);
    }
    if let Some(owner) = row.decode("possible_token_id")? {
        return stop_by(connection, owner, ScheduleOwnership::Presumed);
    }
    Ok(None)
}

/// Returns `None` if the owner is still valid.
fn stop_by(
    connection: &Connection,
    owner: TokenId,
    ownership: ScheduleOwnership,
) -> SqlResult<Option<Stop>> {
    let Some(stored) = tokens::get(connection, owner)? else {
        return Ok(None);
    };
    let Some(end) = stored.ending() else {
        return Ok(None);
    };
    Ok(Some(Stop {
        token: owner,
        reason: ownership.stop_reason(&stored.token.name, end),
    }))
}

fn read_schedule(connection: &Connection, row: &Row<'_>) -> SqlResult<StoredSchedule> {
    let last_run = match row.decode("last_run")? {
        Some(run) => runs::get(connection, run)?,
        None => None,
    };
    let stop = read_stop(connection, row)?;
    let stopped_by = stop.as_ref().map(|stop| stop.token);

    Ok(StoredSchedule {
        schedule: Schedule {
            name: row.get("name")?,
            project: row.get("project")?,
            cron: row.get("cron")?,
            time_zone: row.get("time_zone")?,
            timeout_s: row.get("timeout_s")?,
            paused: row.get("paused")?,
            revision: runs::read_revision(row)?,
            uploaded_at: row.decode("uploaded_at")?,
            due_at: row.decode("due_at")?,
            last_run,
            author: row.get("author")?,
            stopped: stop.map(|stop| stop.reason),
            left_out: runs::read_tracking(row)?,
        },
        token: row.decode("token_id")?,
        stopped_by,
        is_stop_announced: row.get("stop_announced")?,
    })
}

pub fn all_stored(connection: &Connection) -> SqlResult<Vec<StoredSchedule>> {
    let query = format!("{SELECT_SCHEDULES} ORDER BY name, project");
    let mut statement = connection.prepare_cached(&query)?;
    statement
        .query_map([], |row| read_schedule(connection, row))?
        .collect()
}

pub fn all(connection: &Connection) -> SqlResult<Vec<Schedule>> {
    let stored = all_stored(connection)?;
    Ok(stored.into_iter().map(|stored| stored.schedule).collect())
}

pub fn of_project(connection: &Connection, project: &str) -> SqlResult<Vec<ScheduleKey>> {
    let mut statement =
        connection.prepare_cached("SELECT name FROM schedules WHERE project = ?")?;
    let keys = statement.query_map([project], |row| {
        Ok(ScheduleKey {
            project: project.into(),
            name: row.get(0)?,
        })
    })?;
    keys.collect()
}

pub fn get(connection: &Connection, key: &ScheduleKey) -> SqlResult<Option<StoredSchedule>> {
    let query = format!("{SELECT_SCHEDULES} WHERE project = ? AND name = ?");
    let mut statement = connection.prepare_cached(&query)?;
    let values = [&key.project, &key.name];
    statement
        .query_row(values, |row| read_schedule(connection, row))
        .optional()
}

pub fn submission(connection: &Connection, key: &ScheduleKey) -> SqlResult<Option<Submission>> {
    let query = "SELECT protobuf FROM schedules WHERE project = ? AND name = ?";
    let values = [&key.project, &key.name];
    connection
        .prepare_cached(query)?
        .query_row(values, |row| row.decode(0))
        .optional()
}

/// Adds a schedule, or replaces the one with the same key. A replaced schedule keeps its paused
/// state, its owner and its last run.
///
/// Of `schedule`, only the key, `cron`, `time_zone`, `timeout_s` and `due_at` are stored.
pub fn put(connection: &Connection, schedule: &Schedule, submission: &Submission) -> SqlResult<()> {
    let revision = submission.revision.as_ref();
    let mut statement = connection.prepare(
        "INSERT INTO schedules (name, project, cron, time_zone, timeout_s,
                                git_commit, git_branch, git_dirty, uploaded_at, due_at, protobuf)
         VALUES (:name, :project, :cron, :time_zone, :timeout_s,
                 :commit, :branch, :dirty, :now, :due_at, :protobuf)
         ON CONFLICT DO UPDATE
         SET cron = :cron, time_zone = :time_zone, timeout_s = :timeout_s,
             git_commit = :commit, git_branch = :branch, git_dirty = :dirty,
             uploaded_at = :now, due_at = :due_at, protobuf = :protobuf",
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
        ":now": Sql(now()),
        ":due_at": Sql(schedule.due_at),
        ":protobuf": Sql(submission),
    })?;
    commits::add(connection, &schedule.project, &submission.lineage.commits)?;
    uses::set_schedule(connection, &schedule.key(), &Uses::of(submission))
}

fn set(
    connection: &Connection,
    key: &ScheduleKey,
    column: &'static str,
    value: impl ToSql,
) -> SqlResult<()> {
    let update = format!("UPDATE schedules SET {column} = ? WHERE project = ? AND name = ?");
    connection.execute(&update, params![value, key.project, key.name])?;
    Ok(())
}

pub fn set_owner(connection: &Connection, key: &ScheduleKey, owner: &Author) -> SqlResult<()> {
    set(connection, key, "author", &owner.name)?;
    set(connection, key, "token_id", Sql(owner.token))?;
    set_stop_announced(connection, key, false)
}

pub fn set_stop_announced(
    connection: &Connection,
    key: &ScheduleKey,
    is_announced: bool,
) -> SqlResult<()> {
    set(connection, key, "stop_announced", is_announced)
}

/// Records why the schedule's next run would not count, or that it would.
pub fn set_left_out(
    connection: &Connection,
    key: &ScheduleKey,
    left_out: Option<&Tracking>,
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "UPDATE schedules SET tracking = ?1, tracking_note = ?2
         WHERE project = ?3 AND name = ?4 AND tracking_note IS NOT ?2",
    )?;
    let outcome = left_out.map(|tracking| &tracking.outcome);
    let note = left_out.map(|tracking| &tracking.note);
    statement.execute(params![Sql(outcome), note, key.project, key.name])?;
    Ok(())
}

pub fn set_paused(connection: &Connection, key: &ScheduleKey, is_paused: bool) -> SqlResult<()> {
    set(connection, key, "paused", is_paused)
}

pub fn set_due(connection: &Connection, key: &ScheduleKey, due_at: UtcTime) -> SqlResult<()> {
    set(connection, key, "due_at", Sql(due_at))
}

pub fn set_last_run(connection: &Connection, key: &ScheduleKey, run: RunId) -> SqlResult<()> {
    set(connection, key, "last_run", Sql(run))
}

pub fn remove(connection: &Connection, key: &ScheduleKey) -> SqlResult<()> {
    connection.execute(
        "DELETE FROM schedules WHERE project = ? AND name = ?",
        [&key.project, &key.name],
    )?;
    Ok(())
}
