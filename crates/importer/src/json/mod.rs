//! Tells the two JSON formats apart, and holds what their readers share.
//!
//! Each row stays raw text until it is read, so a file is never held in memory as one tree.

mod entries;
mod google;
mod non_finite;
mod nvbench;
mod source;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::entries::Entries;
use self::source::{Source, without_position};
use crate::collector::Collector;
use crate::{Error, Options, limits};

const STATISTIC_LABEL: &str = "statistic";

/// The statistic by which a time summarises its samples.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Statistic {
    Median,
    Mean,
}

impl Statistic {
    fn name(self) -> &'static str {
        match self {
            Self::Median => "median",
            Self::Mean => "mean",
        }
    }
}

/// The top level of either format. `context` is Google Benchmark's; `devices` and `meta` are nvbench's.
#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    context: Option<&'a RawValue>,
    #[serde(borrow)]
    devices: Option<&'a RawValue>,
    #[serde(borrow)]
    meta: Option<&'a RawValue>,
    #[serde(borrow)]
    benchmarks: Option<Entries<'a>>,
}

pub(crate) fn read(text: &str, options: &Options, collector: &mut Collector) -> Result<(), Error> {
    let text = non_finite::replace_with_null(text)?;
    let document: Document = serde_json::from_str(&text).map_err(bad_json)?;
    let Some(benchmarks) = &document.benchmarks else {
        return Err(Error::in_file(
            "this JSON has no 'benchmarks', so it is not nvbench's or Google Benchmark's",
        ));
    };

    let benchmarks: Vec<&RawValue> = benchmarks.iter().map(|entry| entry.value).collect();
    let source = Source { text: &text };
    let has_nvbench_keys = document.devices.is_some()
        || document.meta.is_some()
        || benchmarks.first().is_some_and(|first| has_states(first));
    if has_nvbench_keys && document.context.is_none() {
        nvbench::read(source, &document, &benchmarks, options, collector)
    } else {
        google::read(source, document.context, &benchmarks, options, collector)
    }
}

/// Each of nvbench's benchmarks has a list or a map of states. In Google Benchmark, `states` could only be a counter.
fn has_states(benchmark: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct WithStates<'a> {
        #[serde(borrow)]
        states: &'a RawValue,
    }

    serde_json::from_str::<WithStates>(benchmark.get())
        .is_ok_and(|benchmark| benchmark.states.get().starts_with(['[', '{']))
}

fn bad_json(error: serde_json::Error) -> Error {
    let mut message = format!("bad JSON: {}", without_position(&error));
    if error.is_eof() {
        message += "; the file is cut short";
    }
    Error {
        line: Some(error.line()),
        message,
    }
}

/// Converts a time whose unit is ten to the `power_of_ten` nanoseconds. Returns `None` for zero,
/// infinity and NaN, which tools write when they had no samples.
fn nanoseconds(time: f64, power_of_ten: u8) -> Option<f64> {
    // This moves the decimal point, since multiplying would turn 1.1 µs into 1100.0000000000002 ns.
    let time_ns = format!("{time}e{power_of_ten}").parse().ok()?;
    limits::is_valid_time(time_ns).then_some(time_ns)
}
