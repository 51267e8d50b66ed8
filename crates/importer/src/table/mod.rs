//! Finds the header and the separator of a CSV file, whichever tool wrote it.

mod cell;
pub(crate) mod number;
mod rows;
mod style;

use csv::StringRecord;

use self::cell::{cell_text, csv_reader};
pub(crate) use self::rows::CsvRow;
use self::rows::Rows;
pub(crate) use self::style::{NumberStyle, UNKNOWN_MARK};
use crate::limits::{MAX_LINES_ABOVE_HEADER, MAX_ROW_BYTES};
use crate::{Error, Options};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Nsight Compute writes such lines among its output, and may write one for each launch.
const PROFILER_LOG_MARKS: [&str; 3] = ["==PROF==", "==WARNING==", "==ERROR=="];

/// A file, read with one of its lines as the header.
pub(crate) struct Table<'a> {
    /// The whole file.
    pub text: &'a str,
    /// The byte at which the header's line starts.
    pub offset: usize,
    pub separator: u8,
    /// How many lines of text stand above the header.
    pub lines_above: usize,
    header: StringRecord,
}

impl<'a> Table<'a> {
    /// Finds the first line that `is_header` accepts, with any of the separators.
    pub fn find(text: &'a str, is_header: impl Fn(&Self) -> bool) -> Option<Self> {
        let mut separators = SEPARATORS.to_vec();
        let mut lines_seen = 0;
        let mut lines_above = 0;
        let mut next_offset = 0;
        for line in text.split_inclusive(['\r', '\n']) {
            let offset = next_offset;
            next_offset += line.len();
            if line.trim().is_empty() || is_profiler_log(line) {
                continue;
            }
            if lines_seen > MAX_LINES_ABOVE_HEADER || line.len() > MAX_ROW_BYTES {
                break;
            }
            lines_seen += 1;

            if let Some(separator) = declared_separator(line) {
                separators.insert(0, separator);
                continue;
            }
            for &separator in &separators {
                let Some(Ok(header)) = csv_reader(line.as_bytes(), separator).into_records().next()
                else {
                    continue;
                };
                let table = Self {
                    text,
                    offset,
                    separator,
                    lines_above,
                    header,
                };
                if is_header(&table) {
                    return Some(table);
                }
            }
            lines_above += 1;
        }
        None
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.header.iter().map(cell_text)
    }

    pub fn name(&self, column: usize) -> &str {
        self.header.get(column).map_or("", cell_text)
    }

    /// The number of columns up to the last one with a name.
    pub fn width(&self) -> usize {
        let last_named = (0..self.header.len()).rfind(|&column| !self.name(column).is_empty());
        last_named.map_or(0, |column| column + 1)
    }

    /// The columns of this name, in any letter case and with any punctuation.
    pub fn columns(&self, name: &str) -> impl Iterator<Item = usize> {
        (0..self.header.len()).filter(move |&column| is_same_name(self.name(column), name))
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns(name).next()
    }

    pub fn has_columns(&self, names: &[&str]) -> bool {
        names.iter().all(|name| self.column(name).is_some())
    }

    /// An error in the header.
    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::at(self.text, self.offset, problem)
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(self)
    }

    /// An error from `visit` gets its row's line.
    pub fn for_each_row(
        &self,
        mut visit: impl FnMut(&CsvRow) -> Result<(), String>,
    ) -> Result<(), Error> {
        let mut rows = self.rows();
        while let Some(row) = rows.read_next()? {
            visit(&row).map_err(|problem| row.error(problem))?;
        }
        Ok(())
    }

    /// Tells the style from the columns that hold measurements, unless `--decimal` gives it.
    pub fn number_style(&self, columns: &[usize], options: &Options) -> Result<NumberStyle, Error> {
        let mut style = NumberStyle {
            decimal_mark: options.decimal,
            is_comma_separated: self.separator == b',',
            groups_thousands: options.decimal.is_some(),
        };
        self.for_each_row(|row| {
            for &column in columns.iter().take_while(|&&column| column < row.width()) {
                style.learn_from(row.cell(Some(column)));
            }
            Ok(())
        })?;
        Ok(style)
    }
}

pub(crate) fn is_same_name(first: &str, second: &str) -> bool {
    letters_and_digits(first).eq(letters_and_digits(second))
}

fn letters_and_digits(text: &str) -> impl Iterator<Item = char> {
    text.chars()
        .filter(|character| character.is_alphanumeric())
        .map(|character| character.to_ascii_lowercase())
}

fn is_profiler_log(line: &str) -> bool {
    let line = line.trim_start_matches(['"', '\'', ' ']);
    PROFILER_LOG_MARKS.iter().any(|mark| line.starts_with(mark))
}

/// Reads a line such as `sep=;`, by which Excel is told the separator.
fn declared_separator(line: &str) -> Option<u8> {
    let (key, rest) = line.trim_matches('"').split_once('=')?;
    let separator = rest.bytes().next()?;
    (key.eq_ignore_ascii_case("sep") && separator.is_ascii()).then_some(separator)
}
