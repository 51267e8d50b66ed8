//! Reads results that were measured elsewhere: a file's bytes go in and records come out. This crate does no I/O.

#![forbid(unsafe_code)]

mod collector;
mod error;
mod formats;
mod json;
mod limits;
mod median;
mod note;
mod options;
mod output;
mod record;
mod table;
mod target;
mod time;
mod unit;

use crate::collector::Collector;
pub use crate::error::Error;
pub use crate::limits::MAX_FILE_BYTES;
pub use crate::options::{DateOrder, Options};
pub use crate::output::read_output;
pub use crate::record::{Record, Row, Sink, program_among};
pub use crate::time::parse_time;
pub use crate::unit::TimeUnit;

/// Reads a file of any supported format, and gives `sink` the records in the file's order. Returns
/// notes for the user on what was left out or assumed.
///
/// One bad row fails the whole file, and so does having no result. The caller must then discard the
/// records that `sink` has already received.
pub fn read(bytes: &[u8], options: &Options, sink: Sink<'_>) -> Result<Vec<String>, Error> {
    options.check().map_err(Error::in_file)?;
    let mut collector = Collector::for_import(options, sink)?;
    formats::read_any(bytes, options, &mut collector)?;
    collector.finish()
}
