//! Splits CSV text into cells, and removes what spreadsheets put around a cell's value.

use std::io::Read;

use csv::{Reader, ReaderBuilder};

pub(crate) fn csv_reader<R: Read>(bytes: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes)
}

/// The cell without padding, and without what keeps a spreadsheet from taking text for a formula or a number.
pub(crate) fn cell_text(cell: &str) -> &str {
    let mut text =
        cell.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}');

    // Two kinds of quotes are stripped: those that the CSV parser leaves after a space, as in `a, "b"`,
    // and the `="007"` with which spreadsheets keep digits as text.
    let has_own_quotes = cell.starts_with(' ') && text.starts_with('"');
    let opening = if has_own_quotes { "\"" } else { "=\"" };
    if let Some(opened) = text.strip_prefix(opening)
        && let Some(inner) = opened.strip_suffix('"')
        && !inner.contains('"')
    {
        text = inner;
    }

    // An apostrophe keeps text that starts like a formula from being one.
    if let Some(escaped) = text.strip_prefix('\'')
        && escaped.trim_start().starts_with(['=', '+', '-', '@'])
    {
        text = escaped;
    }
    text.trim()
}
