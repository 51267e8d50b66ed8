//! Lists a repository's branches, under the names that they have in every clone.

use std::collections::BTreeSet;
use std::path::Path;

use super::git;

/// Besides branches, these hold the pull requests of GitHub and GitLab in a clone that fetches them.
pub const NAMESPACES: [&str; 4] = [
    "refs/heads",
    "refs/remotes",
    "refs/pull",
    "refs/merge-requests",
];
/// By custom, a remote of one of these names is the project's own repository, and any other is a fork.
const OWN_REMOTES: [&str; 2] = ["upstream", "origin"];
/// The first of these that exists is taken for the default branch, if no remote names one.
const USUAL_DEFAULTS: [&str; 3] = ["main", "master", "trunk"];

pub struct Branch {
    /// A remote's branch is named without the remote, unless that is a fork.
    pub name: String,
    /// The whole name, as in `refs/heads/main`.
    pub reference: String,
    pub tip: String,
    /// The whole name of the branch that this one follows, or empty.
    pub upstream: String,
}

impl Branch {
    pub fn is_local(&self) -> bool {
        self.reference.starts_with("refs/heads/")
    }
}

pub struct Branches {
    pub list: Vec<Branch>,
    /// The branch that a remote's `HEAD` names.
    remote_default: Option<String>,
    remotes: Remotes,
}

impl Branches {
    /// Finds none if git fails.
    pub fn read(repository: &Path) -> Self {
        let format = "--format=%(refname) %(objectname) %(upstream) %(symref)";
        let arguments = [&["for-each-ref", format][..], &NAMESPACES].concat();
        let listing = git(repository, &arguments).unwrap_or_default();

        let remotes = Remotes::read(repository);
        let mut list = Vec::new();
        let mut remote_default = None;
        for line in listing.lines() {
            let mut fields = line.split(' ');
            let [reference, tip, upstream, target] =
                std::array::from_fn(|_| fields.next().unwrap_or_default());
            let name = remotes.short_name(reference);
            if target.is_empty() {
                list.push(Branch {
                    name: name.into(),
                    reference: reference.into(),
                    tip: tip.into(),
                    upstream: upstream.into(),
                });
            } else if name == "HEAD" {
                remote_default = Some(remotes.short_name(target).to_owned());
            }
        }
        Self {
            list,
            remote_default,
            remotes,
        }
    }

    /// `own_branch` exists too, although a clone that CI has made may hold no branch at all.
    pub fn default_branch(&self, own_branch: &str) -> Option<String> {
        if self.remote_default.is_some() {
            return self.remote_default.clone();
        }
        let usual = USUAL_DEFAULTS
            .into_iter()
            .find(|&name| name == own_branch || self.list.iter().any(|branch| branch.name == name));
        usual.map(Into::into)
    }

    pub fn local(&self, name: &str) -> Option<&Branch> {
        self.list
            .iter()
            .find(|branch| branch.is_local() && branch.name == name)
    }

    /// Whether the clone fetches every branch of the project's repository.
    pub fn are_complete(&self) -> bool {
        let mut own = self.remotes.own.iter();
        own.all(|remote| self.remotes.fetched_whole.contains(remote))
    }

    /// Reads a name as a user may type it, such as `origin/main` or `refs/heads/main`.
    pub fn plain_name<'a>(&self, typed: &'a str) -> &'a str {
        if self.local(typed).is_some() {
            return typed;
        }
        self.remotes.short_name(typed)
    }
}

#[derive(Default)]
struct Remotes {
    /// The remotes that stand for the project's own repository.
    own: BTreeSet<String>,
    /// The remotes of which all branches are fetched.
    fetched_whole: BTreeSet<String>,
}

impl Remotes {
    fn read(repository: &Path) -> Self {
        let arguments = ["config", "--get-regexp", r"^remote\..*\.(url|fetch)$"];
        let settings = git(repository, &arguments).unwrap_or_default();

        let mut remotes = Self::default();
        for line in settings.lines() {
            let (key, value) = line.split_once(' ').unwrap_or((line, ""));
            let key = key.strip_prefix("remote.").unwrap_or(key);
            let Some((remote, setting)) = key.rsplit_once('.') else {
                continue;
            };
            remotes.own.insert(remote.into());
            if setting == "fetch" && value.trim_start_matches('+').starts_with("refs/heads/*:") {
                remotes.fetched_whole.insert(remote.into());
            }
        }

        if OWN_REMOTES.iter().any(|&name| remotes.own.contains(name)) {
            remotes
                .own
                .retain(|remote| OWN_REMOTES.contains(&remote.as_str()));
        }
        remotes
    }

    fn short_name<'a>(&self, reference: &'a str) -> &'a str {
        if let Some(name) = reference.strip_prefix("refs/heads/") {
            return name;
        }
        let name = reference
            .strip_prefix("refs/remotes/")
            .or(reference.strip_prefix("refs/"))
            .unwrap_or(reference);
        self.own
            .iter()
            .find_map(|remote| name.strip_prefix(remote.as_str())?.strip_prefix('/'))
            .unwrap_or(name)
    }
}
