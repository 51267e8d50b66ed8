//! Messages for the user, which go to standard error.

use std::io::Write;

/// Tells the user something. Standard error may be closed, and that is no failure.
pub fn note(text: impl AsRef<str>) {
    _ = writeln!(std::io::stderr(), "{}", printable(text.as_ref()));
}

/// Replaces the characters with which a text could control the terminal.
pub fn printable(text: &str) -> String {
    text.replace(is_unsafe_to_print, "\u{fffd}")
}

fn is_unsafe_to_print(character: char) -> bool {
    character.is_control() && character != '\n' && character != '\t'
}

pub fn warn_of(problems: &[String]) {
    for problem in problems {
        note(format!("warning: {problem}"));
    }
}
