//! What the importer gives its callers: the records of an imported file, and the rows of a program's output.

use std::collections::BTreeMap;

use jiff::Timestamp;
use warpfleet_model::{Axes, Method, Reason, ReasonCode};

use crate::error::excerpt;

const MAX_REASON_CHARS: usize = 300;

/// One result of one series.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub benchmark: String,
    /// The values are normalized, so 4, 4.0 and "4" are all the integer 4.
    pub axes: Axes,
    /// The name is spelt as an agent spells it, such as `gpu:a100-sxm4-80gb`.
    pub target: String,
    pub method: Method,
    /// It is `None` only for a JSON file without a date, when the options have none either.
    pub time: Option<Timestamp>,
    /// It is finite and above zero.
    pub time_ns: f64,
    pub commit: Option<String>,
    /// The names are in lower case.
    pub labels: BTreeMap<String, String>,
}

/// Takes each record as it is read, so that a large file's records are never all in memory. An error
/// ends the reading.
pub type Sink<'a> = &'a mut dyn FnMut(Record) -> Result<(), String>;

/// One series in a program's output, with its time or the reason why it has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub name: String,
    pub axes: Axes,
    pub method: Method,
    pub time_ns: Result<f64, Reason>,
}

/// The reason for a row that failed, in the program's own words if it has any.
pub(crate) fn failure_reason(message: Option<&str>) -> Reason {
    let text = quote_program(message).unwrap_or_else(|| "the program has no time for it".into());
    Reason::new(ReasonCode::ProgramFailed, text)
}

/// The reason for a row that was skipped, in the program's own words if it has any.
pub(crate) fn skip_reason(message: Option<&str>) -> Reason {
    let text = quote_program(message).unwrap_or_else(|| "the program skipped it".into());
    Reason::new(ReasonCode::SkippedByProgram, text)
}

fn quote_program(message: Option<&str>) -> Option<String> {
    let message = message?.trim();
    if message.is_empty() {
        return None;
    }
    Some(format!(
        "the program says: {}",
        excerpt(message, MAX_REASON_CHARS)
    ))
}
