//! Keeps the database from filling its disk so far that deleting rows could no longer free any
//! space.
//!
//! A new page is written twice: to the write-ahead log, and at a checkpoint to the file. If the log
//! took the room that the file needs, no checkpoint could succeed. The log could then never be
//! emptied, not even by deleting rows.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::companions::Companion;
use super::open::wait_for_lock;
use crate::{Result, SqlResult, StoreError};

/// Disk space that is kept free for the log, so that commits that add no pages, such as deletions
/// and revocations, still succeed.
const MARGIN_BYTES: u64 = 4 << 20;
const MIN_LOG_BYTES: u64 = 256 << 10;
/// The log may grow this long because a longer log needs fewer checkpoints, each of which rewrites
/// the pages that every commit touches.
const MAX_LOG_BYTES: u64 = 32 << 20;
/// Large uploads leave a tenth of the disk to results, but no more than this.
const MAX_BYTES_KEPT_FOR_RESULTS: u64 = 64 << 20;
/// How long a checkpoint waits for readers.
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(50);
/// After readers have blocked a checkpoint, the next is not tried for this long.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
const PAGES_GIVEN_BACK_AT_ONCE: u32 = 1000;
/// This is more pages than the longest log holds, so one commit can undo all that the log has
/// added.
const MAX_PAGES_GIVEN_BACK_IN_ONE_COMMIT: u32 = 20_000;

struct Disk {
    free_bytes: u64,
    total_bytes: u64,
}

impl Disk {
    const UNLIMITED: Self = Self {
        free_bytes: u64::MAX / 2,
        total_bytes: u64::MAX / 2,
    };

    /// Returns `None` on a file system that does not tell its size.
    fn of(database: &Path) -> Option<Self> {
        let status = rustix::fs::statvfs(database).ok()?;
        if status.f_blocks == 0 {
            return None;
        }
        Some(Self {
            free_bytes: status.f_bavail.saturating_mul(status.f_frsize),
            total_bytes: status.f_blocks.saturating_mul(status.f_frsize),
        })
    }
}

