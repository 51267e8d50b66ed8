//! Builds and scratch folders on disk. Each is locked while it is in use, so processes can share them, and what one
//! leaves behind when it dies is swept up.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use warpfleet_model::BlobId;

use super::usage;

const SCRATCH: &str = "scratch-";
const BUILD: &str = "build-";
/// A build's holds its size in bytes, and was modified when the build was last used.
const LOCK: &str = "lock";
/// Of a scratch folder. A build keeps the first.
pub const PARTS: [&str; 3] = ["tree", "tmp", "shm"];

pub struct Cache {
    folder: PathBuf,
    pub most_bytes: u64,
}

pub struct Entry {
    pub folder: PathBuf,
    lock: File,
    /// Dropped after the lock, because NFS cannot remove a folder while a file in it is open.
    removal: Removal,
}

impl Entry {
    /// The working folder.
    pub fn tree(&self) -> PathBuf {
        self.folder.join(PARTS[0])
    }
}

/// Removes a scratch folder when it is dropped.
struct Removal(Option<PathBuf>);

impl Drop for Removal {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| remove(folder));
    }
}

/// NFS grants a shared lock only on a file that is open for reading, and an exclusive one only on one open for writing.
fn lock_options() -> fs::OpenOptions {
    let mut options = File::options();
    options.read(true).write(true);
    options
}

/// Also what a program has taken the permissions off.
fn remove(folder: &Path) {
    if fs::remove_dir_all(folder).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
        _ = Command::new("chmod")
            .args(["-Rf", "u+rwx", "--"])
            .arg(folder)
            .status();
        _ = fs::remove_dir_all(folder).inspect_err(
            |error| tracing::warn!(folder = %folder.display(), %error, "cannot remove it"),
        );
    }
}

impl Cache {
    pub fn open(folder: &Path, most_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let cache = Self {
            folder: folder.canonicalize()?,
            most_bytes,
        };
        cache.sweep(&cache.gate()?).map(|()| cache)
    }

    /// Held between making or finding a folder and locking it, and during a sweep.
    fn gate(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        // It holds users' sources.
        fs::set_permissions(&self.folder, Permissions::from_mode(0o700))?;
        let gate = File::create(self.folder.join("gate"))?;
        gate.lock().map(|()| gate)
    }

    pub fn scratch(&self) -> io::Result<Entry> {
        let _gate = self.gate()?;
        let folder = self
            .folder
            .join(format!("{SCRATCH}{}", uuid::Uuid::new_v4()));
        PARTS
            .into_iter()
            .try_for_each(|part| fs::create_dir_all(folder.join(part)))?;
        let lock = lock_options().create_new(true).open(folder.join(LOCK))?;
        let entry = Entry {
            lock,
            removal: Removal(Some(folder.clone())),
            folder,
        };
        entry.lock.lock_shared().map(|()| entry)
    }

    pub fn find(&self, key: BlobId) -> io::Result<Option<Entry>> {
        let (_gate, folder) = (self.gate()?, self.folder.join(format!("{BUILD}{key}")));
        let lock = match lock_options().open(folder.join(LOCK)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            lock => lock?,
        };
        lock.lock_shared()?;
        lock.set_modified(SystemTime::now())?;
        Ok(Some(Entry {
            folder,
            lock,
            removal: Removal(None),
        }))
    }

    /// Makes a build of the scratch folder's tree, and room for it.
    pub fn keep(&self, mut entry: Entry, key: BlobId) -> io::Result<Entry> {
        PARTS[1..]
            .iter()
            .for_each(|part| remove(&entry.folder.join(part)));
        write!(entry.lock, "{}", usage::disk_bytes(&entry.folder)?)?;
        // Half a build must not outlast a power cut, and writing it out later would disturb a timing.
        rustix::fs::syncfs(&entry.lock)?;
        let (gate, folder) = (self.gate()?, self.folder.join(format!("{BUILD}{key}")));
        remove(&folder);
        fs::rename(&entry.folder, &folder)?;
        entry.folder = folder;
        entry.removal.0 = None;
        self.sweep(&gate).map(|()| entry)
    }

    /// Removes the scratch folders that nobody holds, and the builds that were used longest ago until the rest fit.
    fn sweep(&self, _gate: &File) -> io::Result<()> {
        let (mut idle, mut total_bytes) = (Vec::new(), 0);
        for found in fs::read_dir(&self.folder)? {
            let (folder, name) = found.map(|found| {
                (
                    found.path(),
                    found.file_name().to_string_lossy().into_owned(),
                )
            })?;
            let (lock, mut size) = (lock_options().open(folder.join(LOCK)), String::new());
            let is_idle = lock.as_ref().map_or_else(
                |error| error.kind() == ErrorKind::NotFound,
                |lock| lock.try_lock().is_ok(),
            );
            match lock {
                Ok(mut lock) if name.starts_with(BUILD) => {
                    let bytes: u64 = lock
                        .read_to_string(&mut size)
                        .map(|_| size.parse().unwrap_or(self.most_bytes))?;
                    total_bytes += bytes;
                    idle.extend(is_idle.then_some((lock.metadata()?.modified()?, bytes, folder)));
                }
                lock if is_idle && [SCRATCH, BUILD].iter().any(|kind| name.starts_with(kind)) => {
                    drop(lock);
                    remove(&folder);
                }
                _ => {}
            }
        }
        idle.sort();
        for (_, bytes, folder) in idle {
            if total_bytes > self.most_bytes {
                // Without its lock it is no build any more, however far the removal gets.
                fs::remove_file(folder.join(LOCK))?;
                remove(&folder);
                total_bytes -= bytes;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEBIBYTE: u64 = 1 << 20;

    #[test]
    fn the_build_that_was_used_longest_ago_goes_unless_it_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::open(folder.path(), 7 * MEBIBYTE / 2).unwrap();
        let key = |name: &str| BlobId::of(name.as_bytes());
        let build = |name: &str, used_at_s: u64| {
            let scratch = cache.scratch().unwrap();
            fs::write(
                scratch.tree().join("object"),
                Vec::from_iter((0..MEBIBYTE).map(|_| fastrand::u8(..))),
            )
            .unwrap();
            let entry = cache.keep(scratch, key(name)).unwrap();
            entry
                .lock
                .set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(used_at_s))
                .unwrap();
            entry
        };
        let _in_use = build("a", 1);
        drop((build("b", 2), build("c", 3)));
        cache.find(key("b")).unwrap();
        build("d", 4);
        assert_eq!(
            ["a", "b", "c", "d"].map(|name| cache.find(key(name)).unwrap().is_some()),
            [true, true, false, true]
        );
    }

    #[test]
    fn a_dead_process_s_scratch_folder_is_swept_up_and_nothing_else_is() {
        let folder = tempfile::tempdir().unwrap();
        let living = Cache::open(folder.path(), MEBIBYTE)
            .unwrap()
            .scratch()
            .unwrap();
        let [dead, foreign] = [SCRATCH, "notes"].map(|name| folder.path().join(name));
        [&dead, &foreign]
            .into_iter()
            .try_for_each(fs::create_dir)
            .unwrap();
        Cache::open(folder.path(), MEBIBYTE).unwrap();
        assert_eq!(
            [&living.folder, &dead, &foreign].map(|folder| folder.exists()),
            [true, false, true]
        );
    }
}
