//! A program's source folder as one archive, which is the same for the same files whenever and wherever it is made.

use std::io;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;

const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 100_000;

pub struct Packed {
    pub archive: Vec<u8>,
    /// With the folder's real path before them.
    pub files: Vec<PathBuf>,
}

/// Leaves out what a `.gitignore` names, and no more: the user's own settings would make one commit two sources.
pub fn pack(path: &str) -> Result<Packed, String> {
    let folder = Path::new(path).canonicalize().map_err(|error| format!("cannot open the folder {path}: {error}"))?;
    if !folder.is_dir() {
        return Err(format!("a program's `source` is a folder or a git URL, and {path} is a file"));
    }
    let failed = |error: &dyn ToString| format!("cannot read the folder {path}: {}", error.to_string());
    let mut walk = ignore::WalkBuilder::new(&folder);
    // In a checkout, those above its top do not count.
    let is_in_checkout = folder.ancestors().any(|folder| folder.join(".git").exists());
    walk.standard_filters(false).git_ignore(true).parents(true).require_git(is_in_checkout).sort_by_file_name(Ord::cmp);
    let (mut files, mut bytes) = (Vec::new(), 0);
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build() {
        let (metadata, entry) =
            entry.and_then(|entry| Ok((entry.metadata()?, entry))).map_err(|error| failed(&error))?;
        if metadata.is_file() || metadata.is_symlink() {
            bytes += metadata.len();
            files.push(entry.into_path());
        }
        if bytes > MAX_BYTES || files.len() > MAX_FILES {
            return Err(format!(
                "the folder {path} has over {} MiB or {MAX_FILES} files; name what is not source in a .gitignore, or give a git URL",
                MAX_BYTES >> 20
            ));
        }
    }
    Ok(Packed { archive: archive(&folder, &files).map_err(|error| failed(&error))?, files })
}

fn archive(folder: &Path, files: &[PathBuf]) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.follow_symlinks(false);
    archive.sparse(false);
    for file in files {
        archive.append_path_with_name(file, file.strip_prefix(folder).map_err(io::Error::other)?)?;
    }
    archive.into_inner()?.finish()
}
