//! What goes to standard output, in four formats. Text from users is escaped in each, so that it stays text.

mod alert;
mod answers;
mod calibration;
mod capture;
mod column;
mod differences;
mod explanation;
mod junit;
mod listing;
mod markdown;
mod results;
mod table;
mod terminal;

use std::io::{self, BufWriter, Write};

pub use self::alert::{alert_headline, print_alert};
pub use self::answers::print_answers;
pub use self::calibration::{CalibrationReport, print_calibration};
pub use self::capture::{CaptureSummary, write_kernel_list, write_kernel_rows};
pub use self::column::{Column, Field};
pub use self::differences::print_differences;
pub use self::explanation::{ExplainedCell, print_explanations};
pub use self::junit::write_junit;
pub use self::listing::Listing;
pub use self::results::print_result_tables;

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
}

impl Format {
    /// Whether the output is tables and sentences, and not data for a program.
    pub fn is_for_people(self) -> bool {
        matches!(self, Self::Table | Self::Markdown)
    }

    /// Lays out a sentence that stands beside a table.
    pub fn prose(self, text: &str) -> String {
        if self == Self::Markdown {
            markdown::prose(text)
        } else {
            terminal::wrap(text, "")
        }
    }

    fn list_item(self, text: &str) -> String {
        if self == Self::Markdown {
            format!("- {}", markdown::prose(text))
        } else {
            terminal::wrap(&format!("- {text}"), "  ")
        }
    }
}

/// Hands buffered standard output to `write`, and flushes it afterwards.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    write(&mut out)?;
    out.flush()
}

/// Prints the text as it is, with nothing escaped or added.
pub fn print_verbatim(text: &str) -> io::Result<()> {
    print(|out| out.write_all(text.as_bytes()))
}

/// Prints a sentence below a table, with an empty line between them.
pub fn print_footnote(text: &str, format: Format) -> io::Result<()> {
    print(|out| writeln!(out, "\n{}", format.prose(text)))
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}
