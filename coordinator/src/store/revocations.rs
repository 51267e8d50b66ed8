//! A second record of each revocation: an empty file beside the database, named by the token's hash.
//!
//! Such a file can be made on a full disk, and it outlasts the database's damage and its return to a backup.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use warpfleet_model::BlobId;

use super::companions::{Companion, share_like};
use super::host::InUse;
use super::open::cannot_open;
use super::tokens::{self, Ending, StoredToken, TokenHash};
use super::{Result, time_text};

#[derive(Clone)]
pub struct Revocations {
    database: PathBuf,
    folder: PathBuf,
}

impl Revocations {
    pub fn of(database: &Path) -> Self {
        Self {
            database: database.into(),
            folder: Companion::Revoked.of(database),
        }
    }

    /// A folder takes room, so it is made as soon as there is a token.
    pub fn prepare(&self) -> io::Result<()> {
        match std::fs::create_dir(&self.folder) {
            Ok(()) => share_like(&self.database, &File::open(&self.folder)?),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn file(&self, hash: TokenHash) -> PathBuf {
        self.folder.join(BlobId(hash).to_string())
    }

    pub fn add(&self, hash: TokenHash) -> io::Result<()> {
        self.prepare()?;
        if !self.file(hash).exists() {
            File::create(self.file(hash))?;
        }
        File::open(&self.folder)?.sync_all()
    }

    /// The first release recorded revocations in the database alone.
    pub fn add_those_of(&self, connection: &Connection) -> io::Result<()> {
        self.prepare()?;
        let tokens = tokens::all(connection).map_err(io::Error::other)?;
        let revoked = tokens
            .iter()
            .filter(|stored| stored.ending() == Some(Ending::Revoked));
        revoked
            .filter(|stored| !self.file(stored.hash).exists())
            .try_for_each(|stored| self.add(stored.hash))
    }

    fn revoked_at(&self, hash: TokenHash) -> Option<String> {
        let modified = self.file(hash).metadata().ok()?.modified().ok();
        Some(time_text(
            modified
                .and_then(|time| time.try_into().ok())
                .unwrap_or_default(),
        ))
    }

    /// The token, with a revocation that the database may lack.
    pub fn applied_to(&self, mut stored: StoredToken) -> StoredToken {
        stored.token.revoked_at = stored
            .token
            .revoked_at
            .or_else(|| self.revoked_at(stored.hash));
        stored
    }

    /// The revocations that the database lacks.
    pub fn unrecorded(
        &self,
        connection: &Connection,
    ) -> rusqlite::Result<Vec<(TokenHash, String)>> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        let files: HashSet<_> = entries.map(|entry| entry.path()).collect();
        let mut statement =
            connection.prepare_cached("SELECT hash FROM tokens WHERE revoked_at IS NULL")?;
        let hashes: Vec<TokenHash> = statement
            .query_map([], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let revoked = hashes
            .into_iter()
            .filter(|&hash| files.contains(&self.file(hash)));
        Ok(revoked
            .filter_map(|hash| Some((hash, self.revoked_at(hash)?)))
            .collect())
    }

    pub fn record(&self, connection: &Connection) -> rusqlite::Result<()> {
        self.unrecorded(connection)?
            .into_iter()
            .try_for_each(|(hash, at)| tokens::revoke(connection, hash, &at))
    }
}

/// For a disk so full that the database cannot be opened as usual. False if no such token is valid. Blocks.
pub fn revoke_without_room(database: &Path, name: &str) -> Result<bool> {
    let in_use = InUse::new(database)?;
    in_use.share()?;
    let connection = Connection::open(
        std::path::absolute(database).map_err(|error| cannot_open(database, error))?,
    )?;
    // SQLite then keeps the log's index in memory, and needs no file for it.
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    let Some(hash) = tokens::hash_by_name(&connection, name)? else {
        return Ok(false);
    };
    Revocations::of(database)
        .add(hash)
        .map_err(|error| cannot_open(database, error))?;
    Ok(true)
}
