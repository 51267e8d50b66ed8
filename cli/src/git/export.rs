//! Writes a revision's files into a temporary folder, so that they can be run beside the working tree's.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use warpfleet_matrix::{Error, Request, built_in};
use warpfleet_submitter::Draft;

use super::checkout::{checkout_of, first_file, first_listed, real_file};
use super::{commit_of, output_of};
use crate::failure::Failure;
use crate::system::folders::temporary_folder;

/// An entry of `git ls-tree` for a submodule starts with this mode and type.
const SUBMODULE_ENTRY: &str = "160000 commit ";

/// A revision's files, in a folder that is removed when this value is dropped.
pub struct Export {
    pub commit: String,
    checkout: PathBuf,
    folder: TempDir,
    /// The commit, and those of its submodules.
    written: Vec<WrittenCommit>,
}

impl Export {
    /// Exports a revision of the checkout that holds the first of the files.
    pub fn new(roots: &[String], revision: &str) -> Result<Self, Failure> {
        let Some(file) = first_file(roots) else {
            return Err(Failure::BadInput(
                "--against needs a file in a git checkout".into(),
            ));
        };
        let checkout = checkout_of(&file).map_err(|error| {
            Failure::BadInput(format!(
                "--against needs {} to be in a git checkout: {error}",
                file.display()
            ))
        })?;
        let Some(commit) = commit_of(&checkout, revision) else {
            return Err(Failure::BadInput(format!(
                "git knows no revision `{revision}` here; a shallow clone must fetch it first"
            )));
        };
        Self::of_commit(checkout, commit)
    }

    pub(super) fn of_commit(checkout: PathBuf, commit: String) -> Result<Self, Failure> {
        let folder = temporary_folder()?;
        let written = write_commit(&checkout, Layout::Checkout, &commit, folder.path())
            .map_err(|error| Failure::Failed(format!("cannot read {commit}: {error}")))?;
        Ok(Self {
            commit,
            checkout,
            folder,
            written,
        })
    }

    /// The exported version of a root, or `None` if the revision lacks it.
    ///
    /// A built-in's name and a file outside the checkout are returned unchanged.
    pub fn counterpart(&self, root: &str) -> Option<String> {
        if let Some(file) = real_file(root)
            && let Ok(inside) = file.strip_prefix(&self.checkout)
        {
            let exported = self.folder.path().join(inside);
            return exported.exists().then(|| exported.to_string_lossy().into());
        }
        Some(root.into())
    }

    /// Does what `counterpart` does, for a path that `paths_in_checkout` gave.
    pub fn locate(&self, path: &str) -> Option<String> {
        if built_in::path(path).is_some() {
            return Some(path.into());
        }
        let exported = self.folder.path().join(path);
        exported
            .is_file()
            .then(|| exported.to_string_lossy().into())
    }

    pub fn load(&self, request: Request) -> Result<Draft, Error> {
        let draft = Draft::load(request)?;
        // Reading the history takes time, and only a program's build looks at mtimes.
        if draft.plan.has_programs() {
            for written in &self.written {
                written
                    .set_mtimes()
                    .map_err(|error| Error::new(format!("cannot date its files: {error}")))?;
            }
        }
        Ok(draft.exported_to(self.folder.path(), &self.checkout))
    }

    /// Fails if one of `files` is a tracked file of the working tree. The revision would then be measured
    /// with today's version of that file instead of its own.
    pub fn forbid_working_tree(&self, files: &BTreeSet<PathBuf>) -> Result<(), String> {
        match first_listed(&self.checkout, &["--recurse-submodules"], files) {
            None => Ok(()),
            Some(file) => Err(format!(
                "{} would be read from the working tree; name it by a relative path from a file in the checkout",
                file.display()
            )),
        }
    }

    /// Turns a message about the exported files into a failure that names the revision.
    pub fn bad_input(&self, message: &str, revision: &str) -> Failure {
        Failure::BadInput(format!("at {revision}: {}", self.without_folder(message)))
    }

