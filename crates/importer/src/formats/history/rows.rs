//! Walks the rows below a history CSV's header, and refuses those whose cells do not line up with it.

use super::header::{Column, Header};
use crate::Error;
use crate::error::quoted;
use crate::table::CsvRow;

const SPLIT_TIME_NS: &str =
    "this row has more cells than the header; if its time_ns holds a comma, put quotes around it";

/// Visits each row that holds a result. An error from `visit` gets its row's line.
pub(super) fn for_each(
    header: &Header,
    mut visit: impl FnMut(&CsvRow) -> Result<(), String>,
) -> Result<(), Error> {
    let mut split_numbers = SplitNumbers::default();
    let mut rows = header.table.rows();
    while let Some(row) = rows.read_next()? {
        if header.is_repeated_by(&row) {
            continue;
        }
        check_width(&row, header).map_err(|problem| row.error(problem))?;
        if let Some(offset) = split_numbers.find(&row, header) {
            return Err(Error::at(header.table.text, offset, SPLIT_TIME_NS));
        }
        visit(&row).map_err(|problem| row.error(problem))?;
    }
    Ok(())
}

/// Watches for a `time_ns` such as 1,234 without quotes.
///
/// Such a time is read as 1 and shifts the later cells right, which goes unnoticed if the last cell was
/// empty. If every row has an extra cell, the writer just ends its rows with a comma. If only some rows
/// have one, their cells have shifted.
#[derive(Default)]
struct SplitNumbers {
    first_suspect_offset: Option<usize>,
    has_seen_exact_row: bool,
}

impl SplitNumbers {
    /// Returns the offset of a row with a split number, once the rows so far show that there is one.
    fn find(&mut self, row: &CsvRow, header: &Header) -> Option<usize> {
        if row.width() == header.columns.len() {
            self.has_seen_exact_row = true;
        }
        if self.first_suspect_offset.is_none() && may_split_time_ns(row, header) {
            self.first_suspect_offset = Some(row.offset);
        }
        self.first_suspect_offset
            .filter(|_| self.has_seen_exact_row)
    }
}

fn may_split_time_ns(row: &CsvRow, header: &Header) -> bool {
    if header.table.separator != b',' || row.width() <= header.columns.len() {
        return false;
    }
    let next_cell = row.cell(header.positions.time_ns.map(|index| index + 1));
    next_cell.starts_with(|character: char| character.is_ascii_digit())
}

fn check_width(row: &CsvRow, header: &Header) -> Result<(), String> {
    let last_named = header
        .columns
        .iter()
        .rposition(|column| *column != Column::Unnamed);
    let width = last_named.map_or(0, |index| index + 1);
    if row.width() < width {
        return Err(format!(
            "the header has {width} columns, but this row has {}",
            row.width()
        ));
    }

    // The first column needs no name, since pandas and R write row numbers there.
    for (index, cell) in row.cells().enumerate().skip(1) {
        let is_unnamed = matches!(header.columns.get(index), None | Some(Column::Unnamed));
        if is_unnamed && !cell.is_empty() {
            return Err(format!(
                "{} is in column {}, which has no name; name it, or put quotes around a value that holds {:?}",
                quoted(cell),
                index + 1,
                char::from(header.table.separator)
            ));
        }
    }
    Ok(())
}
