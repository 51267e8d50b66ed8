//! What the two JSON formats share. Rows stay text until their turn, so a file is never held as one tree.

mod entries;
mod google_benchmark;
mod google_context;
mod google_name;
mod non_finite;
mod nvbench;
mod nvbench_layout;

use serde::Deserialize;
use serde_json::value::RawValue;

use self::entries::Entries;
use crate::collector::Collector;
use crate::error::excerpt;
use crate::{Error, Options};

/// The label that says whether a time is a median or a mean.
const STATISTIC: &str = "statistic";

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

/// The file's text, which every `RawValue` points into.
#[derive(Clone, Copy)]
struct Source<'a>(&'a str);

impl<'a> Source<'a> {
    fn error(self, at: &RawValue, message: impl Into<String>) -> Error {
        Error::at(
            self.0,
            at.get()
                .as_ptr()
                .addr()
                .saturating_sub(self.0.as_ptr().addr()),
            message,
        )
    }

    fn parse<T: Deserialize<'a>>(
        self,
        raw: &'a RawValue,
        what: impl FnOnce() -> String,
    ) -> Result<T, Error> {
        serde_json::from_str(raw.get()).map_err(|error| {
            let Error { line, message } =
                self.error(raw, format!("{}: {}", what(), without_position(&error)));
            Error {
                line: line.map(|line| line + error.line().saturating_sub(1)),
                message,
            }
        })
    }
}

pub(crate) fn read(text: &str, options: &Options, collector: &mut Collector) -> Result<(), Error> {
    let text = non_finite::replace_with_null(text)?;
    let document: Document = serde_json::from_str(&text).map_err(|error| {
        let hint = if error.is_eof() {
            "; the file is cut short"
        } else {
            ""
        };
        Error {
            line: Some(error.line()),
            message: format!("bad JSON: {}{hint}", without_position(&error)),
        }
    })?;
    let Some(benchmarks) = &document.benchmarks else {
        return Err(Error::in_file(
            "this JSON has no 'benchmarks', so it is not nvbench's or Google Benchmark's",
        ));
    };
    let benchmarks: Vec<_> = benchmarks.0.iter().map(|&(_, raw)| raw).collect();
    let source = Source(&text);
    if document.context.is_none() && (document.devices.is_some() || document.meta.is_some()) {
        nvbench::read(source, &document, &benchmarks, options, collector)
    } else {
        google_benchmark::read(source, document.context, &benchmarks, options, collector)
    }
}

fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    excerpt(
        message
            .rsplit_once(" at line ")
            .map_or(&message, |(message, _)| message),
        200,
    )
}

/// `times` is not empty.
pub(crate) fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    f64::midpoint(times[(times.len() - 1) / 2], times[times.len() / 2])
}

/// Moves the decimal point, since multiplying would turn 1.1 µs into 1100.0000000000002 ns.
/// `None` for what tools write when they had no samples: zero, infinity or NaN.
fn nanoseconds(time: f64, power_of_ten: u8) -> Option<f64> {
    format!("{time}e{power_of_ten}")
        .parse()
        .ok()
        .filter(|time_ns: &f64| time_ns.is_finite() && *time_ns > 0.0)
}
