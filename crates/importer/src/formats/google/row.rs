//! One row of Google Benchmark's results: a repetition of a run, or an aggregate of the repetitions.

use std::collections::HashMap;

use warpfleet_model::Reason;

use super::name;
use crate::TimeUnit;
use crate::record::{failure_reason, skip_reason};

/// The fields have the names that they have in the JSON. Old files and the CSV lack several.
#[derive(Default)]
pub(crate) struct RunRow {
    pub name: String,
    pub label: Option<String>,
    /// Numbers the `BENCHMARK(...)` that made this row.
    pub family_index: Option<u64>,
    pub run_name: Option<String>,
    pub run_type: Option<String>,
    pub aggregate_name: Option<String>,
    pub iterations: Option<u64>,
    pub real_time: Option<f64>,
    pub time_unit: Option<String>,
    pub error_occurred: Option<bool>,
    pub error_message: Option<String>,
    pub skipped: Option<bool>,
    pub skip_message: Option<String>,
}

/// The runs that have aggregates, with the `iterations` that all of a run's aggregates share.
pub(super) struct AggregatedRuns<'a>(HashMap<&'a str, Option<u64>>);

impl<'a> AggregatedRuns<'a> {
    /// A run with aggregates always has a mean and a standard deviation. Two benchmarks that are merely
    /// called `reduce_mean` and `reduce_stddev` differ in their iterations.
    pub fn among(rows: &'a [RunRow]) -> Self {
        let mut means = HashMap::new();
        let mut runs = HashMap::new();
        for row in rows {
            if let Some(stem) = row.name.strip_suffix("_mean") {
                means.insert(stem, row.iterations);
            } else if let Some(stem) = row.name.strip_suffix("_stddev")
                && let Some(&iterations) = means.get(stem)
                && row.may_share(iterations)
            {
                runs.insert(stem, iterations);
            }
        }
        Self(runs)
    }
}

/// The run that a row belongs to, and what the row is in that run.
pub(super) struct Role<'a> {
    pub run_name: &'a str,
    pub kind: RowKind,
}

#[derive(Clone, Copy)]
pub(super) enum RowKind {
    Repetition,
    Median,
    Mean,
    /// A fit of the complexity, or its error.
    Complexity,
    /// An aggregate that cannot stand for the run's time, such as the standard deviation.
    OtherAggregate,
}

impl<'a> Role<'a> {
    fn aggregate(run_name: &'a str, aggregate: &str) -> Self {
        let kind = match aggregate {
            "median" => RowKind::Median,
            "mean" => RowKind::Mean,
            "BigO" | "RMS" => RowKind::Complexity,
            _ => RowKind::OtherAggregate,
        };
        Self { run_name, kind }
    }
}

impl RunRow {
    pub(super) fn role(&self, aggregated: &AggregatedRuns) -> Role<'_> {
        if let Some(aggregate) = self.aggregate_name.as_deref()
            && !aggregate.is_empty()
        {
            let stem = self
                .name
                .strip_suffix(aggregate)
                .and_then(|stem| stem.strip_suffix('_'));
            let run_name = self.run_name.as_deref().or(stem).unwrap_or(&self.name);
            return Role::aggregate(run_name, aggregate);
        }

        if let Some((stem, suffix)) = self.name.rsplit_once('_')
            && self.is_aggregate_of(stem, suffix, aggregated)
        {
            return Role::aggregate(stem, suffix);
        }

        let kind = match self.run_type.as_deref() {
            Some("aggregate") => RowKind::OtherAggregate,
            _ => RowKind::Repetition,
        };
        Role {
            run_name: &self.name,
            kind,
        }
    }

    /// The CSV and old JSON mark an aggregate only by its suffix, and a benchmark may itself be called
    /// `reduce_mean` or `reduce_max`. So the suffix alone does not decide.
    fn is_aggregate_of(&self, stem: &str, suffix: &str, aggregated: &AggregatedRuns) -> bool {
        if let Some(run_type) = &self.run_type {
            return run_type == "aggregate";
        }
        // The aggregates of a benchmark that is itself called `reduce_max` are those of `reduce_max`.
        let is_among_aggregates = aggregated
            .0
            .get(stem)
            .is_some_and(|&iterations| self.may_share(iterations))
            && !aggregated.0.contains_key(self.name.as_str());
        match suffix {
            "BigO" | "RMS" => self.real_time.is_none() || self.iterations == Some(0),
            "mean" | "median" | "stddev" | "cv" => is_among_aggregates || name::is_complete(stem),
            _ => is_among_aggregates,
        }
    }

    /// The oldest versions give a standard deviation no iterations.
    fn may_share(&self, iterations: Option<u64>) -> bool {
        self.iterations == iterations || self.iterations == Some(0)
    }

    /// Returns `None` unless the row says that it failed or was skipped.
    pub fn reason_for_no_time(&self) -> Option<Reason> {
        let error_message = self.error_message.as_deref();
        let has_error_message = error_message.is_some_and(|message| !message.is_empty());
        if self.error_occurred.unwrap_or(has_error_message) {
            return Some(failure_reason(error_message));
        }
        if self.skipped == Some(true) {
            return Some(skip_reason(self.skip_message.as_deref()));
        }
        None
    }

    /// Returns `None` if the time is zero, infinite or NaN.
    pub fn time_ns(&self) -> Result<Option<f64>, String> {
        let time = self.real_time.ok_or("it has no real_time")?;
        if time.is_nan() {
            return Ok(None);
        }

        let unit = self.time_unit.as_deref().ok_or("it has no time_unit")?;
        let unit: TimeUnit = unit
            .parse()
            .map_err(|problem| format!("the time_unit {problem}"))?;
        if time < 0.0 {
            return Err(format!("the real_time {time:?} is negative"));
        }
        Ok(unit.to_nanoseconds(time))
    }
}
