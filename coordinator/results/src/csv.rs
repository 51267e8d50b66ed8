//! CSV that is safe to open in a spreadsheet.

use std::io::{self, Write};

use indexmap::IndexSet;
use serde_json::Value;
use warpfleet_matrix::METRICS;

use crate::{Results, plain, records};

/// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
fn field(value: &Value) -> String {
    match plain(value) {
        text if !value.is_number() && text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        text => text,
    }
}

pub fn write_rows(out: &mut dyn Write, rows: impl Iterator<Item = Vec<Value>>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for row in rows {
        writer.write_record(row.iter().map(field)).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    writer.flush()
}

/// `axes` becomes a column for each axis. No records give `columns` as the header.
pub fn write_records(out: &mut dyn Write, records: &[Value], columns: &[&str]) -> io::Result<()> {
    let mut paths: IndexSet<(&str, Option<&str>)> = IndexSet::new();
    for (field, value) in records.iter().filter_map(Value::as_object).flatten() {
        match value.as_object().filter(|_| field == "axes") {
            Some(axes) => paths.extend(axes.keys().map(|axis| (field.as_str(), Some(axis.as_str())))),
            None => _ = paths.insert((field, None)),
        }
    }
    paths.extend(columns.iter().filter(|_| records.is_empty()).map(|&column| (column, None)));
    let header =
        paths.iter().map(|&(field, axis)| axis.map_or_else(|| field.into(), |axis| format!("axis.{axis}").into()));
    let row = |record: &Value| {
        paths.iter().map(|&(field, axis)| axis.map_or(&record[field], |axis| &record[field][axis]).clone()).collect()
    };
    write_rows(out, [header.collect()].into_iter().chain(records.iter().map(row)))
}

const FIELDS: [&str; 13] = [
    "target",
    "emulated",
    "status",
    "time_ns",
    "interval_ns",
    "method",
    "checked",
    "extrapolated",
    "stopped_by",
    "disturbance",
    "reason_code",
    "reason",
    "agent",
];

const LAST_FIELDS: [&str; 2] = ["best", "log"];

/// Every metric has a column, whether or not a cell has it, so that columns stay where they are.
pub fn write_results(out: &mut dyn Write, results: &Results) -> io::Result<()> {
    let axes: IndexSet<_> = results.cells.iter().flat_map(|cell| cell.axes.keys()).collect();
    let metrics = || METRICS.iter().copied().filter(|metric| metric.name != "time");
    let header = ["run", "time", "benchmark"].map(Value::from).into_iter();
    let header = header.chain(axes.iter().map(|axis| format!("axis.{axis}").into())).chain(FIELDS.map(Value::from));
    let header = header.chain(["uuid".into()]).chain(metrics().map(|metric| metric.name.into()));
    let header = header.chain(LAST_FIELDS.map(Value::from)).collect();
    let rows = results.cells.iter().map(|cell| {
        let record = records::cell_record(results, cell);
        let row = [results.run.id.into(), record["ended_at"].clone(), record["benchmark"].clone()].into_iter();
        let row = row
            .chain(axes.iter().map(|&axis| record["axes"][axis].clone()))
            .chain(FIELDS.map(|name| record[name].clone()));
        row.chain([record["environment"]["uuid"].clone()])
            .chain(metrics().map(|metric| records::figure(results.figure(cell, metric))))
            .chain(LAST_FIELDS.map(|name| record[name].clone()))
            .collect()
    });
    write_rows(out, [header].into_iter().chain(rows))
}
