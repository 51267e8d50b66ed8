//! Sends the kernels' times while the program runs, since a program that is killed has no last chance to.

use std::ffi::c_int;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use crate::connection::{self, locked};
use crate::driver::IS_OWN_CALL;
use crate::{cupti, launch};

const PERIOD: Duration = Duration::from_millis(200);

/// CUPTI must not be called while the process shuts it down, so the lock is held during each call.
static IS_EXITING: Mutex<bool> = Mutex::new(false);

unsafe extern "C" {
    safe fn atexit(function: extern "C" fn()) -> c_int;
}

pub fn keep_sending() {
    atexit(send_last_times);
    _ = thread::Builder::new().name("warpfleet".into()).spawn(|| {
        IS_OWN_CALL.set(true);
        while connection::is_open_in_this_process() {
            thread::sleep(PERIOD);
            match *locked(&IS_EXITING) {
                true => return,
                false => cupti::flush_times(),
            }
            connection::send_queued();
        }
    });
}

extern "C" fn send_last_times() {
    _ = catch_unwind(|| {
        // A signal's handler may exit in the middle of a launch, while this very thread holds the connection.
        if connection::is_open_in_this_process() && !IS_OWN_CALL.get() && !launch::is_reporting() {
            *locked(&IS_EXITING) = true;
            cupti::flush_all_times();
            connection::send_queued();
        }
    });
}
