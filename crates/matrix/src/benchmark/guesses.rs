//! The values that `init` has guessed. Until the user deletes their lines, everything that shows a time names them.

use crate::document::Fields;
use crate::error::{Location, Result};

pub const MAX_GUESSES: usize = 512;

#[derive(Debug)]
pub(crate) struct Guesses {
    at: Location,
    /// What was guessed, as a list in words.
    pub subjects: String,
}

impl Guesses {
    /// Returns `None` if nothing is marked as guessed. The reasons are only for the file's reader.
    pub(super) fn read(fields: &Fields<'_>) -> Result<Option<Self>> {
        let entries = fields.entries_of("guessed", MAX_GUESSES)?;
        let mut subjects = Vec::new();
        for entry in &entries {
            entry.text()?;
            subjects.push(entry.key.replace(char::is_control, " "));
        }
        Ok(entries.first().map(|first| Self {
            at: first.at(),
            subjects: subjects.join(", "),
        }))
    }

    /// The description goes above every table of the results, also of stored ones.
    pub(super) fn mark(&self, description: &str) -> String {
        let marked = format!("GUESSED LAUNCH ({}). {description}", self.subjects);
        marked.trim_end().into()
    }

    pub fn warning(&self, benchmark: &str) -> String {
        let message = format!(
            "the times of `{benchmark}` rest on guesses: {}. Check each, then delete its `guessed` line",
            self.subjects
        );
        self.at.error(message).to_string()
    }
}
