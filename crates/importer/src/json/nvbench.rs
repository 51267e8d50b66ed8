//! Reads nvbench's JSON: one record for each state on each device.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use warpfleet_model::GPU_PREFIX;

use super::entries::Entries;
use super::nvbench_layout::{Benchmark, Device, Meta, NamedValue, State, Summary};
use super::{Document, STATISTIC, Source, median, nanoseconds, without_position};
use crate::collector::{Collector, Note};
use crate::error::quoted;
use crate::output::lack;
use crate::{Error, Options, Record, Row, axis, limits};

const SKIPPED: Note = Note {
    noun: "state",
    remark: "left out: skipped by nvbench",
};
const NO_TIME: Note = Note {
    noun: "state",
    remark: "left out: throttled, or without a time",
};
const REPEATED: Note = Note {
    noun: "state",
    remark: "repeated an earlier one; the median of the repeats is kept",
};

/// One kind of time that a state can hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Measure {
    tag: &'static str,
    method: &'static str,
    statistic: &'static str,
}

/// The first that a state has is taken. Warm and host times are other quantities, so they get series of their own.
const MEASURES: [Measure; 5] = [
    Measure {
        tag: "nv/cold/time/gpu/median",
        method: "nvbench",
        statistic: "median",
    },
    Measure {
        tag: "nv/cold/time/gpu/mean",
        method: "nvbench",
        statistic: "mean",
    },
    Measure {
        tag: "nv/batch/time/gpu/mean",
        method: "nvbench-batch",
        statistic: "mean",
    },
    Measure {
        tag: "nv/cpu_only/time/cpu/median",
        method: "nvbench-cpu",
        statistic: "median",
    },
    Measure {
        tag: "nv/cpu_only/time/cpu/mean",
        method: "nvbench-cpu",
        statistic: "mean",
    },
];
const COLD: &str = "nv/cold/";
/// nvbench marks a state that threw an exception as skipped, with this before the message.
const THROWN: &str = "Unexpected error";

struct Reader<'a, 'b> {
    options: &'a Options,
    targets: HashMap<i64, String>,
    /// By benchmark, axes, device and measure.
    repeats: IndexMap<(String, String, Option<i64>, Measure), Repeats>,
    collector: &'a mut Collector<'b>,
}

struct Repeats {
    record: usize,
    times_ns: Vec<f64>,
}

pub(super) fn read<'a>(
    source: Source<'a>,
    document: &Document<'a>,
    benchmarks: &[&'a RawValue],
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    if let Some(raw) = document.meta {
        let meta: Meta = source.parse(raw, || "meta".into())?;
        if let Some(version) = meta
            .version
            .and_then(|versions| versions.json)
            .filter(|version| version.major > 1)
        {
            return Err(source.error(
                raw,
                format!(
                    "nvbench's schema {} is newer than 1, the last known",
                    version.major
                ),
            ));
        }
    }
    let targets = document
        .devices
        .map(|raw| targets(source, raw))
        .transpose()?
        .unwrap_or_default();
    let mut reader = Reader {
        options,
        targets,
        repeats: IndexMap::new(),
        collector,
    };
    for (index, &raw) in benchmarks.iter().enumerate() {
        let Benchmark { name, states } =
            source.parse(raw, || format!("benchmark {}", index + 1))?;
        let name = name.trim();
        for (index, (key, raw)) in states.0.into_iter().enumerate() {
            let row = || format!("benchmark {}, state {}", quoted(name), index + 1);
            let state: State = source.parse(raw, row)?;
            reader.add(name, &state).map_err(|problem| {
                let state_name = state
                    .name
                    .as_deref()
                    .or(key.as_deref())
                    .map(|name| format!(" {}", quoted(name)));
                source.error(
                    raw,
                    format!("{}{}: {problem}", row(), state_name.unwrap_or_default()),
                )
            })?;
        }
    }
    for Repeats {
        record,
        mut times_ns,
    } in reader.repeats.into_values()
    {
        collector.set_time_ns(record, median(&mut times_ns));
    }
    Ok(())
}

fn targets<'a>(source: Source<'a>, raw: &'a RawValue) -> Result<HashMap<i64, String>, Error> {
    let mut targets = HashMap::new();
    for Device { id, name } in source.parse::<Vec<Device>>(raw, || "devices".into())? {
        limits::check_name("a device's name", &name)
            .map_err(|problem| source.error(raw, problem))?;
        if targets.insert(id, format!("{GPU_PREFIX}{name}")).is_some() {
            return Err(source.error(raw, format!("two devices have the id {id}")));
        }
    }
    Ok(targets)
}

