//! The library that the CUDA driver loads into a captured program, because `CUDA_INJECTION64_PATH` names it.
//!
//! It reports what the program asks of the driver, and reads memory on request. All decisions are the recorder's, in
//! another process. It never prints, and if anything goes wrong it lets the program run on unwatched.

#![allow(unsafe_code)]

mod calls;
mod connection;
mod cupti;
mod driver;
mod images;
mod launch;
mod library;
mod requests;
mod times;
#[path = "../src/wire/mod.rs"]
mod wire;

use std::ffi::c_int;
use std::panic::catch_unwind;

use crate::wire::Event;

/// The driver calls this during `cuInit`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    _ = catch_unwind(|| {
        if !connection::open() {
            return;
        }
        match driver::check_version().and_then(|()| cupti::subscribe()) {
            Ok(()) => times::keep_sending(),
            Err(text) => {
                connection::queue(Event::Problem { text });
                connection::send_queued();
            }
        }
    });
    1
}
