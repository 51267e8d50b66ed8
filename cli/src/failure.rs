//! Why a command did not succeed, and the exit status that says so.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use tonic::Code;
use warpfleet_results::difference::AmbiguousPair;
use warpfleet_store::StoreError;

use crate::console::note;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The arguments or the files are wrong, so nothing was queued.
    #[error("{0}")]
    BadInput(String),
    #[error("{0}")]
    Failed(String),
    /// The database could not even be opened, for lack of room on its disk.
    #[error("{0}")]
    NoRoom(String),
    /// Nothing failed, but `compare` found cells that got slower.
    #[error("{0}")]
    Regression(String),
    /// A program that was captured has ended with this status, and has said why itself.
    #[error("the program ended with status {0}")]
    ProgramStatus(u8),
    /// Whoever read the output has stopped, as `head` does.
    #[error("the output was closed")]
    OutputClosed,
}

impl Failure {
    pub fn cannot_write(path: &Path, error: &io::Error) -> Self {
        Self::Failed(format!("cannot write {}: {error}", path.display()))
    }

    /// Prints the failure, and returns the exit status that goes with it.
    pub fn report(self) -> ExitCode {
        let status = match self {
            Self::BadInput(_) => 2,
            Self::Failed(_) | Self::NoRoom(_) => 1,
            Self::Regression(_) => 3,
            Self::ProgramStatus(status) => return ExitCode::from(status),
            Self::OutputClosed => return ExitCode::SUCCESS,
        };
        note(format!("error: {self}"));
        ExitCode::from(status)
    }
}

/// For a command whose exit status must not depend on whether anyone reads its output to the end.
pub fn ignore_closed_output(printed: Result<(), Failure>) -> Result<(), Failure> {
    match printed {
        Err(Failure::OutputClosed) => Ok(()),
        other => other,
    }
}

impl From<warpfleet_matrix::Error> for Failure {
    fn from(error: warpfleet_matrix::Error) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<AmbiguousPair> for Failure {
    fn from(error: AmbiguousPair) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<tonic::Status> for Failure {
    fn from(status: tonic::Status) -> Self {
        // A status that the coordinator itself has sent has no source.
        let is_from_connection = std::error::Error::source(&status).is_some();
        match status.code() {
            Code::InvalidArgument | Code::NotFound | Code::OutOfRange => {
                Self::BadInput(status.message().into())
            }
            _ if is_from_connection => Self::Failed(format!(
                "no answer from the coordinator: {}; if it uses TLS, its URL starts with https://",
                warpfleet_proto::cause_of(&status)
            )),
            Code::Unauthenticated => Self::Failed(format!(
                "{}; give one with --credentials, --token-file or WARPFLEET_TOKEN",
                status.message()
            )),
            Code::Unimplemented => Self::Failed(
                "the coordinator does not know this call; it may need an upgrade".into(),
            ),
            _ => Self::Failed(status.message().into()),
        }
    }
}

impl From<warpfleet_proto::Malformed> for Failure {
    fn from(malformed: warpfleet_proto::Malformed) -> Self {
        Self::Failed(format!(
            "the coordinator's answer makes no sense: {malformed}"
        ))
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Foreign(_) => Self::BadInput(error.to_string()),
            StoreError::Unwritable(_) => Self::NoRoom(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<warpfleet_agent::StateDirError> for Failure {
    fn from(error: warpfleet_agent::StateDirError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Self::OutputClosed
        } else {
            Self::Failed(error.to_string())
        }
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Failed(error.to_string())
    }
}
