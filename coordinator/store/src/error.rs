//! What can go wrong with the database, in words for its operator.

use std::path::{Path, PathBuf};

use rusqlite::{ErrorCode, ffi};

use crate::SqlError;

/// What a call of the `Store` gives.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// What a function over a `Connection` gives.
pub type SqlResult<T> = std::result::Result<T, SqlError>;

/// SQLite's codes for a disk that cannot be written. An exceeded quota shows as one of the last
/// three.
const UNWRITABLE_CODES: [i32; 4] = [
    ffi::SQLITE_FULL,
    ffi::SQLITE_IOERR_WRITE,
    ffi::SQLITE_IOERR_FSYNC,
    ffi::SQLITE_IOERR_SHMSIZE,
];

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Failed(String),
    #[error(
        "the database's disk is full or failing, so work has stopped until it can be written ({0})"
    )]
    Unwritable(String),
    #[error(
        "the database is damaged ({0}). Stop the coordinator, and go back to the last backup \
         with `warpfleet restore FILE`"
    )]
    Damaged(String),
    /// The stored submission of one run or schedule cannot be decoded. The rest may be intact.
    #[error("{0}")]
    UnreadableSubmission(String),
    #[error("cannot open {}: {cause}", path.display())]
    CannotOpen { path: PathBuf, cause: String },
    #[error("cannot write {}: {cause}", path.display())]
    CannotWrite { path: PathBuf, cause: String },
    #[error(
        "{} is not a Warpfleet database; if it was one, `warpfleet restore FILE` puts a backup \
         in its place",
        .0.display()
    )]
    Foreign(PathBuf),
    #[error("{} was written by a newer Warpfleet: upgrade this one", .0.display())]
    Newer(PathBuf),
    #[error(
        "{} needs an upgrade, but another Warpfleet is using it: stop that one first",
        .0.display()
    )]
    InUse(PathBuf),
    #[error("another coordinator already serves {}", .0.display())]
    Served(PathBuf),
    #[error(
        "{} is in use on {host}, and two hosts that share a database would corrupt it. \
         Send the work to one coordinator with --coordinator, or name a database on a local disk \
         with --db or WARPFLEET_DB. If no Warpfleet runs on {host} any more, remove {}",
        path.display(),
        claim.display()
    )]
    OtherHost {
        path: PathBuf,
        host: String,
        claim: PathBuf,
    },
}

impl From<SqlError> for StoreError {
    fn from(error: SqlError) -> Self {
        if let SqlError::FromSqlConversionFailure(_, _, cause) = &error
            && cause.is::<UnreadableSubmission>()
        {
            return Self::UnreadableSubmission(cause.to_string());
        }

        let Some(sqlite_error) = error.sqlite_error() else {
            return Self::Failed(error.to_string());
        };
        if matches!(
            sqlite_error.code,
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase
        ) {
            Self::Damaged(error.to_string())
        } else if UNWRITABLE_CODES.contains(&sqlite_error.extended_code) {
            Self::Unwritable(error.to_string())
        } else {
            Self::Failed(error.to_string())
        }
    }
}

/// Carries `StoreError::UnreadableSubmission` inside a `SqlError`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UnreadableSubmission(pub String);

pub(crate) fn cannot_open(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::CannotOpen {
        path: path.into(),
        cause: cause.to_string(),
    }
}

pub(crate) fn cannot_write(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::CannotWrite {
        path: path.into(),
        cause: cause.to_string(),
    }
}

/// The error for damage that SQLite itself cannot see.
pub(crate) fn damage(what: &str) -> SqlError {
    SqlError::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), Some(what.into()))
}
