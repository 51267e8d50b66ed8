//! The limits on a file and on each record. docs/import.md lists them.

use serde_json::{Map, Value};

use crate::Record;
use crate::error::quoted;

pub const MAX_FILE_BYTES: usize = 256 << 20;
pub(crate) const MAX_RECORDS: usize = 1_000_000;
/// Every record repeats its axes' and labels' names, so a file of short cells grows many times over.
pub(crate) const MAX_RECORDS_BYTES: usize = 2 << 30;
/// Room for C++ template instances.
pub(crate) const MAX_NAME_BYTES: usize = 1024;
pub(crate) const MAX_KEY_BYTES: usize = 128;
pub(crate) const MAX_LABEL_BYTES: usize = 4096;
pub(crate) const MAX_AXES: usize = 64;
pub(crate) const MAX_LABELS: usize = 128;
pub(crate) const MAX_COLUMNS: usize = 1024;
pub(crate) const MAX_ROW_BYTES: usize = 1 << 20;
pub(crate) const MAX_LINES_ABOVE_HEADER: usize = 100;
pub(crate) const MAX_NESTING: usize = 64;

/// Control characters, and the invisible ones that would make two names look alike or reorder a terminal's line.
pub(crate) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

fn check_text(what: &str, text: &str, most_bytes: usize) -> Result<(), String> {
    if text.len() > most_bytes {
        Err(format!(
            "{what} {} is longer than {most_bytes} bytes",
            quoted(text)
        ))
    } else if text.contains(is_unprintable) {
        Err(format!("{what} {} holds a control character", quoted(text)))
    } else {
        Ok(())
    }
}

fn check_filled(what: &str, text: &str, most_bytes: usize) -> Result<(), String> {
    if text.trim().is_empty() {
        Err(format!("{what} is empty"))
    } else {
        check_text(what, text, most_bytes)
    }
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    check_filled(what, name, MAX_NAME_BYTES)
}

pub(crate) fn check_key(what: &str, key: &str) -> Result<(), String> {
    check_filled(what, key, MAX_KEY_BYTES)
}

pub(crate) fn check_count(what: &str, count: usize, most: usize) -> Result<(), String> {
    if count > most {
        Err(format!("there are more than {most} {what}"))
    } else {
        Ok(())
    }
}

pub(crate) fn check_series(
    benchmark: &str,
    axes: &Map<String, Value>,
    method: &str,
) -> Result<(), String> {
    check_name("the benchmark's name", benchmark)?;
    check_key("the method", method)?;
    check_count("axes", axes.len(), MAX_AXES)?;
    axes.iter().try_for_each(|(name, value)| {
        check_key("an axis's name", name)?;
        value
            .as_str()
            .iter()
            .try_for_each(|text| check_text("the axis value", text, MAX_NAME_BYTES))
    })
}

pub(crate) fn check_record(record: &Record) -> Result<(), String> {
    check_series(&record.benchmark, &record.axes, &record.method)?;
    record
        .commit
        .iter()
        .try_for_each(|commit| check_name("the commit", commit))?;
    check_count("labels", record.labels.len(), MAX_LABELS)?;
    for (name, value) in &record.labels {
        check_key("a label's name", name)?;
        check_text("the label", value, MAX_LABEL_BYTES)?;
    }
    if record.time_ns.is_finite() && record.time_ns > 0.0 {
        Ok(())
    } else {
        Err(format!(
            "a time must be finite and above zero, not {:?} ns",
            record.time_ns
        ))
    }
}

/// An estimate, allocations included.
pub(crate) fn bytes_in_memory(record: &Record) -> usize {
    let axes = record
        .axes
        .iter()
        .map(|(name, value)| 192 + name.len() + value.as_str().map_or(0, str::len));
    let labels = record
        .labels
        .iter()
        .map(|(name, value)| 160 + name.len() + value.len());
    let names = [&record.benchmark, &record.target, &record.method]
        .into_iter()
        .chain(&record.commit)
        .map(String::len);
    768 + axes.chain(labels).chain(names).sum::<usize>()
}
