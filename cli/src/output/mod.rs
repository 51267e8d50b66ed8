//! What goes to standard output, in four formats. Users' text stays text in each.

mod alert;
mod comparison;
mod csv;
mod differences;
mod explanation;
mod export;
mod listing;
mod markdown;
mod results;
mod table;
mod terminal;

use std::io::{self, BufWriter, Write};

pub use alert::{alert_text, print_alert};
pub use differences::{print_differences, write_junit};
pub use explanation::{Explained, print_explanations};
pub use export::{revision_record, run_record};
pub use listing::{Listing, local_time};
pub use results::{Cell, Results};
pub use terminal::printable;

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
        if self == Self::Markdown { markdown::prose(text) } else { terminal::wrap(text, "") }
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
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out)?;
    out.flush()
}

pub fn print_json(value: &serde_json::Value) -> io::Result<()> {
    print(|out| writeln!(out, "{value:#}"))
}

/// A value as a table's cell shows it.
fn plain(value: &serde_json::Value) -> String {
    use serde_json::Value;
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| format!("{key}={}", plain(value).replace(", ", ",")))
            .collect::<Vec<_>>()
            .join(" "),
        other => other.to_string(),
    }
}
