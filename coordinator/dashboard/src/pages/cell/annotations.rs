//! Finds an explanation's places in the stored sources, and notes its findings beside their lines.

use std::collections::BTreeMap;

use maud::{Markup, html};
use warpfleet_model::explanation::{CallExplanation, Explanation, Place};

use crate::kernel::{Files, file_name};
use crate::parts::source::{self, Note, NotesByLine};

struct SourceLine<'a> {
    file: &'a str,
    number: usize,
}

/// Names a place as `file:line`, or by its line in the PTX if it has no known source line.
pub fn place_name(place: &Place, files: &Files) -> String {
    match locate(place, files).or(stated_line(place)) {
        Some(line) => format!("{}:{}", file_name(line.file), line.number),
        None => format!("PTX line {}", place.ptx_line),
    }
}

/// The source line that the PTX gives for the place, with the path that the compiler saw.
fn stated_line(place: &Place) -> Option<SourceLine<'_>> {
    Some(SourceLine {
        file: place.file.as_deref()?,
        number: place.line? as usize,
    })
}

/// The place's line in one of the stored files.
fn locate<'a>(place: &Place, files: &'a Files) -> Option<SourceLine<'a>> {
    if let Some(stated) = stated_line(place)
        && let Some(file) = closest_file(stated.file, files)
    {
        return Some(SourceLine {
            file,
            number: stated.number,
        });
    }

    let file = files.keys().next()?;
    let is_only_ptx = files.len() == 1 && file.ends_with(".ptx");
    is_only_ptx.then_some(SourceLine {
        file,
        number: place.ptx_line,
    })
}

/// Among the stored files with the path's file name, the one that shares the most folders with it.
fn closest_file<'a>(path: &str, files: &'a Files) -> Option<&'a str> {
    files
        .keys()
        .map(String::as_str)
        .filter(|stored| file_name(stored) == file_name(path))
        .max_by_key(|stored| common_trailing_components(stored, path))
}

fn common_trailing_components(first: &str, second: &str) -> usize {
    let pairs = first.rsplit('/').zip(second.rsplit('/'));
    pairs.take_while(|(left, right)| left == right).count()
}

/// Each file that has a note. If none has, the first file is shown without notes.
pub fn annotated_sources(explanation: &Explanation, files: &Files) -> Markup {
    let mut annotations = Annotations {
        files,
        notes: BTreeMap::new(),
    };
    let total_ns: f64 = explanation.calls.iter().map(|call| call.time_ns).sum();
    for call in &explanation.calls {
        annotations.add_call(call, total_ns);
    }

    let mut notes = annotations.notes;
    if notes.is_empty()
        && let Some(first_file) = files.keys().next()
    {
        notes.insert(first_file, NotesByLine::new());
    }

    html! {
        @for (&file, notes) in &notes {
            (source::annotated(file, &files[file], notes))
        }
    }
}

struct Annotations<'a> {
    files: &'a Files,
    notes: BTreeMap<&'a str, NotesByLine>,
}

impl Annotations<'_> {
    /// `total_ns` is the time of all of the explanation's calls.
    fn add_call(&mut self, call: &CallExplanation, total_ns: f64) {
        for access in &call.accesses {
            self.add_share(
                &access.place,
                access.share_of_time * call.time_ns / total_ns,
            );
        }
        for finding in &call.findings {
            self.add_share(
                &finding.place,
                finding.share_of_time * call.time_ns / total_ns,
            );
            self.add_remark(
                &finding.place,
                format!("{}: {}", finding.what, finding.cause),
            );
        }
        for race in &call.races {
            for place in &race.places {
                self.add_remark(place, format!("a race on {}", race.variable));
            }
        }
    }

    /// A GPU's units work in parallel, so shares of the time cannot be added. A line keeps its
    /// largest share.
    fn add_share(&mut self, place: &Place, share: f64) {
        if let Some(note) = self.note_at(place) {
            note.share_of_time = note.share_of_time.max(share);
        }
    }

    fn add_remark(&mut self, place: &Place, remark: String) {
        if let Some(note) = self.note_at(place) {
            note.remarks.push(remark);
        }
    }

    fn note_at(&mut self, place: &Place) -> Option<&mut Note> {
        let line = locate(place, self.files)?;
        let notes_of_file = self.notes.entry(line.file).or_default();
        Some(notes_of_file.entry(line.number).or_default())
    }
}
