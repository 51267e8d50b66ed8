//! What a back end is given (a launch, for a device) and what it gives back (an outcome).
//!
//! Both back ends and the coordinator share these types, so a fill or a limit means the same everywhere.

mod blob;
mod buffer;
mod check;
mod device;
mod element;
mod formula;
mod interface;
mod launch;
mod outcome;
mod program;
mod target;

pub use blob::{BlobId, Blobs};
pub use buffer::{Buffer, Contents, Fill};
pub use check::{Check, Expected, POISON_BYTE, Tolerance};
pub use device::{ComputeCapability, Device};
pub use element::{ElementType, bits_from};
pub use formula::{Formula, Operation};
pub use interface::{
    Assembled, KernelSignature, ModuleInterface, Parameter, ParameterKind, Symbol,
};
pub use launch::{Argument, Cache, Call, Grouping, Launch, Pointer, Timing};
pub use outcome::{Measurement, Outcome, Reason, ReasonCode, Sampling};
pub use program::{MAX_ROWS, PROGRAM_METHOD, Program, Source, is_commit};
pub use target::{EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX, Target};
