//! Reads nvbench's JSON, in which each state on each device gives one record.

mod layout;
mod timing;

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use serde_json::value::RawValue;
use warpfleet_model::{Axes, AxesKey, AxisValue, GPU_PREFIX, Reason};

use self::layout::{Benchmark, Device, Meta, NamedValue, State};
use self::timing::{COLD_METHOD, TimeKind, Timing};
use super::entries::Entries;
use super::source::{Source, parse_part};
use super::{Document, STATISTIC_LABEL};
use crate::collector::Collector;
use crate::error::quoted;
use crate::median::median;
use crate::note::Note;
use crate::record::{failure_reason, skip_reason};
use crate::{Error, Options, Record, Row, limits};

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

/// nvbench marks a state that threw an exception as skipped, and starts its reason with these words.
const EXCEPTION_PREFIX: &str = "Unexpected error";

struct Reader<'a, 'b> {
    source: Source<'a>,
    options: &'a Options,
    targets_by_device: HashMap<i64, String>,
    /// Whether the file has the list that gives each device's name.
    lists_devices: bool,
    repeats: IndexMap<StateKey, Repeats>,
    collector: &'a mut Collector<'b>,
}

/// States with equal keys are repeats of each other.
#[derive(PartialEq, Eq, Hash)]
struct StateKey {
    benchmark: String,
    axes: AxesKey,
    device: Option<i64>,
    kind: TimeKind,
}

struct Repeats {
    /// The index under which the collector holds the record of the first repeat.
    held_record: usize,
    times_ns: Vec<f64>,
}

pub(super) fn read<'a>(
    source: Source<'a>,
    document: &Document<'a>,
    benchmarks: &[&'a RawValue],
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    if let Some(meta) = document.meta {
        check_version(source, meta)?;
    }
    let targets_by_device = match document.devices {
        Some(devices) => read_targets(source, devices)?,
        None => HashMap::new(),
    };

    let mut reader = Reader {
        source,
        options,
        targets_by_device,
        lists_devices: document.devices.is_some(),
        repeats: IndexMap::new(),
        collector,
    };
    for (index, &raw) in benchmarks.iter().enumerate() {
        let benchmark = source.parse(raw, || format!("benchmark {}", index + 1))?;
        reader.add_benchmark(&benchmark)?;
    }

    for mut repeats in reader.repeats.into_values() {
        collector.set_held_time_ns(repeats.held_record, median(&mut repeats.times_ns));
    }
    Ok(())
}

fn check_version<'a>(source: Source<'a>, raw: &'a RawValue) -> Result<(), Error> {
    let meta: Meta = source.parse(raw, || "meta".into())?;
    if let Some(versions) = meta.version
        && let Some(schema) = versions.json
        && schema.major > 1
    {
        let problem = format!(
            "nvbench's schema {} is newer than 1, the last known",
            schema.major
        );
        return Err(source.error(raw, problem));
    }
    Ok(())
}

fn read_targets<'a>(source: Source<'a>, raw: &'a RawValue) -> Result<HashMap<i64, String>, Error> {
    let devices: Vec<Device> = source.parse(raw, || "devices".into())?;

    let mut targets = HashMap::new();
    for Device { id, name } in devices {
        limits::check_name("a device's name", &name)
            .map_err(|problem| source.error(raw, problem))?;
        if targets.insert(id, format!("{GPU_PREFIX}{name}")).is_some() {
            return Err(source.error(raw, format!("two devices have the id {id}")));
        }
    }
    Ok(targets)
}

