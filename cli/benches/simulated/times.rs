//! Summaries of measured times.

use std::time::Duration;

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn quantile_ms(times: &[Duration], share: f64) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort();

    let position = ((sorted.len() - 1) as f64 * share).round() as usize;
    milliseconds(sorted[position])
}
