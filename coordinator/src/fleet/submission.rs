//! What follows from a submission for its run: its settings, its revision, and whether it is a duplicate.

use std::collections::BTreeSet;
use std::time::Duration;

use warpfleet_matrix::Plan;
use warpfleet_model::{BlobId, Lineage, Priority, Revision, Submission, is_commit};

use super::registry::one_line;
use super::scheduler::RunSettings;
use crate::error::{Error, Result};

pub const DEFAULT_DEADLINE: Duration = Duration::from_hours(2);
const MAX_BRANCH_BYTES: usize = 4096;

pub fn run_settings(submission: &Submission, plan: &Plan) -> RunSettings {
    RunSettings {
        priority: submission.priority.unwrap_or(Priority::Normal),
        project: plan.project.clone(),
        is_tracked: submission.track,
        deadline: submission.deadline.unwrap_or(DEFAULT_DEADLINE),
    }
}

/// If all of a run's benchmarks come from one repository, the run has that repository's revision.
/// Otherwise it has the revision of its own files.
pub fn run_revision(submission: &Submission, plan: &Plan) -> Option<Revision> {
    let [repository] = &submission.repositories[..] else {
        return submission.revision.clone();
    };
    let origin = repository.origin();
    if !plan
        .origins()
        .all(|own| own.is_some_and(|own| own.origin == origin))
    {
        return submission.revision.clone();
    }
    if repository.problem.is_some() {
        return None;
    }
    Some(Revision {
        commit: repository.commit.clone(),
        branch: one_line(&repository.branch),
        dirty: false,
    })
}

/// Hashes and names from a lineage end up in the database and in messages.
pub fn require_proper_lineage(lineage: &Lineage) -> Result<()> {
    let has_proper_hashes = lineage.commits.iter().all(|commit| {
        is_commit(&commit.hash) && commit.parents.iter().all(|parent| is_commit(parent))
    });
    if lineage.commits.len() > Lineage::MAX_COMMITS || !has_proper_hashes {
        return Err(Error::invalid(format!(
            "a lineage may have {} commits at most, each with whole hashes",
            Lineage::MAX_COMMITS
        )));
    }

    let Some(checkout) = &lineage.checkout else {
        return Ok(());
    };
    let lists = [&checkout.containing_branches, &checkout.all_branches];
    let mut names = [&checkout.id, &checkout.branch, &checkout.default_branch]
        .into_iter()
        .chain(lists.into_iter().flatten());
    if lists.iter().any(|list| list.len() > Lineage::MAX_BRANCHES)
        || names.any(|name| name.len() > MAX_BRANCH_BYTES || name.contains(char::is_control))
    {
        return Err(Error::invalid(format!(
            "a checkout may list {} branches at most, each with a name of one line and {MAX_BRANCH_BYTES} bytes",
            Lineage::MAX_BRANCHES
        )));
    }
    Ok(())
}

/// Whether two submissions ask for the same measurements, whichever fleet each was compiled for.
pub fn is_same_work(first: &Submission, second: &Submission) -> bool {
    kernels(first) == kernels(second) && files_and_options(first) == files_and_options(second)
}

/// What tells a module's code from other code.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum KernelIdentity<'a> {
    /// The hash of a source is the same whichever architecture it was compiled for.
    SourceHash(&'a str),
    Module(BlobId),
}

fn kernels(submission: &Submission) -> BTreeSet<KernelIdentity<'_>> {
    let interfaces = submission
        .modules
        .iter()
        .flat_map(|module| &module.interface);
    interfaces
        .map(|interface| match interface.source_hash.as_str() {
            "" => KernelIdentity::Module(interface.blob),
            hash => KernelIdentity::SourceHash(hash),
        })
        .collect()
}

/// The submission without its modules, and without what has no bearing on the measurements.
fn files_and_options(submission: &Submission) -> Submission {
    Submission {
        modules: Vec::new(),
        labels: Default::default(),
        revision: None,
        lineage: Lineage::default(),
        checkout_roots: Vec::new(),
        priority: None,
        deadline: None,
        ..submission.clone()
    }
}
