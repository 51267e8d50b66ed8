//! A whole copy of a database that may be in use.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;
use tempfile::{TempDir, TempPath};

use super::companions::create_private_database;
use super::host::InUse;
use super::open::{cannot_open, connect, is_current};
use super::revocations::Revocations;
use super::{Result, StoreError, blobs, condition, migrations, numbers};

const FOLDER_PREFIX: &str = ".warpfleet-partial-";
const LOCK_NAME: &str = "lock";
const COPY_NAME: &str = "copy.db";
/// Between the making of a folder and its lock.
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

pub(super) fn cannot_write(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::CannotWrite {
        path: path.into(),
        cause: cause.to_string(),
    }
}

/// A copy in the making. It has a hidden folder beside its goal, whose lock shows that it is not abandoned.
pub(super) struct PartialCopy {
    _lock: File,
    folder: TempDir,
    goal: PathBuf,
}

fn open_lock(folder: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(folder.join(LOCK_NAME))
}

/// What a backup or a restore has left when it was killed.
fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let is_old = folder
        .metadata()?
        .modified()?
        .elapsed()
        .is_ok_and(|age| age > TIME_TO_LOCK);
    if (is_old || folder.join(COPY_NAME).exists()) && open_lock(folder)?.try_lock().is_ok() {
        std::fs::remove_dir_all(folder)?;
    }
    Ok(())
}

impl PartialCopy {
    fn beside(goal: &Path) -> io::Result<Self> {
        let goal = std::path::absolute(goal)?;
        let parent = goal.parent().filter(|folder| folder.is_dir());
        let parent = parent.ok_or_else(|| io::Error::other("there is no such folder"))?;
        for entry in parent.read_dir().into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder
                && entry
                    .file_name()
                    .to_string_lossy()
                    .starts_with(FOLDER_PREFIX)
            {
                // It may be another user's.
                _ = remove_if_abandoned(&entry.path());
            }
        }
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .tempdir_in(parent)?;
        let lock = open_lock(folder.path())?;
        // Where nothing can be locked, nothing is taken for abandoned either.
        _ = lock.try_lock();
        create_private_database(&folder.path().join(COPY_NAME))?;
        Ok(Self {
            _lock: lock,
            folder,
            goal,
        })
    }

    /// One snapshot of `source`, checked. An older schema stays as it is.
    pub fn of(source: &Path, goal: &Path) -> Result<Self> {
        source
            .metadata()
            .map_err(|error| cannot_open(source, error))?;
        let connection = connect(source)?;
        is_current(&connection, source, &migrations::steps())?;
        if !connection.table_exists(None, "runs")? {
            return Err(StoreError::Foreign(source.into()));
        }
        let copy = Self::beside(goal).map_err(|error| cannot_write(goal, error))?;
        let path = copy.path();
        let path = path
            .to_str()
            .ok_or_else(|| cannot_write(goal, "its path is not UTF-8"))?;
        copy_and_check(&connection, path).map_err(|error| match error {
            StoreError::Damaged(cause)
            | StoreError::Failed(cause)
            | StoreError::Unwritable(cause) => cannot_write(
                goal,
                format!("copying {} failed: {cause}", source.display()),
            ),
            other => other,
        })?;
        Ok(copy)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join(COPY_NAME)
    }

    /// Every connection to the copy must be closed.
    pub fn put_in_place(self) -> Result<()> {
        let put = || {
            File::open(self.path())?.sync_all()?;
            TempPath::try_from_path(self.path())?.persist_noclobber(&self.goal)?;
            File::open(self.goal.with_file_name(""))?.sync_all()
        };
        put().map_err(|error| cannot_write(&self.goal, error))
    }
}

fn copy_and_check(source: &Connection, path: &str) -> Result<()> {
    // On a file without it, this changes the copy alone.
    if source.pragma_query_value(None, "auto_vacuum", |row| row.get::<_, u8>(0))? == 0 {
        source.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    }
    source.execute("VACUUM INTO ?", [path])?;
    let copy = Connection::open(path)?;
    condition::check(&copy)?;
    Ok(copy.pragma_update(None, "journal_mode", "WAL")?)
}

/// Closing alone would not say so if the log could not be folded into the file.
pub(super) fn close_whole(connection: Connection) -> Result<()> {
    Ok(connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
}

/// Never replaces a file. Blocks.
pub fn back_up(database: &Path, goal: &Path) -> Result<()> {
    if goal.exists() {
        return Err(cannot_write(goal, "it exists already"));
    }
    database
        .metadata()
        .map_err(|error| cannot_open(database, error))?;
    let in_use = InUse::new(database)?;
    in_use.share()?;
    let copy = PartialCopy::of(database, goal)?;
    let connection = connect(&copy.path())?;
    Revocations::of(database).record(&connection)?;
    // The first release's uploads are not in chunks.
    if is_current(&connection, goal, &migrations::steps())?
        && !blobs::damaged_chunks(&connection)?.is_empty()
    {
        return Err(cannot_write(
            goal,
            StoreError::from(blobs::changed_on_disk()),
        ));
    }
    numbers::set_is_backup(&connection, true)?;
    close_whole(connection)?;
    copy.put_in_place()
}
