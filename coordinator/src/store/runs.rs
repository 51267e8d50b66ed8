//! Runs: what was submitted, and how far it has come.

use std::collections::BTreeSet;

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use warpfleet_matrix::Presentation;
use warpfleet_model::{BlobId, Target};
use warpfleet_proto::v1;

use super::blobs::uses::{self, Uses};
use super::tokens::{self, Author, StoredToken, TokenId};
use super::{Json, json, now};
use crate::scheduler::RunId;

/// A `warpfleet run` shows life every second or so. A sign from the future is from before the clock was set back.
pub(super) const SELECT_RUNS: &str = "SELECT *, coalesce(state = 'running' AND abs(unixepoch(alive_at) - unixepoch()) > 10, 0) AS is_orphan FROM runs";

pub type Features = BTreeSet<String>;

#[derive(Default)]
pub struct NewRun {
    pub name: String,
    pub project: String,
    /// A run of repeats has none.
    pub submission: Option<v1::Submission>,
    /// What a run of repeats needs instead.
    pub repeated_blobs: BTreeSet<BlobId>,
    pub targets: Vec<(Target, Features)>,
    pub benchmarks: Vec<Presentation>,
    pub cells: usize,
    pub schedule: Option<String>,
    pub key: Option<String>,
    pub is_local: bool,
    pub author: Author,
}

pub fn insert(connection: &Connection, run: &NewRun) -> Result<RunId> {
    let (nothing, now) = (v1::Submission::default(), now());
    let v1::Submission {
        track,
        labels,
        revision,
        ..
    } = run.submission.as_ref().unwrap_or(&nothing);
    let id: RunId = connection.query_row(
        "INSERT INTO runs (name, project, state, tracked, awaits_review, labels, git_commit, git_branch, git_dirty,
                           schedule, submitted_at, alive_at, cells, key, author, token_id)
         VALUES (?, ?, 'running', ?3, ?3, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        params![
            run.name,
            run.project,
            track,
            Json(labels),
            revision.as_ref().map(|revision| &revision.commit),
            revision.as_ref().map(|revision| &revision.branch),
            revision.as_ref().map(|revision| revision.dirty),
            run.schedule,
            now,
            run.is_local.then_some(&now),
            run.cells as i64,
            run.key,
            run.author.name,
            run.author.token
        ],
        |row| row.get(0),
    )?;
    if let Some(submission) = &run.submission {
        let insert = "INSERT INTO submissions (run_id, protobuf) VALUES (?, ?)";
        connection.execute(insert, params![id, submission.encode_to_vec()])?;
    }
    let repeated = Uses {
        data: run.repeated_blobs.clone(),
        ..Uses::default()
    };
    uses::add_run(
        connection,
        id,
        &run.submission.as_ref().map_or(repeated, Uses::of),
    )?;
    for (position, (target, features)) in (0..).zip(&run.targets) {
        let values = params![
            id,
            position,
            target.name,
            target.uuid,
            Json(&target.device),
            Json(features)
        ];
        connection
            .prepare_cached("INSERT INTO run_targets VALUES (?, ?, ?, ?, ?, ?)")?
            .execute(values)?;
    }
    for (position, benchmark) in (0..).zip(&run.benchmarks) {
        let Presentation {
            name,
            description,
            show,
            slowdown_across,
            threshold,
            earlier_axes,
            tuning,
            is_program,
        } = benchmark;
        let lists = [show, slowdown_across, tuning].map(Json);
        let program = is_program.then_some(name);
        let values = params![
            id,
            position,
            name,
            description,
            lists[0],
            lists[1],
            threshold,
            Json(earlier_axes),
            lists[2],
            program
        ];
        connection
            .prepare_cached("INSERT INTO run_benchmarks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
            .execute(values)?;
    }
    Ok(id)
}

/// It is shown and tracked as the program of the lease at `lease` asks.
pub(super) fn add_benchmark_of_rows(connection: &Connection, lease: i64, name: &str) -> Result<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO run_benchmarks
         SELECT own.run_id, (SELECT max(position) + 1 FROM run_benchmarks WHERE run_id = own.run_id), ?2, description, show,
                slowdown_across, threshold, earlier_axes, tuning, program
         FROM leases JOIN run_benchmarks AS own ON (own.name, own.run_id) = (leases.benchmark, leases.run_id)
         WHERE leases.rowid = ?1 AND NOT EXISTS (SELECT 1 FROM run_benchmarks WHERE name = ?2 AND run_id = own.run_id)",
    )?;
    statement.execute(params![lease, name]).map(drop)
}

