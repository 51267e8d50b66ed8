//! Why a program's cell has no rows.

use std::io;

use warpfleet_model::{Reason, ReasonCode};

#[derive(Clone, Debug)]
pub enum ProgramError {
    /// The reason is reported as the cell's outcome.
    Failed(Reason),
    /// The lease was revoked, or the agent drains. Nothing is reported.
    Cancelled,
}

impl ProgramError {
    /// Gives the end of the log if there is one, since that says most.
    pub fn describe(&self) -> &str {
        match self {
            Self::Failed(reason) if reason.log.is_empty() => &reason.text,
            Self::Failed(reason) => &reason.log,
            Self::Cancelled => "it was interrupted",
        }
    }
}

impl From<Reason> for ProgramError {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason)
    }
}

/// An I/O error is this machine's own fault, so it gets a code with which another agent may try the cell.
impl From<io::Error> for ProgramError {
    fn from(error: io::Error) -> Self {
        let text = format!("the agent could not run it: {error}");
        Self::Failed(Reason::new(ReasonCode::WorkerCrashed, text))
    }
}
