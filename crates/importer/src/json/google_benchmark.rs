//! Reads Google Benchmark's JSON: one record for each name, however often it was repeated.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::google_context::{self, Context};
use super::google_name::{self, Name};
use super::{STATISTIC, Source, median, nanoseconds};
use crate::collector::{Collector, Note};
use crate::error::quoted;
use crate::output::lack;
use crate::{Error, Options, Record, axis};

const FAILED: Note = Note {
    noun: "row",
    remark: "left out: failed or skipped",
};
const COMPLEXITY: Note = Note {
    noun: "row",
    remark: "left out: BigO or RMS",
};
const NO_TIME: Note = Note {
    noun: "row",
    remark: "left out: the time is zero, infinite or NaN",
};
const ONLY_SPREAD: Note = Note {
    noun: "benchmark",
    remark: "left out: only aggregates, with no median or mean",
};
const REPEATED: Note = Note {
    noun: "benchmark",
    remark: "had repetitions; their median is kept",
};
const SETTINGS_AXIS: Note = Note {
    noun: "benchmark",
    remark: "got the axis 'settings', since only the timer or settings tell them apart",
};

const METHOD: &str = "google-benchmark";
const SUFFIXES: [&str; 6] = ["mean", "median", "stddev", "cv", "BigO", "RMS"];

#[derive(Deserialize)]
#[serde(expecting = "a benchmark")]
struct Row {
    name: String,
    run_name: Option<String>,
    run_type: Option<String>,
    aggregate_name: Option<String>,
    /// `Some(None)` is NaN or Infinity.
    #[serde(default, deserialize_with = "present")]
    real_time: Option<Option<f64>>,
    time_unit: Option<String>,
    error_occurred: Option<bool>,
    error_message: Option<String>,
    skipped: Option<bool>,
    skip_message: Option<String>,
    label: Option<String>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<f64>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

/// The rows of one name.
#[derive(Default)]
struct Run {
    first_row: usize,
    repetitions_ns: Vec<f64>,
    medians_ns: Vec<f64>,
    means_ns: Vec<f64>,
    label: Option<String>,
}

pub(super) fn read<'a>(
    source: Source<'a>,
    context: Option<&'a RawValue>,
    raws: &[&'a RawValue],
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let context = google_context::read(source, context, options, collector)?;
    let rows = raws
        .iter()
        .enumerate()
        .map(|(index, raw)| source.parse(raw, || describe(index, raw)));
    let rows: Vec<Row> = rows.collect::<Result<_, _>>()?;
    let in_row = |index: usize| {
        move |problem: String| {
            source.error(
                raws[index],
                format!("{}: {problem}", describe(index, raws[index])),
            )
        }
    };

    let with_spread = rows
        .iter()
        .filter_map(|row| row.name.strip_suffix("_stddev"))
        .collect();
    let mut runs: IndexMap<&str, Run> = IndexMap::new();
    for (index, row) in rows.iter().enumerate() {
        add(&mut runs, index, row, &with_spread, collector).map_err(in_row(index))?;
    }

    let series = |name: &Name| (name.benchmark.clone(), axis::key(&name.axes));
    let mut names_in_series = HashMap::<_, usize>::new();
    for (name, run) in &runs {
        let name = google_name::parse(name).map_err(in_row(run.first_row))?;
        *names_in_series.entry(series(&name)).or_default() += 1;
    }
    for (name, run) in runs {
        let in_row = in_row(run.first_row);
        let mut name = google_name::parse(name).map_err(in_row)?;
        if names_in_series[&series(&name)] > 1 && !name.settings.is_empty() {
            name.axes
                .insert("settings".into(), name.settings.clone().into());
            collector.note(SETTINGS_AXIS);
        }
        push(name, run, &context, collector).map_err(in_row)?;
    }
    Ok(())
}

fn describe(index: usize, raw: &RawValue) -> String {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let name = serde_json::from_str(raw.get()).map(|Named { name }| format!(" {}", quoted(&name)));
    format!("benchmark {}{}", index + 1, name.unwrap_or_default())
}

/// The run's name, and which aggregate of it the row is. `with_spread` names the runs that have a `_stddev` row.
fn classify<'a>(row: &'a Row, with_spread: &HashSet<&str>) -> (&'a str, Option<&'a str>) {
    let split = row.name.rsplit_once('_');
    if let Some(aggregate) = row
        .aggregate_name
        .as_deref()
        .filter(|name| !name.is_empty())
    {
        let stem = row
            .name
            .strip_suffix(aggregate)
            .and_then(|stem| stem.strip_suffix('_'));
        return (
            row.run_name.as_deref().or(stem).unwrap_or(&row.name),
            Some(aggregate),
        );
    }
    // An old file has only the suffix, and a benchmark may itself be called `reduce_mean` or `reduce_max`.
    let is_aggregate = split.is_some_and(|(stem, suffix)| match row.run_type.as_deref() {
        Some(run_type) => run_type == "aggregate",
        None if matches!(suffix, "BigO" | "RMS") => {
            row.real_time.is_none() || with_spread.contains(stem)
        }
        None if SUFFIXES.contains(&suffix) => {
            with_spread.contains(stem) || google_name::is_complete(stem)
        }
        None => with_spread.contains(stem) && google_name::is_complete(stem),
    });
    match split {
        Some((stem, suffix)) if is_aggregate => (stem, Some(suffix)),
        _ if row.run_type.as_deref() == Some("aggregate") => (&row.name, Some("")),
        _ => (&row.name, None),
    }
}

