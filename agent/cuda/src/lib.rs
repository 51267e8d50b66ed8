//! The back end for real GPUs, and the binding to NVRTC. All of Warpfleet's unsafe code is in `driver` and `nvrtc`.
//!
//! A kernel's fault poisons its process, so a `Session` belongs in a process that can be replaced.

mod buffers;
mod card;
mod check;
mod discover;
#[allow(unsafe_code)]
mod driver;
mod environment;
mod estimate;
mod kernel;
mod measure;
mod modules;
mod monitor;
#[allow(unsafe_code)]
pub mod nvrtc;
mod prepared;
mod sampler;
mod session;
mod signals;
mod support;
mod wait;

pub use card::Card;
pub use discover::{Gpu, discover};
pub use session::Session;
