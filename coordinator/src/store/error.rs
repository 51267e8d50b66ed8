//! What can go wrong with the database, in words for its operator.

use std::path::PathBuf;

use rusqlite::{ErrorCode, ffi};

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Failed(String),
    #[error(
        "the database's disk is full or failing, so work has stopped until it can be written ({0})"
    )]
    Unwritable(String),
    #[error(
        "the database is damaged ({0}). Stop the coordinator, and go back to the last backup with `warpfleet restore FILE`"
    )]
    Damaged(String),
    #[error("cannot open {}: {cause}", path.display())]
    CannotOpen { path: PathBuf, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    CannotWrite { path: PathBuf, cause: String },
    #[error("{} is not a Warpfleet database; if it was one, `warpfleet restore FILE` puts a backup in its place", .0.display())]
    Foreign(PathBuf),
    #[error("{} was written by a newer Warpfleet: upgrade this one", .0.display())]
    Newer(PathBuf),
    #[error("{} needs an upgrade, but another Warpfleet is using it: stop that one first", .0.display())]
    InUse(PathBuf),
    #[error("another coordinator already serves {}", .0.display())]
    Served(PathBuf),
    #[error(
        "{} is in use on {host}, and two hosts that share a database would corrupt it. Send the work to one coordinator \
         with --coordinator, or name a database on a local disk with --db or WARPFLEET_DB. If no Warpfleet runs on \
         {host} any more, remove {}",
        path.display(),
        claim.display()
    )]
    OtherHost {
        path: PathBuf,
        host: String,
        claim: PathBuf,
    },
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ffi::{
            SQLITE_FULL, SQLITE_IOERR_FSYNC, SQLITE_IOERR_SHMSIZE, SQLITE_IOERR_WRITE,
        };
        if matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        ) {
            return Self::Damaged(error.to_string());
        }
        match error.sqlite_error().map(|error| error.extended_code) {
            // A quota shows as one of the last three.
            Some(SQLITE_FULL | SQLITE_IOERR_WRITE | SQLITE_IOERR_FSYNC | SQLITE_IOERR_SHMSIZE) => {
                Self::Unwritable(error.to_string())
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<StoreError> for tonic::Status {
    fn from(error: StoreError) -> Self {
        Self::internal(error.to_string())
    }
}

/// For damage that SQLite itself cannot see.
pub(super) fn damage(what: &str) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(what.into()))
}
