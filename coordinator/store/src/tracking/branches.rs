//! The branch that each project's history follows.

use rusqlite::{Connection, OptionalExtension, named_params};
use strum::{Display, EnumString};
use warpfleet_model::RunId;

use crate::SqlResult;
use crate::sql::{RowExt, Sql};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrackedBranch {
    /// It is empty until a run has named a branch.
    pub name: String,
    pub chosen_by: Choice,
    pub has_clean_run: bool,
    /// The counted run with the newest commit.
    pub newest_run: Option<RunId>,
    /// The runs before this one were of another branch, or of dirty trees.
    pub first_run: Option<RunId>,
    /// The id of the first checkout that a counted run came from.
    pub checkout: String,
    /// Counted runs have come from other checkouts too.
    pub has_other_checkouts: bool,
}

/// Why a project follows its branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Choice {
    /// The project's first tracked run had that branch.
    #[default]
    FirstRun,
    /// The branch is its repository's default.
    Default,
    User,
}

/// `repository` is empty for the checkout of the benchmarks' files. For files outside git, it is the URL of their
/// programs' source. A project that has had no run gets the default.
pub fn get(connection: &Connection, project: &str, repository: &str) -> SqlResult<TrackedBranch> {
    let mut statement = connection
        .prepare_cached("SELECT * FROM tracked_branches WHERE project = ? AND repository = ?")?;
    let branch = statement.query_row([project, repository], |row| {
        Ok(TrackedBranch {
            name: row.get("branch")?,
            chosen_by: row.decode("chosen_by")?,
            has_clean_run: row.get("has_clean_run")?,
            newest_run: row.decode("newest_run")?,
            first_run: row.decode("first_run")?,
            checkout: row.get("checkout")?,
            has_other_checkouts: row.get("has_other_checkouts")?,
        })
    });
    Ok(branch.optional()?.unwrap_or_default())
}

pub fn put(
    connection: &Connection,
    project: &str,
    repository: &str,
    branch: &TrackedBranch,
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "INSERT OR REPLACE INTO tracked_branches (project, repository, branch, chosen_by,
             has_clean_run, newest_run, first_run, checkout, has_other_checkouts)
         VALUES (:project, :repository, :branch, :chosen_by,
             :has_clean_run, :newest_run, :first_run, :checkout, :has_other_checkouts)",
    )?;
    statement.execute(named_params! {
        ":project": project,
        ":repository": repository,
        ":branch": branch.name,
        ":chosen_by": Sql(branch.chosen_by),
        ":has_clean_run": branch.has_clean_run,
        ":newest_run": Sql(branch.newest_run),
        ":first_run": Sql(branch.first_run),
        ":checkout": branch.checkout,
        ":has_other_checkouts": branch.has_other_checkouts,
    })?;
    Ok(())
}
