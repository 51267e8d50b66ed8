//! What goes to standard output, in four formats. Users' text stays text in each.

mod alert;
mod comparison;
mod differences;
mod explanation;
mod junit;
mod listing;
mod markdown;
mod results;
mod table;
mod terminal;

use std::io::{self, BufWriter, Write};

pub use alert::{alert_text, print_alert};
pub use differences::print_differences;
pub use explanation::{Explained, print_explanations};
pub use junit::write_junit;
pub use listing::{Listing, StreamedListing, local_time};
pub use results::print_results;
pub use terminal::printable;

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
    /// A sentence beside a table.
    pub fn prose(self, text: &str) -> String {
        if self == Self::Markdown {
            markdown::prose(text)
        } else {
            terminal::wrap(text, "")
        }
    }

    /// An item of a list.
    fn item(self, text: &str) -> String {
        if self == Self::Markdown {
            format!("- {}", markdown::prose(text))
        } else {
            terminal::wrap(&format!("- {text}"), "  ")
        }
    }
}

pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    write(&mut out)?;
    out.flush()
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}