/// A missing file has the size 0.
fn file_bytes(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

fn read_pragma(connection: &Connection, name: &str) -> SqlResult<u64> {
    let mut statement = connection.prepare_cached(&format!("PRAGMA {name}"))?;
    let value: u32 = statement.query_row([], |row| row.get(0))?;
    Ok(value.into())
}

/// Limits the sizes of the file and the log for the writer's connection.
pub(super) struct Room {
    database: PathBuf,
    log: PathBuf,
    page_bytes: u64,
    last_commit_failed: bool,
    /// When readers blocked the latest checkpoint, if they did.
    checkpoint_blocked_at: Option<Instant>,
}

impl Room {
    pub fn new(connection: &Connection, database: &Path) -> Result<Self> {
        // SQLite counts a page that is given back to the disk as dirty, and writes it to the log if
        // it spills from the cache. A high spill threshold avoids those writes.
        connection.pragma_update(None, "cache_spill", 2 * MAX_PAGES_GIVEN_BACK_IN_ONE_COMMIT)?;
        Ok(Self {
            database: database.into(),
            log: Companion::Wal.of(database),
            page_bytes: read_pragma(connection, "page_size")?,
            last_commit_failed: false,
            checkpoint_blocked_at: None,
        })
    }

    /// Makes the next commit start with an empty log, if readers allow that.
    pub fn note_failure(&mut self) {
        self.last_commit_failed = true;
    }

    /// Sets the limits of the file and the log by the room that the disk has now.
    pub fn prepare_commit(&mut self, connection: &mut Connection) -> Result<()> {
        let mut disk = self.disk();
        let log_limit = (disk.free_bytes / 8).clamp(MIN_LOG_BYTES, MAX_LOG_BYTES);

        let last_commit_failed = std::mem::take(&mut self.last_commit_failed);
        if last_commit_failed || file_bytes(&self.log) > 2 * log_limit {
            self.empty_log(connection)?;
            disk = self.disk();
        }

        let is_log_too_long = file_bytes(&self.log) > (2 * log_limit).max(disk.free_bytes);
        if is_log_too_long && self.checkpoint_blocked_at.is_some() {
            let cause = "its log has taken half of the disk's room, \
                         because a program keeps a read transaction open";
            return Err(StoreError::Unwritable(cause.into()));
        }

        let max_file_pages = self.max_file_pages(&disk);
        let log_pages = log_limit / self.page_bytes;
        connection.execute_batch(&format!(
            "PRAGMA max_page_count = {max_file_pages};
             PRAGMA wal_autocheckpoint = {log_pages};
             PRAGMA journal_size_limit = {log_limit}"
        ))?;
        Ok(())
    }

    fn disk(&self) -> Disk {
        Disk::of(&self.database).unwrap_or(Disk::UNLIMITED)
    }

    /// The file may grow by half of the free room, since its new pages are in the log too.
    fn max_file_pages(&self, disk: &Disk) -> u64 {
        let margin_bytes = MARGIN_BYTES.min(disk.total_bytes / 8);
        let growth_bytes = disk.free_bytes.saturating_sub(margin_bytes) / 2;
        let pages = (file_bytes(&self.database) + growth_bytes) / self.page_bytes;
        pages.clamp(1, u32::MAX.into())
    }

    /// Checkpoints and truncates the log. Readers can block a checkpoint, so the writer waits for
    /// them only briefly, and lets `CHECKPOINT_INTERVAL` pass before it tries again.
    fn empty_log(&mut self, connection: &mut Connection) -> Result<()> {
        if let Some(blocked_at) = self.checkpoint_blocked_at
            && blocked_at.elapsed() < CHECKPOINT_INTERVAL
        {
            return Ok(());
        }

        connection.busy_timeout(CHECKPOINT_PATIENCE)?;
        let checkpoint =
            connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get("busy"));
        // A failed checkpoint is ignored. The commit must still be tried, since it may free space.
        let was_blocked = checkpoint.unwrap_or(false);
        self.checkpoint_blocked_at = was_blocked.then(Instant::now);

        connection.busy_handler(Some(wait_for_lock))?;
        Ok(())
    }
}

/// How many more bytes a large upload may store.
pub fn for_uploads(connection: &Connection, database: &Path) -> SqlResult<u64> {
    let Some(disk) = Disk::of(database) else {
        return Ok(u64::MAX);
    };
    let used_pages =
        read_pragma(connection, "page_count")? - read_pragma(connection, "freelist_count")?;
    let used_bytes = used_pages * read_pragma(connection, "page_size")?;
    let kept_bytes = (disk.total_bytes / 10).clamp(2 * MARGIN_BYTES, MAX_BYTES_KEPT_FOR_RESULTS);
    let available_bytes = disk.free_bytes + file_bytes(database);
    Ok(available_bytes.saturating_sub(used_bytes + kept_bytes))
}

/// Whether the file has enough free pages to give some back to the disk. A file from the first
/// release never can: it keeps its free pages, and uses them again.
pub fn can_give_back(connection: &Connection) -> SqlResult<bool> {
    if read_pragma(connection, "auto_vacuum")? == 0 {
        return Ok(false);
    }
    Ok(read_pragma(connection, "freelist_count")? >= PAGES_GIVEN_BACK_AT_ONCE.into())
}

/// Shortens the file by a few free pages. Returns whether there are more.
pub fn give_back_pages(connection: &Connection) -> SqlResult<bool> {
    shorten_file(connection, PAGES_GIVEN_BACK_AT_ONCE)?;
    can_give_back(connection)
}

/// Shortens the file by as much as the log can have added, so that the next checkpoint needs no
/// room.
pub fn give_back_logged_pages(connection: &Connection) -> SqlResult<()> {
    shorten_file(connection, MAX_PAGES_GIVEN_BACK_IN_ONE_COMMIT)
}

fn shorten_file(connection: &Connection, max_pages: u32) -> SqlResult<()> {
    connection.pragma(None, "incremental_vacuum", max_pages, |_| Ok(()))
}
