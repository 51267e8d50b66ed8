//! Reads Google Benchmark's JSON, in which each name gives one record, however often it was repeated.

mod context;
mod name;
mod row;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::value::RawValue;
use warpfleet_model::{AxesKey, AxisValue, Reason};

use self::context::Context;
use self::name::Name;
use self::row::{JsonRow, RowKind};
use super::source::Source;
use super::{STATISTIC_LABEL, Statistic};
use crate::collector::Collector;
use crate::median::median;
use crate::note::Note;
use crate::record::failure_reason;
use crate::{Error, Options, Record, Row};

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

/// The rows of one name, which Google Benchmark calls a run.
#[derive(Default)]
struct Run {
    first_row: usize,
    family_index: Option<u64>,
    repetitions_ns: Vec<f64>,
    medians_ns: Vec<f64>,
    means_ns: Vec<f64>,
    label: Option<String>,
}

/// The time that stands for a run.
struct Summary {
    statistic: Statistic,
    time_ns: f64,
}

#[derive(PartialEq, Eq, Hash)]
struct SeriesKey {
    benchmark: String,
    axes: AxesKey,
}

/// The file's `benchmarks`, not yet parsed.
struct RawRows<'a> {
    source: Source<'a>,
    rows: &'a [&'a RawValue],
}

pub(super) fn read<'a>(
    source: Source<'a>,
    context: Option<&'a RawValue>,
    benchmarks: &[&'a RawValue],
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let context = Context::read(source, context, options, collector)?;
    let raw_rows = RawRows {
        source,
        rows: benchmarks,
    };
    let rows = raw_rows.parse()?;

    let runs_with_stddev: HashSet<&str> = rows
        .iter()
        .filter_map(|row| row.name.strip_suffix("_stddev"))
        .collect();
    let mut runs = IndexMap::new();
    for (index, row) in rows.iter().enumerate() {
        add_row(&mut runs, index, row, &runs_with_stddev, collector)
            .map_err(|problem| raw_rows.error(index, problem))?;
    }

    // Each name is parsed twice, so that the axes of all runs are never in memory together.
    let mut runs_in_series: HashMap<SeriesKey, usize> = HashMap::new();
    for (name, run) in &runs {
        let name = Name::parse(name).map_err(|problem| raw_rows.error(run.first_row, problem))?;
        *runs_in_series.entry(SeriesKey::of(&name)).or_default() += 1;
    }
    for (name, run) in runs {
        let index = run.first_row;
        let mut name = Name::parse(name).map_err(|problem| raw_rows.error(index, problem))?;
        if runs_in_series[&SeriesKey::of(&name)] > 1 && !name.settings.is_empty() {
            name.axes
                .insert("settings".into(), AxisValue::Text(name.settings.clone()));
            collector.notes.add(SETTINGS_AXIS);
        }
        push_record(name, run, &context, collector)
            .map_err(|problem| raw_rows.error(index, problem))?;
    }
    Ok(())
}

impl RawRows<'_> {
    fn parse(&self) -> Result<Vec<JsonRow>, Error> {
        let mut rows = Vec::new();
        for (index, raw) in self.rows.iter().enumerate() {
            rows.push(self.source.parse(raw, || row::describe(index, raw))?);
        }
        Ok(rows)
    }

    fn error(&self, index: usize, problem: String) -> Error {
        let raw = self.rows[index];
        self.source
            .error(raw, format!("{}: {problem}", row::describe(index, raw)))
    }
}

impl SeriesKey {
    fn of(name: &Name) -> Self {
        Self {
            benchmark: name.benchmark.clone(),
            axes: name.axes.key(),
        }
    }
}

