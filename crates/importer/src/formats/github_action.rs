//! Reads github-action-benchmark's history, from `data.js` or the external JSON file, and its list of custom results.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use warpfleet_model::Axes;

use super::google::{self, Context, RunRow};
use crate::collector::Collector;
use crate::error::quoted;
use crate::json::{Entries, Source};
use crate::note::Note;
use crate::record::{failure_reason, with_prefix};
use crate::unit::Quantity;
use crate::{Error, Options, Row, TimeUnit, time};

const NOT_A_TIME: Note = Note {
    noun: "result",
    remark: "left out: bigger is better, or the unit is none of time",
};
const NO_TIME: Note = Note {
    noun: "result",
    remark: "left out: zero, negative or not a number",
};
const SHARED_NAME: Note = Note {
    noun: "result",
    remark: "left out: another of the same run has the same name",
};
const REPEATED: Note = Note {
    noun: "result",
    remark: "repeated an earlier one; the median of the repeats is kept",
};

const METHOD: &str = "github-action-benchmark";
const SCRIPT_VARIABLE: &str = "window.BENCHMARK_DATA";
/// The action gives a suite this name unless the workflow gives another.
const DEFAULT_SUITE: &str = "Benchmark";

#[derive(Clone, Copy)]
pub(super) enum Shape {
    History,
    /// The list that a program writes for the tool `customSmallerIsBetter`.
    CustomResults,
}

#[derive(Deserialize)]
struct History<'a> {
    /// The runs of each suite, by the suite's name.
    #[serde(borrow)]
    entries: Entries<'a>,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "a run")]
struct Run {
    commit: Option<Commit>,
    /// When the results were stored, in milliseconds since 1970.
    date: Option<u64>,
    #[serde(default)]
    tool: String,
    benches: Vec<Bench>,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

#[derive(Deserialize)]
#[serde(expecting = "a result")]
struct Bench {
    name: String,
    /// The action has let text and null through, as well as numbers.
    #[serde(default)]
    value: Value,
    #[serde(default)]
    unit: String,
    #[serde(default)]
    extra: Value,
}

/// The JSON that `data.js` assigns to its variable.
pub(super) fn json_of_script(text: &str) -> Option<&str> {
    let assignment = text.trim().strip_prefix(SCRIPT_VARIABLE)?;
    let json = assignment.trim_start().strip_prefix('=')?;
    Some(json.strip_suffix(';').unwrap_or(json))
}

impl Shape {
    pub fn of(document: &Entries) -> Option<Self> {
        if document.has("entries") && (document.has("lastUpdate") || document.has("repoUrl")) {
            return Some(Self::History);
        }
        if document.first()?.key.is_some() {
            return None;
        }
        let first = document.of_first();
        (first.has("name") && first.has("unit")).then_some(Self::CustomResults)
    }
}

pub(super) fn read<'a>(
    source: Source<'a>,
    root: &'a RawValue,
    shape: Shape,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    if let Shape::CustomResults = shape {
        let run = Run {
            benches: source.parse(root, || "bad JSON".into())?,
            ..Run::default()
        };
        return run.add("", options, collector).map_err(Error::in_file);
    }

    let history: History = source.parse(root, || "bad JSON".into())?;
    for suite in history.entries.iter() {
        // Suites often run the same benchmarks on different machines.
        let prefix = match suite.name() {
            DEFAULT_SUITE => "",
            name => name,
        };
        let describe = || format!("suite {}", quoted(suite.name()));
        let runs: Entries = source.parse(suite.value, describe)?;
        for entry in runs.iter() {
            let run: Run = source.parse(entry.value, describe)?;
            run.add(prefix, options, collector).map_err(|problem| {
                source.error(entry.value, format!("{}: {problem}", describe()))
            })?;
        }
    }
    Ok(())
}

