//! Keeps the database from filling its disk so far that it could not get out again.
//!
//! A new page is written twice: to the log, and at a checkpoint to the file. If the log took the room that the file
//! needs, no checkpoint could succeed and the log could never be emptied, not even by deleting rows.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::companions::Companion;
use super::open::wait_for_lock;
use super::{Result, StoreError};

/// The log needs so much for commits that add no pages, such as deletions and revocations.
const MARGIN_BYTES: u64 = 4 << 20;
const LEAST_LOG_BYTES: u64 = 256 << 10;
/// In a longer log, the pages that every commit touches are folded into the file less often.
const MOST_LOG_BYTES: u64 = 32 << 20;
/// Large uploads leave a tenth of the disk to results, or this if it is less.
const MOST_BYTES_KEPT_FOR_RESULTS: u64 = 64 << 20;
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(50);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
const PAGES_GIVEN_BACK_AT_ONCE: u32 = 1000;
/// The longest log has fewer pages than this.
const MOST_PAGES_GIVEN_BACK_IN_ONE_COMMIT: u32 = 20_000;

struct Disk {
    free_bytes: u64,
    total_bytes: u64,
}

impl Disk {
    /// `None` on a file system that does not say.
    fn of(database: &Path) -> Option<Self> {
        let disk = rustix::fs::statvfs(database)
            .ok()
            .filter(|disk| disk.f_blocks > 0)?;
        Some(Self {
            free_bytes: disk.f_bavail.saturating_mul(disk.f_frsize),
            total_bytes: disk.f_blocks.saturating_mul(disk.f_frsize),
        })
    }
}

fn size_of(file: &Path) -> u64 {
    file.metadata().map_or(0, |file| file.len())
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<u64> {
    connection
        .prepare_cached(&format!("PRAGMA {name}"))?
        .query_row([], |row| row.get::<_, u32>(0).map(u64::from))
}

pub(super) struct Room {
    database: PathBuf,
    log: PathBuf,
    page_bytes: u64,
    has_failed: bool,
    last_blocked_checkpoint: Option<Instant>,
}

impl Room {
    pub fn new(connection: &Connection, database: &Path) -> Result<Self> {
        // A page that is given back counts as changed. It is never written, unless it spills from the cache into the log.
        connection.pragma_update(None, "cache_spill", 2 * MOST_PAGES_GIVEN_BACK_IN_ONE_COMMIT)?;
        Ok(Self {
            database: database.into(),
            log: Companion::Wal.of(database),
            page_bytes: pragma(connection, "page_size")?,
            has_failed: false,
            last_blocked_checkpoint: None,
        })
    }

    /// The next commit starts with an empty log, if that can be had.
    pub fn note_failure(&mut self) {
        self.has_failed = true;
    }

    /// Sets the limits of the file and the log by the room that the disk has now.
    pub fn prepare_commit(&mut self, connection: &mut Connection) -> Result<()> {
        let unlimited = || Disk {
            free_bytes: u64::MAX / 2,
            total_bytes: u64::MAX / 2,
        };
        let mut disk = Disk::of(&self.database).unwrap_or_else(unlimited);
        let log_limit = (disk.free_bytes / 8).clamp(LEAST_LOG_BYTES, MOST_LOG_BYTES);
        if std::mem::take(&mut self.has_failed) || size_of(&self.log) > 2 * log_limit {
            self.empty_log(connection)?;
            disk = Disk::of(&self.database).unwrap_or_else(unlimited);
        }
        if size_of(&self.log) > (2 * log_limit).max(disk.free_bytes)
            && self.last_blocked_checkpoint.is_some()
        {
            let why = "its log has taken half of the disk's room, because a program keeps a read transaction open";
            return Err(StoreError::Unwritable(why.into()));
        }
        let growth_bytes = disk
            .free_bytes
            .saturating_sub(MARGIN_BYTES.min(disk.total_bytes / 8))
            / 2;
        let most_pages =
            ((size_of(&self.database) + growth_bytes) / self.page_bytes).clamp(1, u32::MAX.into());
        let log_pages = log_limit / self.page_bytes;
        Ok(connection.execute_batch(&format!(
            "PRAGMA max_page_count = {most_pages}; PRAGMA wal_autocheckpoint = {log_pages};
             PRAGMA journal_size_limit = {log_limit}"
        ))?)
    }

    /// Readers can prevent it, and the writer does not wait long or often for them.
    fn empty_log(&mut self, connection: &mut Connection) -> Result<()> {
        if self
            .last_blocked_checkpoint
            .is_some_and(|last| last.elapsed() < CHECKPOINT_INTERVAL)
        {
            return Ok(());
        }
        connection.busy_timeout(CHECKPOINT_PATIENCE)?;
        let is_blocked =
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        // If the disk refused, the commit must still be tried, since it may delete something.
        self.last_blocked_checkpoint = is_blocked.unwrap_or(false).then(Instant::now);
        Ok(connection.busy_handler(Some(wait_for_lock))?)
    }
}

/// How many more bytes a large upload may store.
pub fn for_uploads(connection: &Connection, database: &Path) -> rusqlite::Result<u64> {
    let Some(disk) = Disk::of(database) else {
        return Ok(u64::MAX);
    };
    let used_pages = pragma(connection, "page_count")? - pragma(connection, "freelist_count")?;
    let used_bytes = used_pages * pragma(connection, "page_size")?;
    let kept_bytes = (disk.total_bytes / 10).clamp(2 * MARGIN_BYTES, MOST_BYTES_KEPT_FOR_RESULTS);
    Ok((disk.free_bytes + size_of(database)).saturating_sub(used_bytes + kept_bytes))
}

/// False for a file from the first release, which keeps its free pages and uses them again.
pub fn can_give_back(connection: &Connection) -> rusqlite::Result<bool> {
    Ok(pragma(connection, "auto_vacuum")? != 0
        && pragma(connection, "freelist_count")? >= PAGES_GIVEN_BACK_AT_ONCE.into())
}

/// Shortens the file by a few free pages. Returns whether there are more.
pub fn give_back_pages(connection: &Connection) -> rusqlite::Result<bool> {
    connection.pragma(None, "incremental_vacuum", PAGES_GIVEN_BACK_AT_ONCE, |_| {
        Ok(())
    })?;
    can_give_back(connection)
}

/// Shortens the file by as much as the log can have added to it, so that the next checkpoint needs no room.
pub fn give_back_logged_pages(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma(
        None,
        "incremental_vacuum",
        MOST_PAGES_GIVEN_BACK_IN_ONE_COMMIT,
        |_| Ok(()),
    )
}
