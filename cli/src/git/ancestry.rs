//! Reads the part of a repository's history that lies around one commit.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::Path;

use indexmap::IndexMap;
use jiff::Timestamp;
use warpfleet_model::{Commit, UtcTime};

use super::branches::NAMESPACES;
use super::output_of;

/// A commit is sent with so many of its ancestors.
const MAX_ANCESTORS: usize = 1000;

/// The commit itself and then its ancestors, from the newest on. The list is empty if git fails.
pub fn ancestors(repository: &Path, commit: &str) -> Vec<Commit> {
    let limit = format!("--max-count={}", MAX_ANCESTORS + 1);
    let mut commits = list_commits(repository, &[&limit, commit]);
    restore_hidden_parents(repository, &mut commits);
    commits
}

/// The commits of any branch that descend from one commit.
pub struct Descendants {
    origin: String,
    /// The commits that are nearest to the origin come first.
    commits: IndexMap<String, Commit>,
}

impl Descendants {
    /// `ancestors` are those of `origin`.
    ///
    /// Git's own `--contains` and `--ancestry-path` walk back to where the oldest branch left off, which
    /// takes seconds in a long history. This reads only the commits since the ancestors' dates.
    pub fn find(repository: &Path, origin: &str, ancestors: &[Commit]) -> Self {
        let mut options = Vec::from(NAMESPACES.map(|namespace| format!("--glob={namespace}")));
        // The date of the oldest ancestor leaves room for clocks that were wrong.
        if let [newest, .., oldest] = ancestors
            && ancestors.len() > MAX_ANCESTORS
        {
            let earliest = newest.committed_at.min(oldest.committed_at);
            options.push(format!("--max-age={}", earliest.timestamp().as_second()));
        }
        let recent = list_commits(repository, &options);

        let mut children: HashMap<&str, Vec<&Commit>> = HashMap::new();
        for commit in &recent {
            for parent in &commit.parents {
                children.entry(parent).or_default().push(commit);
            }
        }

        let mut commits = IndexMap::new();
        let mut queue = VecDeque::from([origin]);
        while let Some(hash) = queue.pop_front() {
            for child in children.remove(hash).unwrap_or_default() {
                commits.insert(child.hash.clone(), child.clone());
                queue.push_back(&child.hash);
            }
        }
        Self {
            origin: origin.into(),
            commits,
        }
    }

    /// Whether a branch with this tip contains the origin.
    pub fn lead_to(&self, tip: &str) -> bool {
        tip == self.origin || self.commits.contains_key(tip)
    }

    /// Whether a branch with this tip was ever at the origin, and did not just get it through a merge.
    pub fn lead_by_first_parents_to<'a>(&'a self, mut tip: &'a str) -> bool {
        while let Some(commit) = self.commits.get(tip).filter(|_| tip != self.origin) {
            let Some(first_parent) = commit.parents.first() else {
                return false;
            };
            tip = first_parent;
        }
        tip == self.origin
    }

    /// The commits between the origin and any of the tips. Those nearest to the origin come first.
    pub fn path_to(&self, tips: &[&str]) -> impl Iterator<Item = &Commit> + use<'_> {
        let mut positions = BTreeSet::new();
        let mut unvisited = tips.to_vec();
        while let Some(hash) = unvisited.pop() {
            if let Some((position, _, commit)) = self.commits.get_full(hash)
                && positions.insert(position)
            {
                unvisited.extend(commit.parents.iter().map(String::as_str));
            }
        }
        positions
            .into_iter()
            .map(|position| &self.commits[position])
    }
}

fn list_commits(repository: &Path, arguments: &[impl AsRef<str>]) -> Vec<Commit> {
    let listing = rev_list(repository, &["--timestamp", "--parents"], arguments);
    listing.lines().filter_map(parse_commit).collect()
}

fn rev_list(repository: &Path, format: &[&str], arguments: &[impl AsRef<str>]) -> String {
    let mut command = warpfleet_git::command(repository);
    // Other clones lack this one's replacements, and all must tell the same history.
    command
        .args(["--no-replace-objects", "rev-list", "--ignore-missing"])
        .args(format)
        .args(arguments.iter().map(AsRef::as_ref))
        .arg("--");
    output_of(&mut command).unwrap_or_default()
}

/// Reads a line that has the date in seconds, the hash and the parents' hashes.
fn parse_commit(line: &str) -> Option<Commit> {
    let mut words = line.split_whitespace();
    let seconds = words.next()?.parse().unwrap_or_default();
    Some(Commit {
        hash: words.next()?.into(),
        parents: words.map(Into::into).collect(),
        committed_at: Timestamp::from_second(seconds).map_or(UtcTime::UNIX_EPOCH, Into::into),
    })
}

/// Git lists the oldest commits of a shallow clone without parents, but their objects still name them.
fn restore_hidden_parents(repository: &Path, commits: &mut [Commit]) {
    let mut orphans: HashMap<String, &mut Commit> = commits
        .iter_mut()
        .filter(|commit| commit.parents.is_empty())
        .map(|commit| (commit.hash.clone(), commit))
        .collect();
    if orphans.is_empty() {
        return;
    }

    let hashes: Vec<&String> = orphans.keys().collect();
    let objects = rev_list(repository, &["--no-walk", "--format=raw"], &hashes);
    // The lines of a commit's message are indented, so none of them is taken for a header.
    let mut current = "";
    for line in objects.lines() {
        if let Some(hash) = line.strip_prefix("commit ") {
            current = hash;
        } else if let Some(parent) = line.strip_prefix("parent ")
            && let Some(commit) = orphans.get_mut(current)
        {
            commit.parents.push(parent.into());
        }
    }
}
