//! The commits that a bisection goes through.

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
        let outside =
            |why| Failure::BadInput(format!("run `bisect` in a checkout of the benchmark's repository: {why}"));
        Ok(Self { repository: checkout_of(&std::env::current_dir()?).map_err(outside)?, clone: None })
    }

    pub async fn of_url(url: &str) -> Result<Self, Failure> {
        let clone = tempfile::tempdir()?;
        warpfleet_git::clone_history(url, clone.path()).await.map_err(Failure::Failed)?;
        Ok(Self { repository: clone.path().into(), clone: Some(clone) })
    }

    fn ask(&self, arguments: &[&str]) -> Result<String, Failure> {
        output(git(&self.repository).args(arguments)).map_err(Failure::Failed)
    }

    pub fn commit(&self, revision: &str) -> Result<String, Failure> {
        let advice =
            if self.clone.is_some() { "if its branch was rewritten, give --good and --bad" } else { "fetch it first" };
        let place = if self.clone.is_some() { "the program's repository" } else { "this checkout" };
        commit_of(&self.repository, revision)
            .ok_or_else(|| Failure::BadInput(format!("{place} has no revision `{revision}`; {advice}")))
    }

    pub fn first_parent(&self, commit: &str) -> Option<String> {
        commit_of(&self.repository, &format!("{commit}^"))
    }

    pub fn leads_to(&self, earlier: &str, later: &str) -> bool {
        earlier != later && self.ask(&["merge-base", "--is-ancestor", earlier, later]).is_ok()
    }

    /// Those that may still be to blame, `bad` among them. The one that splits them most evenly comes first.
    pub fn candidates(&self, bad: &str, good: &[String]) -> Result<Vec<String>, Failure> {
        let arguments =
            ["rev-list", "--bisect-all", bad, "--not"].into_iter().chain(good.iter().map(String::as_str)).chain(["--"]);
        let listed = self.ask(&Vec::from_iter(arguments))?;
        Ok(listed.lines().filter_map(|line| line.split(' ').next()).map(Into::into).collect())
    }

    pub fn subject(&self, commit: &str) -> Result<String, Failure> {
        self.ask(&["log", "--max-count=1", "--no-show-signature", "--format=%<(200,trunc)%s", commit, "--"])
    }

    pub fn export(&self, commit: &str) -> Result<Export, Failure> {
        Export::of_commit(self.repository.clone(), commit.into())
    }
}
