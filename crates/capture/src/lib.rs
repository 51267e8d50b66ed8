//! Turns the launches of an unmodified program into benchmark files.
//!
//! 1. `record` runs the program with the library in `injection/`, counts its launches, and takes snapshots of some.
//! 2. `code` finds each kernel's cubin and PTX, and what is known of its parameters.
//! 3. `replay` makes a launch of a snapshot, and runs it to find out what it writes and how that can be checked.
//! 4. `files` writes the launch as a benchmark file, which `finish` then runs to see that it passes its check.

mod code;
mod files;
mod finish;
mod names;
mod record;
mod replay;

mod wire;

pub use files::{MATRIX_FILE, SourceFiles};
pub use finish::{Benchmark, Fate, Finishing, KernelReport, finish};
pub use record::{MAX_RUN_LAUNCHES, Program, Recording, RecordingSettings, Selection};
pub use replay::Gpu;

/// Shows one message to the user. It may be called from any thread.
pub type Notify = fn(&str);
