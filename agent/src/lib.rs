//! The agent offers this machine's targets to a coordinator, takes leases, runs their launches and
//! delivers the results.
//!
//! Each back end (a GPU, the emulator, the host) is fed by a `lane` of its own. Finished outcomes go
//! through the `spool` on disk. The `link` keeps the agent registered and its leases renewed.

mod agent;
mod blob_cache;
mod emulation;
mod gpu;
mod host;
mod lane;
mod lease;
mod link;
mod machine;
mod peak;
mod program;
mod retry;
mod spool;
mod state_dir;
mod turn;

pub use agent::{Agent, Stop};
pub use gpu::{
    COUNTING_COMMAND, CountingTool, DirectGpus, Replayer, WORKER_COMMAND, find_counting_tools,
    find_cupti, serve_as_counter, serve_as_worker,
};
pub use machine::Machine;
pub use program::{ProgramSettings, Programs};
pub use spool::SPOOL_LOG_TARGET;
pub use state_dir::{StateDir, StateDirError, host_name};
pub use turn::TURN_LOG_TARGET;
pub use warpfleet_cuda::{Card, ComputeMode};
