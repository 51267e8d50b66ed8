//! A list of records, such as runs or agents, in any format.

use std::io;

use serde_json::{Value, json};
use warpfleet_matrix::number::{duration, short_commit, signed_percent};
use warpfleet_results::{csv, plain};

use super::{Format, print, print_json, table};

pub struct Listing<'a> {
    /// JSON has the records under this key.
    pub name: &'a str,
    /// The fields that tables show. JSON and CSV have them all.
    pub columns: &'a [&'a str],
    pub records: Vec<Value>,
    /// What a table says in place of nothing.
    pub if_empty: &'a str,
}

/// To the minute.
pub fn local_time(text: &str) -> String {
    let shown =
        |time: jiff::Timestamp| time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R").to_string();
    text.parse().map_or_else(|_| text.into(), shown)
}

/// A column's name says how people want to read it.
fn shown(column: &str, record: &Value) -> String {
    match &record[column] {
        Value::String(time) if matches!(column, "at" | "time") || column.ends_with("_at") => local_time(time),
        Value::String(commit) if column.starts_with("commit") => {
            format!("{}{}", short_commit(commit), if record["dirty"] == true { " with changes" } else { "" })
        }
        Value::Number(time) if column.ends_with("_ns") => duration(time.as_f64().unwrap_or_default()),
        Value::Number(share) if column == "change" => signed_percent(share.as_f64().unwrap_or_default()),
        Value::Bool(true) => "yes".into(),
        Value::Bool(false) => String::new(),
        value => plain(value),
    }
}

fn title(column: &str) -> String {
    match column {
        "compute_capability" => "cc".into(),
        "time_ns" => "result".into(),
        "sm_count" => "SMs".into(),
        "clock_mhz" => "MHz".into(),
        "memory_mib" => "MiB".into(),
        "peak_gb_per_s" => "GB/s".into(),
        _ => column.trim_end_matches("_at").trim_end_matches("_ns").replace('_', " "),
    }
}

impl Listing<'_> {
    pub fn print(&self, format: Format) -> io::Result<()> {
        let Self { name, records, if_empty, .. } = self;
        let is_used = |column: &&str| records.iter().any(|record| !shown(column, record).is_empty());
        let columns: Vec<_> = self.columns.iter().copied().filter(is_used).collect();
        let headings: Vec<_> = columns
            .iter()
            .map(|column| (title(column), records.iter().any(|record| record[column].is_number())))
            .collect();
        let rows = records.iter().map(|record| columns.iter().map(|column| shown(column, record)).collect::<Vec<_>>());
        match format {
            Format::Json => print_json(&json!({*name: records})),
            Format::Csv => print(|out| csv::write_records(out, records, self.columns)),
            _ if records.is_empty() => print(|out| writeln!(out, "{if_empty}")),
            _ => print(|out| table::write(out, format, &headings, rows.collect())),
        }
    }
}
