//! Turns Google Benchmark's rows into records, one for each name, however often it was repeated.

mod context;
pub(super) mod csv;
pub(super) mod json;
mod name;
mod row;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use warpfleet_model::{AxesKey, AxisValue, Reason};

pub(super) use self::context::Context;
use self::name::{FixedCount, Iterations, Name};
pub(super) use self::row::RunRow;
use self::row::{AggregatedRuns, RowKind};
use crate::collector::Collector;
use crate::error::quoted;
use crate::median::median;
use crate::note::Note;
use crate::record::{Statistic, failure_reason, with_prefix};
use crate::{Options, Row};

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

/// A problem with the row at an index. The reader of the file knows that row's line.
pub(super) struct Fault {
    pub row: usize,
    pub problem: String,
}

struct Reader<'a, 'b> {
    context: &'a Context,
    options: &'a Options,
    aggregated: AggregatedRuns<'a>,
    /// The functions whose last argument is called `iterations`.
    with_iterations_argument: HashSet<&'a str>,
    /// The name of the run that has taken each series.
    run_names: HashMap<SeriesKey, &'a str>,
    collector: &'a mut Collector<'b>,
}

pub(super) fn add_rows(
    rows: &[RunRow],
    context: &Context,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Fault> {
    let aggregated = AggregatedRuns::among(rows);
    let mut reader = Reader {
        context,
        options,
        with_iterations_argument: functions_with_iterations_argument(rows, &aggregated),
        aggregated,
        run_names: HashMap::new(),
        collector,
    };

    let mut runs = IndexMap::new();
    for (index, row) in rows.iter().enumerate() {
        let added = reader.add_row(&mut runs, index, row);
        added.map_err(|problem| Fault {
            row: index,
            problem,
        })?;
    }
    for (name, run) in runs {
        let row = run.first_row;
        reader
            .push_run(name, run)
            .map_err(|problem| Fault { row, problem })?;
    }
    Ok(())
}

/// A count that was fixed is the count that was run, and it is the same for all rows of one `BENCHMARK(...)`.
fn functions_with_iterations_argument<'a>(
    rows: &'a [RunRow],
    aggregated: &AggregatedRuns,
) -> HashSet<&'a str> {
    let mut functions = HashSet::new();
    let mut counts_by_family = HashMap::new();
    for row in rows {
        let role = row.role(aggregated);
        let Some(count) = FixedCount::of(role.run_name) else {
            continue;
        };

        let was_run =
            matches!(role.kind, RowKind::Repetition) && row.reason_for_no_time().is_none();
        let ran_otherwise = was_run
            && row
                .iterations
                .is_some_and(|reported| !count.agrees_with(reported));
        let varies = row.family_index.is_some_and(|family| {
            *counts_by_family.entry(family).or_insert(count.iterations) != count.iterations
        });
        if ran_otherwise || varies {
            functions.insert(name::function(role.run_name));
        }
    }
    functions
}

impl<'a> Reader<'a, '_> {
    fn add_row(
        &mut self,
        runs: &mut IndexMap<&'a str, Run>,
        index: usize,
        row: &'a RunRow,
    ) -> Result<(), String> {
        let role = row.role(&self.aggregated);
        if let Some(reason) = row.reason_for_no_time() {
            return self.leave_out(FAILED, role.run_name, reason);
        }

        let time_ns = match role.kind {
            RowKind::Complexity => {
                self.collector.notes.add(COMPLEXITY);
                return Ok(());
            }
            RowKind::OtherAggregate => None,
            RowKind::Repetition | RowKind::Median | RowKind::Mean => {
                let Some(time_ns) = row.time_ns()? else {
                    return self.leave_out(NO_TIME, role.run_name, failure_reason(None));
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

    fn leave_out(&mut self, note: Note, run_name: &str, reason: Reason) -> Result<(), String> {
        let name = self.parse_name(run_name);
        self.collector.leave_out(note, || {
            let name = name?;
            Ok(Row {
                name: name.benchmark,
                axes: name.axes,
                method: METHOD.into(),
                time_ns: Err(reason),
            })
        })
    }

    fn parse_name(&self, run_name: &str) -> Result<Name, String> {
        let iterations = if self
            .with_iterations_argument
            .contains(name::function(run_name))
        {
            Iterations::Argument
        } else {
            Iterations::Setting
        };
        let mut name = Name::parse(run_name, iterations)?;

        name.benchmark = with_prefix(&self.context.prefix, &name.benchmark);
        if self.options.settings_axis && !name.settings.is_empty() {
            name.axes
                .insert("settings".into(), AxisValue::Text(name.settings.clone()));
        }
        Ok(name)
    }

    fn push_run(&mut self, run_name: &'a str, mut run: Run) -> Result<(), String> {
        if run.mixes_benchmarks() {
            return Err("several benchmarks seem to have this name, since its rows do not have exactly one mean; give each its own name".into());
        }
        if run.repetitions_ns.len() > 1 {
            self.collector.notes.add(REPEATED);
        }
        let Some(summary) = run.summarize() else {
            self.collector.notes.add(ONLY_SPREAD);
            return Ok(());
        };
        let name = self.parse_name(run_name)?;
        self.take_series(&name, run_name)?;

        let mut record = self
            .collector
            .new_record(name.benchmark, METHOD.into(), summary.time_ns);
        record.axes = name.axes;
        self.context.fill_in(&mut record);
        record.set_statistic(summary.statistic);
        record.set_label("settings", &name.settings);
        record.set_label("label", run.label.as_deref().unwrap_or_default());
        self.collector.push(record)
    }

    /// Refuses two names of one series. Adding an axis only to those would make a name's series depend on
    /// the rest of its file.
    fn take_series(&mut self, name: &Name, run_name: &'a str) -> Result<(), String> {
        let key = SeriesKey {
            benchmark: name.benchmark.clone(),
            axes: name.axes.key(),
        };
        let Some(earlier) = self.run_names.insert(key, run_name) else {
            return Ok(());
        };

        let mut problem = format!(
            "{} differs from it only in its timer or settings; give each its own name",
            quoted(earlier)
        );
        if !self.collector.is_for_program() && !self.options.settings_axis {
            problem += ", or pass --settings-axis";
        }
        Err(problem)
    }
}

impl Run {
    /// Google Benchmark follows a benchmark's repetitions with exactly one mean. In a file without
    /// `family_index`, several rows without a mean, or several means, thus show a shared name.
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
