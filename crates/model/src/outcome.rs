//! How a launch ended.

use std::collections::BTreeMap;

use strum::{Display, EnumString, VariantArray};

pub type Outcome = Result<Measurement, Reason>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    /// One run of the timed calls, as CUDA events see it.
    pub time_ns: f64,
    /// Empty for emulated results, which have no noise.
    pub samples_ns: Vec<f64>,
    pub checked: bool,
    /// Only a sample of the work was executed.
    pub extrapolated: bool,
    /// Events in the whole launch, such as `global_load_requests`.
    pub counters: BTreeMap<String, u64>,
    /// What the kernel takes of the device, such as `registers` and `occupancy`.
    pub resources: BTreeMap<String, f64>,
    /// What may explain a change, such as `driver` or `model_version`.
    pub environment: BTreeMap<String, String>,
    /// `None` for emulated results.
    pub sampling: Option<Sampling>,
}

/// How far a measured time can be trusted.
#[derive(Clone, Debug, PartialEq)]
pub struct Sampling {
    /// Half the width of the 95% confidence interval.
    pub interval_ns: f64,
    /// Otherwise the budget ended first.
    pub precision_met: bool,
    /// What disturbed every attempt, if anything did.
    pub disturbance: Option<String>,
}

/// Why a cell has no time.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct Reason {
    pub code: ReasonCode,
    pub text: String,
}

impl Reason {
    pub fn new(code: ReasonCode, text: impl Into<String>) -> Self {
        Self {
            code,
            text: text.into(),
        }
    }
}

/// The snake-case names are public and stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ReasonCode {
    BlockTooLarge,
    GridTooLarge,
    BuffersTooLarge,
    TooMuchSharedMemory,
    TooManyRegisters,
    /// The device lacks an instruction or a feature that the kernel uses.
    UnsupportedByDevice,
    /// The device could do it, but the emulator cannot, or not within its bounds.
    UnsupportedByEmulator,
    /// The target joined the fleet after a schedule was uploaded.
    NotCompiled,
    /// A cell cannot be measured again, because its data has expired or the token that sent its program has ended.
    NotRepeatable,
    /// A program left one of its rows out on purpose.
    SkippedByProgram,

    WrongOutput,
    /// Out of bounds or misaligned.
    IllegalAddress,
    /// A trap or a failed assertion.
    KernelTrap,
    /// A barrier that can never be met.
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
    /// It crashed, ended with a status other than 0, or says so of a row.
    ProgramFailed,
    /// The program's results cannot be read.
    BadOutput,
    /// Or it had too many processes.
    MemoryLimit,
    /// It printed or wrote too much.
    OutputLimit,
}

impl ReasonCode {
    /// Whether the machine may be to blame, so that another attempt can go better.
    pub fn is_breakdown(self) -> bool {
        matches!(
            self,
            Self::AllocationFailed
                | Self::DriverError
                | Self::WorkerCrashed
                | Self::BadResult
                | Self::AgentLost
        )
    }

    /// Whether the target cannot run the cell, as against the cell having gone wrong.
    pub fn is_skip(self) -> bool {
        matches!(
            self,
            Self::BlockTooLarge
                | Self::GridTooLarge
                | Self::BuffersTooLarge
                | Self::TooMuchSharedMemory
                | Self::TooManyRegisters
                | Self::UnsupportedByDevice
                | Self::UnsupportedByEmulator
                | Self::NotCompiled
                | Self::NotRepeatable
                | Self::SkippedByProgram
        )
    }
}
