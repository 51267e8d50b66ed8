//! Records that are made one at a time, so that a long export is never in memory as a whole.

use std::io;

use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

/// A function that is called with one record after another.
pub type Visit<'a, R> = &'a mut dyn FnMut(&R) -> io::Result<()>;

/// A function that visits each record in order.
///
/// It must give the same records every time, because CSV and tables take two passes.
pub type Records<'a, R> = &'a dyn Fn(Visit<'_, R>) -> io::Result<()>;

/// Serializes as an array of the records.
pub struct JsonArray<'a, R>(pub Records<'a, R>);

impl<R: Serialize> Serialize for JsonArray<'_, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(records) = self;
        let mut array = serializer.serialize_seq(None)?;

        // The serializer's own error is kept, because it tells a closed pipe from a failure.
        let mut write_error = None;
        let visited = records(&mut |record| {
            if let Err(error) = array.serialize_element(record) {
                write_error = Some(error);
                return Err(io::ErrorKind::Other.into());
            }
            Ok(())
        });

        match visited {
            Ok(()) => array.end(),
            Err(error) => Err(write_error.unwrap_or_else(|| S::Error::custom(error))),
        }
    }
}
