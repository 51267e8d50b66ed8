//! The locks by which imports, reviews and edits of the history take turns, in all processes.
//!
//! A lock is released when it is dropped, or when its process dies.

use std::fs::{File, TryLockError};
use std::path::Path;

use super::companions::Companion;
use crate::Result;
use crate::error::cannot_open;

/// Returns `None` if another lock is in the way.
fn try_lock(
    database: &Path,
    companion: Companion,
    lock: fn(&File) -> Result<(), TryLockError>,
) -> Result<Option<File>> {
    let path = companion.of(database);
    let file = companion
        .open(database)
        .map_err(|error| cannot_open(&path, error))?;
    match lock(&file) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(cannot_open(&path, error)),
    }
}

/// One import or one edit at a time holds this lock on `FILE-import`.
pub struct ImportLock {
    _file: File,
}

impl ImportLock {
    /// Returns `None` if another import or an edit has the lock.
    pub fn try_take(database: &Path) -> Result<Option<Self>> {
        let file = try_lock(database, Companion::Import, File::try_lock)?;
        Ok(file.map(|file| Self { _file: file }))
    }

    pub fn is_held(database: &Path) -> bool {
        let Ok(file) = File::open(Companion::Import.of(database)) else {
            return false;
        };
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }
}

/// Reviews share this lock on `FILE-review`, and an edit has it to itself.
pub struct ReviewLock {
    _file: File,
}

impl ReviewLock {
    /// Returns `None` while an edit is under way.
    pub fn try_share(database: &Path) -> Result<Option<Self>> {
        let file = try_lock(database, Companion::Review, File::try_lock_shared)?;
        Ok(file.map(|file| Self { _file: file }))
    }

    /// Returns `None` while a review or another edit is under way.
    pub fn try_take(database: &Path) -> Result<Option<Self>> {
        let file = try_lock(database, Companion::Review, File::try_lock)?;
        Ok(file.map(|file| Self { _file: file }))
    }
}