fn add_row<'a>(
    runs: &mut IndexMap<&'a str, Run>,
    index: usize,
    row: &'a JsonRow,
    runs_with_stddev: &HashSet<&str>,
    collector: &mut Collector,
) -> Result<(), String> {
    let role = row.role(runs_with_stddev);
    if let Some(reason) = row.reason_for_no_time() {
        return collector.leave_out(FAILED, || untimed_row(role.run_name, reason));
    }

    let time_ns = match role.kind {
        RowKind::Complexity => {
            collector.notes.add(COMPLEXITY);
            return Ok(());
        }
        RowKind::OtherAggregate => None,
        RowKind::Repetition | RowKind::Median | RowKind::Mean => {
            let Some(time_ns) = row.time_ns()? else {
                return collector
                    .leave_out(NO_TIME, || untimed_row(role.run_name, failure_reason(None)));
            };
            Some(time_ns)
        }
    };

    let run = runs.entry(role.run_name).or_insert_with(|| Run {
        first_row: index,
        family_index: row.family_index,
        label: row.label.clone(),
        ..Run::default()
    });
    // Two functions can be registered under one name, and their median would be the time of neither.
    if run.family_index != row.family_index {
        return Err(format!(
            "benchmark {} has the same name but another family_index; give each its own name",
            run.first_row + 1
        ));
    }
    match (role.kind, time_ns) {
        (RowKind::Repetition, Some(time_ns)) => run.repetitions_ns.push(time_ns),
        (RowKind::Median, Some(time_ns)) => run.medians_ns.push(time_ns),
        (RowKind::Mean, Some(time_ns)) => run.means_ns.push(time_ns),
        _ => {}
    }
    Ok(())
}

fn untimed_row(run_name: &str, reason: Reason) -> Result<Row, String> {
    let name = Name::parse(run_name)?;
    Ok(Row {
        name: name.benchmark,
        axes: name.axes,
        method: METHOD.into(),
        time_ns: Err(reason),
    })
}

impl Run {
    /// Google Benchmark follows a benchmark's repetitions with exactly one mean. In a file that is too old to
    /// have `family_index`, several rows without a mean, or several means, thus show a shared name.
    fn mixes_benchmarks(&self) -> bool {
        let lacks_mean = self.repetitions_ns.len() > 1 && self.means_ns.is_empty();
        self.family_index.is_none() && (lacks_mean || self.means_ns.len() > 1)
    }

    /// Prefers the repetitions themselves to their median, and the median to the mean.
    fn summarize(&mut self) -> Option<Summary> {
        match self.repetitions_ns.len() {
            // One repetition is the mean of its iterations.
            1 => Summary::of(Statistic::Mean, &mut self.repetitions_ns),
            2.. => Summary::of(Statistic::Median, &mut self.repetitions_ns),
            0 if !self.medians_ns.is_empty() => {
                Summary::of(Statistic::Median, &mut self.medians_ns)
            }
            0 => Summary::of(Statistic::Mean, &mut self.means_ns),
        }
    }
}

impl Summary {
    fn of(statistic: Statistic, times_ns: &mut [f64]) -> Option<Self> {
        if times_ns.is_empty() {
            return None;
        }
        Some(Self {
            statistic,
            time_ns: median(times_ns),
        })
    }
}

fn push_record(
    name: Name,
    mut run: Run,
    context: &Context,
    collector: &mut Collector,
) -> Result<(), String> {
    if run.mixes_benchmarks() {
        return Err("several benchmarks seem to have this name, since its rows do not have exactly one mean; give each its own name".into());
    }
    if run.repetitions_ns.len() > 1 {
        collector.notes.add(REPEATED);
    }
    let Some(summary) = run.summarize() else {
        collector.notes.add(ONLY_SPREAD);
        return Ok(());
    };
    let Some(target) = context.target.clone() else {
        return Err("the file names no host; pass --target, such as gpu:a100-sxm4-80gb".into());
    };

    let mut labels = context.labels.clone();
    labels.insert(STATISTIC_LABEL.into(), summary.statistic.name().into());
    if !name.settings.is_empty() {
        labels.insert("settings".into(), name.settings);
    }
    if let Some(label) = run.label.filter(|label| !label.is_empty()) {
        labels.insert("label".into(), label);
    }

    collector.push(Record {
        benchmark: name.benchmark,
        axes: name.axes,
        target,
        method: METHOD.into(),
        time: context.time,
        time_ns: summary.time_ns,
        commit: context.commit.clone(),
        labels,
    })
}
