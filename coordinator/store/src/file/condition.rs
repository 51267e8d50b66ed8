//! Whether the database is well: the faults that health checks show, and the tests for them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;

use crate::{Result, SqlResult, StoreError};

/// A full disk counts as full until this much can be written.
const FILLER_BYTES: u32 = 1 << 20;

/// The latest error of one kind.
#[derive(Default)]
struct Fault(Mutex<Option<StoreError>>);

impl Fault {
    fn error(&self) -> MutexGuard<'_, Option<StoreError>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn status(&self) -> Result<()> {
        match &*self.error() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }
}

#[derive(Default)]
pub struct Condition {
    unwritable: Fault,
    /// This is never cleared, since only a restore cures damage and a restore takes a restart.
    damaged: Fault,
}

impl Condition {
    /// Remembers an error that shows a full disk or damage. Returns whether that fault is new.
    pub fn record(&self, error: &StoreError) -> bool {
        let fault = match error {
            StoreError::Unwritable(_) => &self.unwritable,
            StoreError::Damaged(_) => &self.damaged,
            _ => return false,
        };
        let earlier = fault.error().replace(error.clone());
        earlier.is_none()
    }

    pub fn writable(&self) -> Result<()> {
        self.unwritable.status()
    }

    pub fn intact(&self) -> Result<()> {
        self.damaged.status()
    }

    pub fn mark_writable(&self) {
        *self.unwritable.error() = None;
    }
}

/// Reads the whole file, and fails if SQLite finds damage in it.
pub fn check_integrity(connection: &Connection) -> Result<()> {
    let finding: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if finding == "ok" {
        return Ok(());
    }
    let last_line = finding.lines().last().unwrap_or_default();
    Err(StoreError::Damaged(last_line.into()))
}

/// Tests for room on the disk by writing a chunk that no blob has.
pub fn insert_filler(connection: &Connection) -> SqlResult<()> {
    connection.execute(
        "INSERT OR REPLACE INTO chunks (hash, compressed) VALUES (x'', randomblob(?))",
        [FILLER_BYTES],
    )?;
    Ok(())
}

pub fn delete_filler(connection: &Connection) -> SqlResult<()> {
    connection.execute("DELETE FROM chunks WHERE hash = x''", [])?;
    Ok(())
}
