//! Why a program's cell has no rows.

use std::io;

use warpfleet_model::{Reason, ReasonCode};
use warpfleet_proto::v1;
use warpfleet_proto::v1::outcome::Kind;

use crate::lane::Ticket;

#[derive(Clone, Debug)]
pub enum Stopped {
    /// With the end of its log.
    Failed(Reason, String),
    /// Its lease was revoked, or the agent drains.
    Unwanted,
}

impl From<Reason> for Stopped {
    fn from(reason: Reason) -> Self {
        Self::Failed(reason, String::new())
    }
}

/// This machine's own fault, so another agent gets to try.
impl From<io::Error> for Stopped {
    fn from(error: io::Error) -> Self {
        Reason::new(
            ReasonCode::WorkerCrashed,
            format!("the agent could not run it: {error}"),
        )
        .into()
    }
}

impl Stopped {
    pub fn describe(&self) -> String {
        match self {
            Self::Failed(reason, log) if log.is_empty() => reason.text.clone(),
            Self::Failed(_, log) => log.clone(),
            Self::Unwanted => "it was interrupted".into(),
        }
    }

    pub fn finish(ticket: Ticket, ended: Result<v1::Rows, Self>) {
        let kind = match ended {
            Ok(rows) => Kind::Rows(rows),
            Err(Self::Failed(reason, _)) if reason.code.is_skip() => Kind::Skipped(reason.into()),
            Err(Self::Failed(reason, log)) => Kind::Failed(v1::Reason {
                log,
                ..reason.into()
            }),
            Err(Self::Unwanted) => return,
        };
        ticket.finish(v1::Outcome { kind: Some(kind) });
    }
}
