//! Explained cells in each format. The JSON and CSV fields are public: add to them, never change them.

mod page;
mod sources;

use std::io;

use serde_json::{Map, Value, json};
use warpfleet_emulator::Explanation;
use warpfleet_model::Reason;
use warpfleet_results::Outcome;
use warpfleet_results::{csv, plain};

use super::{Format, print, print_json};

pub struct Explained {
    pub benchmark: String,
    pub axes: Map<String, Value>,
    pub target: String,
    /// The target's own, or for a GPU the nearest.
    pub profile: String,
    pub explanation: Result<Explanation, Reason>,
    /// On a GPU.
    pub measured: Option<Outcome>,
}

impl Explained {
    fn status(&self) -> &'static str {
        match &self.explanation {
            Ok(_) => "ok",
            Err(reason) if reason.code.is_skip() => "skipped",
            Err(_) => "failed",
        }
    }

    pub fn has_failed(&self) -> bool {
        self.status() == "failed"
            || self
                .measured
                .as_ref()
                .is_some_and(|outcome| outcome.status() == "failed")
    }

    fn record(&self) -> Value {
        let (explanation, reason) = (
            self.explanation.as_ref().ok(),
            self.explanation.as_ref().err(),
        );
        let measured = self.measured.as_ref();
        json!({
            "benchmark": self.benchmark,
            "axes": self.axes,
            "target": self.target,
            "profile": self.profile,
            "status": self.status(),
            "reason": reason.map(|reason| &reason.text),
            "reason_code": reason.map(|reason| reason.code.to_string()),
            "emulated_time_ns": explanation.map(|explanation| explanation.time_ns),
            "measured_time_ns": measured.and_then(Outcome::measurement).map(|measurement| measurement.time_ns),
            "not_measured": measured.and_then(Outcome::reason).map(|reason| &reason.text),
            "extrapolated": explanation.is_some_and(|explanation| explanation.extrapolated),
            "accuracy": explanation.map(|explanation| &explanation.accuracy),
            "calls": explanation.map_or(&[][..], |explanation| &explanation.calls),
        })
    }

    /// One for each finding, or one without any.
    fn csv_rows(&self) -> Vec<Vec<Value>> {
        let record = self.record();
        let row = |call: &Value, finding: &Value| {
            let parts = [
                (&record, CELL_FIELDS),
                (call, CALL_FIELDS),
                (finding, FINDING_FIELDS),
            ];
            parts
                .iter()
                .flat_map(|(part, fields)| fields.iter().map(|field| part[field].clone()))
                .collect()
        };
        let or_nothing = |list: &Value| {
            list.as_array()
                .filter(|list| !list.is_empty())
                .cloned()
                .unwrap_or(vec![Value::Null])
        };
        let rows_of = |call: &Value| {
            Vec::from_iter(
                or_nothing(&call["findings"])
                    .iter()
                    .map(|finding| row(call, finding)),
            )
        };
        or_nothing(&record["calls"])
            .iter()
            .flat_map(rows_of)
            .collect()
    }

    fn title(&self) -> String {
        let words = [
            self.benchmark.clone(),
            plain(&self.axes.clone().into()),
            format!("on {}", self.target),
        ];
        Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
    }
}

const CELL_FIELDS: &[&str] = &[
    "benchmark",
    "axes",
    "target",
    "profile",
    "status",
    "reason",
    "emulated_time_ns",
    "measured_time_ns",
    "accuracy",
];
const CALL_FIELDS: &[&str] = &["kernel", "limit"];
const FINDING_FIELDS: &[&str] = &[
    "kind",
    "file",
    "line",
    "what",
    "cause",
    "share_of_time",
    "cure",
];

pub fn print_explanations(cells: &[Explained], format: Format) -> io::Result<()> {
    match format {
        Format::Json => print_json(
            &json!({"explanations": Vec::from_iter(cells.iter().map(Explained::record))}),
        ),
        Format::Csv => {
            let header = [CELL_FIELDS, CALL_FIELDS, FINDING_FIELDS]
                .concat()
                .into_iter()
                .map(Value::from)
                .collect();
            print(|out| {
                csv::write_rows(
                    out,
                    [header]
                        .into_iter()
                        .chain(cells.iter().flat_map(Explained::csv_rows)),
                )
            })
        }
        Format::Table | Format::Markdown => print(|out| page::write(out, format, cells)),
    }
}
