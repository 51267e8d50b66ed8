//! Decodes a file, and tells its format from its content.

use crate::collector::Collector;
use crate::limits::MAX_FILE_BYTES;
use crate::{Error, Options, history, json};

pub(crate) fn read_any(
    bytes: &[u8],
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Error::in_file(format!(
            "the file is larger than {} MiB; split it",
            MAX_FILE_BYTES >> 20
        )));
    }

    // `decode` switches to UTF-16 if a byte-order mark says so.
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        let problem = "this is not UTF-8 text; save the file as UTF-8 (\"CSV UTF-8\")";
        return Err(Error::at(&text, offset, problem));
    }

    match text.trim_start().chars().next() {
        None => Err(Error::in_file("the file is empty")),
        Some('{') => json::read(&text, options, collector),
        Some(_) => history::read(&text, options, collector),
    }
}
