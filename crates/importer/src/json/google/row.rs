//! One entry of Google Benchmark's `benchmarks`: a repetition of a run, or an aggregate of the repetitions.

use std::collections::HashSet;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use warpfleet_model::Reason;

use super::name;
use crate::error::quoted;
use crate::json::nanoseconds;
use crate::record::{failure_reason, skip_reason};

#[derive(Deserialize)]
#[serde(expecting = "a benchmark")]
pub(super) struct JsonRow {
    pub name: String,
    pub label: Option<String>,
    run_name: Option<String>,
    run_type: Option<String>,
    aggregate_name: Option<String>,
    #[serde(default, deserialize_with = "null_as_nan")]
    real_time: Option<f64>,
    time_unit: Option<String>,
    error_occurred: Option<bool>,
    error_message: Option<String>,
    skipped: Option<bool>,
    skip_message: Option<String>,
}

/// NaN and Infinity have been replaced by null, and must not be taken for a missing field.
fn null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let time = Option::deserialize(deserializer)?;
    Ok(Some(time.unwrap_or(f64::NAN)))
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

impl JsonRow {
    /// `runs_with_stddev` names the runs that have a `_stddev` row, which shows that they have aggregates.
    pub fn role(&self, runs_with_stddev: &HashSet<&str>) -> Role<'_> {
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
            && self.is_aggregate_of(stem, suffix, runs_with_stddev)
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

    /// An old file marks an aggregate only by its suffix, and a benchmark may itself be called
    /// `reduce_mean` or `reduce_max`. So the suffix alone does not decide.
    fn is_aggregate_of(&self, stem: &str, suffix: &str, runs_with_stddev: &HashSet<&str>) -> bool {
        if let Some(run_type) = &self.run_type {
            return run_type == "aggregate";
        }
        let has_stddev = runs_with_stddev.contains(stem);
        match suffix {
            "BigO" | "RMS" => has_stddev || self.real_time.is_none(),
            "mean" | "median" | "stddev" | "cv" => has_stddev || name::is_complete(stem),
            _ => has_stddev && name::is_complete(stem),
        }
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

        let power_of_ten = match self.time_unit.as_deref().ok_or("it has no time_unit")? {
            "ns" => 0,
            "us" => 3,
            "ms" => 6,
            "s" => 9,
            other => {
                return Err(format!(
                    "the time_unit {} is not ns, us, ms or s",
                    quoted(other)
                ));
            }
        };
        if time < 0.0 {
            return Err(format!("the real_time {time:?} is negative"));
        }
        Ok(nanoseconds(time, power_of_ten))
    }
}

/// Names a row in a message, even if the rest of the row cannot be parsed.
pub(super) fn describe(index: usize, raw: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }

    let number = index + 1;
    match serde_json::from_str(raw.get()) {
        Ok(Named { name }) => format!("benchmark {number} {}", quoted(&name)),
        Err(_) => format!("benchmark {number}"),
    }
}
