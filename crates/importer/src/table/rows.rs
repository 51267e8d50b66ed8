//! Reads the rows below a table's header, one at a time.

use std::io::{Read, Take};

use csv::{Reader, StringRecord};

use super::cell::{cell_text, csv_reader};
use super::{Table, is_profiler_log};
use crate::Error;
use crate::limits::MAX_ROW_BYTES;

pub(crate) struct CsvRow<'a> {
    /// The byte at which the row starts in the file.
    pub offset: usize,
    cells: &'a StringRecord,
    table: &'a Table<'a>,
    /// The row as the file has it.
    raw: &'a [u8],
}

impl CsvRow<'_> {
    /// The text is empty if the file has no such column.
    pub fn cell(&self, column: Option<usize>) -> &str {
        column
            .and_then(|index| self.cells.get(index))
            .map_or("", cell_text)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(cell_text)
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// For the tools that fill every column, a row of another width has lost or shifted its cells.
    pub fn check_width(&self) -> Result<(), String> {
        let width = self.table.header.len();
        if self.width() != width {
            return Err(format!(
                "the header has {width} columns, but this row has {}",
                self.width()
            ));
        }
        Ok(())
    }

    pub fn has_unpaired_quote(&self) -> bool {
        self.raw.iter().filter(|&&byte| byte == b'"').count() % 2 == 1
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::at(self.table.text, self.offset, problem)
    }

    /// The parser lets a stray quote swallow the rows after it, and reports no error.
    fn swallows_rows(&self) -> bool {
        if !self.cells.as_slice().contains(['\r', '\n']) {
            return false;
        }
        if self.has_unpaired_quote() {
            return true;
        }

        // Two stray quotes close each other, but the lines between them look like rows.
        let separator = char::from(self.table.separator);
        let mut later_lines = self
            .cells
            .iter()
            .flat_map(|cell| cell.split(['\r', '\n']).skip(1));
        later_lines.any(|line| line.split(separator).count() >= self.table.header.len())
    }

    /// Files that were joined end to end repeat their header.
    fn holds_data(&self) -> bool {
        let mut filled = self.cells().filter(|cell| !cell.is_empty());
        let Some(first) = filled.next() else {
            return false;
        };
        let is_comment = first.starts_with('#') && filled.next().is_none();
        !is_comment && !is_profiler_log(first) && !self.cells().eq(self.table.names())
    }
}

pub(crate) struct Rows<'a> {
    table: &'a Table<'a>,
    reader: Reader<Take<&'a [u8]>>,
    cells: StringRecord,
    /// The bytes of the file at which the row in `cells` starts and ends.
    start: usize,
    end: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn new(table: &'a Table<'a>) -> Self {
        let bytes = &table.text.as_bytes()[table.offset..];
        Self {
            table,
            reader: csv_reader(bytes.take(0), table.separator),
            cells: StringRecord::new(),
            start: table.offset,
            end: table.offset,
        }
    }

    /// Passes over the header, empty rows and comments.
    pub fn read_next(&mut self) -> Result<Option<CsvRow<'_>>, Error> {
        while self.advance()? {
            if self.start > self.table.offset && self.current().holds_data() {
                return Ok(Some(self.current()));
            }
        }
        Ok(None)
    }

    /// Returns false at the end of the file.
    fn advance(&mut self) -> Result<bool, Error> {
        // Without a limit, the parser would hold all of an endless row before it could be refused.
        self.reader.get_mut().set_limit(MAX_ROW_BYTES as u64 + 1);
        let outcome = self.reader.read_record(&mut self.cells);
        self.start = self.end;
        self.end = self.table.offset + self.reader.position().byte() as usize;

        let row = self.current();
        if self.end - self.start > MAX_ROW_BYTES {
            return Err(row.error(format!(
                "the row is longer than {MAX_ROW_BYTES} bytes, or a quote is not closed"
            )));
        }
        let has_row = outcome.map_err(|error| row.error(error.to_string()))?;
        if has_row && row.swallows_rows() {
            return Err(row.error("a quote opens here and is not closed within the row"));
        }
        Ok(has_row)
    }

    fn current(&self) -> CsvRow<'_> {
        let raw = &self.table.text.as_bytes()[self.start..self.end];
        let leading_line_ends = raw
            .iter()
            .take_while(|byte| matches!(byte, b'\r' | b'\n'))
            .count();
        CsvRow {
            offset: self.start + leading_line_ends,
            cells: &self.cells,
            table: self.table,
            raw,
        }
    }
}
