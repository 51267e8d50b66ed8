//! The way back to a backup. Tokens and numbers do not go back with it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use warpfleet_proto::v1;

use super::backup::{PartialCopy, cannot_write, close_whole};
use super::companions::{Companion, share_like, with_suffix};
use super::host::InUse;
use super::open::{connect, upgrade};
use super::revocations::Revocations;
use super::tokens::{self, TokenHash};
use super::{Result, migrations, numbers};

pub struct Restored {
    /// Where the file that was replaced has gone.
    pub replaced: Option<PathBuf>,
    /// False if the replaced file was missing, unreadable or unrelated, so that numbers had to skip far ahead.
    pub is_continued: bool,
    pub valid_tokens: Vec<String>,
}

/// This works on every released schema, so some columns may be missing.
fn tokens_of(former: &Connection) -> rusqlite::Result<Vec<(TokenHash, v1::Token)>> {
    let mut statement = former.prepare("SELECT * FROM tokens ORDER BY revoked_at IS NULL")?;
    let tokens = statement.query_map([], |row| {
        let token = v1::Token {
            name: row.get("name")?,
            role: row.get("role")?,
            created_at: row.get("created_at")?,
            revoked_at: row.get("revoked_at")?,
            allow_programs: row.get("allow_programs")?,
            expires_at: row.get("expires_at").unwrap_or_default(),
            author: row.get("author").unwrap_or_default(),
        };
        Ok((row.get("hash")?, token))
    })?;
    tokens.collect()
}

/// Revoked tokens come first, which frees their names for those that have taken their places. Another database's
/// tokens are not let in, but its revocations count.
fn carry_tokens(
    copy: &Connection,
    former: &Connection,
    is_successor: bool,
) -> rusqlite::Result<()> {
    for (hash, token) in &tokens_of(former).unwrap_or_default() {
        if is_successor {
            tokens::insert(copy, token, *hash)?;
        }
        token
            .revoked_at
            .iter()
            .try_for_each(|at| tokens::revoke(copy, *hash, at))?;
    }
    Ok(())
}

/// The first release gave its databases none.
fn identity(connection: &Connection) -> Option<Vec<u8>> {
    connection
        .query_row("SELECT identity FROM upkeep", [], |row| row.get(0))
        .ok()
}

fn has_newest_run_of(former: &Connection, copy: &Connection) -> rusqlite::Result<bool> {
    let query = "SELECT id, submitted_at FROM runs ORDER BY id DESC LIMIT 1";
    let newest: Option<(i64, String)> =
        copy.query_row(query, [], |row| row.try_into()).optional()?;
    newest.map_or(Ok(false), |run| {
        former
            .prepare("SELECT 1 FROM runs WHERE id = ? AND submitted_at = ?")?
            .exists(run)
    })
}

/// Whether `former` is the database that went on after the backup. It may be a new one, or another backup.
fn is_successor(former: &Connection, copy: &Connection) -> rusqlite::Result<bool> {
    let is_same_database = identity(former) == identity(copy) || has_newest_run_of(former, copy)?;
    Ok(is_same_database && !numbers::is_backup(former)?)
}

/// The former file may be damaged, so whatever cannot be read from it is done without.
fn carry_over(copy: &Connection, database: &Path) -> Result<Restored> {
    let former = std::path::absolute(database).ok();
    let former = former
        .and_then(|path| Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).ok());
    let revocations = Revocations::of(database);
    revocations.record(copy)?;
    let mut is_continued = false;
    if let Some(former) = &former {
        let is_successor = is_successor(former, copy).unwrap_or(false);
        carry_tokens(copy, former, is_successor)?;
        revocations.record(copy)?;
        is_continued = numbers::skip_those_of(copy, former).is_ok() && is_successor;
    }
    if !is_continued {
        numbers::skip_all_possible(copy)?;
    }
    numbers::set_is_backup(copy, false)?;
    let valid_tokens = tokens::all(copy)?
        .into_iter()
        .filter(|stored| stored.ending().is_none());
    Ok(Restored {
        replaced: None,
        is_continued,
        valid_tokens: valid_tokens.map(|stored| stored.token.name).collect(),
    })
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(first).is_some_and(|first| Some(first) == identity(second))
}

/// Blocks.
pub fn restore(backup: &Path, database: &Path) -> Result<Restored> {
    if is_same_file(backup, database) {
        return Err(cannot_write(
            database,
            "it is the very file to restore from",
        ));
    }
    let in_use = InUse::new(database)?;
    if !in_use.try_alone()? {
        return Err(cannot_write(
            database,
            "a Warpfleet is using it; stop that one first",
        ));
    }
    let database = with_suffix(database, "");
    let copy = PartialCopy::of(backup, &database)?;
    let mut connection = connect(&copy.path())?;
    upgrade(&mut connection, backup, &migrations::steps())?;
    let restored = carry_over(&connection, &database)?;
    close_whole(connection)?;
    // The service must be able to open what root has restored.
    File::open(copy.path())
        .and_then(|file| share_like(&database, &file))
        .map_err(|error| cannot_write(&database, error))?;

    let had_file = database.exists();
    let replaced = with_suffix(
        &database,
        &jiff::Timestamp::now()
            .strftime(".replaced-%Y%m%dT%H%M%S%.3f")
            .to_string(),
    );
    // A log that stayed would be replayed into the restored file.
    let logs = [Companion::Wal, Companion::Shm].map(|log| (log.of(&database), log.of(&replaced)));
    for (from, to) in logs.into_iter().chain([(database, replaced.clone())]) {
        if from.exists() {
            std::fs::rename(&from, to).map_err(|error| cannot_write(&from, error))?;
        }
    }
    copy.put_in_place()?;
    Ok(Restored {
        replaced: had_file.then_some(replaced),
        ..restored
    })
}
