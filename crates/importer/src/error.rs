//! Why a file was refused, and where.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1, as an editor does.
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
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// A line ends in LF, CR LF or CR alone.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    let bytes = text.as_bytes();
    let ends_line = |&at: &usize| {
        bytes[at] == b'\n' || (bytes[at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'))
    };
    1 + (0..offset.min(bytes.len())).filter(ends_line).count()
}

/// The file's own text, made short and safe for a terminal.
pub(crate) fn excerpt(text: &str, most_characters: usize) -> String {
    let mut shown = String::new();
    let mut characters = text.chars();
    for character in characters.by_ref().take(most_characters) {
        if crate::limits::is_unprintable(character) {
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
    format!("'{}'", excerpt(text, 80))
}
