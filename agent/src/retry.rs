//! How long the agent pauses between attempts to reach the coordinator.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
/// This is well under a lease's timeout, so that leases outlive a restart of the coordinator.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The pauses have jitter, so that a fleet does not come back all at once.
pub fn backoff() -> ExponentialBackoff {
    ExponentialBuilder::new()
        .with_min_delay(SHORTEST_PAUSE)
        // The jitter is added on top of the delay, and may double it.
        .with_max_delay(LONGEST_PAUSE / 2)
        .with_jitter()
        .without_max_times()
        .build()
}

pub async fn pause(backoff: &mut ExponentialBackoff) {
    tokio::time::sleep(backoff.next().unwrap_or(LONGEST_PAUSE)).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_the_longest_and_never_pass_it() {
        let pauses: Vec<_> = backoff().take(1000).collect();
        assert_eq!(pauses.len(), 1000);
        assert!(pauses[0] < LONGEST_PAUSE / 20);
        assert!(pauses[999] >= LONGEST_PAUSE / 2);
        assert!(pauses.iter().all(|&pause| pause <= LONGEST_PAUSE));
    }
}
