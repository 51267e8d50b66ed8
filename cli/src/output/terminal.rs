//! Fits text to the width of the terminal.

use std::io;

use terminal_size::{Width, terminal_size_of};
use textwrap::{WordSeparator, WordSplitter};

use crate::console::printable;

const DEFAULT_WIDTH: usize = 80;

/// The terminal's width in characters. If the output is no terminal, `COLUMNS` may give a width.
pub fn width() -> usize {
    let width = match terminal_size_of(io::stdout()) {
        Some((Width(width), _)) => Some(width.into()),
        None => std::env::var("COLUMNS")
            .ok()
            .and_then(|text| text.parse().ok()),
    };
    width.unwrap_or(DEFAULT_WIDTH).clamp(20, 1000)
}

/// Breaks the text at spaces, and puts `indent` before each line but the first.
pub fn wrap(text: &str, indent: &str) -> String {
    let options = textwrap::Options::new(width())
        .subsequent_indent(indent)
        .word_splitter(WordSplitter::NoHyphenation)
        .word_separator(WordSeparator::AsciiSpace);
    textwrap::fill(&printable(text), options)
}
