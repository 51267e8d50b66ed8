//! Shared variables that the compiler found unused. They leave no trace in the module, so only its warnings tell.

use warpfleet_matrix::Location;

use super::log::located;
use super::toolchain::MAX_SOURCE_BYTES;
use crate::files::read_text;

pub struct DroppedShared {
    pub at: Location,
    pub variable: String,
    pub is_written: bool,
    /// From the `__global__` or `__device__` before it up to the brace, if there is one.
    function_head: String,
}

impl DroppedShared {
    pub(crate) fn from_warning(warning: &str) -> Option<Self> {
        let (at, text) = located(warning)?;
        let (variable, verdict) = text.split_once("variable \"")?.1.split_once("\" was ")?;
        let is_written = verdict.starts_with("set but never used");
        (is_written || verdict.starts_with("declared but never referenced")).then_some(())?;

        let source = read_text(&at.file, MAX_SOURCE_BYTES).ok()?;
        let lines: Vec<_> = source.split_inclusive('\n').take(at.line?).collect();
        let declares = |statement: &str| {
            statement
                .split_once("__shared__")
                .is_some_and(|(_, rest)| has_word(rest, variable))
        };
        lines.last()?.split(';').any(declares).then_some(())?;
        let before = lines.concat();
        let start = before.rfind("__global__").max(before.rfind("__device__"));
        let function_head = start
            .and_then(|start| before[start..].split('{').next())
            .unwrap_or_default()
            .into();
        Some(Self {
            variable: variable.into(),
            is_written,
            function_head,
            at,
        })
    }

    /// `kernel` is as in the source, perhaps with namespaces and template arguments. `files` are those of its code.
    pub fn belongs_to<'a>(&self, kernel: &str, mut files: impl Iterator<Item = &'a str>) -> bool {
        let name = kernel
            .split('<')
            .next()
            .and_then(|path| path.rsplit("::").next())
            .unwrap_or(kernel);
        files.any(|file| file.ends_with(&*self.at.file))
            && (!self.function_head.starts_with("__global__")
                || has_word(&self.function_head, name))
    }
}

fn has_word(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .any(|own| own == word)
}
