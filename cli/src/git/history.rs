//! The commits that a bisection goes through.

use std::collections::HashMap;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Export, checkout_of, commit_of, git, output};
use crate::failure::Failure;

pub struct History {
    repository: PathBuf,
    /// Holds it, if it is a clone of our own.
    clone: Option<TempDir>,
}

impl History {
    pub fn here() -> Result<Self, Failure> {
        let outside = |why| {
            Failure::BadInput(format!(
                "run `bisect` in a checkout of the benchmark's repository: {why}"
            ))
        };
        Ok(Self {
            repository: checkout_of(&std::env::current_dir()?).map_err(outside)?,
            clone: None,
        })
    }

    pub async fn of_url(url: &str) -> Result<Self, Failure> {
        let clone = crate::private::temporary_folder()?;
        warpfleet_git::clone_history(url, clone.path())
            .await
            .map_err(Failure::Failed)?;
        Ok(Self {
            repository: clone.path().into(),
            clone: Some(clone),
        })
    }

    fn ask(&self, arguments: &[&str]) -> Result<String, Failure> {
        output(git(&self.repository).args(arguments)).map_err(Failure::Failed)
    }

    pub fn commit(&self, revision: &str) -> Result<String, Failure> {
        let advice = if self.clone.is_some() {
            "if its branch was rewritten, give --good and --bad"
        } else {
            "fetch it first"
        };
        let place = if self.clone.is_some() {
            "the program's repository"
        } else {
            "this checkout"
        };
        commit_of(&self.repository, revision).ok_or_else(|| {
            Failure::BadInput(format!("{place} has no revision `{revision}`; {advice}"))
        })
    }

    pub fn leads_to(&self, earlier: &str, later: &str) -> bool {
        earlier != later
            && self
                .ask(&["merge-base", "--is-ancestor", earlier, later])
                .is_ok()
    }

    /// From `earlier` to `later`, each a parent of the next, through first parents wherever those lead there.
    pub fn line(&self, earlier: &str, later: &str) -> Result<Vec<String>, Failure> {
        let listed = self.ask(&[
            "rev-list",
            "--ancestry-path",
            "--parents",
            later,
            "--not",
            earlier,
            "--",
        ])?;
        let parents =
            HashMap::<_, _>::from_iter(listed.lines().filter_map(|line| line.split_once(' ')));
        let is_on_the_way = |parent: &&str| *parent == earlier || parents.contains_key(parent);
        let back = std::iter::successors(Some(later), |commit| {
            parents.get(commit)?.split(' ').find(is_on_the_way)
        });
        Ok(Vec::from_iter(back)
            .into_iter()
            .rev()
            .map(Into::into)
            .collect())
    }

    /// For each branch that `commit` merges into `parent`, the line to its tip from the last commit that it shares with
    /// that, or else from its root.
    pub fn merged_branches(&self, commit: &str, parent: &str) -> Result<Vec<Vec<String>>, Failure> {
        let tips = self.ask(&["rev-parse", &format!("{commit}^@")])?;
        let branch = |tip: &str| {
            let start = self.ask(&["merge-base", parent, tip]);
            self.line(
                &start.or_else(|_| {
                    self.ask(&["rev-list", "--first-parent", "--max-parents=0", tip, "--"])
                })?,
                tip,
            )
        };
        tips.lines()
            .filter(|&tip| tip != parent)
            .map(branch)
            .collect()
    }

    /// What the file at `path` in the commit `known` is called in `commit`, if that is something else.
    pub fn other_name(&self, path: &str, known: &str, commit: &str) -> Option<String> {
        let options = [
            "diff-tree",
            "-r",
            "-z",
            "--find-renames",
            "--diff-filter=R",
            "--name-status",
            known,
            commit,
        ];
        let listed = self.ask(&options).ok()?;
        Vec::from_iter(listed.split('\0'))
            .chunks_exact(3)
            .find(|entry| entry[1] == path)
            .map(|entry| entry[2].into())
    }

    pub fn subject(&self, commit: &str) -> Result<String, Failure> {
        self.ask(&[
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
