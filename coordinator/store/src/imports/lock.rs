//! The lock on `FILE-import`, by which the imports of all processes take turns.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::Result;
use crate::error::cannot_open;
use crate::file::Companion;

/// The lock is released when this is dropped, or when its process dies.
pub struct ImportLock {
    _file: File,
}

impl ImportLock {
    /// Returns `None` if another import has the lock.
    pub fn try_take(database: &Path) -> Result<Option<Self>> {
        let path = Companion::Import.of(database);
        let file = Companion::Import
            .open(database)
            .map_err(|error| cannot_open(&path, error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot_open(&path, error)),
        }
    }

    pub fn is_held(database: &Path) -> bool {
        let Ok(file) = File::open(Companion::Import.of(database)) else {
            return false;
        };
        matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
    }
}