impl Reader<'_, '_> {
    fn add(&mut self, benchmark: &str, state: &State) -> Result<(), String> {
        let gap = |time_ns| {
            Ok(Row {
                name: benchmark.into(),
                axes: axes(&state.axis_values)?,
                method: MEASURES[0].method.into(),
                time_ns,
            })
        };
        if state.is_skipped == Some(true) {
            let said = state.skip_reason.as_deref();
            return self.collector.leave_out(SKIPPED, || {
                gap(lack(
                    said.is_some_and(|said| said.starts_with(THROWN)),
                    said,
                ))
            });
        }
        let Some((measure, time_ns)) = time_ns(&state.summaries)? else {
            return self.collector.leave_out(NO_TIME, || gap(lack(true, None)));
        };
        let axes = axes(&state.axis_values)?;
        let device = state.device.filter(|&id| id >= 0);
        let key = (benchmark.to_owned(), axis::key(&axes), device, measure);
        if let Some(repeats) = self.repeats.get_mut(&key) {
            repeats.times_ns.push(time_ns);
            self.collector.note(REPEATED);
            return Ok(());
        }
        let mut labels = BTreeMap::from([(STATISTIC.to_owned(), measure.statistic.to_owned())]);
        labels.extend(device.map(|id| ("device".to_owned(), id.to_string())));
        let target = self.target(device)?;
        let record = self.collector.hold(Record {
            benchmark: benchmark.into(),
            axes,
            target,
            method: measure.method.into(),
            time: self.options.time,
            time_ns,
            commit: self.options.commit.clone(),
            labels,
        })?;
        self.repeats.insert(
            key,
            Repeats {
                record,
                times_ns: vec![time_ns],
            },
        );
        Ok(())
    }

    fn target(&self, device: Option<i64>) -> Result<String, String> {
        let Some(id) = device else {
            return self
                .options
                .target
                .clone()
                .ok_or("it ran on no GPU; pass --target, such as host:NAME".into());
        };
        self.targets
            .get(&id)
            .cloned()
            .ok_or_else(|| format!("device {id} is not among the file's devices"))
    }
}

fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(raw.get()).map_err(|error| without_position(&error))
}

fn axes(values: &Entries) -> Result<Map<String, Value>, String> {
    limits::check_count("axes", values.0.len(), limits::MAX_AXES)?;
    let mut axes = Map::new();
    for (key, raw) in &values.0 {
        let value: NamedValue = parse(raw)?;
        let name = key
            .as_deref()
            .or(value.name.as_deref())
            .ok_or("an axis has no name")?;
        if axes
            .insert(name.trim().into(), axis::value(&value.text()?))
            .is_some()
        {
            return Err(format!("the axis {} is there twice", quoted(name)));
        }
    }
    Ok(axes)
}

/// The tag that schema 1 gave to a summary which had only a name before.
fn tag_for(name: &str) -> &str {
    match name {
        "Average GPU Time (Cold)" => "nv/cold/time/gpu/mean",
        "Average GPU Time (Batch)" | "Average GPU Time (Hot)" => "nv/batch/time/gpu/mean",
        _ if name.ends_with("(Cold)") => COLD,
        _ => name,
    }
}

fn time_ns(summaries: &Entries) -> Result<Option<(Measure, f64)>, String> {
    let mut found = [const { None }; MEASURES.len()];
    let mut was_run_cold = false;
    for (name, raw) in &summaries.0 {
        let summary: Summary = parse(raw)?;
        let tag = summary
            .tag
            .as_deref()
            .or(name.as_deref().map(tag_for))
            .unwrap_or_default();
        was_run_cold |= tag.starts_with(COLD);
        if let Some(index) = MEASURES.iter().position(|measure| measure.tag == tag) {
            found[index] = Some(summary);
        }
    }
    for (measure, summary) in MEASURES.into_iter().zip(found) {
        // A GPU that throttled through the cold samples gave no better batch.
        let Some(summary) = summary.filter(|_| measure.tag.starts_with(COLD) || !was_run_cold)
        else {
            continue;
        };
        let seconds = seconds(&summary).map_err(|problem| format!("{}: {problem}", measure.tag))?;
        if let Some(time_ns) = nanoseconds(seconds, 9) {
            return Ok(Some((measure, time_ns)));
        }
    }
    Ok(None)
}

/// Zero, infinite or NaN where nvbench had no samples.
fn seconds(summary: &Summary) -> Result<f64, String> {
    let mut datum: Option<NamedValue> = summary.value.map(parse).transpose()?;
    for (key, raw) in &summary.data.0 {
        let candidate: NamedValue = parse(raw)?;
        if key.as_deref().or(candidate.name.as_deref()) == Some("value") {
            datum = Some(candidate);
        }
    }
    let text = datum.ok_or("it has no value")?.text()?;
    match text.trim().parse::<f64>() {
        Ok(seconds) if seconds < 0.0 => Err(format!("the time {} is negative", quoted(&text))),
        Ok(seconds) => Ok(seconds),
        Err(_) if text == "null" => Ok(f64::NAN),
        Err(_) => Err(format!("{} is not a number", quoted(&text))),
    }
}
