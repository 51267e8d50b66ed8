//! Walks the rows below a history CSV's header, and refuses those whose cells do not line up with it.

use std::io::Read;

use csv::StringRecord;

use super::cell::{cell_text, csv_reader};
use super::header::{Column, Header};
use crate::Error;
use crate::error::quoted;
use crate::limits::MAX_ROW_BYTES;

const SPLIT_TIME_NS: &str =
    "this row has more cells than the header; if its time_ns holds a comma, put quotes around it";

pub(super) struct CsvRow<'a> {
    /// The byte at which the row starts in the file.
    pub offset: usize,
    cells: &'a StringRecord,
}

impl CsvRow<'_> {
    /// The text is empty if the file has no such column.
    pub fn cell(&self, column: Option<usize>) -> &str {
        column
            .and_then(|index| self.cells.get(index))
            .map_or("", cell_text)
    }

    fn error(&self, text: &str, problem: impl Into<String>) -> Error {
        Error::at(text, self.offset, problem)
    }
}

/// Visits each row but empty ones, comments and repeats of the header. An error from `visit` gets its row's line.
pub(super) fn for_each(
    text: &str,
    header: &Header,
    mut visit: impl FnMut(&CsvRow) -> Result<(), String>,
) -> Result<(), Error> {
    let bytes = text.as_bytes();
    let mut reader = csv_reader(bytes[header.offset..].take(0), header.separator);
    let mut cells = StringRecord::new();
    let mut split_numbers = SplitNumbers::default();
    let mut end = header.offset;
    loop {
        // Without a limit, the parser would hold all of an endless row before it could be refused.
        reader.get_mut().set_limit(MAX_ROW_BYTES as u64 + 1);
        let outcome = reader.read_record(&mut cells);
        let start = end;
        end = header.offset + reader.position().byte() as usize;
        let row = CsvRow {
            offset: start + leading_line_ends(&bytes[start..end]),
            cells: &cells,
        };

        if end - start > MAX_ROW_BYTES {
            let problem =
                format!("the row is longer than {MAX_ROW_BYTES} bytes, or a quote is not closed");
            return Err(row.error(text, problem));
        }
        let has_row = outcome.map_err(|error| row.error(text, error.to_string()))?;
        if !has_row {
            return Ok(());
        }
        if has_open_quote(&bytes[row.offset..end], &cells, header) {
            return Err(row.error(text, "a quote opens here and is not closed within the row"));
        }

        let is_header = start == header.offset || header.is_repeated_by(&cells);
        if is_header || is_blank_or_comment(&cells) {
            continue;
        }
        check_width(&cells, header).map_err(|problem| row.error(text, problem))?;
        if let Some(offset) = split_numbers.find(&row, header) {
            return Err(Error::at(text, offset, SPLIT_TIME_NS));
        }
        visit(&row).map_err(|problem| row.error(text, problem))?;
    }
}

fn leading_line_ends(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .take_while(|byte| matches!(byte, b'\r' | b'\n'))
        .count()
}

fn is_blank_or_comment(cells: &StringRecord) -> bool {
    let mut filled = cells.iter().map(cell_text).filter(|cell| !cell.is_empty());
    match filled.next() {
        Some(first) => first.starts_with('#') && filled.next().is_none(),
        None => true,
    }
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
        if row.cells.len() == header.columns.len() {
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
    if header.separator != b',' || row.cells.len() <= header.columns.len() {
        return false;
    }
    let next_cell = row.cell(header.positions.time_ns.map(|index| index + 1));
    next_cell.starts_with(|character: char| character.is_ascii_digit())
}

/// The parser lets a stray quote swallow the rows after it, and reports no error.
fn has_open_quote(raw_row: &[u8], cells: &StringRecord, header: &Header) -> bool {
    if !cells.as_slice().contains(['\r', '\n']) {
        return false;
    }
    let quotes = raw_row.iter().filter(|&&byte| byte == b'"').count();
    if quotes % 2 == 1 {
        return true;
    }

    // Two stray quotes close each other, but the lines between them look like rows.
    let separator = char::from(header.separator);
    let mut later_lines = cells
        .iter()
        .flat_map(|cell| cell.split(['\r', '\n']).skip(1));
    later_lines.any(|line| line.split(separator).count() >= header.columns.len())
}

fn check_width(cells: &StringRecord, header: &Header) -> Result<(), String> {
    let last_named = header
        .columns
        .iter()
        .rposition(|column| *column != Column::Unnamed);
    let width = last_named.map_or(0, |index| index + 1);
    if cells.len() < width {
        return Err(format!(
            "the header has {width} columns, but this row has {}",
            cells.len()
        ));
    }

    // The first column needs no name, since pandas and R write row numbers there.
    for (index, cell) in cells.iter().enumerate().skip(1) {
        let is_unnamed = matches!(header.columns.get(index), None | Some(Column::Unnamed));
        if is_unnamed && !cell_text(cell).is_empty() {
            return Err(format!(
                "{} is in column {}, which has no name; name it, or put quotes around a value that holds {:?}",
                quoted(cell),
                index + 1,
                char::from(header.separator)
            ));
        }
    }
    Ok(())
}
