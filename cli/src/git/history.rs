//! Lists the commits that a bisection goes through.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use tempfile::TempDir;

use super::checkout::{FILES_PER_COMMAND, checkout_of};
use super::{Export, commit_of, git};
use crate::failure::Failure;
use crate::system::folders::temporary_folder;

pub struct History {
    repository: PathBuf,
    /// The folder of the repository, if we have cloned it ourselves.
    clone: Option<TempDir>,
}

impl History {
    /// The history of the checkout that the command runs in.
    pub fn of_current_folder() -> Result<Self, Failure> {
        let repository = checkout_of(&std::env::current_dir()?).map_err(|problem| {
            Failure::BadInput(format!(
                "run `bisect` in a checkout of the benchmark's repository: {problem}"
            ))
        })?;
        Ok(Self {
            repository,
            clone: None,
        })
    }

    pub async fn of_url(url: &str) -> Result<Self, Failure> {
        let clone = temporary_folder()?;
        warpfleet_git::clone_history(url, clone.path())
            .await
            .map_err(Failure::Failed)?;
        Ok(Self {
            repository: clone.path().into(),
            clone: Some(clone),
        })
    }

    fn git(&self, arguments: &[&str]) -> Result<String, Failure> {
        git(&self.repository, arguments).map_err(Failure::Failed)
    }

    pub fn commit(&self, revision: &str) -> Result<String, Failure> {
        if let Some(commit) = commit_of(&self.repository, revision) {
            return Ok(commit);
        }
        Err(Failure::BadInput(if self.clone.is_some() {
            format!(
                "the program's repository has no revision `{revision}`; if its branch was rewritten, give --good and --bad"
            )
        } else {
            format!("this checkout has no revision `{revision}`; fetch it first")
        }))
    }

    /// A commit counts as its own ancestor.
    pub fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", earlier, later])
            .is_ok()
    }

    /// The commits from `earlier` to `later`, each a parent of the next.
    ///
    /// The path follows first parents wherever those lead back to `earlier`.
    pub fn path(&self, earlier: &str, later: &str) -> Result<Vec<String>, Failure> {
        let listed = self.git(&[
            "rev-list",
            "--ancestry-path",
            "--parents",
            later,
            "--not",
            earlier,
            "--",
        ])?;
        // Each line has a commit and then its parents.
        let parents_of: HashMap<&str, &str> = listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .collect();

        let mut path = Vec::new();
        let mut next = Some(later);
        while let Some(commit) = next {
            path.push(commit.to_owned());
            let Some(parents) = parents_of.get(commit) else {
                break;
            };
            next = parents
                .split(' ')
                .find(|&parent| parent == earlier || parents_of.contains_key(parent));
        }
        path.reverse();
        Ok(path)
    }

    /// The path of each branch that `commit` merges into `parent`.
    ///
    /// A branch starts at the last commit that it shares with `parent`, or else at its root.
    pub fn merged_branches(&self, commit: &str, parent: &str) -> Result<Vec<Vec<String>>, Failure> {
        let all_parents = self.git(&["rev-parse", &format!("{commit}^@")])?;
        let mut branches = Vec::new();
        for tip in all_parents.lines().filter(|&tip| tip != parent) {
            let start = match self.git(&["merge-base", parent, tip]) {
                Ok(shared_commit) => shared_commit,
                Err(_) => {
                    self.git(&["rev-list", "--first-parent", "--max-parents=0", tip, "--"])?
                }
            };
            branches.push(self.path(&start, tip)?);
        }
        Ok(branches)
    }

    /// The commits after `earlier`, up to `later`, whose messages speak of a revert.
    pub fn reverts(&self, earlier: &str, later: &str) -> Result<HashSet<String>, Failure> {
        self.commits_between(
            earlier,
            later,
            &["--regexp-ignore-case", "--grep=revert", "--"],
        )
    }

    /// The commits after `commit`, up to `later`, that change a file which differs between `parent` and `commit`.
    pub fn later_changes_of_same_files(
        &self,
        parent: &str,
        commit: &str,
        later: &str,
    ) -> Result<HashSet<String>, Failure> {
        let files = self.git(&["diff-tree", "-r", "-z", "--name-only", parent, commit])?;
        let mut selection = vec!["--first-parent", "--"];
        selection.extend(files.split_terminator('\0').take(FILES_PER_COMMAND));
        self.commits_between(commit, later, &selection)
    }

    fn commits_between(
        &self,
        earlier: &str,
        later: &str,
        selection: &[&str],
    ) -> Result<HashSet<String>, Failure> {
        let listed = self.git(&[&["rev-list", later, "--not", earlier], selection].concat())?;
        Ok(listed.lines().map(String::from).collect())
    }

    /// The path in `commit` of the file that is at `path` in `known_commit`, if the file was renamed.
    pub fn renamed_path(&self, path: &str, known_commit: &str, commit: &str) -> Option<String> {
        let arguments = [
            "diff-tree",
            "-r",
            "-z",
            "--find-renames",
            "--diff-filter=R",
            "--name-status",
            known_commit,
            commit,
        ];
        let listed = self.git(&arguments).ok()?;
        let fields: Vec<&str> = listed.split('\0').collect();
        for rename in fields.chunks_exact(3) {
            if let &[_status, from, to] = rename
                && from == path
            {
                return Some(to.into());
            }
        }
        None
    }

    /// The first line of the commit's message.
    pub fn subject(&self, commit: &str) -> Result<String, Failure> {
        self.git(&[
            "log",
            "--max-count=1",
            "--no-show-signature",
            "--format=%<(200,trunc)%s",
            commit,
            "--",
        ])
    }

    pub fn export(&self, commit: &str) -> Result<Export, Failure> {
        Export::of_commit(self.repository.clone(), commit.into())
    }
}
