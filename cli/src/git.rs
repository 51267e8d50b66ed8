//! What git says of the benchmarks' files. Nothing here changes a checkout.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use warpfleet_proto::v1;

use crate::failure::Failure;
use crate::note;

/// Keeps a command line short enough.
const FILES_AT_ONCE: usize = 500;

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .args(["--no-optional-locks", "--literal-pathspecs", "-C"])
        .arg(folder)
        .env("LC_ALL", "C")
        .stdin(Stdio::null());
    // In a hook these would override the folder.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command
}

fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("cannot run git: {error}"))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// The first that is a file and no built-in.
fn first_file(roots: &[String]) -> Option<PathBuf> {
    roots.iter().filter_map(|root| Path::new(root).canonicalize().ok()).find(|path| path.is_file())
}

fn checkout_of(file: &Path) -> Result<PathBuf, String> {
    let top = output(git(file.parent().unwrap_or(file)).args(["rev-parse", "--show-toplevel"]))?;
    Path::new(&top).canonicalize().map_err(|error| error.to_string())
}

/// The first of `files` in the checkout that `git ls-files` lists under these options.
fn first_listed(checkout: &Path, options: &[&str], files: &BTreeSet<PathBuf>) -> Option<PathBuf> {
    let inside: Vec<_> = files.iter().filter_map(|file| file.strip_prefix(checkout).ok()).collect();
    inside.chunks(FILES_AT_ONCE).find_map(|files| {
        let listed = output(git(checkout).args(["ls-files", "-z"]).args(options).arg("--").args(files)).ok()?;
        listed.split('\0').next().filter(|first| !first.is_empty()).map(|first| checkout.join(first))
    })
}

/// `files` are all that the run reads.
pub fn revision_of(roots: &[String], files: impl FnOnce() -> BTreeSet<PathBuf>) -> Option<v1::Revision> {
    let file = first_file(roots)?;
    let folder = file.parent()?;
    folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let status = output(git(folder).args(["status", "--porcelain=v2", "--branch", "--untracked-files=no"]));
    let status = status.inspect_err(|error| note(format!("warning: the run will have no commit: {error}"))).ok()?;
    let header = |name| status.lines().find_map(|line| line.strip_prefix(name)).filter(|value| !value.starts_with('('));
    let has_untracked =
        first_listed(&checkout_of(&file).ok()?, &["--others", "--exclude-standard"], &files()).is_some();
    Some(v1::Revision {
        commit: header("# branch.oid ")?.into(),
        branch: header("# branch.head ").unwrap_or_default().into(),
        dirty: has_untracked || status.lines().any(|line| !line.starts_with('#')),
    })
}

/// A revision's files, in a folder that goes with this value.
pub struct Export {
    pub commit: String,
    checkout: PathBuf,
    folder: TempDir,
}

impl Export {
    /// From the checkout that holds the first of the files.
    pub fn new(roots: &[String], revision: &str) -> Result<Self, Failure> {
        let file =
            first_file(roots).ok_or_else(|| Failure::BadInput("--against needs a file in a git checkout".into()))?;
        let checkout = checkout_of(&file).map_err(|error| {
            Failure::BadInput(format!("--against needs {} to be in a git checkout: {error}", file.display()))
        })?;
        let commit = output(git(&checkout).args([
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ]));
        let commit = commit.map_err(|_| {
            Failure::BadInput(format!("git knows no revision `{revision}` here; a shallow clone must fetch it first"))
        })?;
        let folder = tempfile::tempdir()?;
        write_out(&checkout, &commit, folder.path())
            .map_err(|error| Failure::Failed(format!("cannot read {revision}: {error}")))?;
        Ok(Self { commit, checkout, folder })
    }

    /// What `root` was at the revision: itself if it is a built-in or lies outside, and `None` if it did not exist.
    pub fn counterpart(&self, root: &str) -> Option<String> {
        let path = Path::new(root).canonicalize().ok().filter(|path| path.is_file());
        match path.as_deref().and_then(|path| path.strip_prefix(&self.checkout).ok()) {
            None => Some(root.into()),
            Some(inside) => Some(self.folder.path().join(inside))
                .filter(|path| path.exists())
                .map(|path| path.to_string_lossy().into()),
        }
    }

    /// One of `files` that git tracks in the working tree, where the revision's own was meant.
    pub fn leak(&self, files: &BTreeSet<PathBuf>) -> Option<PathBuf> {
        first_listed(&self.checkout, &["--recurse-submodules"], files)
    }

    /// With paths as git writes them.
    pub fn explain(&self, text: &str, revision: &str) -> String {
        format!("at {revision}: {}", text.replace(&format!("{}/", self.folder.path().display()), ""))
    }
}

/// Through an index of its own, and with the submodules that are checked out.
fn write_out(checkout: &Path, commit: &str, folder: &Path) -> Result<(), String> {
    let scratch = tempfile::tempdir().map_err(|error| error.to_string())?;
    let with_index = |arguments: &[&OsStr]| {
        output(git(checkout).env("GIT_INDEX_FILE", scratch.path().join("index")).args(arguments))
    };
    with_index(&["read-tree", "--no-sparse-checkout", commit].map(OsStr::new))?;
    with_index(&["checkout-index".as_ref(), "--all".as_ref(), "--prefix".as_ref(), folder.join("").as_os_str()])?;
    let entries = output(git(checkout).args(["ls-tree", "-r", "-z", commit]))?;
    let submodules = entries.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
    submodules
        .filter(|(_, path)| checkout.join(path).join(".git").exists())
        .try_for_each(|(commit, path)| write_out(&checkout.join(path), commit, &folder.join(path)))
}
