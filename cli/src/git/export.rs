//! A revision's files outside the checkout.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use warpfleet_matrix::{Error, Request, built_in};
use warpfleet_submitter::Draft;

use super::{checkout_of, commit_of, first_file, first_listed, git, output};
use crate::failure::Failure;

/// A revision's files, in a folder that goes with this value.
pub struct Export {
    pub commit: String,
    checkout: PathBuf,
    folder: TempDir,
}

impl Export {
    /// From the checkout that holds the first of the files.
    pub fn new(roots: &[String], revision: &str) -> Result<Self, Failure> {
        let file = first_file(roots)
            .ok_or_else(|| Failure::BadInput("--against needs a file in a git checkout".into()))?;
        let checkout = checkout_of(&file).map_err(|error| {
            Failure::BadInput(format!(
                "--against needs {} to be in a git checkout: {error}",
                file.display()
            ))
        })?;
        let commit = commit_of(&checkout, revision).ok_or_else(|| {
            Failure::BadInput(format!(
                "git knows no revision `{revision}` here; a shallow clone must fetch it first"
            ))
        })?;
        Self::of_commit(checkout, commit)
    }

    pub(super) fn of_commit(checkout: PathBuf, commit: String) -> Result<Self, Failure> {
        let folder = crate::private::temporary_folder()?;
        write_out(&checkout, &[], &commit, folder.path())
            .map_err(|error| Failure::Failed(format!("cannot read {commit}: {error}")))?;
        Ok(Self {
            commit,
            checkout,
            folder,
        })
    }

    /// What `root` was at the revision: itself if it is a built-in or lies outside, and `None` if it did not exist.
    pub fn counterpart(&self, root: &str) -> Option<String> {
        let path = Path::new(root)
            .canonicalize()
            .ok()
            .filter(|path| path.is_file());
        match path
            .as_deref()
            .and_then(|path| path.strip_prefix(&self.checkout).ok())
        {
            None => Some(root.into()),
            Some(inside) => Some(self.folder.path().join(inside))
                .filter(|path| path.exists())
                .map(|path| path.to_string_lossy().into()),
        }
    }

    /// The same for one of `paths_in_checkout`.
    pub fn locate(&self, path: &str) -> Option<String> {
        let inside = Some(self.folder.path().join(path)).filter(|path| path.is_file());
        built_in::path(path)
            .map(|_| path.into())
            .or(inside.map(|path| path.to_string_lossy().into()))
    }

    pub fn load(&self, request: Request) -> Result<Draft, Error> {
        Ok(Draft::load(request)?.exported_to(self.folder.path()))
    }

    /// Fails if one of `files` is the working tree's, where the revision's own was meant.
    pub fn require_own(&self, files: &BTreeSet<PathBuf>) -> Result<(), String> {
        first_listed(&self.checkout, &["--recurse-submodules"], files).map_or(Ok(()), |file| {
            Err(format!(
                "{} would be read from the working tree; name it by a relative path from a file in the checkout",
                file.display()
            ))
        })
    }

    /// With paths as git writes them.
    pub fn explain(&self, text: &str, revision: &str) -> String {
        format!("at {revision}: {}", self.without_folder(text))
    }

    pub fn without_folder(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.folder.path().display()), "")
    }
}

/// Through an index of its own, and with its submodules. `options` are git's, for a repository without a checkout.
fn write_out(
    repository: &Path,
    options: &[&str],
    commit: &str,
    folder: &Path,
) -> Result<(), String> {
    let scratch = crate::private::temporary_folder().map_err(|error| error.to_string())?;
    let ask = |arguments: &[&dyn AsRef<OsStr>]| {
        output(
            git(repository)
                .env("GIT_INDEX_FILE", scratch.path().join("index"))
                .args(options)
                .args(arguments),
        )
    };
    ask(&[&"read-tree", &"--no-sparse-checkout", &commit])?;
    ask(&[&"checkout-index", &"--all", &"--prefix", &folder.join("")])?;
    // Git keeps the repository of a submodule that has moved or gone, under its name.
    let kept = |path: &str| {
        let paths = ask(&[
            &"config",
            &"-z",
            &"--blob",
            &format!("{commit}:.gitmodules"),
            &"--get-regexp",
            &"path$",
        ])
        .ok()?;
        let (key, _) = paths
            .split('\0')
            .filter_map(|entry| entry.split_once('\n'))
            .find(|(_, own)| *own == path)?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        let place = ask(&[&"rev-parse", &"--git-path", &format!("modules/{name}")]).ok()?;
        Some(repository.join(place)).filter(|place| place.is_dir() && !name.contains(".."))
    };
    let entries = ask(&[&"ls-tree", &"-r", &"-z", &commit])?;
    for (own, path) in entries
        .split('\0')
        .filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'))
    {
        let (place, inside) = (repository.join(path), folder.join(path));
        let written = if place.join(".git").exists() {
            write_out(&place, &[], own, &inside)
        } else if place
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_none())
        {
            // The working tree does without it too.
            Ok(())
        } else if let Some(place) = kept(path) {
            write_out(&place, &["--git-dir=.", "--work-tree=."], own, &inside)
        } else {
            Err("it was never checked out here".into())
        };
        written.map_err(|why| format!("its submodule {path}: {why}"))?;
    }
    Ok(())
}
