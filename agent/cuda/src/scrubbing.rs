//! Estimates how long the driver is still overwriting memory that has been freed.
//!
//! The driver does that in the background, on a copy engine (`mem_scrub.c` in NVIDIA's open kernel modules),
//! and offers no way to wait for it. On an H100, kernels that are bound by DRAM were steadily 14% to 19% slower
//! just after 4 GB or more had been freed. A few samples do not show that anything is wrong.

use std::time::{Duration, Instant};

/// On an H100, the slowdown ends 2.5 ms after each GiB, whether the GPU idles or not. That is 12.8% of its peak bandwidth.
const SHARE_OF_PEAK_BANDWIDTH: f64 = 0.125;

#[derive(Default)]
pub struct Scrubbing {
    bytes: usize,
    last_freed_at: Option<Instant>,
}

impl Scrubbing {
    pub fn add(&mut self, freed_bytes: usize, now: Instant) {
        if freed_bytes > 0 {
            self.bytes += freed_bytes;
            self.last_freed_at = Some(now);
        }
    }

    /// A GPU that shares the host's memory has no peak bandwidth, and nothing to wait for.
    pub fn remaining(&self, peak_gb_per_s: f64, now: Instant) -> Duration {
        let Some(last_freed_at) = self.last_freed_at else {
            return Duration::ZERO;
        };
        let seconds = self.bytes as f64 / (SHARE_OF_PEAK_BANDWIDTH * peak_gb_per_s * 1e9);
        let duration = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        duration.saturating_sub(now - last_freed_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_with_the_freed_bytes_and_shrinks_with_the_time_since() {
        let start = Instant::now();
        let mut scrubbing = Scrubbing::default();
        assert_eq!(scrubbing.remaining(3200.0, start), Duration::ZERO);

        scrubbing.add(3_000_000_000, start);
        scrubbing.add(1_000_000_000, start);
        let later = start + Duration::from_millis(4);
        scrubbing.add(0, later);

        assert_eq!(scrubbing.remaining(3200.0, start).as_millis(), 10);
        assert_eq!(scrubbing.remaining(3200.0, later).as_millis(), 6);
        assert_eq!(scrubbing.remaining(32_000.0, later), Duration::ZERO);
        assert_eq!(scrubbing.remaining(0.0, start), Duration::ZERO);
    }
}
