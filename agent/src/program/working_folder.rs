//! Gives a command its own copy of a build. Other cells share the build, so none may change it.

use std::cmp::Reverse;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Files of this size or more are mounted instead of being copied.
const LARGE_FILE_BYTES: u64 = 8 << 20;
/// At most this many files are mounted, because many mounts are slow. Further large files are copied.
const MAX_MOUNTS: usize = 64;

struct BuiltFile {
    /// The path from the top of the build.
    path: PathBuf,
    metadata: Metadata,
}

/// Copies the build into `folder`, except for its large files and for an old `output` file.
///
/// Returns the large files, which the caller must mount, by their paths from the top of the build.
pub fn fill(folder: &Path, build: &Path, output: Option<&str>) -> io::Result<Vec<PathBuf>> {
    let old_output = output.and_then(|output| build.join(output).canonicalize().ok());
    let mut files = copy_folders_and_links(folder, build, old_output.as_deref())?;

    files.sort_by_key(|file| Reverse(file.metadata.len()));
    let large_count = files.partition_point(|file| file.metadata.len() >= LARGE_FILE_BYTES);
    let (mounted, copied) = files.split_at(large_count.min(MAX_MOUNTS));
    for file in copied {
        copy_file(file, build, folder)?;
    }

    // Git keeps no empty folder, so the one that the output goes into may be missing.
    if let Some(output_folder) = output.and_then(|output| Path::new(output).parent()) {
        create_folders_inside(folder, output_folder)?;
    }
    Ok(mounted.iter().map(|file| file.path.clone()).collect())
}

/// Returns the plain files that are still to be copied, which are all but the `excluded` one.
fn copy_folders_and_links(
    folder: &Path,
    build: &Path,
    excluded: Option<&Path>,
) -> io::Result<Vec<BuiltFile>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(build).min_depth(1) {
        let entry = entry?;
        let path = entry.path().strip_prefix(build).map_err(io::Error::other)?;
        let file_type = entry.file_type();
        if file_type.is_dir() {
            fs::create_dir(folder.join(path))?;
        } else if file_type.is_symlink() {
            std::os::unix::fs::symlink(entry.path().read_link()?, folder.join(path))?;
        } else if file_type.is_file() && excluded != Some(entry.path()) {
            files.push(BuiltFile {
                path: path.into(),
                metadata: entry.metadata()?,
            });
        }
    }
    Ok(files)
}

fn copy_file(file: &BuiltFile, build: &Path, folder: &Path) -> io::Result<()> {
    let copy = folder.join(&file.path);
    if let Err(error) = fs::copy(build.join(&file.path), &copy) {
        let text = format!("cannot copy {}: {error}", file.path.display());
        return Err(io::Error::new(error.kind(), text));
    }
    // With new mtimes, make and Python would take the build for outdated.
    File::open(copy)?.set_modified(file.metadata.modified()?)
}

/// Creates the folders along `path`. It stops at a link or at `..`, since those could lead out of `root`.
fn create_folders_inside(root: &Path, path: &Path) -> io::Result<()> {
    let mut folder = root.to_owned();
    for part in path {
        if part == ".." || part == "/" {
            break;
        }
        folder.push(part);
        match folder.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => {}
            Err(error) if error.kind() == ErrorKind::NotFound => fs::create_dir(&folder)?,
            _ => break,
        }
    }
    Ok(())
}
