//! A second record of each revocation: an empty file beside the database, named by the token's
//! hash.
//!
//! Such a file can be made on a full disk, and it outlasts damage to the database and a return to a
//! backup.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::Connection;
use warpfleet_model::{BlobId, TokenEnd, UtcTime};

use super::companions::{Companion, share_like};
use super::host::InUse;
use crate::error::cannot_open;
use crate::tokens::{self, StoredToken, TokenHash};
use crate::{Result, SqlResult};

#[derive(Clone)]
pub struct Revocations {
    database: PathBuf,
    folder: PathBuf,
}

pub struct Revocation {
    pub hash: TokenHash,
    pub at: UtcTime,
}

impl Revocations {
    pub fn of(database: &Path) -> Self {
        Self {
            database: database.into(),
            folder: Companion::Revoked.of(database),
        }
    }

    /// Makes the folder. That takes room on the disk, so call this as soon as there is a token.
    pub fn prepare(&self) -> io::Result<()> {
        match std::fs::create_dir(&self.folder) {
            Ok(()) => share_like(&self.database, &File::open(&self.folder)?),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn path_of(&self, hash: TokenHash) -> PathBuf {
        self.folder.join(BlobId(hash).to_string())
    }

    pub fn add(&self, hash: TokenHash) -> io::Result<()> {
        self.prepare()?;
        let path = self.path_of(hash);
        if !path.exists() {
            File::create(path)?;
        }
        File::open(&self.folder)?.sync_all()
    }

    /// Creates a file for each revocation that only the database records. The first release made no
    /// such files.
    pub(super) fn add_those_of(&self, connection: &Connection) -> io::Result<()> {
        self.prepare()?;
        for stored in tokens::all(connection).map_err(io::Error::other)? {
            let is_revoked = stored.ending() == Some(TokenEnd::Revoked);
            if is_revoked && !self.path_of(stored.hash).exists() {
                self.add(stored.hash)?;
            }
        }
        Ok(())
    }

    /// The time of a revocation is its file's mtime. A file without a usable mtime still revokes
    /// the token.
    fn revoked_at(&self, hash: TokenHash) -> Option<UtcTime> {
        let metadata = self.path_of(hash).metadata().ok()?;
        let mtime = metadata.modified().ok();
        let timestamp = mtime.and_then(|mtime| Timestamp::try_from(mtime).ok());
        Some(timestamp.unwrap_or_default().into())
    }

    /// Adds to the token a revocation that the database may lack.
    pub fn applied_to(&self, mut stored: StoredToken) -> StoredToken {
        if stored.token.revoked_at.is_none() {
            stored.token.revoked_at = self.revoked_at(stored.hash);
        }
        stored
    }

    /// The revocations that the database lacks.
    pub fn unrecorded(&self, connection: &Connection) -> SqlResult<Vec<Revocation>> {
        let files = self.files();
        let mut unrecorded = Vec::new();
        for hash in tokens::unrevoked_hashes(connection)? {
            if files.contains(&self.path_of(hash))
                && let Some(at) = self.revoked_at(hash)
            {
                unrecorded.push(Revocation { hash, at });
            }
        }
        Ok(unrecorded)
    }

    fn files(&self) -> HashSet<PathBuf> {
        let Ok(entries) = self.folder.read_dir() else {
            return HashSet::new();
        };
        entries.flatten().map(|entry| entry.path()).collect()
    }

    /// Writes the revocations that the database lacks into it.
    pub fn record(&self, connection: &Connection) -> SqlResult<()> {
        for revocation in self.unrecorded(connection)? {
            tokens::revoke(connection, revocation.hash, revocation.at)?;
        }
        Ok(())
    }
}

/// Revokes a token on a disk that is so full that the database cannot be opened as usual. Returns
/// false if no token of that name is left to revoke. This blocks.
pub fn revoke_without_room(database: &Path, name: &str) -> Result<bool> {
    let in_use = InUse::new(database)?;
    in_use.share()?;

    let path = std::path::absolute(database).map_err(|error| cannot_open(database, error))?;
    let connection = Connection::open(path)?;
    // In this mode SQLite keeps the log's index in memory, and needs no file for it.
    connection.pragma_update(None, "locking_mode", "EXCLUSIVE")?;

    let Some(hash) = tokens::hash_by_name(&connection, name)? else {
        return Ok(false);
    };
    Revocations::of(database)
        .add(hash)
        .map_err(|error| cannot_open(database, error))?;
    Ok(true)
}
