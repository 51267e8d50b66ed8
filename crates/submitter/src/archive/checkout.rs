//! Asks git about the files in a folder of a checkout.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

#[derive(Default)]
pub struct Checkout {
    pub tracked: BTreeSet<PathBuf>,
    /// When each file was last committed. The files that have changed since then are left out.
    pub committed_at: HashMap<PathBuf, SystemTime>,
    /// The files that are neither tracked nor ignored. None are listed for a folder without tracked files.
    pub untracked: Vec<PathBuf>,
    /// The submodules that are not checked out.
    pub missing_submodules: Vec<PathBuf>,
}

pub fn is_in_checkout(folder: &Path) -> bool {
    folder
        .ancestors()
        .any(|ancestor| ancestor.join(".git").exists())
}

impl Checkout {
    /// Adds the files of the folder and of its submodules, even of those that git's settings call inactive.
    pub fn add(&mut self, folder: &Path) -> io::Result<()> {
        let tracked = list(folder, "ls-files")?;
        if tracked.is_empty() {
            return Ok(());
        }
        self.add_commit_dates(folder, &tracked)?;
        self.untracked.extend(list(
            folder,
            "ls-files --others --exclude-standard --directory --no-empty-directory",
        )?);

        for path in tracked {
            // The only folders that git lists are submodules.
            let is_submodule = path
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.is_dir());
            if !is_submodule {
                self.tracked.insert(path);
            } else if path.join(".git").exists() {
                self.add(&path)?;
            } else {
                self.missing_submodules.push(path);
            }
        }
        Ok(())
    }

    fn add_commit_dates(&mut self, folder: &Path, tracked: &[PathBuf]) -> io::Result<()> {
        let changes = warpfleet_git::last_changes(|| warpfleet_git::command(folder), "HEAD")?;
        for path in tracked {
            let name = path.strip_prefix(folder).map_err(io::Error::other)?;
            let date = changes.get(name).copied().unwrap_or(UNIX_EPOCH);
            self.committed_at.insert(path.clone(), date);
        }

        for command in [
            "ls-files --modified",
            "diff --cached --name-only --relative",
        ] {
            for changed in list(folder, command)? {
                self.committed_at.remove(&changed);
            }
        }
        Ok(())
    }
}

/// Runs a git command that lists paths in `folder`, and returns them with the folder's path before them.
fn list(folder: &Path, command: &str) -> io::Result<Vec<PathBuf>> {
    let output = warpfleet_git::command(folder)
        .args(command.split(' '))
        .arg("-z")
        .output()
        .map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    if !output.status.success() {
        return Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim(),
        ));
    }

    let names = output
        .stdout
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    Ok(names
        .map(|name| folder.join(OsStr::from_bytes(name)))
        .collect())
}
