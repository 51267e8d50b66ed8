//! Chooses the files of a source folder that go into its archive, and puts them in order.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::checkout::{Checkout, is_in_checkout};

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 100_000;

pub struct Selection {
    /// The oldest file comes first.
    pub files: Vec<SourceFile>,
    /// The files are those that git tracks, or those of an exported commit.
    pub is_from_git: bool,
    pub untracked: Vec<PathBuf>,
    pub missing_submodules: Vec<PathBuf>,
}

/// A plain file or a symbolic link.
pub struct SourceFile {
    pub path: PathBuf,
    pub metadata: Metadata,
    /// When the file got its contents. An mtime that is later than the file's last commit only tells when
    /// git checked it out, so the commit's date stands in for it.
    pub written_at: SystemTime,
}

/// If `export_folder` is given, it holds one commit's files and no others, so git is not asked about it.
pub fn select(folder: &Path, export_folder: Option<&Path>) -> io::Result<Selection> {
    let is_exported = export_folder.is_some_and(|export| folder.starts_with(export));
    let mut checkout = Checkout::default();
    if !is_exported && is_in_checkout(folder) {
        checkout.add(folder)?;
    }
    let is_from_git = is_exported || !checkout.tracked.is_empty();

    let mut files = if checkout.tracked.is_empty() {
        files_within_limits(walk(folder, !is_exported))?
    } else {
        files_within_limits(checkout.tracked.into_iter().map(Ok))?
    };
    for file in &mut files {
        if let Some(&committed_at) = checkout.committed_at.get(&file.path) {
            file.written_at = file.written_at.min(committed_at);
        }
    }
    files.sort_by_cached_key(|file| (file.written_at, file.path.clone()));

    Ok(Selection {
        files,
        is_from_git,
        untracked: checkout.untracked,
        missing_submodules: checkout.missing_submodules,
    })
}

fn walk(folder: &Path, respect_gitignore: bool) -> impl Iterator<Item = io::Result<PathBuf>> {
    let entries = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .git_ignore(respect_gitignore)
        .parents(respect_gitignore)
        // In a checkout, the .gitignore files above its top do not count.
        .require_git(is_in_checkout(folder))
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    entries.map(|entry| match entry {
        Ok(entry) => Ok(entry.into_path()),
        Err(error) => Err(io::Error::other(error)),
    })
}

/// Keeps the paths that are files or symbolic links, and fails as soon as they are too many or too large.
fn files_within_limits(
    paths: impl Iterator<Item = io::Result<PathBuf>>,
) -> io::Result<Vec<SourceFile>> {
    let mut files = Vec::new();
    let mut total_bytes = 0;
    for path in paths {
        let path = path?;
        let metadata = match path.symlink_metadata() {
            Ok(metadata) => metadata,
            // Git also lists the tracked files that have been deleted.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                continue;
            }
            Err(error) => return Err(error),
        };
        if !metadata.is_file() && !metadata.is_symlink() {
            continue;
        }

        total_bytes += metadata.len();
        files.push(SourceFile {
            path,
            written_at: metadata.modified()?,
            metadata,
        });
        if total_bytes > MAX_BYTES || files.len() > MAX_FILES {
            return Err(io::Error::other(format!(
                "it has over {} MiB or {MAX_FILES} files; name what is not source in a .gitignore, or give a git URL",
                MAX_BYTES >> 20
            )));
        }
    }
    Ok(files)
}
