//! One entry of Google Benchmark's `benchmarks`: a repetition of a run, or an aggregate of the repetitions.

use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeOwned, Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use warpfleet_model::Reason;

use super::name;
use crate::error::quoted;
use crate::json::nanoseconds;
use crate::record::{failure_reason, skip_reason};

#[derive(Default)]
pub(super) struct JsonRow {
    pub name: String,
    pub label: Option<String>,
    /// Numbers the `BENCHMARK(...)` that made this row. Old files lack it.
    pub family_index: Option<u64>,
    run_name: Option<String>,
    run_type: Option<String>,
    aggregate_name: Option<String>,
    real_time: Option<f64>,
    time_unit: Option<String>,
    error_occurred: Option<bool>,
    error_message: Option<String>,
    skipped: Option<bool>,
    skip_message: Option<String>,
}

/// A user's counters stand among a row's own fields and may have the same names, so a key can come twice.
/// A derived reader would refuse such a row.
impl<'de> Deserialize<'de> for JsonRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = JsonRow;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a benchmark")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<JsonRow, A::Error> {
        let mut row = JsonRow::default();
        let mut name = None;
        // Counters follow all of the row's own numbers, so the first number under a key is the row's.
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "name" if name.is_none() => name = Some(map.next_value()?),
                "family_index" if row.family_index.is_none() => {
                    row.family_index = map.next_value::<Value>()?.as_u64();
                }
                "real_time" if row.real_time.is_none() => {
                    // NaN and Infinity have been replaced by null, which is not a missing field.
                    let time: Option<f64> = map.next_value()?;
                    row.real_time = Some(time.unwrap_or(f64::NAN));
                }
                "label" => read_unless_counter(&mut map, &mut row.label)?,
                "run_name" => read_unless_counter(&mut map, &mut row.run_name)?,
                "run_type" => read_unless_counter(&mut map, &mut row.run_type)?,
                "aggregate_name" => read_unless_counter(&mut map, &mut row.aggregate_name)?,
                "time_unit" => read_unless_counter(&mut map, &mut row.time_unit)?,
                "error_occurred" => read_unless_counter(&mut map, &mut row.error_occurred)?,
                "error_message" => read_unless_counter(&mut map, &mut row.error_message)?,
                "skipped" => read_unless_counter(&mut map, &mut row.skipped)?,
                "skip_message" => read_unless_counter(&mut map, &mut row.skip_message)?,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        row.name = name.ok_or_else(|| A::Error::missing_field("name"))?;
        Ok(row)
    }
}

/// Reads a field that is text or a flag. A number under its key is a counter, and so is null, which was NaN.
fn read_unless_counter<'de, A: MapAccess<'de>, T: DeserializeOwned>(
    map: &mut A,
    field: &mut Option<T>,
) -> Result<(), A::Error> {
    let value: Value = map.next_value()?;
    if !value.is_number() && !value.is_null() {
        *field = Some(T::deserialize(value).map_err(A::Error::custom)?);
    }
    Ok(())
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