fn add<'a>(
    runs: &mut IndexMap<&'a str, Run>,
    index: usize,
    row: &'a Row,
    with_spread: &HashSet<&str>,
    collector: &mut Collector,
) -> Result<(), String> {
    let (name, aggregate) = classify(row, with_spread);
    let has_message = row
        .error_message
        .as_ref()
        .is_some_and(|message| !message.is_empty());
    let gap = |time_ns| {
        let Name {
            benchmark, axes, ..
        } = google_name::parse(name)?;
        Ok(crate::Row {
            name: benchmark,
            axes,
            method: METHOD.into(),
            time_ns,
        })
    };
    if row.error_occurred.unwrap_or(has_message) {
        return collector.leave_out(FAILED, || gap(lack(true, row.error_message.as_deref())));
    }
    if row.skipped == Some(true) {
        return collector.leave_out(FAILED, || gap(lack(false, row.skip_message.as_deref())));
    }
    if matches!(aggregate, Some("BigO" | "RMS")) {
        collector.note(COMPLEXITY);
        return Ok(());
    }
    let is_time = matches!(aggregate, None | Some("median" | "mean"));
    let time_ns = if is_time { time_ns(row)? } else { None };
    if is_time && time_ns.is_none() {
        return collector.leave_out(NO_TIME, || gap(lack(true, None)));
    }
    let run = runs.entry(name).or_insert_with(|| Run {
        first_row: index,
        label: row.label.clone(),
        ..Run::default()
    });
    match aggregate {
        None => run.repetitions_ns.extend(time_ns),
        Some("median") => run.medians_ns.extend(time_ns),
        Some(_) => run.means_ns.extend(time_ns),
    }
    Ok(())
}

fn time_ns(row: &Row) -> Result<Option<f64>, String> {
    let Some(time) = row.real_time.ok_or("it has no real_time")? else {
        return Ok(None);
    };
    let power_of_ten = match row.time_unit.as_deref().ok_or("it has no time_unit")? {
        "ns" => 0,
        "us" => 3,
        "ms" => 6,
        "s" => 9,
        other => {
            return Err(format!(
                "the time_unit {} is not ns, us, ms or s",
                quoted(other)
            ));
        }
    };
    if time < 0.0 {
        return Err(format!("the real_time {time:?} is negative"));
    }
    Ok(nanoseconds(time, power_of_ten))
}

fn push(name: Name, run: Run, context: &Context, collector: &mut Collector) -> Result<(), String> {
    let is_repeated = run.repetitions_ns.len() > 1;
    if is_repeated {
        collector.note(REPEATED);
    }
    // One repetition is the mean of its iterations.
    let of_repetitions = if is_repeated { "median" } else { "mean" };
    let choices = [
        (of_repetitions, run.repetitions_ns),
        ("median", run.medians_ns),
        ("mean", run.means_ns),
    ];
    let Some((statistic, mut times_ns)) = choices
        .into_iter()
        .find(|(_, times_ns)| !times_ns.is_empty())
    else {
        collector.note(ONLY_SPREAD);
        return Ok(());
    };
    let mut labels = context.labels.clone();
    let own = [
        (STATISTIC, statistic.into()),
        ("settings", name.settings),
        ("label", run.label.unwrap_or_default()),
    ];
    labels.extend(
        own.into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| (key.into(), value)),
    );
    let record = Record {
        benchmark: name.benchmark,
        axes: name.axes,
        target: context
            .target
            .clone()
            .ok_or("the file names no host; pass --target, such as gpu:a100-sxm4-80gb")?,
        method: METHOD.into(),
        time: context.time,
        time_ns: median(&mut times_ns),
        commit: context.commit.clone(),
        labels,
    };
    collector.push(record)
}