impl Run {
    fn add(
        &self,
        prefix: &str,
        options: &Options,
        collector: &mut Collector,
    ) -> Result<(), String> {
        let time = match self.date {
            Some(date) => Some(time::parse_time(&date.to_string(), options)?),
            None => options.time,
        };
        if self.tool == "googlecpp" {
            return self.add_google_rows(prefix, time, options, collector);
        }

        let mut name_counts: HashMap<&str, usize> = HashMap::new();
        for bench in &self.benches {
            *name_counts.entry(bench.name.trim()).or_default() += 1;
        }
        for bench in &self.benches {
            // Go repeats a benchmark under one name. With other tools, two benchmarks share it.
            if name_counts[bench.name.trim()] > 1 && self.tool != "go" {
                collector.notes.add(SHARED_NAME);
            } else {
                self.add_bench(bench, prefix, time, collector)?;
            }
        }
        Ok(())
    }

    fn add_bench(
        &self,
        bench: &Bench,
        prefix: &str,
        time: Option<Timestamp>,
        collector: &mut Collector,
    ) -> Result<(), String> {
        let time_ns = match (self.tool.as_str(), bench.unit.as_str()) {
            // These two tools give exactly the reciprocal of the mean time of one call.
            ("pytest", "iter/sec") | ("benchmarkjs", "ops/sec") => {
                TimeUnit::Seconds.to_nanoseconds(bench.number().recip())
            }
            (tool, unit) => match Quantity::of(unit) {
                Quantity::Time(unit) if tool != "customBiggerIsBetter" => {
                    unit.to_nanoseconds(bench.number())
                }
                _ => {
                    collector.notes.add(NOT_A_TIME);
                    return Ok(());
                }
            },
        };

        let name = with_prefix(prefix, bench.name.trim());
        let Some(time_ns) = time_ns else {
            return collector.leave_out(NO_TIME, || {
                Ok(Row {
                    name,
                    axes: Axes::default(),
                    method: METHOD.into(),
                    time_ns: Err(failure_reason(None)),
                })
            });
        };

        let mut record = collector.new_record(name, METHOD.into(), time_ns);
        record.time = time;
        if let Some(commit) = &self.commit {
            record.commit = Some(commit.id.clone());
        }
        record.set_label("tool", &self.tool);
        if self.tool == "go" {
            collector.push_repeat(record, REPEATED)
        } else {
            collector.push(record)
        }
    }

    /// The action copies each row of Google Benchmark's JSON, so these give the series that the JSON would.
    fn add_google_rows(
        &self,
        prefix: &str,
        time: Option<Timestamp>,
        options: &Options,
        collector: &mut Collector,
    ) -> Result<(), String> {
        let mut context = Context::new(options);
        context.time = time;
        context.prefix = prefix.into();
        if let Some(commit) = &self.commit {
            context.set("commit", &commit.id);
        }

        let rows: Vec<RunRow> = self.benches.iter().map(Bench::google_row).collect();
        google::add_rows(&rows, &context, options, collector).map_err(|fault| {
            format!(
                "benchmark {}: {}",
                quoted(&rows[fault.row].name),
                fault.problem
            )
        })
    }
}

impl Bench {
    fn number(&self) -> f64 {
        let from_text = self
            .value
            .as_str()
            .and_then(|text| text.trim().parse().ok());
        self.value.as_f64().or(from_text).unwrap_or(f64::NAN)
    }

    fn google_row(&self) -> RunRow {
        let iterations = self.extra.as_str().and_then(|extra| {
            let first_line = extra.lines().next()?;
            first_line.strip_prefix("iterations: ")?.parse().ok()
        });
        // A BigO or RMS row has no value.
        let is_complexity =
            self.value.is_null() && (self.name.ends_with("_BigO") || self.name.ends_with("_RMS"));
        RunRow {
            name: self.name.clone(),
            iterations,
            real_time: (!is_complexity).then(|| self.number()),
            time_unit: Some(self.unit.trim_end_matches("/iter").into()),
            ..RunRow::default()
        }
    }
}
