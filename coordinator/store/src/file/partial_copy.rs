//! A copy of a database in the making, which appears under its name only when it is complete.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use tempfile::{TempDir, TempPath};

use super::companions::create_private_database;
use super::condition::check_integrity;
use super::open::{connect, is_current};
use crate::error::{cannot_open, cannot_write};
use crate::{Result, StoreError, migrations};

const FOLDER_PREFIX: &str = ".warpfleet-partial-";
const LOCK_NAME: &str = "lock";
const COPY_NAME: &str = "copy.db";
/// A process locks its new folder within this time, so a younger folder may be unlocked but still
/// in use.
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

/// The copy lies in a hidden folder beside its destination. A lock in that folder shows that it is
/// not abandoned.
pub struct PartialCopy {
    _lock: File,
    folder: TempDir,
    destination: PathBuf,
}

impl PartialCopy {
    /// Copies one snapshot of `source`, and checks the copy. An older schema stays as it is.
    pub fn of(source: &Path, destination: &Path) -> Result<Self> {
        let connection = connect_to_source(source)?;
        let copy = Self::empty(destination).map_err(|error| cannot_write(destination, error))?;
        let path = copy.path();
        let Some(path) = path.to_str() else {
            return Err(cannot_write(destination, "its path is not UTF-8"));
        };

        match copy_and_check(&connection, path) {
            Ok(()) => Ok(copy),
            Err(
                StoreError::Damaged(cause)
                | StoreError::Failed(cause)
                | StoreError::Unwritable(cause),
            ) => {
                let cause = format!("copying {} failed: {cause}", source.display());
                Err(cannot_write(destination, cause))
            }
            Err(other) => Err(other),
        }
    }

    fn empty(destination: &Path) -> io::Result<Self> {
        let destination = std::path::absolute(destination)?;
        let Some(parent) = destination.parent().filter(|parent| parent.is_dir()) else {
            return Err(io::Error::other("there is no such folder"));
        };
        remove_abandoned_copies(parent);

        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .tempdir_in(parent)?;
        let lock = open_lock(folder.path())?;
        // On a file system without locks this fails, but then no folder is taken for abandoned.
        _ = lock.try_lock();
        create_private_database(&folder.path().join(COPY_NAME))?;

        Ok(Self {
            _lock: lock,
            folder,
            destination,
        })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(COPY_NAME)
    }

    /// Moves the copy to its destination. Every connection to the copy must be closed.
    pub fn put_in_place(self) -> Result<()> {
        self.rename_durably()
            .map_err(|error| cannot_write(&self.destination, error))
    }

    fn rename_durably(&self) -> io::Result<()> {
        File::open(self.path())?.sync_all()?;
        TempPath::try_from_path(self.path())?.persist_noclobber(&self.destination)?;
        let destination_folder = self.destination.with_file_name("");
        File::open(destination_folder)?.sync_all()
    }
}

/// Fails unless the file is a Warpfleet database of this release or an older one.
fn connect_to_source(source: &Path) -> Result<Connection> {
    // SQLite would create a missing file.
    source
        .metadata()
        .map_err(|error| cannot_open(source, error))?;
    let connection = connect(source)?;
    is_current(&connection, source, &migrations::steps())?;
    if !connection.table_exists(None, "runs")? {
        return Err(StoreError::Foreign(source.into()));
    }
    Ok(connection)
}

fn copy_and_check(source: &Connection, path: &str) -> Result<()> {
    let auto_vacuum: u8 = source.pragma_query_value(None, "auto_vacuum", |row| row.get(0))?;
    if auto_vacuum == 0 {
        // On a file without auto-vacuum, this changes only the copy.
        source.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    source.execute("VACUUM INTO ?", [path])?;

    let copy = Connection::open(path)?;
    check_integrity(&copy)?;
    copy.pragma_update(None, "journal_mode", "WAL")?;
    Ok(())
}

/// Closing alone would not report a failure to fold the write-ahead log into the file.
pub fn checkpoint_and_close(connection: Connection) -> Result<()> {
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    Ok(())
}

fn open_lock(folder: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(folder.join(LOCK_NAME))
}

/// Removes what backups and restores have left in `parent` when they were killed.
fn remove_abandoned_copies(parent: &Path) {
    let Ok(entries) = parent.read_dir() else {
        return;
    };
    for entry in entries.flatten() {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let has_prefix = entry
            .file_name()
            .to_string_lossy()
            .starts_with(FOLDER_PREFIX);
        if is_folder && has_prefix {
            // This fails if the folder is another user's.
            _ = remove_if_abandoned(&entry.path());
        }
    }
}

fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let age = folder.metadata()?.modified()?.elapsed().unwrap_or_default();
    let has_been_locked = age > TIME_TO_LOCK || folder.join(COPY_NAME).exists();
    if has_been_locked && open_lock(folder)?.try_lock().is_ok() {
        std::fs::remove_dir_all(folder)?;
    }
    Ok(())
}
