//! Replaces a database with a backup. Revoked tokens stay revoked, and no id is given out twice.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OpenFlags, params};

use super::companions::{Companion, real_path, share_like, with_suffix};
use super::host::InUse;
use super::id_sequences;
use super::open::{connect, upgrade};
use super::partial_copy::{PartialCopy, checkpoint_and_close};
use super::revocations::Revocations;
use crate::error::cannot_write;
use crate::{Result, SqlResult, migrations, tokens};

pub struct Restored {
    /// Where the file that was replaced has gone.
    pub replaced: Option<PathBuf>,
    /// True if the ids continue from those of the replaced file. If that file was missing,
    /// unreadable or unrelated, they had to skip far ahead instead.
    pub is_continued: bool,
    /// The names of the tokens that are valid in the restored database.
    pub valid_tokens: Vec<String>,
}

/// This blocks.
pub fn restore(backup: &Path, database: &Path) -> Result<Restored> {
    if is_same_file(backup, database) {
        return Err(cannot_write(
            database,
            "it is the very file to restore from",
        ));
    }
    let in_use = InUse::new(database)?;
    if !in_use.try_exclusive()? {
        return Err(cannot_write(
            database,
            "a Warpfleet is using it; stop that one first",
        ));
    }
    let database = real_path(database);

    let copy = PartialCopy::of(backup, &database)?;
    let mut connection = connect(&copy.path())?;
    upgrade(&mut connection, backup, &migrations::steps())?;
    let is_continued = carry_over(&connection, &database)?;
    let valid_tokens = valid_token_names(&connection)?;
    checkpoint_and_close(connection)?;

    // The service must be able to open what root has restored.
    File::open(copy.path())
        .and_then(|file| share_like(&database, &file))
        .map_err(|error| cannot_write(&database, error))?;

    let replaced = move_aside(&database)?;
    copy.put_in_place()?;
    Ok(Restored {
        replaced,
        is_continued,
        valid_tokens,
    })
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    match (first.metadata(), second.metadata()) {
        (Ok(first), Ok(second)) => first.dev() == second.dev() && first.ino() == second.ino(),
        _ => false,
    }
}

/// Brings the copy's tokens and ids up to date. Returns whether its ids go on from the former
/// file's.
///
/// The former file may be damaged, so whatever cannot be read from it is skipped.
fn carry_over(copy: &Connection, database: &Path) -> SqlResult<bool> {
    let revocations = Revocations::of(database);
    revocations.record(copy)?;

    let mut is_continued = false;
    if let Some(former) = open_read_only(database) {
        let is_successor = is_successor(&former, copy).unwrap_or(false);
        carry_tokens(copy, &former, is_successor)?;
        // A token that has just been carried over may have been revoked on a full disk.
        revocations.record(copy)?;

        let has_skipped = id_sequences::skip_those_of(copy, &former).is_ok();
        is_continued = has_skipped && is_successor;
    }

    if !is_continued {
        id_sequences::skip_all_possible(copy)?;
    }
    id_sequences::remove_backup_mark(copy)?;
    Ok(is_continued)
}

fn open_read_only(database: &Path) -> Option<Connection> {
    let path = std::path::absolute(database).ok()?;
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).ok()
}

/// Whether `former` is the database that went on after the backup was made. It might instead be a
/// new database, or another backup.
fn is_successor(former: &Connection, copy: &Connection) -> SqlResult<bool> {
    let is_same_database = identity(former) == identity(copy) || has_newest_run_of(former, copy)?;
    Ok(is_same_database && !id_sequences::is_backup(former)?)
}

/// The random bytes that a database shares with its backups. A file from the first release has
/// none.
fn identity(connection: &Connection) -> Option<Vec<u8>> {
    connection
        .query_row("SELECT identity FROM upkeep", [], |row| row.get(0))
        .ok()
}

fn has_newest_run_of(former: &Connection, copy: &Connection) -> SqlResult<bool> {
    let mut newest = copy.prepare("SELECT id, submitted_at FROM runs ORDER BY id DESC LIMIT 1")?;
    let mut rows = newest.query([])?;
    let Some(run) = rows.next()? else {
        return Ok(false);
    };
    let id: i64 = run.get("id")?;
    let submitted_at: String = run.get("submitted_at")?;

    let mut same_run = former.prepare("SELECT 1 FROM runs WHERE id = ? AND submitted_at = ?")?;
    same_run.exists(params![id, submitted_at])
}

/// Copies the tokens of `former` only if it is the backup's successor. Its revocations are applied
/// either way.
fn carry_tokens(copy: &Connection, former: &Connection, is_successor: bool) -> SqlResult<()> {
    // Revoked tokens come first, which frees their names for the tokens that took their places.
    for stored in tokens::all_in_any_schema(former).unwrap_or_default() {
        if is_successor {
            tokens::insert(copy, &stored.token, stored.hash)?;
        }
        if let Some(revoked_at) = stored.token.revoked_at {
            tokens::revoke(copy, stored.hash, revoked_at)?;
        }
    }
    Ok(())
}

fn valid_token_names(connection: &Connection) -> SqlResult<Vec<String>> {
    let mut names = Vec::new();
    for stored in tokens::all(connection)? {
        if stored.ending().is_none() {
            names.push(stored.token.name);
        }
    }
    Ok(names)
}

/// Renames the database, and returns its new path if there was one.
fn move_aside(database: &Path) -> Result<Option<PathBuf>> {
    let suffix = Timestamp::now().strftime(".replaced-%Y%m%dT%H%M%S%.3f");
    let new_path = with_suffix(database, &suffix.to_string());

    // A write-ahead log that stayed would be replayed into the restored file.
    for companion in [Companion::Wal, Companion::Shm] {
        rename_if_present(&companion.of(database), &companion.of(&new_path))?;
    }
    let was_present = rename_if_present(database, &new_path)?;
    Ok(was_present.then_some(new_path))
}

fn rename_if_present(from: &Path, to: &Path) -> Result<bool> {
    if !from.exists() {
        return Ok(false);
    }
    std::fs::rename(from, to).map_err(|error| cannot_write(from, error))?;
    Ok(true)
}
