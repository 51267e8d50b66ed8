//! The lock on `FILE-import`, by which the imports of all processes take turns. It ends with its process.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::store::Result;
use crate::store::open::{beside, cannot_open, lock_file};

const SUFFIX: &str = "-import";

pub struct ImportLock {
    _file: File,
}

impl ImportLock {
    /// Returns `None` if another import has the lock.
    pub fn try_take(database: &Path) -> Result<Option<Self>> {
        let path = beside(database, SUFFIX);
        // A file that another user has made can be locked without the right to write it.
        let file = lock_file(database, SUFFIX).or_else(|error| File::open(&path).map_err(|_| error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot_open(&path, error)),
        }
    }

    pub fn is_held(database: &Path) -> bool {
        File::open(beside(database, SUFFIX))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}
