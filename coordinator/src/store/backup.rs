//! A whole copy of a database that may be in use, and the way back from one.

use std::fs::File;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tempfile::NamedTempFile;

use super::companions::with_suffix as beside;
use super::host::InUse;
use super::open::{MIGRATIONS, cannot_open, connect, is_current};
use super::{Result, StoreError};

fn cannot_write(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::CannotWrite { path: path.into(), cause: cause.to_string() }
}

/// One snapshot of `source`, checked and on disk, in the folder of `goal`. An older schema stays as it is.
fn copy(source: &Path, goal: &Path) -> Result<NamedTempFile> {
    source.metadata().map_err(|error| cannot_open(source, error))?;
    let connection = connect(source)?;
    is_current(&connection, source, MIGRATIONS)?;
    if !connection.table_exists(None, "runs")? {
        return Err(StoreError::Foreign(source.into()));
    }
    let write = || -> Result<_, Box<dyn std::error::Error>> {
        let file = NamedTempFile::new_in(
            std::path::absolute(goal)?.parent().filter(|folder| folder.is_dir()).ok_or("there is no such folder")?,
        )?;
        connection.execute("VACUUM INTO ?", [file.path().to_str().ok_or("its path is not UTF-8")?])?;
        let copy = Connection::open(file.path())?;
        match copy.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?.as_str() {
            "ok" => copy.pragma_update(None, "journal_mode", "WAL")?,
            damage => return Err(damage.into()),
        }
        drop(copy);
        file.as_file().sync_all()?;
        Ok(file)
    };
    write().map_err(|error| cannot_write(goal, format!("copying {} failed: {error}", source.display())))
}

fn put_in_place(file: NamedTempFile, goal: &Path) -> Result<()> {
    let folder = file.path().with_file_name("");
    file.persist_noclobber(goal).map_err(|error| cannot_write(goal, error.error))?;
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(|error| cannot_write(goal, error))
}

/// Never replaces a file. Blocks.
pub fn back_up(database: &Path, goal: &Path) -> Result<()> {
    if goal.exists() {
        return Err(cannot_write(goal, "it exists already"));
    }
    database.metadata().map_err(|error| cannot_open(database, error))?;
    let in_use = InUse::new(database)?;
    in_use.share()?;
    put_in_place(copy(database, goal)?, goal)
}

/// Gives where the file that it replaces has gone. Blocks.
pub fn restore(backup: &Path, database: &Path) -> Result<Option<PathBuf>> {
    let in_use = InUse::new(database)?;
    if !in_use.try_alone()? {
        return Err(cannot_write(database, "a Warpfleet is using it; stop that one first"));
    }
    let database = beside(database, "");
    let file = copy(backup, &database)?;
    let replaced = beside(&database, &jiff::Timestamp::now().strftime(".replaced-%Y%m%dT%H%M%S%.3f").to_string());
    let former = database.metadata().ok();
    if let Some(former) = &former {
        use std::os::unix::fs::{MetadataExt, fchown};
        // The service must be able to open what root has restored.
        let kept = fchown(&file, Some(former.uid()), Some(former.gid()))
            .and_then(|()| file.as_file().set_permissions(former.permissions()));
        kept.map_err(|error| cannot_write(&database, error))?;
    }
    // A log that stayed would be replayed into the restored file.
    for (from, to) in ["-wal", "-shm", ""].map(|suffix| (beside(&database, suffix), beside(&replaced, suffix))) {
        if from.exists() {
            std::fs::rename(&from, to).map_err(|error| cannot_write(&from, error))?;
        }
    }
    put_in_place(file, &database).map(|()| former.map(|_| replaced))
}
