//! Reads Bencher's JSON: the Bencher Metric Format of one run, its reports, and the answer to a perf query.

mod layout;

use serde_json::value::RawValue;
use warpfleet_model::{AxisValue, HOST_PREFIX};

use self::layout::{Branch, Measure, Metric, Named, Perf, PerfResult, Report, Version};
use crate::collector::Collector;
use crate::error::quoted;
use crate::json::{Entries, Source};
use crate::note::Note;
use crate::record::failure_reason;
use crate::unit::Quantity;
use crate::{Error, Options, Record, Row, time};

const NOT_A_TIME: Note = Note {
    noun: "metric",
    remark: "left out: the measure has no unit of time",
};
const NO_TIME: Note = Note {
    noun: "metric",
    remark: "left out: zero, negative, infinite or NaN",
};
const REPEATED: Note = Note {
    noun: "metric",
    remark: "of a later iteration; the median of a report's iterations is kept",
};

const METHOD: &str = "bencher";
/// Bencher's adapters store every tool's times under this measure.
const LATENCY: &str = "latency";

#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// The Bencher Metric Format maps each benchmark's name to its measures, and those to their metrics.
    Metrics,
    Report,
    Reports,
    Perf,
}

impl Shape {
    pub fn of(document: &Entries) -> Option<Self> {
        if is_report(document) {
            return Some(Self::Report);
        }
        if document.has("project")
            && let Some(results) = document.get("results")
            && Entries::sample(results).of_first().has("testbed")
        {
            return Some(Self::Perf);
        }

        let first = document.first()?;
        let first_entries = document.of_first();
        if first.key.is_none() {
            return is_report(&first_entries).then_some(Self::Reports);
        }
        let is_map_of_metrics =
            first_entries.first()?.key.is_some() && first_entries.of_first().has("value");
        (is_map_of_metrics && !document.has("benchmarks")).then_some(Self::Metrics)
    }
}

fn is_report(entries: &Entries) -> bool {
    entries.has("testbed") && entries.has("branch") && entries.has("start_time")
}

struct Reader<'a, 'b> {
    options: &'a Options,
    /// The first branch and testbed that were read.
    branch: Option<String>,
    testbed: Option<String>,
    /// A branch that `--branch` has left out.
    other_branch: Option<String>,
    collector: &'a mut Collector<'b>,
}

pub(super) fn read<'a>(
    source: Source<'a>,
    root: &'a RawValue,
    shape: Shape,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let mut reader = Reader {
        options,
        branch: None,
        testbed: None,
        other_branch: None,
        collector,
    };
    match shape {
        Shape::Metrics => reader.read_metrics(source, root)?,
        Shape::Report => reader.read_report(source, root)?,
        Shape::Reports => {
            let reports: Entries = source.parse(root, || "bad JSON".into())?;
            for entry in reports.iter() {
                reader.read_report(source, entry.value)?;
            }
        }
        Shape::Perf => {
            let perf: Perf = source.parse(root, || "bad JSON".into())?;
            for entry in perf.results.iter() {
                let result = source.parse(entry.value, || "a result".into())?;
                reader
                    .add_perf_result(&result)
                    .map_err(|problem| source.error(entry.value, problem))?;
            }
        }
    }

    if let (None, Some(other)) = (reader.branch, reader.other_branch) {
        return Err(Error::in_file(format!(
            "no result is of the branch that --branch names; the file has {}",
            quoted(&other)
        )));
    }
    Ok(())
}

