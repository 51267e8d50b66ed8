//! What git says of the files in a folder of a checkout.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Checkout {
    pub tracked: BTreeSet<PathBuf>,
    /// Since the last commit.
    pub changed: BTreeSet<PathBuf>,
    /// Neither tracked nor ignored, beside some that are tracked.
    pub untracked: Vec<PathBuf>,
    /// Submodules that are not checked out.
    pub absent: Vec<PathBuf>,
}

fn list(folder: &Path, words: &str) -> io::Result<Vec<PathBuf>> {
    let listed = warpfleet_git::command(folder)
        .args(words.split(' '))
        .arg("-z")
        .output();
    let listed = listed.map_err(|error| io::Error::other(format!("cannot run git: {error}")))?;
    if !listed.status.success() {
        return Err(io::Error::other(
            String::from_utf8_lossy(&listed.stderr).trim(),
        ));
    }
    let names = listed
        .stdout
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    Ok(names
        .map(|name| folder.join(OsStr::from_bytes(name)))
        .collect())
}

impl Checkout {
    /// With its submodules, also those that git's settings call inactive.
    pub fn add(&mut self, folder: &Path) -> io::Result<()> {
        let tracked = list(folder, "ls-files")?;
        if tracked.is_empty() {
            return Ok(());
        }
        self.changed.extend(list(folder, "ls-files --modified")?);
        self.changed
            .extend(list(folder, "diff --cached --name-only --relative")?);
        self.untracked.extend(list(
            folder,
            "ls-files --others --exclude-standard --directory --no-empty-directory",
        )?);
        for path in tracked {
            if !path
                .symlink_metadata()
                .is_ok_and(|metadata| metadata.is_dir())
            {
                self.tracked.insert(path);
            } else if path.join(".git").exists() {
                self.add(&path)?;
            } else {
                self.absent.push(path);
            }
        }
        Ok(())
    }
}
