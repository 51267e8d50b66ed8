//! Walks the rows below a history CSV's header, and refuses those whose cells do not line up with it.

use std::io::Read;

use csv::{Reader, ReaderBuilder, StringRecord};

use super::header::{Column, Header};
use crate::Error;
use crate::error::quoted;
use crate::limits::MAX_ROW_BYTES;

pub(super) struct Row<'a> {
    /// Where it starts in the file.
    pub offset: usize,
    cells: &'a StringRecord,
}

impl Row<'_> {
    /// Empty if the file has no such column.
    pub fn cell(&self, column: Option<usize>) -> &str {
        column
            .and_then(|index| self.cells.get(index))
            .map_or("", cell_text)
    }
}

pub(super) fn reader<R: Read>(bytes: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes)
}

/// Without padding, and without what keeps a spreadsheet from taking text for a formula or a number.
pub(super) fn cell_text(cell: &str) -> &str {
    let text = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    // The parser leaves the quotes of a cell that follows a separator and a space.
    let opening = if cell.starts_with(' ') && text.starts_with('"') {
        "\""
    } else {
        "=\""
    };
    let inner = text
        .strip_prefix(opening)
        .and_then(|rest| rest.strip_suffix('"'));
    let text = inner.filter(|inner| !inner.contains('"')).unwrap_or(text);
    text.strip_prefix('\'')
        .filter(|rest| rest.trim_start().starts_with(['=', '+', '-', '@']))
        .unwrap_or(text)
        .trim()
}

/// Passes over empty rows, comments and repeats of the header. An error from `visit` gets its row's line.
pub(super) fn for_each(
    text: &str,
    header: &Header,
    mut visit: impl FnMut(&Row) -> Result<(), String>,
) -> Result<(), Error> {
    let mut reader = reader(text.as_bytes()[header.offset..].take(0), header.separator);
    let (mut cells, mut end) = (StringRecord::new(), header.offset);
    let (mut first_split, mut has_exact_row) = (None, false);
    loop {
        // The parser would otherwise hold all of an endless row before it could be refused.
        reader.get_mut().set_limit(MAX_ROW_BYTES as u64 + 1);
        let outcome = reader.read_record(&mut cells);
        let start = std::mem::replace(&mut end, header.offset + reader.position().byte() as usize);
        let line_ends = text.as_bytes()[start..end]
            .iter()
            .take_while(|byte| matches!(byte, b'\r' | b'\n'))
            .count();
        let row = Row {
            offset: start + line_ends,
            cells: &cells,
        };
        let in_row = |problem| Error::at(text, row.offset, problem);
        if end - start > MAX_ROW_BYTES {
            return Err(in_row(format!(
                "the row is longer than {MAX_ROW_BYTES} bytes, or a quote is not closed"
            )));
        }
        if !outcome.map_err(|error| in_row(error.to_string()))? {
            return Ok(());
        }
        check_quotes(&text.as_bytes()[row.offset..end], &cells, header).map_err(in_row)?;
        if start == header.offset || is_blank_or_comment(&cells) || header.is_repeated_by(&cells) {
            continue;
        }
        check_width(&cells, header).map_err(in_row)?;
        // A comma at the end of every row is a habit; at the end of only some, a sign that cells have moved.
        has_exact_row |= cells.len() == header.columns.len();
        first_split = first_split.or(may_split_time_ns(&row, header).then_some(row.offset));
        if let Some(offset) = first_split.filter(|_| has_exact_row) {
            let problem = "this row has more cells than the header; if its time_ns holds a comma, put quotes around it";
            return Err(Error::at(text, offset, problem));
        }
        visit(&row).map_err(in_row)?;
    }
}

fn is_blank_or_comment(cells: &StringRecord) -> bool {
    let mut filled = cells.iter().map(cell_text).filter(|cell| !cell.is_empty());
    filled
        .next()
        .is_none_or(|first| first.starts_with('#') && filled.next().is_none())
}

/// An unquoted 1,234 reads as 1 and moves the later cells along, which goes unseen if the last was empty.
fn may_split_time_ns(row: &Row, header: &Header) -> bool {
    header.separator == b','
        && row.cells.len() > header.columns.len()
        && header.position(&Column::TimeNs).is_some_and(|index| {
            row.cell(Some(index + 1))
                .starts_with(|character: char| character.is_ascii_digit())
        })
}

/// The parser lets a stray quote swallow the rows after it, without a word.
fn check_quotes(raw: &[u8], cells: &StringRecord, header: &Header) -> Result<(), String> {
    if cells.as_slice().contains(['\r', '\n']) {
        let is_like_row = |line: &str| {
            line.matches(char::from(header.separator)).count() + 1 >= header.columns.len()
        };
        let holds_rows = cells
            .iter()
            .any(|cell| cell.split(['\r', '\n']).skip(1).any(is_like_row));
        if raw.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 || holds_rows {
            return Err("a quote opens here and is not closed within the row".into());
        }
    }
    Ok(())
}

fn check_width(cells: &StringRecord, header: &Header) -> Result<(), String> {
    let named = header
        .columns
        .iter()
        .rposition(|column| *column != Column::Unnamed)
        .map_or(0, |last| last + 1);
    if cells.len() < named {
        return Err(format!(
            "the header has {named} columns, but this row has {}",
            cells.len()
        ));
    }
    // A first column without a name is a row number, as pandas and R write it.
    let is_unnamed = |index| {
        header
            .columns
            .get(index)
            .is_none_or(|column| *column == Column::Unnamed)
    };
    match cells
        .iter()
        .enumerate()
        .skip(1)
        .find(|&(index, cell)| is_unnamed(index) && !cell_text(cell).is_empty())
    {
        Some((index, cell)) => Err(format!(
            "{} is in column {}, which has no name; name it, or put quotes around a value that holds {:?}",
            quoted(cell),
            index + 1,
            char::from(header.separator)
        )),
        None => Ok(()),
    }
}
