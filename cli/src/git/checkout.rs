//! Finds the checkout that a run's files lie in, and the state that it is in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use warpfleet_model::Revision;

use super::{git, output_of};
use crate::console::note;

/// This keeps a command line short enough.
const FILES_PER_COMMAND: usize = 500;

/// The revision of the checkout that holds the first file among `roots`, which are the matrices, benchmark
/// files and built-ins that the user named. `files` gives all files that the run reads, and is called only
/// if there is a checkout.
pub fn revision_of(
    roots: &[String],
    files: impl FnOnce() -> BTreeSet<PathBuf>,
) -> Option<Revision> {
    let file = first_file(roots)?;
    let folder = file.parent()?;
    if !folder
        .ancestors()
        .any(|parent| parent.join(".git").exists())
    {
        return None;
    }

    let arguments = [
        "status",
        "--porcelain=v2",
        "--branch",
        "--untracked-files=no",
    ];
    let status = match git(folder, &arguments) {
        Ok(status) => status,
        Err(error) => {
            note(format!("warning: the run will have no commit: {error}"));
            return None;
        }
    };
    let has_changes = status.lines().any(|line| !line.starts_with('#'));

    let checkout = checkout_of(&file).ok()?;
    let untracked = first_listed(&checkout, &["--others", "--exclude-standard"], &files());
    Some(Revision {
        commit: status_header(&status, "# branch.oid ")?.into(),
        branch: status_header(&status, "# branch.head ")
            .unwrap_or_default()
            .into(),
        dirty: has_changes || untracked.is_some(),
    })
}

/// Git writes `(initial)` or `(detached)` where there is no value.
fn status_header<'a>(status: &'a str, prefix: &str) -> Option<&'a str> {
    let value = status.lines().find_map(|line| line.strip_prefix(prefix))?;
    (!value.starts_with('(')).then_some(value)
}

/// The roots as paths from the top of the first file's checkout.
///
/// A built-in keeps its name, and a file outside the checkout gets its absolute path.
pub fn paths_in_checkout(roots: &[String]) -> Option<Vec<String>> {
    let checkout = checkout_of(&first_file(roots)?).ok()?;
    let mut paths = Vec::new();
    for root in roots {
        paths.push(match real_file(root) {
            Some(file) => {
                let inside = file.strip_prefix(&checkout).unwrap_or(&file);
                inside.to_string_lossy().into()
            }
            None => root.clone(),
        });
    }
    Some(paths)
}

/// The canonical path of a root, or `None` if the root is not a file, such as a built-in's name.
pub(super) fn real_file(root: &str) -> Option<PathBuf> {
    let path = Path::new(root).canonicalize().ok()?;
    path.is_file().then_some(path)
}

pub(super) fn first_file(roots: &[String]) -> Option<PathBuf> {
    roots.iter().find_map(|root| real_file(root))
}

/// The top folder of the checkout that holds a file or a folder.
pub(super) fn checkout_of(path: &Path) -> Result<PathBuf, String> {
    let folder = match path.parent() {
        Some(parent) if !path.is_dir() => parent,
        _ => path,
    };
    let top = git(folder, &["rev-parse", "--show-toplevel"])?;
    Path::new(&top)
        .canonicalize()
        .map_err(|error| error.to_string())
}

/// The first of `files` that `git ls-files` lists in the checkout, given these options.
pub(super) fn first_listed(
    checkout: &Path,
    options: &[&str],
    files: &BTreeSet<PathBuf>,
) -> Option<PathBuf> {
    let inside: Vec<&Path> = files
        .iter()
        .filter_map(|file| file.strip_prefix(checkout).ok())
        .collect();
    for batch in inside.chunks(FILES_PER_COMMAND) {
        let mut command = warpfleet_git::command(checkout);
        command
            .args(["ls-files", "-z"])
            .args(options)
            .arg("--")
            .args(batch);
        let listed = output_of(&mut command).unwrap_or_default();
        let first = listed.split('\0').next().unwrap_or_default();
        if !first.is_empty() {
            return Some(checkout.join(first));
        }
    }
    None
}
