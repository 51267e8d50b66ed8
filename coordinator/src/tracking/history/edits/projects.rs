//! Says whether a project can be renamed, merged or deleted, and sets the branch that it tracks.

use warpfleet_model::{FollowedBranch, ProjectSummary};
use warpfleet_store::edits::{projects, runs};
use warpfleet_store::{Connection, SqlResult, schedules};
use warpfleet_wording::not_among;

use crate::error::{Error, Result, is_short_line, require_name};
use crate::tracking::branches;
use crate::tracking::history::History;

const MAX_URL_BYTES: usize = 2000;

fn find<'a>(all: &'a [ProjectSummary], name: &str) -> Result<&'a ProjectSummary> {
    let found = all.iter().find(|summary| summary.project == name);
    found.ok_or_else(|| {
        let known = all.iter().map(|summary| match summary.project.as_str() {
            "" => "''",
            name => name,
        });
        Error::not_found(not_among("project", name, known))
    })
}

/// The name must be one that a matrix can give, or else empty.
fn require_project_name(name: &str) -> Result<()> {
    if !is_short_line(name) || name != name.trim() {
        return Err(Error::invalid(
            "a project's name is one line of up to 200 bytes, with no space at either end",
        ));
    }
    Ok(())
}

pub fn require_renamable(connection: &Connection, from: &str, to: &str) -> Result<()> {
    require_project_name(to)?;
    let all = projects::all(connection)?;
    find(&all, from)?;
    if find(&all, to).is_ok() {
        return Err(Error::invalid(format!(
            "there is already a project '{to}'; `warpfleet projects merge` joins two projects"
        )));
    }
    Ok(())
}

pub fn require_mergeable(connection: &Connection, from: &str, to: &str) -> Result<()> {
    let all = projects::all(connection)?;
    let merged = find(&all, from)?;
    let kept = find(&all, to)?;
    if from == to {
        return Err(Error::invalid("a project cannot be merged into itself"));
    }

    let kept_schedules = projects::schedule_names(connection, to)?;
    for name in projects::schedule_names(connection, from)? {
        if kept_schedules.contains(&name) {
            return Err(Error::not_possible_now(format!(
                "both projects have a schedule {name}; remove one with `warpfleet schedule remove`"
            )));
        }
    }

    for own in &merged.branches {
        if let Some(other) = kept.branches.iter().find(|other| conflict(own, other)) {
            return Err(Error::not_possible_now(format!(
                "'{from}' tracks the branch {} and '{to}' tracks {}, so their histories are not one; \
                 if they are, say so with `warpfleet projects set-branch`",
                own.branch, other.branch
            )));
        }
    }
    Ok(())
}

fn conflict(first: &FollowedBranch, second: &FollowedBranch) -> bool {
    let are_both_named = !first.branch.is_empty() && !second.branch.is_empty();
    are_both_named && first.repository == second.repository && first.branch != second.branch
}

pub fn require_deletable(connection: &Connection, project: &str) -> Result<()> {
    find(&projects::all(connection)?, project)?;
    if let Some(run) = runs::still_running(connection, project)? {
        return Err(Error::not_possible_now(format!(
            "the project's tracked run {run} has not ended; `warpfleet cancel {run}` ends it"
        )));
    }
    Ok(())
}

/// Finds out anew whether the next runs of the project's schedules would count.
pub fn check_schedules(connection: &Connection, project: &str) -> SqlResult<()> {
    for key in schedules::of_project(connection, project)? {
        branches::check_schedule(connection, &key)?;
    }
    Ok(())
}

/// The only choice if there is just one, or the empty name if there is none.
fn only_choice(what: &str, choices: Vec<&String>) -> Result<String> {
    match choices[..] {
        [] => Ok(String::new()),
        [only] => Ok(only.clone()),
        _ => {
            let quoted: Vec<String> = choices.iter().map(|name| format!("'{name}'")).collect();
            Err(Error::invalid(format!(
                "choose a {what} with --{what}: {}",
                quoted.join(", ")
            )))
        }
    }
}

impl History {
    /// A project and a repository may be named before their first run.
    pub async fn set_branch(
        &self,
        project: Option<String>,
        repository: Option<String>,
        branch: &str,
    ) -> Result<ProjectSummary> {
        let branch = branch.trim().trim_start_matches("refs/heads/").to_owned();
        require_name("a branch's name", &branch)?;
        if branch.contains(char::is_whitespace) {
            return Err(Error::invalid("a branch's name has no spaces"));
        }

        let _turn = self.wait_for_turn_to_edit().await?;
        let all = self.store.read(projects::all).await?;
        let project = match project {
            Some(project) => project,
            None => only_choice("project", all.iter().map(|own| &own.project).collect())?,
        };
        require_project_name(&project)?;

        let followed = find(&all, &project).map_or(&[][..], |summary| &summary.branches);
        let repository = match repository {
            Some(repository) => repository,
            None => only_choice(
                "repository",
                followed.iter().map(|own| &own.repository).collect(),
            )?,
        };

        if repository.len() > MAX_URL_BYTES || repository.contains(char::is_control) {
            return Err(Error::invalid(format!(
                "a repository's URL is one line of up to {MAX_URL_BYTES} bytes"
            )));
        }

        let name = project.clone();
        let written = self.store.write(move |connection| {
            projects::set_branch(connection, &name, &FollowedBranch { repository, branch })?;
            check_schedules(connection, &name)
        });
        written.await?;
        find(&self.store.read(projects::all).await?, &project).cloned()
    }
}
