//! The error for bad input, which says where it is, what is wrong and what the likely fix is.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// A path, or an option such as `--axis`.
    pub file: Arc<str>,
    pub line: Option<usize>,
}

impl Location {
    pub fn new(file: &str, line: Option<usize>) -> Self {
        Self {
            file: file.into(),
            line,
        }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error {
            at: Some(self.clone()),
            message: message.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct Error {
    pub at: Option<Location>,
    pub message: String,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            at: None,
            message: message.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(at) = &self.at else {
            return self.message.fmt(formatter);
        };
        match at.line {
            Some(line) => write!(formatter, "{}:{line}: {}", at.file, self.message),
            None => write!(formatter, "{}: {}", at.file, self.message),
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
