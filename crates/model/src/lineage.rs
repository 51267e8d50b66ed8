//! Where a run's code lies in git's history, and whether the run therefore counts in its project's history.

use serde::Serialize;
use strum::{Display, EnumString};

use crate::UtcTime;

/// What the submitter's git knows about the code of a tracked run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lineage {
    /// The run's commit and those near it, in any order. A shallow clone may know only the one commit.
    pub commits: Vec<Commit>,
    /// It is `None` if the run's files are in no checkout, unless the user or a CI service has named their branch.
    pub checkout: Option<Checkout>,
}

impl Lineage {
    pub const MAX_COMMITS: usize = 4000;
    pub const MAX_BRANCHES: usize = 2000;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub hash: String,
    /// A shallow clone knows these hashes even if it lacks the commits.
    pub parents: Vec<String>,
    pub committed_at: UtcTime,
}

/// The checkout that holds a run's files. No branch's name here includes the name of a remote, except a fork's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkout {
    /// An opaque name that tells this checkout from those in other folders and on other hosts.
    pub id: String,
    /// The branch that is checked out, or that the user or the CI service has named. It is empty if unknown.
    pub branch: String,
    /// Files that the run reads differ from the commit.
    pub is_dirty: bool,
    /// The branches that have the commit among their first parents, or else `tags/*` if a tag has it. They matter only if `branch` is empty.
    pub containing_branches: Vec<String>,
    /// The repository's default branch. It is empty if unknown.
    pub default_branch: String,
    /// All of the repository's branches. It is empty if the clone may lack some, as in CI.
    pub all_branches: Vec<String>,
    /// The branch has an upstream, and no remote's branch contains the commit.
    pub is_unpushed: bool,
    /// Neither `branch` nor any remote's branch of that name has gone on from the commit.
    pub is_at_tip: bool,
}

/// What became of a tracked run's results.
#[derive(Clone, Debug, PartialEq)]
pub struct Tracking {
    pub outcome: TrackingOutcome,
    /// Full sentences that say what happened, and what to do about it.
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Display, EnumString, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum TrackingOutcome {
    /// The results have joined their series.
    Counted,
    /// The results have joined their series only because the project has had no better run yet: none from a
    /// clean tree, or none of the repository's default branch.
    Provisional,
    /// Some series already had a newer commit. The other results have joined theirs.
    PartlyOlder,
    Older,
    OtherBranch,
    Dirty,
    /// The commit exists only in the submitter's checkout, and the project is tracked from another.
    Unpushed,
    /// Someone has taken the run out of the history.
    Removed,
    /// An outcome from a newer release, which is shown by its name.
    #[strum(default)]
    #[serde(untagged)]
    Other(String),
}

impl TrackingOutcome {
    /// Whether any of the run's results have joined their series.
    pub fn is_in_history(&self) -> bool {
        matches!(self, Self::Counted | Self::Provisional | Self::PartlyOlder)
    }
}
