//! Records that are made one at a time, so that a long export is never in memory as a whole.

use std::io;

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::Value;

pub type Visit<'a> = &'a mut dyn FnMut(&Value) -> io::Result<()>;

/// Visits each record in order. It gives the same records every time, since CSV and tables take two passes.
pub type Records<'a> = &'a dyn Fn(Visit<'_>) -> io::Result<()>;

/// Serializes as an array of the records.
pub struct JsonArray<'a>(pub Records<'a>);

impl Serialize for JsonArray<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut array = serializer.serialize_seq(None)?;
        // The serializer's own error is kept, because it tells a closed pipe from a failure.
        let mut write_error = None;
        let visited = self.0(&mut |record| {
            array.serialize_element(record).map_err(|error| {
                write_error = Some(error);
                io::ErrorKind::Other.into()
            })
        });
        match visited {
            Ok(()) => array.end(),
            Err(error) => Err(write_error.unwrap_or_else(|| S::Error::custom(error))),
        }
    }
}
