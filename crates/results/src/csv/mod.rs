//! Writes records as CSV that is safe to open in a spreadsheet.

mod fields;
mod results;

use std::borrow::Cow;
use std::io::{self, Write};

use indexmap::{Equivalent, IndexSet};
use serde::Serialize;
use serde_json::Value;

use self::fields::{FieldVisitor, visit_fields};
pub use self::results::write_results;
use crate::stream::Records;

/// The field of a record that becomes one column for each axis.
const AXES_FIELD: &str = "axes";

/// Writes a column for each field and each axis of the records, in the order of their first appearance.
///
/// If there are no records, `usual_columns` is the header.
pub fn write_records<R: Serialize>(
    out: &mut dyn Write,
    records: Records<'_, R>,
    usual_columns: &[&str],
) -> io::Result<()> {
    let mut columns = Columns::default();
    records(&mut |record| Ok(visit_fields(record, &mut columns)?))?;
    if columns.all.is_empty() {
        for name in usual_columns {
            columns.add(Column::Field(name));
        }
    }

    let mut writer = RecordWriter::start(out, columns)?;
    records(&mut |record| writer.write(record))?;
    writer.finish()
}

#[derive(PartialEq, Eq, Hash)]
enum Column<Name> {
    Field(Name),
    Axis(Name),
}

/// Lets a column be looked up without copying its name.
impl Equivalent<Column<String>> for Column<&str> {
    fn equivalent(&self, other: &Column<String>) -> bool {
        match (self, other) {
            (Self::Field(name), Column::Field(other)) | (Self::Axis(name), Column::Axis(other)) => {
                name == other
            }
            _ => false,
        }
    }
}

#[derive(Default)]
struct Columns {
    all: IndexSet<Column<String>>,
}

impl Columns {
    /// Does nothing if the column is there already.
    fn add(&mut self, column: Column<&str>) {
        if !self.all.contains(&column) {
            self.all.insert(match column {
                Column::Field(name) => Column::Field(name.to_owned()),
                Column::Axis(name) => Column::Axis(name.to_owned()),
            });
        }
    }

    fn position(&self, column: Column<&str>) -> Option<usize> {
        self.all.get_index_of(&column)
    }
}

/// Adds the columns that a record needs.
impl FieldVisitor for Columns {
    fn visit(&mut self, name: &str, value: &impl Serialize) -> serde_json::Result<()> {
        if name == AXES_FIELD
            && let Value::Object(axes) = serde_json::to_value(value)?
        {
            for axis in axes.keys() {
                self.add(Column::Axis(axis));
            }
        } else {
            self.add(Column::Field(name));
        }
        Ok(())
    }
}

/// Writes a header, and then a row for each record. Fields without a column are left out.
struct RecordWriter<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    columns: Columns,
    /// The values of the record that is being written, one for each column.
    row: Vec<Value>,
}

impl<'a> RecordWriter<'a> {
    fn start(out: &'a mut dyn Write, columns: Columns) -> io::Result<Self> {
        let mut titles = Vec::new();
        for column in &columns.all {
            titles.push(Value::String(match column {
                Column::Field(name) => name.clone(),
                Column::Axis(name) => format!("axis.{name}"),
            }));
        }

        let mut writer = Self {
            writer: csv::Writer::from_writer(out),
            columns,
            row: titles,
        };
        writer.write_and_clear_row().map_err(into_io_error)?;
        Ok(writer)
    }

    fn write(&mut self, record: &impl Serialize) -> io::Result<()> {
        visit_fields(record, self)?;
        self.write_and_clear_row().map_err(into_io_error)
    }

    fn write_and_clear_row(&mut self) -> csv::Result<()> {
        for value in &mut self.row {
            self.writer.write_field(safe_text(value).as_bytes())?;
            *value = Value::Null;
        }
        self.writer.write_record(None::<&[u8]>)
    }

    fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Puts a record's values into the row.
impl FieldVisitor for RecordWriter<'_> {
    fn visit(&mut self, name: &str, value: &impl Serialize) -> serde_json::Result<()> {
        if let Some(position) = self.columns.position(Column::Field(name)) {
            self.row[position] = serde_json::to_value(value)?;
        }
        if name == AXES_FIELD
            && let Value::Object(axes) = serde_json::to_value(value)?
        {
            for (axis, value) in axes {
                if let Some(position) = self.columns.position(Column::Axis(&axis)) {
                    self.row[position] = value;
                }
            }
        }
        Ok(())
    }
}

/// Keeps the kind of an I/O error, which tells a closed pipe from a failure.
fn into_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
fn safe_text(value: &Value) -> Cow<'_, str> {
    let text = plain_text(value);
    let is_formula = !value.is_number() && text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula {
        format!("'{text}").into()
    } else {
        text
    }
}

/// Writes a list as `a, b` and a map as `tile=32 warps=4`.
fn plain_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(plain_text).collect();
            items.join(", ").into()
        }
        Value::Object(fields) => {
            let entries: Vec<_> = fields
                .iter()
                .map(|(name, value)| format!("{name}={}", plain_text(value).replace(", ", ",")))
                .collect();
            entries.join(" ").into()
        }
    }
}

#[cfg(test)]
mod tests {
    use warpfleet_model::Axes;

    use super::*;

    #[derive(Serialize)]
    struct Record {
        name: &'static str,
        axes: Axes,
        #[serde(flatten)]
        rest: Rest,
    }

    #[derive(Serialize)]
    struct Rest {
        change: Option<f64>,
    }

    fn record(name: &'static str, axes: &str, change: Option<f64>) -> Record {
        Record {
            name,
            axes: Axes::from_json(axes).unwrap(),
            rest: Rest { change },
        }
    }

    fn csv_of(records: &[Record]) -> String {
        let mut out = Vec::new();
        let records: Records<'_, Record> = &|visit| records.iter().try_for_each(visit);
        write_records(&mut out, records, &["name"]).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn each_axis_has_a_column_and_no_text_is_a_formula() {
        let records = [
            record("=1+1", r#"{"n": 4}"#, Some(-0.5)),
            record("copy", r#"{"tile": "a,b"}"#, None),
        ];
        assert_eq!(
            csv_of(&records),
            "name,axis.n,change,axis.tile\n'=1+1,4,-0.5,\ncopy,,,\"a,b\"\n"
        );
    }

    #[test]
    fn no_records_give_the_usual_header() {
        assert_eq!(csv_of(&[]), "name\n");
    }
}
