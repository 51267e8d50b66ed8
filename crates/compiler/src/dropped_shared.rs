//! Finds the shared variables that the compiler has dropped as unused.
//!
//! They leave no trace in the module, so only the compiler's warnings tell of them.

use warpfleet_matrix::Location;

use crate::device_code::unqualified;
use crate::files::{MAX_SOURCE_BYTES, read_text};
use crate::log::Diagnostic;

pub struct DroppedShared {
    pub at: Location,
    pub variable: String,
    pub is_written: bool,
    /// The signature of the function that declares the variable, from its `__global__` or
    /// `__device__` on. It is empty if no function comes before the variable.
    function_signature: String,
}

impl DroppedShared {
    /// Reads the source that the warning names, to see whether its variable is a shared one.
    pub fn from_warning(warning: &str) -> Option<Self> {
        let Diagnostic { at, text } = Diagnostic::parse(warning)?;
        let (_, after_quote) = text.split_once("variable \"")?;
        let (variable, complaint) = after_quote.split_once("\" was ")?;
        let is_written = complaint.starts_with("set but never used");
        if !is_written && !complaint.starts_with("declared but never referenced") {
            return None;
        }

        let source = read_text(&at.file, MAX_SOURCE_BYTES).ok()?;
        let lines_so_far: Vec<_> = source.split_inclusive('\n').take(at.line?).collect();
        let mut statements = lines_so_far.last()?.split(';');
        if !statements.any(|statement| declares_shared(statement, variable)) {
            return None;
        }

        Some(Self {
            variable: variable.into(),
            is_written,
            function_signature: last_function_signature(&lines_so_far.concat()).into(),
            at,
        })
    }

    /// Whether the kernel may have declared the variable, itself or in a function that it calls.
    ///
    /// `kernel` may have namespaces and template arguments. `files` are those that its code came from.
    pub fn belongs_to<'a>(&self, kernel: &str, mut files: impl Iterator<Item = &'a str>) -> bool {
        if !files.any(|file| file.ends_with(&*self.at.file)) {
            return false;
        }
        let is_in_a_kernel = self.function_signature.starts_with("__global__");
        !is_in_a_kernel || has_word(&self.function_signature, unqualified(kernel))
    }
}

fn declares_shared(statement: &str, variable: &str) -> bool {
    statement
        .split_once("__shared__")
        .is_some_and(|(_, declaration)| has_word(declaration, variable))
}

fn last_function_signature(source: &str) -> &str {
    let Some(start) = source.rfind("__global__").max(source.rfind("__device__")) else {
        return "";
    };
    source[start..].split('{').next().unwrap_or_default()
}

fn has_word(text: &str, wanted: &str) -> bool {
    text.split(|character: char| !character.is_alphanumeric() && character != '_')
        .any(|word| word == wanted)
}