/// From the columns `git_commit`, `git_branch` and `git_dirty`.
pub(super) fn revision(row: &Row<'_>) -> Result<Option<v1::Revision>> {
    let Some(commit) = row.get("git_commit")? else {
        return Ok(None);
    };
    Ok(Some(v1::Revision {
        commit,
        branch: row.get("git_branch")?,
        dirty: row.get("git_dirty")?,
    }))
}

pub(super) fn run(row: &Row<'_>) -> Result<v1::Run> {
    Ok(v1::Run {
        id: row.get("id")?,
        name: row.get("name")?,
        project: row.get("project")?,
        state: if row.get("is_orphan")? {
            "interrupted".into()
        } else {
            row.get("state")?
        },
        submitted_at: row.get("submitted_at")?,
        ended_at: row.get("ended_at")?,
        tracked: row.get("tracked")?,
        labels: json(row, "labels")?,
        cells: row.get("cells")?,
        ok: row.get("ok")?,
        skipped: row.get("skipped")?,
        failed: row.get("failed")?,
        revision: revision(row)?,
        schedule: row.get("schedule")?,
        awaits_review: row.get("awaits_review")?,
        author: row.get("author")?,
    })
}

/// The newest that is no repeat if `id` is `None`.
pub fn get(connection: &Connection, id: Option<RunId>) -> Result<Option<v1::Run>> {
    let query =
        format!("{SELECT_RUNS} WHERE id = coalesce(?, (SELECT max(run_id) FROM submissions))");
    connection
        .prepare_cached(&query)?
        .query_row([id], run)
        .optional()
}

pub fn list(connection: &Connection, before: Option<RunId>, most: u32) -> Result<Vec<v1::Run>> {
    let mut statement = connection.prepare_cached(&format!(
        "{SELECT_RUNS} WHERE id < ? ORDER BY id DESC LIMIT ?"
    ))?;
    statement
        .query_map(params![before.unwrap_or(RunId::MAX), most], run)?
        .collect()
}

pub fn targets(connection: &Connection, id: RunId) -> Result<Vec<(Target, Features)>> {
    let mut statement = connection
        .prepare_cached("SELECT * FROM run_targets WHERE run_id = ? ORDER BY position")?;
    let rows = statement.query_map([id], |row| {
        Ok((
            Target {
                name: row.get("name")?,
                device: json(row, "device")?,
                uuid: row.get("uuid")?,
            },
            json(row, "features")?,
        ))
    })?;
    rows.collect()
}

pub fn benchmarks(connection: &Connection, id: RunId) -> Result<Vec<v1::Presentation>> {
    let mut statement = connection
        .prepare_cached("SELECT * FROM run_benchmarks WHERE run_id = ? ORDER BY position")?;
    let rows = statement.query_map([id], |row| {
        Ok(v1::Presentation {
            name: row.get("name")?,
            description: row.get("description")?,
            show: json(row, "show")?,
            slowdown_across: json(row, "slowdown_across")?,
            threshold: row.get("threshold")?,
            earlier_axes_json: row.get("earlier_axes")?,
            tuning: json(row, "tuning")?,
            program: row.get("program")?,
        })
    })?;
    rows.collect()
}

