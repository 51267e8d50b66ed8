//! Finds the lasting changes in a series of results. docs/detection.md gives the method and its limits.
//!
//! Every function passes over times that are not finite and positive; indices still count them.

#![forbid(unsafe_code)]

mod cards;
mod drift;
mod evidence;
mod exact;
mod fit;
mod measured;
mod place;
mod present;
mod ramp;
mod robust;
mod scan;
mod search;
mod segment;
mod series;

pub use present::{Level, level, offsets};
use series::Series;

/// One result of a series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub time_ns: f64,
    /// The card that measured it or, in a series without noise, the emulator's version.
    pub source: u32,
}

impl Point {
    fn is_usable(&self) -> bool {
        self.time_ns.is_finite() && self.time_ns > 0.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    Measured,
    /// The same input always gives the same time, so one result is enough.
    None,
}

/// A step or a drift. Both times are as the source of `points[index]` would give them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// The first point at the new level; for a drift, the first that has clearly left the old one.
    pub index: usize,
    pub before_ns: f64,
    /// For a drift, where it ended or has got to.
    pub after_ns: f64,
    pub is_drift: bool,
}

/// The lasting changes of at least `threshold` (0.01 is 1%), in both directions and in order.
pub fn changes(points: &[Point], noise: Noise, threshold: f64) -> Vec<Change> {
    match noise {
        Noise::None => exact::changes(points, threshold),
        Noise::Measured => Series::new(points)
            .map_or_else(Vec::new, |series| measured::changes(&series, threshold)),
    }
}

/// The inverse of the logarithm, kept finite and positive even where the times span hundreds of decades.
fn from_log(log: f64) -> f64 {
    log.exp().clamp(f64::MIN_POSITIVE, f64::MAX)
}

/// The relative deviation between runs of one launch on a GPU, where nothing more is known of it.
///
/// Its samples do not show this. Besides a share, each process shifts all of its times; docs/performance.md has the data.
pub fn noise_between_runs(time_ns: f64) -> f64 {
    const SHARE: f64 = 0.003;
    const SHIFT_NS: f64 = 100.0;
    // No launch is shorter, so a program that says less has divided the time of many.
    const SHORTEST_NS: f64 = 1000.0;
    SHARE.hypot(SHIFT_NS / time_ns.max(SHORTEST_NS))
}

/// The same for a program that times itself. A host shares its cores and caches with all else there.
pub fn noise_of_programs(time_ns: f64, is_on_a_host: bool) -> f64 {
    if is_on_a_host {
        0.06
    } else {
        2.0 * noise_between_runs(time_ns)
    }
}

/// Whether a difference of logarithms is a move of at least `threshold`.
fn reaches(log_ratio: f64, threshold: f64) -> bool {
    // 1000 to 1010 is 1%, whichever way the logarithms were rounded.
    const ROUNDING: f64 = 1e-12;
    let size = log_ratio.exp_m1().abs();
    size > ROUNDING && size + ROUNDING >= threshold
}
