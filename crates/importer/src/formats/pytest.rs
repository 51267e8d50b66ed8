//! Reads pytest-benchmark's JSON, in which each test gives one record.

use std::collections::HashMap;

use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use warpfleet_model::{Axes, AxisValue, HOST_PREFIX};

use crate::collector::Collector;
use crate::error::{is_unprintable, quoted};
use crate::json::{Entries, Source, parse_part};
use crate::note::Note;
use crate::record::{Statistic, failure_reason};
use crate::{Error, Options, Record, Row, TimeUnit, limits, time};

const NO_TIME: Note = Note {
    noun: "test",
    remark: "left out: the time is zero, infinite or NaN",
};

const METHOD: &str = "pytest-benchmark";
/// pytest-benchmark writes a parameter that is no JSON value as its `repr` between this and a bracket.
const REPR_OPENING: &str = "UNSERIALIZABLE[";
const MAX_PARAMETER_BYTES: usize = 200;
/// The axis that holds the test's id, in place of parameters that cannot be axes.
const ID_AXIS: &str = "param";
/// These stand for the commit where pytest-benchmark found none.
const NO_COMMIT: [&str; 2] = ["unversioned", "unknown"];

#[derive(Deserialize)]
struct Document<'a> {
    machine_info: Option<Machine>,
    commit_info: Option<Commit>,
    datetime: Option<String>,
    #[serde(borrow)]
    benchmarks: Entries<'a>,
}

#[derive(Deserialize)]
struct Machine {
    node: Option<String>,
    python_version: Option<String>,
}

#[derive(Deserialize)]
struct Commit {
    id: Option<String>,
    branch: Option<String>,
    dirty: Option<bool>,
}

#[derive(Deserialize)]
#[serde(expecting = "a test")]
struct Test<'a> {
    fullname: String,
    group: Option<String>,
    /// pytest's id for the parameters, with which `fullname` ends.
    param: Option<String>,
    #[serde(borrow, default)]
    params: Entries<'a>,
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    /// It is in seconds for one call. NaN has become null.
    #[serde(deserialize_with = "Option::deserialize")]
    median: Option<f64>,
}

pub(super) fn is_document(document: &Entries) -> bool {
    let Some(benchmarks) = document.get("benchmarks") else {
        return false;
    };
    let first_test = Entries::sample(benchmarks).of_first();
    let has_tests = first_test.has("fullname") && first_test.has("stats");
    has_tests || (document.has("machine_info") && !document.has("context"))
}

pub(super) fn read<'a>(
    source: Source<'a>,
    root: &'a RawValue,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let document: Document = source.parse(root, || "bad JSON".into())?;
    let shared = shared_fields(&document, options, collector).map_err(Error::in_file)?;

    let mut names_by_series = HashMap::new();
    for (index, entry) in document.benchmarks.iter().enumerate() {
        let test: Test = source.parse(entry.value, || format!("benchmark {}", index + 1))?;
        let at_test = |problem| {
            source.error(
                entry.value,
                format!("test {}: {problem}", quoted(&test.fullname)),
            )
        };

        let axes = test.axes().map_err(at_test)?;
        let series = (test.function().to_owned(), axes.key());
        if let Some(earlier) = names_by_series.insert(series, test.fullname.clone()) {
            return Err(at_test(format!(
                "its parameters look the same as those of {}; add one that tells them apart",
                quoted(&earlier)
            )));
        }
        add_test(&test, axes, &shared, collector).map_err(at_test)?;
    }
    Ok(())
}