impl Reader<'_, '_> {
    fn read_metrics<'a>(&mut self, source: Source<'a>, root: &'a RawValue) -> Result<(), Error> {
        let run = self
            .collector
            .new_record(String::new(), METHOD.into(), f64::NAN);
        let benchmarks: Entries = source.parse(root, || "bad JSON".into())?;
        for benchmark in benchmarks.iter() {
            let describe = || format!("benchmark {}", quoted(benchmark.name()));
            let measures: Entries = source.parse(benchmark.value, describe)?;
            for entry in measures.iter() {
                let metric = source.parse(entry.value, describe)?;
                self.add_metric(
                    &run,
                    benchmark.name(),
                    &built_in_measure(entry.name()),
                    &metric,
                )
                .map_err(|problem| {
                    source.error(entry.value, format!("{}: {problem}", describe()))
                })?;
            }
        }
        Ok(())
    }

    fn read_report<'a>(&mut self, source: Source<'a>, raw: &'a RawValue) -> Result<(), Error> {
        let report = source.parse(raw, || "a report".into())?;
        self.add_report(&report)
            .map_err(|problem| source.error(raw, problem))
    }

    fn add_report(&mut self, report: &Report) -> Result<(), String> {
        if !self.admits(&report.branch, &report.testbed)? {
            return Ok(());
        }
        let Some(iterations) = &report.results else {
            return Err("this report has no results; list the reports with --expand".into());
        };

        let version = report
            .branch
            .head
            .as_ref()
            .and_then(|head| head.version.as_ref());
        let run = self.run_fields(&report.testbed, &report.start_time, version)?;
        for result in iterations.iter().flatten() {
            for entry in &result.measures {
                self.add_metric(&run, &result.benchmark.name, &entry.measure, &entry.metric)?;
            }
        }
        Ok(())
    }

    fn add_perf_result(&mut self, result: &PerfResult) -> Result<(), String> {
        if result.metrics.is_empty() || !self.admits(&result.branch, &result.testbed)? {
            return Ok(());
        }
        for entry in &result.metrics {
            let run =
                self.run_fields(&result.testbed, &entry.start_time, entry.version.as_ref())?;
            self.add_metric(&run, &result.benchmark.name, &result.measure, &entry.metric)?;
        }
        Ok(())
    }

    /// Whether to read results of this branch. Refuses what would put two branches or two machines into
    /// one series.
    fn admits(&mut self, branch: &Branch, testbed: &Named) -> Result<bool, String> {
        if self
            .options
            .branch
            .as_ref()
            .is_some_and(|chosen| *chosen != branch.name)
        {
            self.other_branch = Some(branch.name.clone());
            return Ok(false);
        }

        let first_branch = self.branch.get_or_insert_with(|| branch.name.clone());
        if *first_branch != branch.name {
            return Err(format!(
                "the file has the branches {} and {}; choose one with --branch",
                quoted(first_branch),
                quoted(&branch.name)
            ));
        }
        let first_testbed = self.testbed.get_or_insert_with(|| testbed.name.clone());
        if *first_testbed != testbed.name && self.options.target.is_some() {
            return Err(format!(
                "the testbeds {} and {} cannot share one target; export each by itself",
                quoted(first_testbed),
                quoted(&testbed.name)
            ));
        }
        Ok(true)
    }

    /// A record with all that the metrics of one report have in common.
    fn run_fields(
        &mut self,
        testbed: &Named,
        start_time: &str,
        version: Option<&Version>,
    ) -> Result<Record, String> {
        let mut record = self
            .collector
            .new_record(String::new(), METHOD.into(), f64::NAN);
        record.time = Some(time::read(
            start_time,
            None,
            self.options,
            &mut self.collector.notes,
        )?);
        if let Some(hash) = version.and_then(|version| version.hash.clone()) {
            record.commit = Some(hash);
        }
        // A testbed's name does not say which GPU did the work, so `--target` comes before it.
        if record.target.is_empty() {
            record.target = format!("{HOST_PREFIX}{}", testbed.name);
        }
        record.set_label("testbed", &testbed.name);
        record.set_label("branch", self.branch.as_deref().unwrap_or_default());
        Ok(record)
    }

    fn add_metric(
        &mut self,
        run: &Record,
        benchmark: &str,
        measure: &Measure,
        metric: &Metric,
    ) -> Result<(), String> {
        let Quantity::Time(unit) = Quantity::of(&measure.units) else {
            self.collector.notes.add(NOT_A_TIME);
            return Ok(());
        };
        let mut record = run.clone();
        record.benchmark = benchmark.trim().into();
        if measure.slug != LATENCY {
            record
                .axes
                .insert("measure".into(), AxisValue::parse(&measure.slug));
        }

        let Some(time_ns) = metric.value.and_then(|value| unit.to_nanoseconds(value)) else {
            return self.collector.leave_out(NO_TIME, || {
                Ok(Row {
                    name: record.benchmark,
                    axes: record.axes,
                    method: record.method,
                    time_ns: Err(failure_reason(None)),
                })
            });
        };
        record.time_ns = time_ns;
        self.collector.push_repeat(record, REPEATED)
    }
}

/// The Metric Format names a measure by its name or its slug, and only the built-in ones have known units.
fn built_in_measure(name: &str) -> Measure {
    let slug = name.to_lowercase().replace(' ', "-");
    let units = match slug.as_str() {
        LATENCY => "ns",
        "build-time" => "s",
        _ => "",
    };
    Measure {
        slug,
        units: units.into(),
    }
}
