//! Reads results that were measured elsewhere: bytes in, records out, no I/O.

#![forbid(unsafe_code)]

mod axis;
mod collector;
mod error;
mod history;
mod json;
mod limits;
mod options;
mod output;
mod target;
mod time;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::collector::Collector;
pub use crate::error::Error;
pub use crate::limits::MAX_FILE_BYTES;
pub use crate::options::{DateOrder, Options};
pub use crate::output::{Row, read_output};
pub use crate::time::parse_time;

/// One result of one series.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub benchmark: String,
    /// Each value has one spelling: 4, 4.0 and "4" are all the number 4.
    pub axes: Map<String, Value>,
    /// As an agent spells it, such as `gpu:a100-sxm4-80gb`.
    pub target: String,
    pub method: String,
    /// `None` only for a JSON file without a date, when the options have none either.
    pub time: Option<Timestamp>,
    /// Finite and above zero.
    pub time_ns: f64,
    pub commit: Option<String>,
    /// Names are in lower case.
    pub labels: BTreeMap<String, String>,
}

/// Takes each record as it is read, so that a large file's are never all in memory. An error ends the reading.
pub type Sink<'a> = &'a mut dyn FnMut(Record) -> Result<(), String>;

/// Tells the format from the content, and gives `sink` the records in the file's order. Returns notes for the user on
/// what was left out or assumed.
///
/// One bad row fails the whole file, and so does having no result. The records that `sink` has had are then void.
pub fn read(bytes: &[u8], options: &Options, sink: Sink<'_>) -> Result<Vec<String>, Error> {
    options.check().map_err(Error::in_file)?;
    let mut collector = Collector::new(options, sink)?;
    collect(bytes, options, &mut collector)?;
    collector.finish()
}

fn collect(bytes: &[u8], options: &Options, collector: &mut Collector) -> Result<(), Error> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::in_file(format!(
            "the file is larger than {} MiB; split it",
            MAX_FILE_BYTES >> 20
        )));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        return Err(Error::at(
            &text,
            offset,
            "this is not UTF-8 text; save the file as UTF-8 (\"CSV UTF-8\")",
        ));
    }
    match text.trim_start().chars().next() {
        None => Err(Error::in_file("the file is empty")),
        Some('{') => json::read(&text, options, collector),
        Some(_) => history::read(&text, options, collector),
    }
}
