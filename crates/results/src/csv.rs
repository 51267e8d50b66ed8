//! CSV that is safe to open in a spreadsheet.

use std::borrow::Cow;
use std::io::{self, Write};

use indexmap::{Equivalent, IndexSet};
use serde_json::Value;
use warpfleet_matrix::METRICS;

use crate::stream::Records;
use crate::{Results, plain, records};

/// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
fn field(value: &Value) -> Cow<'_, str> {
    let text = value
        .as_str()
        .map_or_else(|| plain(value).into(), Cow::Borrowed);
    let is_formula = !value.is_number() && text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula {
        format!("'{text}").into()
    } else {
        text
    }
}

fn write_row<'a>(
    writer: &mut csv::Writer<impl Write>,
    row: impl IntoIterator<Item = &'a Value>,
) -> io::Result<()> {
    let written = row
        .into_iter()
        .try_for_each(|value| writer.write_field(field(value).as_bytes()));
    written
        .and_then(|()| writer.write_record(None::<&[u8]>))
        .map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
}

pub fn write_rows(out: &mut dyn Write, rows: impl Iterator<Item = Vec<Value>>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    for row in rows {
        write_row(&mut writer, &row)?;
    }
    writer.flush()
}

/// A field of the records, or one of their axes.
#[derive(PartialEq, Eq, Hash)]
struct Column<Name> {
    name: Name,
    is_axis: bool,
}

impl Equivalent<Column<String>> for Column<&str> {
    fn equivalent(&self, other: &Column<String>) -> bool {
        self.name == other.name && self.is_axis == other.is_axis
    }
}

impl Column<String> {
    fn title(&self) -> Value {
        if self.is_axis {
            format!("axis.{}", self.name).into()
        } else {
            self.name.as_str().into()
        }
    }

    fn value_in<'a>(&self, record: &'a Value) -> &'a Value {
        if self.is_axis {
            &record["axes"][&self.name]
        } else {
            &record[&self.name]
        }
    }
}

/// In order of first appearance.
fn find_columns(records: Records<'_>) -> io::Result<IndexSet<Column<String>>> {
    let mut columns = IndexSet::new();
    let mut add = |name: &str, is_axis| {
        if !columns.contains(&Column { name, is_axis }) {
            columns.insert(Column {
                name: name.to_owned(),
                is_axis,
            });
        }
    };
    records(&mut |record| {
        for (name, value) in record.as_object().into_iter().flatten() {
            match value.as_object().filter(|_| name == "axes") {
                Some(axes) => axes.keys().for_each(|axis| add(axis, true)),
                None => add(name, false),
            }
        }
        Ok(())
    })?;
    Ok(columns)
}

/// `axes` becomes a column for each axis. No records give `usual_columns` as the header.
pub fn write_records(
    out: &mut dyn Write,
    records: Records<'_>,
    usual_columns: &[&str],
) -> io::Result<()> {
    let mut columns = find_columns(records)?;
    if columns.is_empty() {
        columns.extend(usual_columns.iter().map(|&name| Column {
            name: name.into(),
            is_axis: false,
        }));
    }
    let mut writer = csv::Writer::from_writer(out);
    write_row(
        &mut writer,
        &Vec::from_iter(columns.iter().map(Column::title)),
    )?;
    records(&mut |record| {
        write_row(
            &mut writer,
            columns.iter().map(|column| column.value_in(record)),
        )
    })?;
    writer.flush()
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
    let axes: IndexSet<_> = results
        .cells
        .iter()
        .flat_map(|cell| cell.axes.keys())
        .collect();
    let metrics = || {
        METRICS
            .iter()
            .copied()
            .filter(|metric| metric.name != "time")
    };
    let header = ["run", "time", "benchmark"].map(Value::from).into_iter();
    let header = header
        .chain(axes.iter().map(|axis| format!("axis.{axis}").into()))
        .chain(FIELDS.map(Value::from));
    let header = header
        .chain(["uuid".into()])
        .chain(metrics().map(|metric| metric.name.into()));
    let header = header.chain(LAST_FIELDS.map(Value::from)).collect();
    let rows = results.cells.iter().map(|cell| {
        let record = records::cell_record(results, cell);
        let row = [
            results.run.id.into(),
            record["ended_at"].clone(),
            record["benchmark"].clone(),
        ]
        .into_iter();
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
