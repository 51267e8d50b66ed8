//! The source lines that findings point at.

use std::collections::HashMap;
use std::path::Path;

use warpfleet_emulator::Place;

/// A module can name any file as its source, and a report may be posted in public.
const EXTENSIONS: [&str; 9] = ["cu", "cuh", "h", "hh", "hpp", "c", "cc", "cpp", "inl"];
const MAX_BYTES: usize = 16 << 20;
const LONGEST_LINE: usize = 160;

#[derive(Default)]
pub struct Sources(HashMap<String, Vec<String>>);

impl Sources {
    pub fn line(&mut self, place: &Place) -> Option<&str> {
        let is_source = |file: &&String| {
            EXTENSIONS
                .iter()
                .any(|&own| Path::new(file).extension() == Some(own.as_ref()))
        };
        let lines = self
            .0
            .entry(place.file.as_ref().filter(is_source)?.clone())
            .or_insert_with_key(|file| {
                let text = warpfleet_submitter::read_text(file, MAX_BYTES).unwrap_or_default();
                text.lines()
                    .map(|line| line.trim().chars().take(LONGEST_LINE).collect())
                    .collect()
            });
        lines
            .get(place.line?.checked_sub(1)? as usize)
            .map(String::as_str)
            .filter(|line| !line.is_empty())
    }
}

/// Such as `scale.cu:14`.
pub fn name(place: &Place) -> String {
    match place.file.as_ref().zip(place.line) {
        Some((file, line)) => format!("{}:{line}", file.rsplit(['/', '\\']).next().unwrap_or(file)),
        None => format!("PTX line {}", place.ptx_line),
    }
}
