//! What the importer gives its callers: the records of an imported file, and the rows of a program's output.

use std::collections::BTreeMap;

use jiff::Timestamp;
use warpfleet_model::{Axes, Method, Reason, ReasonCode};

use crate::error::excerpt;

const MAX_REASON_CHARS: usize = 300;
/// Google Benchmark gives the path of its program under this name, and the other readers follow it.
pub(crate) const EXECUTABLE_LABEL: &str = "executable";

/// One result of one series.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub benchmark: String,
    /// The values are normalized, so 4, 4.0 and "4" are all the integer 4.
    pub axes: Axes,
    /// The name is spelt as an agent spells it, such as `gpu:a100-sxm4-80gb`.
    pub target: String,
    pub method: Method,
    /// It is `None` only for a file without a date, when the options have none either.
    pub time: Option<Timestamp>,
    /// It is finite and above zero.
    pub time_ns: f64,
    pub commit: Option<String>,
    /// The names are in lower case.
    pub labels: BTreeMap<String, String>,
    /// The file name of the program that measured this, if the tool's own file says it.
    pub program: Option<String>,
}

impl Record {
    pub(crate) fn set_label(&mut self, name: &str, value: &str) {
        if !value.is_empty() {
            self.labels.insert(name.into(), value.into());
        }
    }

    pub(crate) fn set_statistic(&mut self, statistic: Statistic) {
        let name = match statistic {
            Statistic::Median => "median",
            Statistic::Mean => "mean",
        };
        self.set_label("statistic", name);
    }

    pub(crate) fn set_executable(&mut self, path: &str) {
        self.set_label(EXECUTABLE_LABEL, path);
        self.program = program_name(path).map(String::from);
    }
}

/// The statistic by which a time summarises its samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Statistic {
    Median,
    Mean,
}

/// The `program` of the record that had these labels.
pub fn program_among(labels: &BTreeMap<String, String>) -> Option<&str> {
    program_name(labels.get(EXECUTABLE_LABEL)?)
}

/// Leaves out the folder, which differs from one checkout or CI job to the next.
pub(crate) fn program_name(path: &str) -> Option<&str> {
    let file_name = path.trim().rsplit(['/', '\\']).next()?;
    let name = file_name.strip_suffix(".exe").unwrap_or(file_name);
    (!name.is_empty()).then_some(name)
}

/// Joins the two as a program's `prefix` is joined to a row, so that the program can continue the series.
pub(crate) fn with_prefix(prefix: &str, name: &str) -> String {
    if prefix.is_empty() || prefix == name {
        return name.into();
    }
    format!("{prefix}/{name}")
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
