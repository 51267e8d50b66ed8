//! Finds out whether a run reads anything that is not as the checkout's commit has it.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use warpfleet_submitter::Inputs;

use super::checkout::first_listed;
use super::trimmed_text;

/// No compiler reads files with these extensions.
const PROSE_EXTENSIONS: [&str; 3] = ["md", "rst", "adoc"];
/// Where the headers are not known, any untracked file with one of these extensions may be among them.
const HEADER_EXTENSIONS: [&str; 10] = [
    "h", "hh", "hpp", "hxx", "cuh", "cu", "inc", "inl", "ipp", "def",
];
const UNTRACKED: [&str; 2] = ["--others", "--exclude-standard"];

/// The first input in the checkout that has been changed or deleted, or is neither tracked nor ignored.
///
/// The untracked files in a program's folder do not count unless they are sent with it.
pub fn first_uncommitted(checkout: &Path, inputs: &Inputs) -> Result<Option<PathBuf>, String> {
    if let Some(changed) = first_changed(checkout, inputs)? {
        return Ok(Some(changed));
    }

    // Git lists nothing from inside a nested checkout, so its folder stands for the files in it.
    let mut paths = BTreeSet::new();
    let mut nested_checkouts = BTreeSet::new();
    for path in inputs.files.iter().chain(&inputs.folders) {
        if let Some(nested) = nested_checkout(checkout, path) {
            nested_checkouts.insert(nested.to_owned());
            paths.insert(nested.to_owned());
        } else if inputs.files.contains(path) {
            paths.insert(path.clone());
        }
    }
    if let Some(untracked) = first_listed(checkout, &UNTRACKED, &paths) {
        return Ok(Some(untracked));
    }
    if inputs.has_unknown_headers {
        let untracked = list(checkout, &[&["ls-files"][..], &UNTRACKED].concat())?;
        let mut paths = untracked.iter().map(|name| path_in(checkout, name));
        if let Some(header) = paths.find(|path| has_extension_among(path, &HEADER_EXTENSIONS)) {
            return Ok(Some(header));
        }
    }

    for nested in nested_checkouts {
        let is_submodule = first_listed(checkout, &[], &BTreeSet::from([nested.clone()])).is_some();
        if is_submodule && let Some(path) = first_uncommitted(&nested, inputs)? {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// The outermost checkout inside `checkout` that holds the path.
fn nested_checkout<'a>(checkout: &Path, path: &'a Path) -> Option<&'a Path> {
    path.ancestors()
        .take_while(|&folder| folder != checkout && folder.starts_with(checkout))
        .filter(|folder| folder.join(".git").exists())
        .last()
}

fn first_changed(checkout: &Path, inputs: &Inputs) -> Result<Option<PathBuf>, String> {
    // A submodule that holds known inputs is asked by itself, and here only its commit matters.
    let submodules = if inputs.has_unknown_headers {
        "--ignore-submodules=untracked"
    } else {
        "--ignore-submodules=dirty"
    };
    let status = [
        "status",
        "--porcelain",
        "--no-renames",
        "--untracked-files=no",
        submodules,
    ];

    let headers = LazyCell::new(|| included_names(&inputs.cuda_sources));
    for entry in list(checkout, &status)? {
        // Two letters and a space come before the name.
        let path = path_in(checkout, entry.get(3..).unwrap_or_default());
        let matters = match path.canonicalize() {
            // A symbolic link has changed what the run reads if it leads to an input.
            Ok(real_path) => may_be_read(&path, inputs) || may_be_read(&real_path, inputs),
            // A deleted header may have hidden another of its name, or have been optional.
            Err(_) => {
                may_be_read(&path, inputs)
                    || path
                        .file_name()
                        .is_some_and(|name| headers.contains(name.as_bytes()))
            }
        };
        if matters {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// The path is that of a file or of a submodule.
fn may_be_read(path: &Path, inputs: &Inputs) -> bool {
    // The paths below a folder are sorted right after the folder's own.
    let next_file = inputs.files.range(path.to_owned()..).next();
    next_file.is_some_and(|file| file.starts_with(path))
        || inputs.folders.iter().any(|folder| path.starts_with(folder))
        || (inputs.has_unknown_headers && !is_prose(path))
}

fn is_prose(path: &Path) -> bool {
    has_extension_among(path, &PROSE_EXTENSIONS)
        || path.file_stem().is_some_and(|stem| stem == "README")
}

fn has_extension_among(path: &Path, extensions: &[&str]) -> bool {
    let own = path.extension().unwrap_or_default();
    extensions
        .iter()
        .any(|known| own.eq_ignore_ascii_case(known))
}

/// Collects the file names, without their folders, that stand on the lines with an `include`.
fn included_names(sources: &BTreeSet<PathBuf>) -> HashSet<Vec<u8>> {
    let mut names = HashSet::new();
    for source in sources {
        let bytes = fs::read(source).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        for line in text.lines().filter(|line| line.contains("include")) {
            for quoted in line.split(['"', '<', '>']).skip(1).step_by(2) {
                names.extend(
                    Path::new(quoted)
                        .file_name()
                        .map(|name| name.as_bytes().into()),
                );
            }
        }
    }
    names
}

/// Runs a git command that lists entries. They are bytes, since a file's name need not be UTF-8.
fn list(checkout: &Path, arguments: &[&str]) -> Result<Vec<Vec<u8>>, String> {
    let output = warpfleet_git::command(checkout)
        .args(arguments)
        .arg("-z")
        .output()
        .map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(trimmed_text(&output.stderr));
    }
    let entries = output.stdout.split(|&byte| byte == 0);
    Ok(entries
        .filter(|entry| !entry.is_empty())
        .map(Into::into)
        .collect())
}

fn path_in(checkout: &Path, name: &[u8]) -> PathBuf {
    checkout.join(OsStr::from_bytes(name))
}
