//! Waiting for conditions.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::home::Home;

/// A test fails once it has waited this long for one condition.
const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}

impl Home {
    /// Repeats a command until its JSON meets the condition, and returns that JSON.
    #[track_caller]
    pub fn poll(&self, arguments: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let ended = self.run_as_json(arguments);
            if ended.status == Some(0) && condition(&ended.json()) {
                return ended.json();
            }
            assert!(started.elapsed() < PATIENCE, "{ended:#?}");
            std::thread::sleep(Duration::from_millis(30));
        }
    }

    /// Waits until the newest run has a cell that ended well.
    #[track_caller]
    pub fn wait_for_a_result(&self) {
        self.poll("status", |status| status["ok"].as_u64() > Some(0));
    }

    /// Waits until the newest run is done.
    #[track_caller]
    pub fn wait_until_done(&self) {
        self.poll("status", |status| status["state"] == "done");
    }
}
