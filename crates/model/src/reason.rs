//! Why a cell has no time.

use std::fmt;

use serde::{Serialize, Serializer};
use strum::{EnumString, IntoStaticStr};

use crate::ResultStatus;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct Reason {
    pub code: ReasonCode,
    pub text: String,
    /// The end of what a program or its build printed. It is empty for a kernel.
    pub log: String,
}

impl Reason {
    pub fn new(code: ReasonCode, text: impl Into<String>) -> Self {
        Self {
            code,
            text: text.into(),
            log: String::new(),
        }
    }

    pub fn status(&self) -> ResultStatus {
        if self.code.is_skip() {
            ResultStatus::Skipped
        } else {
            ResultStatus::Failed
        }
    }
}

/// The snake-case names are public and stable.
#[derive(Clone, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ReasonCode {
    BlockTooLarge,
    GridTooLarge,
    BuffersTooLarge,
    TooMuchSharedMemory,
    TooManyRegisters,
    /// The device lacks an instruction or a feature that the kernel uses.
    UnsupportedByDevice,
    /// A real GPU could run the cell, but the emulator lacks a feature or would exceed one of its own
    /// limits.
    UnsupportedByEmulator,
    /// There is no module for the target, because the target joined the fleet after the schedule was
    /// uploaded.
    NotCompiled,
    /// A cell cannot be measured again, because its data has expired or the token that sent its
    /// program is no longer valid.
    NotRepeatable,
    /// A program left one of its rows out on purpose.
    SkippedByProgram,

    WrongOutput,
    /// An access was out of bounds or misaligned.
    IllegalAddress,
    /// The kernel executed a trap, or failed an assertion.
    KernelTrap,
    /// Threads wait at a barrier that the others can never reach.
    Deadlock,
    TimeLimit,
    AllocationFailed,
    BadModule,
    /// The launch contradicts itself or its module.
    BadLaunch,
    DriverError,
    /// The process or thread that ran the cell died.
    WorkerCrashed,
    /// The agent reported numbers that no launch can have given.
    BadResult,
    /// The agent died or was cut off while the cell ran.
    AgentLost,
    /// No agent could take the cell before its run's deadline.
    TargetAway,

    FetchFailed,
    BuildFailed,
    /// The program crashed, exited with a status other than 0, or reported a row as failed.
    ProgramFailed,
    /// The program's results cannot be read.
    BadOutput,
    /// The program used too much memory, or started too many processes.
    MemoryLimit,
    /// The program printed or wrote too much.
    OutputLimit,

    /// A code that a newer release has sent or stored.
    #[strum(disabled)]
    Other(Box<OtherCode>),
}

/// A reason code that this release does not know. It is carried as it came, so that nothing is lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherCode {
    name: String,
    is_skip: bool,
}

impl ReasonCode {
    /// Reads the code of a result that was sent or stored with `status`. A name that is unknown, or that
    /// implies another status, becomes `Other`, so that the result keeps its status.
    pub fn from_name(name: &str, status: ResultStatus) -> Self {
        let is_skip = status == ResultStatus::Skipped;
        match name.parse::<Self>() {
            Ok(code) if code.is_skip() == is_skip => code,
            _ => Self::Other(Box::new(OtherCode {
                name: name.into(),
                is_skip,
            })),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Other(other) => &other.name,
            known => <&'static str>::from(known),
        }
    }

    /// Whether the machine may be to blame, so that another attempt can succeed.
    pub fn is_retryable(&self) -> bool {
        matches!(
            self,
            Self::AllocationFailed
                | Self::DriverError
                | Self::WorkerCrashed
                | Self::BadResult
                | Self::AgentLost
        )
    }

    /// Whether the cell counts as skipped, as it does if its target cannot run it. Any other code is a
    /// failure.
    pub fn is_skip(&self) -> bool {
        match self {
            Self::BlockTooLarge
            | Self::GridTooLarge
            | Self::BuffersTooLarge
            | Self::TooMuchSharedMemory
            | Self::TooManyRegisters
            | Self::UnsupportedByDevice
            | Self::UnsupportedByEmulator
            | Self::NotCompiled
            | Self::NotRepeatable
            | Self::SkippedByProgram => true,
            Self::Other(other) => other.is_skip,
            _ => false,
        }
    }
}

impl fmt::Display for ReasonCode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(formatter)
    }
}

impl Serialize for ReasonCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_keeps_its_name_and_its_status_whether_or_not_this_release_knows_it() {
        for name in ["time_limit", "grid_too_large", "from_the_future", "other"] {
            for status in [ResultStatus::Skipped, ResultStatus::Failed] {
                let reason = Reason::new(ReasonCode::from_name(name, status), "");
                assert_eq!(reason.code.name(), name);
                assert_eq!(reason.status(), status);
            }
        }
        assert_eq!(
            ReasonCode::from_name("time_limit", ResultStatus::Failed),
            ReasonCode::TimeLimit
        );
    }
}
