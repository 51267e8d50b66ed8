//! Prints a list of records, such as runs or agents, in any format.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use warpfleet_results::csv;
use warpfleet_results::stream::{JsonArray, Records};

use super::table::{ColumnLayout, TableWriter};
use super::{Column, Format, print, print_json};

pub struct Listing<'a, R> {
    /// JSON has the records under this key.
    pub name: &'a str,
    /// Tables show only these columns. JSON and CSV have all fields of the records.
    pub columns: Vec<Column<R>>,
    /// This sentence takes the place of a table without records.
    pub if_empty: &'a str,
}

impl<R: Serialize> Listing<'_, R> {
    pub fn print(&self, records: &[R], format: Format) -> io::Result<()> {
        self.print_streamed(&|visit| records.iter().try_for_each(visit), format)
    }

    /// Prints records that may be too many for memory.
    pub fn print_streamed(&self, records: Records<'_, R>, format: Format) -> io::Result<()> {
        match format {
            Format::Json => print_json(&BTreeMap::from([(self.name, JsonArray(records))])),
            Format::Csv => {
                let names: Vec<&str> = self.columns.iter().map(|column| column.name).collect();
                print(|out| csv::write_records(out, records, &names))
            }
            Format::Table | Format::Markdown => {
                print(|out| write_table(out, format, &self.columns, records, self.if_empty))
            }
        }
    }
}

/// Leaves out the columns in which no record has anything. Without records, it writes `if_empty`.
pub(super) fn write_table<R>(
    out: &mut dyn Write,
    format: Format,
    columns: &[Column<R>],
    records: Records<'_, R>,
    if_empty: &str,
) -> io::Result<()> {
    let mut layouts: Vec<ColumnLayout> = columns
        .iter()
        .map(|column| ColumnLayout::for_text(column.title))
        .collect();
    let mut is_empty = true;
    records(&mut |record| {
        is_empty = false;
        for (column, layout) in columns.iter().zip(&mut layouts) {
            let field = (column.field)(record);
            layout.is_right_aligned |= field.is_number();
            layout.make_room_for(&field.into_text());
        }
        Ok(())
    })?;
    if is_empty {
        return writeln!(out, "{if_empty}");
    }

    let (used_columns, used_layouts): (Vec<_>, Vec<_>) = columns
        .iter()
        .zip(layouts)
        .filter(|(_, layout)| layout.has_text())
        .unzip();
    let mut table = TableWriter::start(out, format, &used_layouts)?;
    records(&mut |record| {
        let fields = used_columns.iter().map(|column| (column.field)(record));
        table.push(fields.map(|field| field.into_text()).collect())
    })?;
    table.finish()
}
