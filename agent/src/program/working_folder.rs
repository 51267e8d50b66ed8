//! A command's own copy of a build, since other cells share the build and so none may change it.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// Files from this size on are mounted in place of being copied, as far as mounts stay cheap.
const LARGE_BYTES: u64 = 8 << 20;
const MOST_MOUNTS: usize = 64;

/// Leaves out an old `output`. Gives the large files, by their paths inside, which are for the caller to mount.
pub fn fill(folder: &Path, built: &Path, output: Option<&str>) -> io::Result<Vec<PathBuf>> {
    let (old_output, mut files) = (
        output.and_then(|output| built.join(output).canonicalize().ok()),
        Vec::new(),
    );
    for entry in walkdir::WalkDir::new(built).min_depth(1) {
        let entry = entry?;
        let (inside, kind) = (
            entry.path().strip_prefix(built).map_err(io::Error::other)?,
            entry.file_type(),
        );
        if kind.is_dir() {
            fs::create_dir(folder.join(inside))?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(entry.path().read_link()?, folder.join(inside))?;
        } else if kind.is_file() && old_output.as_deref() != Some(entry.path()) {
            files.push((inside.to_owned(), entry.metadata()?));
        }
    }
    files.sort_by_key(|(_, metadata)| Reverse(metadata.len()));
    let large = files
        .partition_point(|(_, metadata)| metadata.len() >= LARGE_BYTES)
        .min(MOST_MOUNTS);
    for (inside, metadata) in files.split_off(large) {
        let named = |error: io::Error| {
            io::Error::new(
                error.kind(),
                format!("cannot copy {}: {error}", inside.display()),
            )
        };
        fs::copy(built.join(&inside), folder.join(&inside)).map_err(named)?;
        // Or make and Python would take the build for outdated.
        File::open(folder.join(&inside))?.set_modified(metadata.modified()?)?;
    }
    make_way(
        folder,
        Path::new(output.unwrap_or_default())
            .parent()
            .unwrap_or(Path::new("")),
    )?;
    Ok(files.into_iter().map(|(inside, _)| inside).collect())
}

/// Git keeps no empty folder. A link is not followed, since it could lead out.
fn make_way(folder: &Path, inside: &Path) -> io::Result<()> {
    let mut place = folder.to_owned();
    for part in inside
        .iter()
        .take_while(|&part| part != ".." && part != "/")
    {
        place.push(part);
        match place.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => fs::create_dir(&place)?,
            Ok(metadata) if metadata.is_dir() => {}
            _ => break,
        }
    }
    Ok(())
}
