//! The limits on a file and on each record. docs/import.md lists them.

use warpfleet_model::{Axes, AxisValue, Method};

use crate::Record;
use crate::error::{is_unprintable, quoted};

pub const MAX_FILE_BYTES: usize = 256 << 20;
pub(crate) const MAX_RECORDS: usize = 1_000_000;
/// Every record repeats the names of its axes and labels, so a file of short cells grows many times over in memory.
pub(crate) const MAX_RECORDS_BYTES: usize = 2 << 30;
pub(crate) const MAX_AXES: usize = 64;
pub(crate) const MAX_COLUMNS: usize = 1024;
pub(crate) const MAX_ROW_BYTES: usize = 1 << 20;
pub(crate) const MAX_LINES_ABOVE_HEADER: usize = 100;
pub(crate) const MAX_NESTING: usize = 64;
/// This leaves room for the names of C++ template instances.
const MAX_NAME_BYTES: usize = 1024;
const MAX_KEY_BYTES: usize = 128;
const MAX_LABEL_BYTES: usize = 4096;
const MAX_LABELS: usize = 128;

// These estimate what a record and its parts take in memory beyond their text, with their allocations.
const RECORD_OVERHEAD_BYTES: usize = 768;
const AXIS_OVERHEAD_BYTES: usize = 192;
const LABEL_OVERHEAD_BYTES: usize = 160;

fn check_text(what: &str, text: &str, max_bytes: usize) -> Result<(), String> {
    if text.len() > max_bytes {
        return Err(format!(
            "{what} {} is longer than {max_bytes} bytes",
            quoted(text)
        ));
    }
    if text.contains(is_unprintable) {
        return Err(format!("{what} {} holds a control character", quoted(text)));
    }
    Ok(())
}

fn check_required_text(what: &str, text: &str, max_bytes: usize) -> Result<(), String> {
    if text.trim().is_empty() {
        return Err(format!("{what} is empty"));
    }
    check_text(what, text, max_bytes)
}

/// Checks the name of a benchmark, a target or a commit.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    check_required_text(what, name, MAX_NAME_BYTES)
}

/// Checks the name of a method, an axis or a label.
pub(crate) fn check_key(what: &str, key: &str) -> Result<(), String> {
    check_required_text(what, key, MAX_KEY_BYTES)
}

pub(crate) fn check_count(what: &str, count: usize, limit: usize) -> Result<(), String> {
    if count > limit {
        return Err(format!("there are more than {limit} {what}"));
    }
    Ok(())
}

pub(crate) fn check_series(benchmark: &str, axes: &Axes, method: &Method) -> Result<(), String> {
    check_name("the benchmark's name", benchmark)?;
    check_key("the method", method.name())?;

    check_count("axes", axes.len(), MAX_AXES)?;
    for (name, value) in axes {
        check_key("an axis's name", name)?;
        if let AxisValue::Text(text) = value {
            check_text("the axis value", text, MAX_NAME_BYTES)?;
        }
    }
    Ok(())
}

pub(crate) fn check_record(record: &Record) -> Result<(), String> {
    check_series(&record.benchmark, &record.axes, &record.method)?;
    if let Some(commit) = &record.commit {
        check_name("the commit", commit)?;
    }

    check_count("labels", record.labels.len(), MAX_LABELS)?;
    for (name, value) in &record.labels {
        check_key("a label's name", name)?;
        check_text("the label", value, MAX_LABEL_BYTES)?;
    }

    if !is_valid_time(record.time_ns) {
        return Err(format!(
            "a time must be finite and above zero, not {:?} ns",
            record.time_ns
        ));
    }
    Ok(())
}

pub(crate) fn is_valid_time(time: f64) -> bool {
    time.is_finite() && time > 0.0
}

/// Estimates the memory that a record takes.
pub(crate) fn bytes_in_memory(record: &Record) -> usize {
    let mut bytes = RECORD_OVERHEAD_BYTES;
    bytes += record.benchmark.len() + record.target.len() + record.method.name().len();
    bytes += record.commit.as_ref().map_or(0, String::len);

    for (name, value) in &record.axes {
        bytes += AXIS_OVERHEAD_BYTES + name.len();
        if let AxisValue::Text(text) = value {
            bytes += text.len();
        }
    }
    for (name, value) in &record.labels {
        bytes += LABEL_OVERHEAD_BYTES + name.len() + value.len();
    }
    bytes
}
