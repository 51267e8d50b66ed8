//! The agent: offers this machine's GPUs, some profiles and perhaps itself, takes leases, runs their launches and delivers the results.

mod agent;
mod backoff;
mod blob_cache;
mod emulation;
mod gpu;
mod host;
mod lane;
mod link;
mod machine;
mod program;
mod spool;
mod state_dir;
mod turn;

pub use agent::{Agent, Stop};
pub use gpu::{WORKER_COMMAND, serve_as_worker};
pub use machine::Machine;
pub use program::{ProgramSettings, Programs};
pub use state_dir::{StateDir, StateDirError, host_name};
