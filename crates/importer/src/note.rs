//! Notes tell the user what the importer left out or assumed, and how often.

use indexmap::IndexMap;
use warpfleet_wording::counted;

/// The user reads a count, the noun and the remark, as in "3 rows left out".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Note {
    pub noun: &'static str,
    pub remark: &'static str,
}

/// How often each note applied, in the order in which the notes first did.
#[derive(Default)]
pub(crate) struct Notes {
    counts: IndexMap<Note, usize>,
}

impl Notes {
    pub fn add(&mut self, note: Note) {
        *self.counts.entry(note).or_default() += 1;
    }

    pub fn to_sentences(&self) -> Vec<String> {
        self.counts
            .iter()
            .map(|(note, &count)| format!("{} {}", counted(count, note.noun), note.remark))
            .collect()
    }
}
