//! Reads a user's files and the built-in ones, never past a limit on their size.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use warpfleet_matrix::built_in;
use warpfleet_wording::closest;

/// The limit for a CUDA source or header.
pub(crate) const MAX_SOURCE_BYTES: usize = 16 << 20;
/// No more of a folder's entries than this are searched for a name to suggest.
const MAX_SUGGESTION_CANDIDATES: usize = 10_000;

pub fn read_bytes(path: &str, limit: usize) -> Result<Vec<u8>, String> {
    if let Some(text) = built_in::file(path) {
        return Ok(text.into());
    }
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => describe_missing(path),
        _ => format!("cannot open {path}: {error}"),
    })?;
    if file
        .metadata()
        .is_ok_and(|metadata| metadata.len() > limit as u64)
    {
        return Err(describe_too_large(path, limit));
    }

    // A pipe or a device states no length, so the limit is applied to the reading too.
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("cannot read {path}: {error}"))?;
    if bytes.len() > limit {
        return Err(describe_too_large(path, limit));
    }
    Ok(bytes)
}

/// Gives the same text, and so the same hash, whatever the file's byte-order mark and line ends are.
pub fn read_text(path: &str, limit: usize) -> Result<String, String> {
    let bytes = read_bytes(path, limit)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed && let Some(position) = text.find(char::REPLACEMENT_CHARACTER) {
        let line = text[..position].split('\n').count();
        return Err(format!(
            "{path}:{line}: this is not UTF-8 text; save the file as UTF-8"
        ));
    }
    Ok(text.replace("\r\n", "\n"))
}

/// Replaces what is not UTF-8, since a comment in another encoding is no reason to refuse a source.
pub(crate) fn read_source(path: &str) -> Result<String, String> {
    let bytes = read_bytes(path, MAX_SOURCE_BYTES)?;
    Ok(decode_lossily(&bytes))
}

/// A carriage return ends a line even on its own, as it does for the compilers.
pub(crate) fn decode_lossily(bytes: &[u8]) -> String {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

fn describe_too_large(path: &str, limit: usize) -> String {
    format!("{path} is larger than the limit of {} MiB", limit >> 20)
}

fn describe_missing(path: &str) -> String {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let (folder, name) = path.split_at(name_start);
    let siblings = names_in(if folder.is_empty() { "." } else { folder });
    match closest(name, &siblings) {
        Some(sibling) => format!("there is no file {path}; did you mean `{folder}{sibling}`?"),
        None => format!("there is no file {path}"),
    }
}

fn names_in(folder: &str) -> Vec<String> {
    let Ok(entries) = Path::new(folder).read_dir() else {
        return Vec::new();
    };
    entries
        .flatten()
        .take(MAX_SUGGESTION_CANDIDATES)
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect()
}
