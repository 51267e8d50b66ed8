//! Reads files, and no more of one than its limit.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use warpfleet_matrix::{built_in, closest};

pub fn read_bytes(path: &str, limit: usize) -> Result<Vec<u8>, String> {
    if let Some(text) = built_in::file(path) {
        return Ok(text.into());
    }
    let too_large = || format!("{path} is larger than the limit of {} MiB", limit >> 20);
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => missing(path),
        _ => format!("cannot open {path}: {error}"),
    })?;
    if file
        .metadata()
        .is_ok_and(|metadata| metadata.len() > limit as u64)
    {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| format!("cannot read {path}: {error}"))?;
    if bytes.len() > limit {
        Err(too_large())
    } else {
        Ok(bytes)
    }
}

/// The same text, and so the same hash, whatever the byte-order mark and the line ends.
pub fn read_text(path: &str, limit: usize) -> Result<String, String> {
    let bytes = read_bytes(path, limit)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    match text
        .find(char::REPLACEMENT_CHARACTER)
        .filter(|_| is_damaged)
    {
        Some(at) => Err(format!(
            "{path}:{}: this is not UTF-8 text; save the file as UTF-8",
            text[..at].split('\n').count()
        )),
        None => Ok(text.replace("\r\n", "\n")),
    }
}

fn missing(path: &str) -> String {
    let (folder, name) = path
        .rsplit_once('/')
        .map_or(("", path), |(folder, name)| (&path[..=folder.len()], name));
    let entries = Path::new(if folder.is_empty() { "." } else { folder })
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let neighbours: Vec<_> = entries
        .take(10_000)
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    match closest(name, &neighbours) {
        Some(neighbour) => format!("there is no file {path}; did you mean `{folder}{neighbour}`?"),
        None => format!("there is no file {path}"),
    }
}
