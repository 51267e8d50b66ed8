//! What the tests share: a session that keeps a transcript, and fleets to run it against.

pub mod browser;
mod filters;
pub mod fleet;
pub mod pretend_agent;
pub mod session;

use std::time::{Duration, Instant};

/// A server that listens here gets a free port.
pub const ANY_PORT: &str = "127.0.0.1:0";

/// How long a test waits for a condition before it fails.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Polls `condition` until it holds. `subject` names it in the message of a failure.
#[track_caller]
pub fn wait_until(subject: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {subject}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Starts a runtime for the gRPC clients and HTTP servers of a synchronous test.
pub fn start_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .unwrap()
}
