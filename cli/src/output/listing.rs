//! A list of records, such as runs or agents, in any format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::Value;
use warpfleet_matrix::number::{duration, short_commit, signed_percent};
use warpfleet_results::stream::{JsonArray, Records};
use warpfleet_results::{csv, plain};

use super::table::{Column, TableWriter};
use super::{Format, print, print_json};

pub struct Listing<'a> {
    /// JSON has the records under this key.
    pub name: &'a str,
    /// The fields that tables show. JSON and CSV have them all.
    pub columns: &'a [&'a str],
    pub records: Vec<Value>,
    /// What a table says in place of nothing.
    pub if_empty: &'a str,
}

/// A `Listing` whose records may be too many for memory.
pub struct StreamedListing<'a> {
    pub name: &'a str,
    pub columns: &'a [&'a str],
    pub records: Records<'a>,
    pub if_empty: &'a str,
}

/// To the minute.
pub fn local_time(text: &str) -> String {
    let shown = |time: jiff::Timestamp| {
        time.to_zoned_datetime(jiff::tz::TimeZone::system())
            .strftime("%F %R")
            .to_string()
    };
    text.parse().map_or_else(|_| text.into(), shown)
}

/// A column's name says how people want to read it.
fn shown(column: &str, record: &Value) -> String {
    match &record[column] {
        Value::String(time) if matches!(column, "at" | "time") || column.ends_with("_at") => {
            local_time(time)
        }
        Value::String(commit) if column.starts_with("commit") => {
            format!(
                "{}{}",
                short_commit(commit),
                if record["dirty"] == true {
                    " with changes"
                } else {
                    ""
                }
            )
        }
        Value::Number(time) if column.ends_with("_ns") => {
            duration(time.as_f64().unwrap_or_default())
        }
        Value::Number(share) if column == "change" => {
            signed_percent(share.as_f64().unwrap_or_default())
        }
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
        _ => column
            .trim_end_matches("_at")
            .trim_end_matches("_ns")
            .replace('_', " "),
    }
}

impl Listing<'_> {
    pub fn print(&self, format: Format) -> io::Result<()> {
        let Self {
            name,
            columns,
            records,
            if_empty,
        } = self;
        StreamedListing {
            name,
            columns,
            records: &|visit| records.iter().try_for_each(visit),
            if_empty,
        }
        .print(format)
    }
}

impl StreamedListing<'_> {
    pub fn print(&self, format: Format) -> io::Result<()> {
        match format {
            Format::Json => print_json(&BTreeMap::from([(self.name, JsonArray(self.records))])),
            Format::Csv => print(|out| csv::write_records(out, self.records, self.columns)),
            Format::Table | Format::Markdown => print(|out| self.write_table(out, format)),
        }
    }

    /// Leaves out the columns in which no record has anything.
    fn write_table(&self, out: &mut dyn Write, format: Format) -> io::Result<()> {
        let mut columns = Vec::from_iter(
            self.columns
                .iter()
                .map(|&field| (field, Column::new(title(field), false))),
        );
        let mut is_empty = true;
        (self.records)(&mut |record| {
            is_empty = false;
            for (field, column) in &mut columns {
                column.is_of_numbers |= record[*field].is_number();
                column.make_room_for(&shown(field, record));
            }
            Ok(())
        })?;
        if is_empty {
            return writeln!(out, "{}", self.if_empty);
        }
        let (fields, columns): (Vec<_>, Vec<_>) = columns
            .into_iter()
            .filter(|(_, column)| column.has_text())
            .unzip();
        let mut table = TableWriter::start(out, format, &columns)?;
        (self.records)(&mut |record| {
            table.push(fields.iter().map(|field| shown(field, record)).collect())
        })?;
        table.finish()
    }
}
