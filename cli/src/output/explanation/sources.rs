//! Reads the source lines that findings point at.

use std::collections::HashMap;
use std::path::Path;

use warpfleet_model::explanation::Place;

/// Only files of these kinds are quoted, because a module can name any file as its source, and a
/// report may be posted in public.
const SOURCE_EXTENSIONS: [&str; 10] =
    ["cu", "cuh", "h", "hh", "hpp", "c", "cc", "cpp", "inl", "py"];
const MAX_FILE_BYTES: usize = 16 << 20;
const MAX_LINE_CHARS: usize = 160;

/// Reads each file only once.
#[derive(Default)]
pub struct Sources {
    lines_by_file: HashMap<String, Vec<String>>,
}

impl Sources {
    /// Returns `None` if the line cannot be read, or is empty.
    pub fn line(&mut self, place: &Place) -> Option<&str> {
        let file = place.file.as_ref()?;
        let extension = Path::new(file).extension()?.to_str()?;
        if !SOURCE_EXTENSIONS.contains(&extension) {
            return None;
        }

        let lines = self
            .lines_by_file
            .entry(file.clone())
            .or_insert_with(|| read_lines(file));
        let index = place.line?.checked_sub(1)?;
        let line = lines.get(index as usize)?;
        (!line.is_empty()).then_some(line.as_str())
    }
}

fn read_lines(file: &str) -> Vec<String> {
    let text = warpfleet_submitter::read_text(file, MAX_FILE_BYTES).unwrap_or_default();
    text.lines()
        .map(|line| line.trim().chars().take(MAX_LINE_CHARS).collect())
        .collect()
}

/// Names a place briefly, as in `scale.cu:14`.
pub fn place_name(place: &Place) -> String {
    if let Some(path) = &place.file
        && let Some(line) = place.line
    {
        let file_name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        return format!("{file_name}:{line}");
    }
    format!("PTX line {}", place.ptx_line)
}
