//! Retries for a short time, because another process may be holding a lock only for a moment.

use std::time::{Duration, Instant};

const USUAL_LIMIT: Duration = Duration::from_secs(3);

pub struct Patience {
    deadline: Instant,
}

impl Patience {
    pub fn new() -> Self {
        Self::with_limit(USUAL_LIMIT)
    }

    pub fn with_limit(limit: Duration) -> Self {
        Self {
            deadline: Instant::now() + limit,
        }
    }

    /// Sleeps for a few milliseconds before another attempt. Returns false at once if time is up.
    pub fn pause(&self) -> bool {
        if Instant::now() >= self.deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
        true
    }
}
