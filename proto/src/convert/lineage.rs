//! A run's place in git's history on the wire.

use warpfleet_model::{Checkout, Commit, Lineage, Tracking};

use super::{Malformed, convert_all, into_all, parse_name, parse_time};
use crate::v1;

impl From<Lineage> for v1::Lineage {
    fn from(lineage: Lineage) -> Self {
        Self {
            commits: into_all(lineage.commits),
            checkout: lineage.checkout.map(Into::into),
        }
    }
}

impl TryFrom<v1::Lineage> for Lineage {
    type Error = Malformed;

    fn try_from(lineage: v1::Lineage) -> Result<Self, Malformed> {
        Ok(Self {
            commits: convert_all(lineage.commits)?,
            checkout: lineage.checkout.map(Into::into),
        })
    }
}

impl From<Commit> for v1::Commit {
    fn from(commit: Commit) -> Self {
        Self {
            hash: commit.hash,
            parents: commit.parents,
            committed_at: commit.committed_at.to_string(),
        }
    }
}

impl TryFrom<v1::Commit> for Commit {
    type Error = Malformed;

    fn try_from(commit: v1::Commit) -> Result<Self, Malformed> {
        Ok(Self {
            hash: commit.hash,
            parents: commit.parents,
            committed_at: parse_time(&commit.committed_at)?,
        })
    }
}

impl From<Checkout> for v1::Checkout {
    fn from(checkout: Checkout) -> Self {
        Self {
            id: checkout.id,
            branch: checkout.branch,
            dirty: checkout.is_dirty,
            containing_branches: checkout.containing_branches,
            default_branch: checkout.default_branch,
            all_branches: checkout.all_branches,
            unpushed: checkout.is_unpushed,
            at_tip: checkout.is_at_tip,
        }
    }
}

impl From<v1::Checkout> for Checkout {
    fn from(checkout: v1::Checkout) -> Self {
        Self {
            id: checkout.id,
            branch: checkout.branch,
            is_dirty: checkout.dirty,
            containing_branches: checkout.containing_branches,
            default_branch: checkout.default_branch,
            all_branches: checkout.all_branches,
            is_unpushed: checkout.unpushed,
            is_at_tip: checkout.at_tip,
        }
    }
}

impl From<Tracking> for v1::Tracking {
    fn from(tracking: Tracking) -> Self {
        Self {
            outcome: tracking.outcome.to_string(),
            note: tracking.note,
        }
    }
}

impl TryFrom<v1::Tracking> for Tracking {
    type Error = Malformed;

    fn try_from(tracking: v1::Tracking) -> Result<Self, Malformed> {
        Ok(Self {
            outcome: parse_name("outcome of tracking", &tracking.outcome)?,
            note: tracking.note,
        })
    }
}
