//! Says whether one run's commit is older than another's.

use warpfleet_model::{Run, UtcTime};
use warpfleet_store::commits::{self, Age};
use warpfleet_store::{Connection, SqlResult, runs};

pub fn commit_of(run: &Run) -> Option<&str> {
    Some(&run.revision.as_ref()?.commit)
}

/// Whether `commit`, which is submitted at `now`, is older than the commit of a run that has counted.
///
/// Git's ancestry decides where it is known. Shallow clones and rebases leave gaps in it, and there the dates of
/// the commits decide, or else which commit was tracked first. Where nothing is known, the later arrival is newer.
pub fn is_older(
    connection: &Connection,
    commit: &str,
    now: UtcTime,
    counted: &Run,
) -> SqlResult<bool> {
    let project = &counted.project;
    let Some(other) = commit_of(counted) else {
        return Ok(false);
    };
    if commits::is_ancestor(connection, project, other, commit)? {
        return Ok(false);
    }
    if commits::is_ancestor(connection, project, commit, other)? {
        return Ok(true);
    }

    let mut age = commits::age(connection, project, commit)?;
    let mut other_age = commits::age(connection, project, other)?;
    // A date in the future is wrong, and the best guess takes its place. If both commits seem to have one, it is the
    // coordinator's clock that is wrong.
    match (
        age.committed_at > Some(now),
        other_age.committed_at > Some(now),
    ) {
        (true, false) => {
            age.committed_at = commits::date_of_neighbour(connection, project, commit)?
        }
        (false, true) => {
            let first_run = runs::get(connection, other_age.first_run.unwrap_or(counted.id))?;
            let first_submitted_at = first_run.map(|run| run.submitted_at);
            other_age.committed_at = first_submitted_at.filter(|&date| date <= now);
        }
        _ => {}
    }
    Ok(seems_older(age, other_age))
}

fn seems_older(age: Age, other: Age) -> bool {
    if let Some(date) = age.committed_at
        && let Some(other_date) = other.committed_at
        && date != other_date
    {
        return date < other_date;
    }
    age.first_run.is_some() && age.first_run < other.first_run
}

/// Whether `commit` is known to be the run's commit or one of its descendants.
pub fn follows(connection: &Connection, commit: &str, run: &Run) -> SqlResult<bool> {
    match commit_of(run) {
        Some(other) => commits::is_ancestor(connection, &run.project, other, commit),
        None => Ok(false),
    }
}
