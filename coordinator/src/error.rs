//! Why the coordinator did not do what it was asked. The services turn this into a gRPC or an HTTP status.

use warpfleet_store::{SqlError, StoreError};

const MAX_NAME_BYTES: usize = 200;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// A lower-case phrase for the user.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The request is wrong in itself.
    Invalid,
    NotFound,
    /// The request is sound, but the fleet or the database is in no state for it.
    NotPossibleNow,
    /// Something was changed by someone else while the request was being served.
    ChangedMeanwhile,
    /// Another process has registered under the calling agent's id.
    DuplicateAgent,
    Unauthenticated,
    Forbidden,
    RateLimited,
    /// The same request may succeed if it is sent again.
    TryAgain,
    /// Something that was stored cannot be read back.
    DataLoss,
    Internal,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn not_possible_now(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotPossibleNow, message)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = match error {
            StoreError::UnreadableSubmission(_) => ErrorKind::DataLoss,
            _ => ErrorKind::Internal,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        StoreError::from(error).into()
    }
}

impl From<warpfleet_matrix::Error> for Error {
    fn from(error: warpfleet_matrix::Error) -> Self {
        Self::invalid(error.to_string())
    }
}

/// Whether a text is fit to be shown in one cell of a table.
pub fn is_short_line(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && !text.contains(char::is_control)
}

/// `what` begins the error's message, as in "a token's name".
pub fn require_name(what: &str, name: &str) -> Result<()> {
    if name.trim().is_empty() || !is_short_line(name) {
        return Err(Error::invalid(format!(
            "{what} is one line of 1 to {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}
