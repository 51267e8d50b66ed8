//! The parts of git's history that each project's submitters have reported.

use std::collections::{HashSet, VecDeque};

use rusqlite::{Connection, OptionalExtension, params};
use warpfleet_model::{Commit, RunId, UtcTime};

use crate::SqlResult;
use crate::sql::{Json, RowExt, Sql};

/// A search for an ancestor gives up after this many commits.
const MAX_VISITED: usize = 5000;

pub(crate) fn add(connection: &Connection, project: &str, commits: &[Commit]) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO commits (project, hash, parents, committed_at) VALUES (?1, ?2, ?3, ?4)
         ON CONFLICT DO UPDATE SET parents = ?3, committed_at = ?4 WHERE committed_at IS NULL",
    )?;
    for commit in commits {
        let parents = Json(&commit.parents);
        statement.execute(params![
            project,
            commit.hash,
            parents,
            Sql(commit.committed_at)
        ])?;
    }
    Ok(())
}

/// Records that a run of the commit has counted, unless an earlier one has.
pub fn note_run(connection: &Connection, project: &str, hash: &str, run: RunId) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "INSERT INTO commits (project, hash, parents, first_run) VALUES (?1, ?2, '[]', ?3)
         ON CONFLICT DO UPDATE SET first_run = ?3 WHERE first_run IS NULL",
    )?;
    statement.execute(params![project, hash, Sql(run)])?;
    Ok(())
}

/// What hints at a commit's age where its ancestry is not known.
#[derive(Clone, Copy, Debug, Default)]
pub struct Age {
    pub committed_at: Option<UtcTime>,
    /// The first run of the commit that counted.
    pub first_run: Option<RunId>,
}

pub fn age(connection: &Connection, project: &str, hash: &str) -> SqlResult<Age> {
    let mut statement = connection.prepare_cached(
        "SELECT committed_at, first_run FROM commits WHERE project = ? AND hash = ?",
    )?;
    let age = statement.query_row([project, hash], |row| {
        Ok(Age {
            committed_at: row.decode(0)?,
            first_run: row.decode(1)?,
        })
    });
    Ok(age.optional()?.unwrap_or_default())
}

/// The earliest date among the commit's known parents and children. This reads all of the project's commits.
pub fn date_of_neighbour(
    connection: &Connection,
    project: &str,
    hash: &str,
) -> SqlResult<Option<UtcTime>> {
    let query = "SELECT min(committed_at) FROM commits
                 WHERE project = ?1 AND (instr(parents, ?2) OR hash IN (
                     SELECT value FROM commits AS own, json_each(own.parents) WHERE own.project = ?1 AND own.hash = ?2))";
    connection.query_row(query, [project, hash], |row| row.decode(0))
}

/// Whether the reported parents lead from `descendant` to `ancestor`. A commit counts as its own ancestor.
pub fn is_ancestor(
    connection: &Connection,
    project: &str,
    ancestor: &str,
    descendant: &str,
) -> SqlResult<bool> {
    let mut statement =
        connection.prepare_cached("SELECT parents FROM commits WHERE project = ? AND hash = ?")?;
    let mut queue = VecDeque::from([descendant.to_owned()]);
    let mut visited = HashSet::new();

    while visited.len() < MAX_VISITED
        && let Some(hash) = queue.pop_front()
    {
        if hash == ancestor {
            return Ok(true);
        }
        if visited.contains(&hash) {
            continue;
        }
        let parents: Option<Vec<String>> = statement
            .query_row([project, &hash], |row| row.json(0))
            .optional()?;
        queue.extend(parents.unwrap_or_default());
        visited.insert(hash);
    }
    Ok(false)
}