impl<'a> Reader<'a, '_> {
    fn add_benchmark(&mut self, benchmark: &Benchmark<'a>) -> Result<(), Error> {
        let name = benchmark.name.trim();
        for (index, entry) in benchmark.states.iter().enumerate() {
            let state: State = self
                .source
                .parse(entry.value, || describe_state(name, index))?;

            if let Err(problem) = self.add_state(name, &state) {
                let mut place = describe_state(name, index);
                if let Some(state_name) = state.name.as_deref().or(entry.key.as_deref()) {
                    place += &format!(" {}", quoted(state_name));
                }
                return Err(self
                    .source
                    .error(entry.value, format!("{place}: {problem}")));
            }
        }
        Ok(())
    }

    fn add_state(&mut self, benchmark: &str, state: &State) -> Result<(), String> {
        if state.is_skipped == Some(true) {
            return self.collector.leave_out(SKIPPED, || {
                untimed_row(benchmark, state, reason_for_skip(state))
            });
        }
        let Some(timing) = Timing::choose(&state.summaries)? else {
            return self.collector.leave_out(NO_TIME, || {
                untimed_row(benchmark, state, failure_reason(None))
            });
        };

        let axes = read_axes(&state.axis_values)?;
        // A negative id means that the state ran on no GPU.
        let device = state.device.filter(|&id| id >= 0);
        let key = StateKey {
            benchmark: benchmark.into(),
            axes: axes.key(),
            device,
            kind: timing.kind,
        };
        if let Some(repeats) = self.repeats.get_mut(&key) {
            repeats.times_ns.push(timing.time_ns);
            self.collector.notes.add(REPEATED);
            return Ok(());
        }

        let mut labels = BTreeMap::new();
        labels.insert(STATISTIC_LABEL.into(), timing.kind.statistic.name().into());
        if let Some(id) = device {
            labels.insert("device".into(), id.to_string());
        }
        let record = Record {
            benchmark: benchmark.into(),
            axes,
            target: self.target(device)?,
            method: timing.kind.method.into(),
            time: self.options.time,
            time_ns: timing.time_ns,
            commit: self.options.commit.clone(),
            labels,
        };
        let repeats = Repeats {
            held_record: self.collector.hold(record)?,
            times_ns: vec![timing.time_ns],
        };
        self.repeats.insert(key, repeats);
        Ok(())
    }

    fn target(&mut self, device: Option<i64>) -> Result<String, String> {
        if !self.lists_devices {
            return self.given_target_of_only_device(device);
        }
        let Some(id) = device else {
            let given = self.options.target.clone();
            return given
                .ok_or_else(|| "it ran on no GPU; pass --target, such as host:NAME".into());
        };
        let target = self.targets_by_device.get(&id).cloned();
        target.ok_or_else(|| format!("device {id} is not among the file's devices"))
    }

    /// `--target` can stand for one device only, since several may be of different models.
    fn given_target_of_only_device(&mut self, device: Option<i64>) -> Result<String, String> {
        let Some(target) = self.options.target.clone() else {
            return Err(
                "the file lists no devices; pass --target, such as gpu:a100-sxm4-80gb".into(),
            );
        };
        if let Some(id) = device {
            self.targets_by_device.insert(id, target.clone());
        }
        if self.targets_by_device.len() > 1 {
            return Err(
                "the file has states of several devices, but no `devices` that names them".into(),
            );
        }
        Ok(target)
    }
}

fn describe_state(benchmark: &str, index: usize) -> String {
    format!("benchmark {}, state {}", quoted(benchmark), index + 1)
}

fn reason_for_skip(state: &State) -> Reason {
    match state.skip_reason.as_deref() {
        Some(message) if message.starts_with(EXCEPTION_PREFIX) => failure_reason(Some(message)),
        message => skip_reason(message),
    }
}

fn untimed_row(benchmark: &str, state: &State, reason: Reason) -> Result<Row, String> {
    Ok(Row {
        name: benchmark.into(),
        axes: read_axes(&state.axis_values)?,
        method: COLD_METHOD.into(),
        time_ns: Err(reason),
    })
}

fn read_axes(entries: &Entries) -> Result<Axes, String> {
    limits::check_count("axes", entries.len(), limits::MAX_AXES)?;

    let mut axes = Axes::default();
    for entry in entries.iter() {
        let named: NamedValue = parse_part(entry.value)?;
        let name = entry
            .key
            .as_deref()
            .or(named.name.as_deref())
            .ok_or("an axis has no name")?;
        let value = AxisValue::parse(&named.text()?);
        if axes.insert(name.trim().into(), value).is_some() {
            return Err(format!("the axis {} is there twice", quoted(name)));
        }
    }
    Ok(axes)
}
