//! The back end for real GPUs. All of its unsafe code is in `driver`.
//!
//! A kernel's fault poisons its process, so a `Session` belongs in a process that can be replaced.

mod buffers;
mod card;
mod check;
mod counting;
mod discover;
#[allow(unsafe_code)]
mod driver;
mod environment;
mod estimate;
mod kernel;
mod l2;
mod measure;
mod modules;
mod monitor;
mod prepared;
mod sampler;
mod scrubbing;
mod session;
mod signals;
mod support;
mod untimed;
mod wait;

pub use card::Card;
pub use counting::{CuptiReport, CuptiRequest, MetricValues, count_with_cupti};
pub use discover::{Gpu, discover};
pub use driver::ComputeMode;
pub use monitor::start_monitoring_early;
pub use sampler::STREAM_ROTATION;
pub use session::Session;
pub use untimed::{Observer, run_untimed};
