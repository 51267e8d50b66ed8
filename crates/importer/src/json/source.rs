//! Parses parts of a JSON file, and gives their errors the line in the whole file.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Error;
use crate::error::excerpt;

const MAX_MESSAGE_CHARS: usize = 200;

/// The file's text, which every `RawValue` points into.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub text: &'a str,
}

impl<'a> Source<'a> {
    /// Checks the syntax of the whole file.
    pub fn root(self) -> Result<&'a RawValue, Error> {
        serde_json::from_str(self.text).map_err(|cause| {
            let mut message = format!("bad JSON: {}", without_position(&cause));
            if cause.is_eof() {
                message += "; the file is cut short";
            }
            Error {
                line: Some(cause.line()),
                message,
            }
        })
    }

    pub fn error(self, part: &RawValue, message: impl Into<String>) -> Error {
        let part_address = part.get().as_ptr().addr();
        let offset = part_address.saturating_sub(self.text.as_ptr().addr());
        Error::at(self.text, offset, message)
    }

    /// `describe` names the part, and is called only for an error's message.
    pub fn parse<T: Deserialize<'a>>(
        self,
        part: &'a RawValue,
        describe: impl FnOnce() -> String,
    ) -> Result<T, Error> {
        serde_json::from_str(part.get()).map_err(|cause| {
            let mut error = self.error(
                part,
                format!("{}: {}", describe(), without_position(&cause)),
            );
            // serde_json counts lines from the start of the part.
            if let Some(line) = &mut error.line {
                *line += cause.line().saturating_sub(1);
            }
            error
        })
    }
}

/// Parses a small part, whose caller adds the line to an error.
pub(crate) fn parse_part<'a, T: Deserialize<'a>>(part: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(part.get()).map_err(|error| without_position(&error))
}

/// The error's message without the "at line 1 column 2" that serde_json appends.
fn without_position(error: &serde_json::Error) -> String {
    let mut message = error.to_string();
    if let Some(position) = message.rfind(" at line ") {
        message.truncate(position);
    }
    excerpt(&message, MAX_MESSAGE_CHARS)
}
