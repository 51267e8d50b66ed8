//! Says why a file was refused and on which line, and quotes the file's text safely.

use std::fmt;

const MAX_QUOTED_CHARS: usize = 80;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Lines are counted from 1, as in an editor.
    pub line: Option<usize>,
    pub message: String,
}

impl Error {
    pub(crate) fn in_file(message: impl Into<String>) -> Self {
        Self {
            line: None,
            message: message.into(),
        }
    }

    pub(crate) fn at(text: &str, offset: usize, message: impl Into<String>) -> Self {
        Self {
            line: Some(line_at(text, offset)),
            message: message.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "line {line}: {}", self.message),
            None => formatter.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// The number of the line that holds the byte at `offset`. A line ends in LF, CR LF or CR alone.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    let bytes = text.as_bytes();
    let mut line = 1;
    for (index, &byte) in bytes.iter().enumerate().take(offset) {
        let is_lone_cr = byte == b'\r' && bytes.get(index + 1) != Some(&b'\n');
        if byte == b'\n' || is_lone_cr {
            line += 1;
        }
    }
    line
}

/// Whether this is a control character, or an invisible one that would make two names look alike or
/// reorder a terminal's line.
pub(crate) fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200b}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// Shortens text from the file, and makes it safe to print on a terminal.
pub(crate) fn excerpt(text: &str, max_chars: usize) -> String {
    let mut shown = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(max_chars) {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    if characters.next().is_some() {
        shown.push_str("...");
    }
    shown
}

pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", excerpt(text, MAX_QUOTED_CHARS))
}