pub fn submission(connection: &Connection, id: RunId) -> Result<Option<Vec<u8>>> {
    connection
        .query_row(
            "SELECT protobuf FROM submissions WHERE run_id = ?",
            [id],
            |row| row.get(0),
        )
        .optional()
}

/// With its submission.
pub fn with_key(connection: &Connection, key: &str) -> Result<Option<(RunId, Vec<u8>)>> {
    let query = "SELECT id, protobuf FROM runs JOIN submissions ON run_id = id WHERE key = ?";
    connection
        .query_row(query, [key], |row| row.try_into())
        .optional()
}

pub fn open_for_daemon(connection: &Connection) -> Result<Vec<RunId>> {
    let mut statement =
        connection.prepare("SELECT id FROM runs WHERE state = 'running' AND alive_at IS NULL")?;
    statement.query_map([], |row| row.get(0))?.collect()
}

/// The runs that have not ended, by the token whose code they have.
pub fn open_with_tokens(connection: &Connection) -> Result<Vec<(RunId, TokenId)>> {
    let query = "SELECT id, token_id FROM runs WHERE state = 'running' AND token_id NOT NULL";
    connection
        .prepare_cached(query)?
        .query_map([], |row| row.try_into())?
        .collect()
}

/// The token whose code the run has.
pub fn token(connection: &Connection, id: RunId) -> Result<Option<StoredToken>> {
    let token = connection
        .query_row("SELECT token_id FROM runs WHERE id = ?", [id], |row| {
            row.get(0)
        })
        .optional()?;
    token
        .flatten()
        .map_or(Ok(None), |token| tokens::get(connection, token))
}

/// A run that has ended stays as it is. The review of one from `warpfleet run` is left to whoever comes next.
pub fn cancel(connection: &Connection, id: RunId) -> Result<()> {
    let long_ago = super::time_text(jiff::Timestamp::UNIX_EPOCH);
    connection.execute(
        "UPDATE runs SET alive_at = ? WHERE id = ? AND alive_at NOT NULL",
        params![long_ago, id],
    )?;
    connection.execute(
        "UPDATE runs SET state = 'cancelled', ended_at = ? WHERE id = ? AND state = 'running'",
        params![now(), id],
    )?;
    connection
        .execute("DELETE FROM leases WHERE run_id = ?", [id])
        .map(drop)
}

/// Whether the run is still running: another process may have cancelled it.
pub fn show_life(connection: &Connection, id: RunId) -> Result<bool> {
    let update = "UPDATE runs SET alive_at = ? WHERE id = ? AND (state = 'running' OR awaits_review) RETURNING state = 'running'";
    connection
        .query_row(update, params![now(), id], |row| row.get(0))
        .optional()
        .map(Option::unwrap_or_default)
}

/// The oldest ended run that awaits its review and is ours to review: one of `own`, one of the daemon's if this is the
/// daemon, or one that a `warpfleet run` left behind. Another `run` takes that only once it has a tracked run, with
/// whose alerts it tells of these.
pub fn next_to_review(
    connection: &Connection,
    own: &[RunId],
    is_daemon: bool,
) -> Result<Option<v1::Run>> {
    let query = format!(
        "{SELECT_RUNS} WHERE awaits_review AND state != 'running' AND (?2 OR json_array_length(?1) > 0)
           AND iif(alive_at IS NULL, ?2, id IN (SELECT value FROM json_each(?1)) OR abs(unixepoch(alive_at) - unixepoch()) > 10)
         ORDER BY id LIMIT 1"
    );
    connection
        .prepare_cached(&query)?
        .query_row(params![Json(own), is_daemon], run)
        .optional()
}

/// False if another process has done so already.
pub fn end_review(connection: &Connection, id: RunId) -> Result<bool> {
    Ok(connection.execute(
        "UPDATE runs SET awaits_review = 0 WHERE id = ? AND awaits_review",
        [id],
    )? == 1)
}
