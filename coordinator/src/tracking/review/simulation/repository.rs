//! The team's git repository, and what its different checkouts know of it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use warpfleet_model::{Checkout, Commit, Lineage, Revision, UtcTime};

use super::code::Code;

/// A full clone reports this many commits. Real ones report more, which would only slow the simulation down.
const REPORTED_COMMITS: usize = 30;

#[derive(Clone)]
pub struct Version {
    pub commit: Commit,
    pub code: Rc<Code>,
    /// The place on the main branch, which a rebase keeps. It is `None` for code that is not on that branch.
    pub number: Option<usize>,
}

/// How a version is checked out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkingCopy {
    /// A person's full clone.
    Full,
    /// A CI job's clone of one commit, with the branch's name from the CI service.
    Shallow,
    /// The same, but nothing names the branch.
    ShallowAndDetached,
    /// Exported files, without git.
    Archive,
}

pub struct Repository {
    pub branch: &'static str,
    /// The first parents of the main branch, oldest first.
    pub main: Vec<Version>,
    /// Versions that a rebase has replaced.
    pub rewritten: Vec<Version>,
    /// The hashes of commits that were made under a wrong clock.
    pub wrongly_dated: HashSet<String>,
    by_hash: HashMap<String, Version>,
}

impl Repository {
    pub fn new(date: UtcTime) -> Self {
        let mut repository = Self {
            branch: "master",
            main: Vec::new(),
            rewritten: Vec::new(),
            wrongly_dated: HashSet::new(),
            by_hash: HashMap::new(),
        };
        let root = repository.commit(Vec::new(), Rc::new(Code::new()), date, Some(0));
        repository.main.push(root);
        repository
    }

    pub fn tip(&self) -> &Version {
        self.main.last().unwrap()
    }

    pub fn find(&self, hash: &str) -> &Version {
        &self.by_hash[hash]
    }

    fn commit(
        &mut self,
        parents: Vec<String>,
        code: Rc<Code>,
        date: UtcTime,
        number: Option<usize>,
    ) -> Version {
        let hash = blake3::hash(&self.by_hash.len().to_le_bytes()).to_hex()[..40].to_owned();
        let version = Version {
            commit: Commit {
                hash: hash.clone(),
                parents,
                committed_at: date,
            },
            code,
            number,
        };
        self.by_hash.insert(hash, version.clone());
        version
    }

    pub fn commit_to_main(&mut self, code: Code, date: UtcTime, merged: Option<&Version>) {
        let mut parents = vec![self.tip().commit.hash.clone()];
        parents.extend(merged.map(|other| other.commit.hash.clone()));
        let version = self.commit(parents, Rc::new(code), date, Some(self.main.len()));
        self.main.push(version);
    }

    pub fn commit_elsewhere(&mut self, base: &Version, code: Code, date: UtcTime) -> Version {
        self.commit(vec![base.commit.hash.clone()], Rc::new(code), date, None)
    }

    /// Gives the last commits of the main branch new hashes and dates, as a forced push does.
    pub fn rebase(&mut self, count: usize, mut next_date: impl FnMut() -> UtcTime) {
        self.rewritten = self
            .main
            .split_off(self.main.len().saturating_sub(count).max(1));
        for old in self.rewritten.clone() {
            self.commit_to_main((*old.code).clone(), next_date(), None);
        }
    }

    /// What a submitter with this copy of the version reports. `branch` is the branch that the version is on.
    pub fn describe(
        &self,
        version: &Version,
        copy: WorkingCopy,
        branch: &str,
        checkout_id: &str,
    ) -> (Option<Revision>, Lineage) {
        let mut checkout = Checkout {
            id: checkout_id.into(),
            ..Checkout::default()
        };
        let mut commits = vec![version.commit.clone()];
        match copy {
            WorkingCopy::Archive => return (None, Lineage::default()),
            WorkingCopy::ShallowAndDetached if branch == self.branch => {}
            WorkingCopy::ShallowAndDetached => {
                checkout.containing_branches = vec!["pull/1/merge".into()]
            }
            WorkingCopy::Shallow => {
                checkout.branch = branch.into();
                checkout.default_branch = self.branch.into();
            }
            WorkingCopy::Full => {
                checkout.branch = branch.into();
                checkout.default_branch = self.branch.into();
                checkout.all_branches = vec![self.branch.into(), branch.into()];
                while commits.len() < REPORTED_COMMITS
                    && let Some(parent) = commits.last().unwrap().parents.first()
                {
                    commits.push(self.find(parent).commit.clone());
                }
            }
        }

        let revision = Revision {
            commit: version.commit.hash.clone(),
            branch: checkout.branch.clone(),
            dirty: false,
        };
        let lineage = Lineage {
            commits,
            checkout: Some(checkout),
        };
        (Some(revision), lineage)
    }
}
