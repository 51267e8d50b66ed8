//! What git says of the benchmarks' files. Nothing here changes a checkout.

mod export;
mod history;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use export::Export;
pub use history::History;
use warpfleet_git::{Tip, command as git};
use warpfleet_matrix::{Error, Origin};
use warpfleet_proto::v1;
use warpfleet_submitter::Draft;

use crate::note;

/// Keeps a command line short enough.
const FILES_AT_ONCE: usize = 500;

fn output(command: &mut Command) -> Result<String, String> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run git: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

/// The first that is a file and no built-in.
fn first_file(roots: &[String]) -> Option<PathBuf> {
    roots
        .iter()
        .filter_map(|root| Path::new(root).canonicalize().ok())
        .find(|path| path.is_file())
}

fn checkout_of(file: &Path) -> Result<PathBuf, String> {
    let top = output(
        git(file.parent().filter(|_| !file.is_dir()).unwrap_or(file))
            .args(["rev-parse", "--show-toplevel"]),
    )?;
    Path::new(&top)
        .canonicalize()
        .map_err(|error| error.to_string())
}

/// The first of `files` in the checkout that `git ls-files` lists under these options.
fn first_listed(checkout: &Path, options: &[&str], files: &BTreeSet<PathBuf>) -> Option<PathBuf> {
    let inside: Vec<_> = files
        .iter()
        .filter_map(|file| file.strip_prefix(checkout).ok())
        .collect();
    inside.chunks(FILES_AT_ONCE).find_map(|files| {
        let listed = output(
            git(checkout)
                .args(["ls-files", "-z"])
                .args(options)
                .arg("--")
                .args(files),
        )
        .ok()?;
        listed
            .split('\0')
            .next()
            .filter(|first| !first.is_empty())
            .map(|first| checkout.join(first))
    })
}

/// `files` are all that the run reads.
pub fn revision_of(
    roots: &[String],
    files: impl FnOnce() -> BTreeSet<PathBuf>,
) -> Option<v1::Revision> {
    let file = first_file(roots)?;
    let folder = file.parent()?;
    folder
        .ancestors()
        .find(|folder| folder.join(".git").exists())?;
    let status = output(git(folder).args([
        "status",
        "--porcelain=v2",
        "--branch",
        "--untracked-files=no",
    ]));
    let status = status
        .inspect_err(|error| note(format!("warning: the run will have no commit: {error}")))
        .ok()?;
    let header = |name| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .filter(|value| !value.starts_with('('))
    };
    let has_untracked = first_listed(
        &checkout_of(&file).ok()?,
        &["--others", "--exclude-standard"],
        &files(),
    )
    .is_some();
    Some(v1::Revision {
        commit: header("# branch.oid ")?.into(),
        branch: header("# branch.head ").unwrap_or_default().into(),
        dirty: has_untracked || status.lines().any(|line| !line.starts_with('#')),
    })
}

/// From the top of the first file's checkout. A built-in keeps its name, and a file outside gets its whole path.
pub fn paths_in_checkout(roots: &[String]) -> Option<Vec<String>> {
    let checkout = checkout_of(&first_file(roots)?).ok()?;
    let path = |root: &String| match Path::new(root)
        .canonicalize()
        .ok()
        .filter(|path| path.is_file())
    {
        Some(path) => path
            .strip_prefix(&checkout)
            .unwrap_or(&path)
            .to_string_lossy()
            .into(),
        None => root.clone(),
    };
    Some(roots.iter().map(path).collect())
}

fn commit_of(repository: &Path, revision: &str) -> Option<String> {
    output(git(repository).args([
        "rev-parse",
        "--verify",
        "--end-of-options",
        &format!("{revision}^{{commit}}"),
    ]))
    .ok()
}

/// Finds the commits of those of its programs that come from git and have none yet. Blocks.
pub fn look_up_sources(draft: &mut Draft) -> Result<(), Error> {
    for (origin, at) in Vec::from_iter(draft.plan.origins().flatten().cloned()) {
        let Origin::Repository { location, revision } = origin else {
            continue;
        };
        if draft
            .repositories()
            .iter()
            .any(|known| (&known.location, &known.revision) == (&location, &revision))
        {
            continue;
        }
        let url = Path::new(&location)
            .canonicalize()
            .map_or_else(|_| location.clone(), |path| path.to_string_lossy().into());
        let tip =
            tokio::runtime::Handle::current().block_on(warpfleet_git::look_up(&url, &revision));
        let Tip { commit, branch } = tip.map_err(|why| at.error(why))?;
        draft.repositories().push(v1::Repository {
            location,
            revision,
            url,
            commit,
            branch,
            problem: None,
        });
    }
    Ok(())
}
