//! Safe wrappers for the few driver calls that timing needs. cudarc's own safe layer adds waits and events to launches,
//! and hides the JIT compiler's log.
//!
//! None of these types is `Send`: they are used on the thread that made their `Context` current.

mod device;
mod error;
mod memory;
mod module;
mod stream;

pub use cudarc::driver::sys::{
    CUdevice_attribute as DeviceAttribute, CUfunction_attribute as FunctionAttribute,
};
pub use device::{Context, Device, initialise};
pub use memory::{Allocation, HostWords, Span};
pub use module::{Function, Module};
pub use stream::{Event, Shape, Stream};

pub type Result<T> = std::result::Result<T, warpfleet_model::Reason>;

/// Calls a driver function that gives its answer through a pointer.
fn query<T>(initial: T, call: impl FnOnce(*mut T) -> cudarc::driver::sys::CUresult) -> Result<T> {
    let mut value = initial;
    error::check(call(&raw mut value)).map(|()| value)
}