    /// Shortens the paths in a message to those that git would write.
    pub fn without_folder(&self, message: &str) -> String {
        message.replace(&format!("{}/", self.folder.path().display()), "")
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Checkout,
    /// The folder is a git directory without a working tree.
    GitDirectory,
}

impl Layout {
    fn command(self, repository: &Path) -> Command {
        let mut command = warpfleet_git::command(repository);
        if self == Self::GitDirectory {
            command.args(["--git-dir=.", "--work-tree=."]);
        }
        command
    }
}

/// One repository's commit, whose files are in `folder`.
struct WrittenCommit {
    repository: PathBuf,
    layout: Layout,
    commit: String,
    folder: PathBuf,
}

impl WrittenCommit {
    fn set_mtimes(&self) -> io::Result<()> {
        let working_tree = (self.layout == Layout::Checkout).then_some(self.repository.as_path());
        warpfleet_git::set_mtimes(
            || self.layout.command(&self.repository),
            &self.commit,
            &self.folder,
            working_tree,
        )
    }
}

/// Reads a repository through a temporary index, so that the repository's own index stays as it is.
struct Reader<'a> {
    repository: &'a Path,
    layout: Layout,
    index_folder: TempDir,
}

/// Writes a commit's files into `folder`, with those of its submodules.
fn write_commit(
    repository: &Path,
    layout: Layout,
    commit: &str,
    folder: &Path,
) -> Result<Vec<WrittenCommit>, String> {
    let reader = Reader {
        repository,
        layout,
        index_folder: temporary_folder().map_err(|error| error.to_string())?,
    };
    reader.git(&["read-tree", "--no-sparse-checkout", commit])?;
    // The prefix must end with a slash, which joining an empty path adds.
    let prefix = folder.join("");
    output_of(
        reader
            .command()
            .args(["checkout-index", "--all", "--prefix"])
            .arg(prefix),
    )?;
    let mut written = vec![WrittenCommit {
        repository: repository.into(),
        layout,
        commit: commit.into(),
        folder: folder.into(),
    }];

    for entry in reader.git(&["ls-tree", "-r", "-z", commit])?.split('\0') {
        if let Some(submodule) = entry.strip_prefix(SUBMODULE_ENTRY)
            && let Some((submodule_commit, path)) = submodule.split_once('\t')
        {
            let of_submodule = reader
                .write_submodule(commit, path, submodule_commit, &folder.join(path))
                .map_err(|problem| format!("its submodule {path}: {problem}"))?;
            written.extend(of_submodule);
        }
    }
    Ok(written)
}

impl Reader<'_> {
    fn command(&self) -> Command {
        let mut command = self.layout.command(self.repository);
        command.env("GIT_INDEX_FILE", self.index_folder.path().join("index"));
        command
    }

    fn git(&self, arguments: &[&str]) -> Result<String, String> {
        output_of(self.command().args(arguments))
    }

    fn write_submodule(
        &self,
        parent_commit: &str,
        path: &str,
        commit: &str,
        folder: &Path,
    ) -> Result<Vec<WrittenCommit>, String> {
        let checkout = self.repository.join(path);
        if checkout.join(".git").exists() {
            return write_commit(&checkout, Layout::Checkout, commit, folder);
        }
        if is_empty_folder(&checkout) {
            // The submodule is not checked out in the working tree, so the export leaves it out too.
            return Ok(Vec::new());
        }
        match self.kept_git_directory(parent_commit, path) {
            Some(directory) => write_commit(&directory, Layout::GitDirectory, commit, folder),
            None => Err("it was never checked out here".into()),
        }
    }

    /// Git keeps the repository of a submodule that has moved or gone, under the submodule's name.
    fn kept_git_directory(&self, commit: &str, path: &str) -> Option<PathBuf> {
        let name = self.submodule_name(commit, path)?;
        if name.contains("..") {
            return None;
        }
        let relative = self
            .git(&["rev-parse", "--git-path", &format!("modules/{name}")])
            .ok()?;
        let directory = self.repository.join(relative);
        directory.is_dir().then_some(directory)
    }

    fn submodule_name(&self, commit: &str, path: &str) -> Option<String> {
        let file = format!("{commit}:.gitmodules");
        let settings = self
            .git(&["config", "-z", "--blob", &file, "--get-regexp", "path$"])
            .ok()?;
        let (key, _) = settings
            .split('\0')
            .filter_map(|setting| setting.split_once('\n'))
            .find(|&(_, value)| value == path)?;
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?;
        Some(name.into())
    }
}

fn is_empty_folder(path: &Path) -> bool {
    path.read_dir()
        .is_ok_and(|mut entries| entries.next().is_none())
}