/// A record with all that the tests of the file have in common.
fn shared_fields(
    document: &Document,
    options: &Options,
    collector: &mut Collector,
) -> Result<Record, String> {
    let mut record = collector.new_record(String::new(), METHOD.into(), f64::NAN);
    record.set_statistic(Statistic::Median);

    if let Some(datetime) = &document.datetime
        && !collector.is_for_program()
    {
        // Old versions write the time in UTC without saying so.
        let in_utc = Options {
            time_zone: Some(TimeZone::UTC),
            ..options.clone()
        };
        record.time = Some(time::parse_time(datetime, &in_utc)?);
    }

    if let Some(machine) = &document.machine_info {
        let node = machine.node.as_deref().unwrap_or_default();
        record.set_label("host", node);
        record.set_label(
            "python_version",
            machine.python_version.as_deref().unwrap_or_default(),
        );
        // The file cannot say which GPU did the work, so `--target` comes before the file's host.
        if record.target.is_empty() && !node.is_empty() {
            record.target = format!("{HOST_PREFIX}{node}");
        }
    }

    if let Some(commit) = &document.commit_info
        && let Some(id) = commit.id.as_deref()
        && !id.is_empty()
        && !NO_COMMIT.contains(&id)
    {
        record.commit = Some(id.into());
        record.set_label("branch", commit.branch.as_deref().unwrap_or_default());
        if commit.dirty == Some(true) {
            record.set_label("dirty", "true");
        }
    }
    Ok(record)
}

fn add_test(
    test: &Test,
    axes: Axes,
    shared: &Record,
    collector: &mut Collector,
) -> Result<(), String> {
    let seconds = test.stats.median.unwrap_or(f64::NAN);
    let Some(time_ns) = TimeUnit::Seconds.to_nanoseconds(seconds) else {
        return collector.leave_out(NO_TIME, || {
            Ok(Row {
                name: test.function().into(),
                axes,
                method: METHOD.into(),
                time_ns: Err(failure_reason(None)),
            })
        });
    };

    let mut record = Record {
        benchmark: test.function().into(),
        axes,
        time_ns,
        ..shared.clone()
    };
    record.set_label("group", test.group.as_deref().unwrap_or_default());
    collector.push(record)
}

impl Test<'_> {
    /// The test's file, class and function, without the id of its parameters.
    fn function(&self) -> &str {
        let name = self.fullname.trim();
        let Some(id) = &self.param else {
            return name;
        };
        // pytest-xdist may put a group's name after the id.
        name.rfind(&format!("[{id}]"))
            .map_or(name, |start| &name[..start])
    }

    /// The parameters come before the id, since pytest numbers the ids of objects by their place in a list.
    fn axes(&self) -> Result<Axes, String> {
        limits::check_count("axes", self.params.len(), limits::MAX_AXES)?;

        let mut axes = Axes::default();
        let mut needs_id = self.params.is_empty();
        for entry in self.params.iter() {
            match stable_text(&parse_part(entry.value)?) {
                Some(text) => {
                    axes.insert(entry.name().into(), AxisValue::parse(&text));
                }
                None => needs_id = true,
            }
        }
        if needs_id && let Some(id) = &self.param {
            axes.insert(ID_AXIS.into(), AxisValue::parse(id));
        }
        Ok(axes)
    }
}

/// Returns `None` for a parameter that is too long for an axis, or whose text may change from run to run.
fn stable_text(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => "None".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => match text.strip_prefix(REPR_OPENING) {
            Some(rest) => stable_repr(rest.strip_suffix(']')?)?.into(),
            None => text.clone(),
        },
        Value::Array(items) => {
            let items: Option<Vec<String>> = items.iter().map(stable_text).collect();
            format!("[{}]", items?.join(", "))
        }
        Value::Object(fields) => {
            let mut items = Vec::new();
            for (key, value) in fields {
                items.push(format!("{key}: {}", stable_text(value)?));
            }
            items.sort();
            format!("{{{}}}", items.join(", "))
        }
    };
    (text.len() <= MAX_PARAMETER_BYTES && !text.contains(is_unprintable)).then_some(text)
}

/// An address differs in each process, and so may the order of a set and the values of an array.
fn stable_repr(repr: &str) -> Option<&str> {
    (!repr.contains("0x") && !repr.contains(['{', '['])).then_some(repr)
}
