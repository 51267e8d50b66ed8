//! Which series a listing is about.

use warpfleet_matrix::matches_target;
use warpfleet_model::{AxisFilter, SeriesIdentity};

use crate::error::{Error, Result};

const MAX_FILTERS: usize = 256;

/// An empty list of patterns admits every name.
pub struct SeriesFilter {
    benchmarks: Vec<String>,
    targets: Vec<String>,
    axes: Vec<AxisFilter>,
}

impl SeriesFilter {
    /// `benchmarks` and `targets` are patterns with `*` as a wildcard, and each of `axes` is `NAME=V1,V2`.
    pub fn new(benchmarks: &[String], targets: &[String], axes: &[String]) -> Result<Self> {
        if benchmarks.len() + targets.len() + axes.len() > MAX_FILTERS {
            return Err(Error::invalid(format!(
                "there may be {MAX_FILTERS} filters at most"
            )));
        }
        let axes: Result<_, String> = axes.iter().map(|axis| axis.parse()).collect();
        Ok(Self {
            benchmarks: benchmarks.into(),
            targets: targets.into(),
            axes: axes.map_err(Error::invalid)?,
        })
    }

    pub fn matches(&self, series: &SeriesIdentity) -> bool {
        // A program's name stands for all of its rows, which are named `program/row`.
        let program = series.benchmark.split('/').next().unwrap_or_default();
        let has_benchmark =
            admits(&self.benchmarks, &series.benchmark) || admits(&self.benchmarks, program);
        has_benchmark
            && admits(&self.targets, &series.target)
            && self.axes.iter().all(|axis| axis.matches(&series.axes))
    }
}

fn admits(patterns: &[String], name: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| matches_target(pattern, name))
}
