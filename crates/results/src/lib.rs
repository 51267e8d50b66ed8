//! Results as the command line and the dashboard both present them: figures, differences, JSON and CSV. No I/O of its own.

#![forbid(unsafe_code)]

pub mod csv;
pub mod difference;
mod outcome;
mod pool;
pub mod records;
mod run;
pub mod stream;

pub use outcome::{Measurement, Outcome};
pub use pool::{NamedValues, Pool};
pub use run::{Cell, Origin, Results, lineage};

/// Such as `tile=32 warps=4`.
pub fn plain_axes(axes: &serde_json::Map<String, serde_json::Value>) -> String {
    plain(&axes.clone().into())
}

/// A value as a table's cell shows it.
pub fn plain(value: &serde_json::Value) -> String {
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
