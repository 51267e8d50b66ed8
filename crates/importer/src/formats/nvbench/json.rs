//! Reads nvbench's JSON, in which each state on each device gives one record.

use std::collections::HashMap;

use serde_json::value::RawValue;
use warpfleet_model::{Axes, AxisValue, Reason};

use super::layout::{Benchmark, Document, JsonDevice, JsonState, Meta, NamedValue};
use super::timing::Timing;
use super::{Device, Outcome, State, add_state};
use crate::collector::Collector;
use crate::error::quoted;
use crate::json::{Entries, Source, parse_part};
use crate::record::{failure_reason, skip_reason};
use crate::{Error, Options, limits};

/// nvbench marks a state that threw an exception as skipped, and starts its reason with these words.
const EXCEPTION_PREFIX: &str = "Unexpected error";

struct Reader<'a, 'b> {
    source: Source<'a>,
    options: &'a Options,
    executable: Option<String>,
    /// It is `None` if the file has no `devices`.
    device_names: Option<HashMap<i64, String>>,
    /// The device that `--target` stands for, in a file without `devices`.
    unnamed_device: Option<i64>,
    collector: &'a mut Collector<'b>,
}

/// Each of nvbench's benchmarks has a list or a map of states. In Google Benchmark, `states` could only be a counter.
pub(crate) fn is_document(document: &Entries) -> bool {
    let Some(benchmarks) = document.get("benchmarks") else {
        return false;
    };
    match Entries::sample(benchmarks).of_first().get("states") {
        Some(states) => states.get().starts_with(['[', '{']),
        None => !document.has("context") && document.has("devices"),
    }
}

pub(crate) fn read<'a>(
    source: Source<'a>,
    root: &'a RawValue,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let document: Document = source.parse(root, || "bad JSON".into())?;
    let executable = match document.meta {
        Some(meta) => read_executable(source, meta)?,
        None => None,
    };
    let device_names = document.devices.map(|raw| read_device_names(source, raw));

    let mut reader = Reader {
        source,
        options,
        executable,
        device_names: device_names.transpose()?,
        unnamed_device: None,
        collector,
    };
    for (index, entry) in document.benchmarks.iter().enumerate() {
        let benchmark = source.parse(entry.value, || format!("benchmark {}", index + 1))?;
        reader.add_benchmark(&benchmark)?;
    }
    Ok(())
}

/// Also refuses a schema that is too new.
fn read_executable<'a>(source: Source<'a>, raw: &'a RawValue) -> Result<Option<String>, Error> {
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
    Ok(meta.argv.unwrap_or_default().into_iter().next())
}

fn read_device_names<'a>(
    source: Source<'a>,
    raw: &'a RawValue,
) -> Result<HashMap<i64, String>, Error> {
    let devices: Vec<JsonDevice> = source.parse(raw, || "devices".into())?;

    let mut names = HashMap::new();
    for JsonDevice { id, name } in devices {
        limits::check_name("a device's name", &name)
            .map_err(|problem| source.error(raw, problem))?;
        if names.insert(id, name).is_some() {
            return Err(source.error(raw, format!("two devices have the id {id}")));
        }
    }
    Ok(names)
}

impl<'a> Reader<'a, '_> {
    fn add_benchmark(&mut self, benchmark: &Benchmark<'a>) -> Result<(), Error> {
        let name = benchmark.name.trim();
        for (index, entry) in benchmark.states.iter().enumerate() {
            let state: JsonState = self
                .source
                .parse(entry.value, || describe_state(name, index))?;

            if let Err(problem) = self.read_state(benchmark, &state) {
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

    fn read_state(&mut self, benchmark: &Benchmark, state: &JsonState) -> Result<(), String> {
        let outcome = if state.is_skipped == Some(true) {
            Outcome::Skipped(reason_for_skip(state))
        } else {
            Timing::choose(&state.summaries)?.map_or(Outcome::Untimed, Outcome::Timed)
        };

        // For a state without a device, nvbench writes whatever number was in memory as its id.
        let device = match outcome {
            Outcome::Timed(timing) if timing.is_cpu_only() => None,
            Outcome::Timed(_) => {
                self.check_device(state.device)?;
                Some(device(state.device, self.device_names.as_ref()))
            }
            _ if benchmark.devices.as_ref().is_some_and(|ids| ids.is_empty()) => None,
            _ => Some(device(state.device, None)),
        };
        let state = State {
            benchmark: benchmark.name.trim(),
            axes: read_axes(&state.axis_values)?,
            device,
            outcome,
        };
        add_state(
            state,
            self.executable.as_deref(),
            self.options,
            self.collector,
        )
    }

    fn check_device(&mut self, id: Option<i64>) -> Result<(), String> {
        let Some(id) = id.filter(|&id| id >= 0) else {
            return Ok(());
        };
        match &self.device_names {
            Some(names) if names.contains_key(&id) => Ok(()),
            Some(_) => Err(format!("device {id} is not among the file's devices")),
            None if *self.unnamed_device.get_or_insert(id) == id => Ok(()),
            // `--target` can stand for one device only, since several may be of different models.
            None => Err(
                "the file has states of several devices, but no `devices` that names them".into(),
            ),
        }
    }
}

fn device(id: Option<i64>, names: Option<&HashMap<i64, String>>) -> Device<'_> {
    let id = id.filter(|&id| id >= 0);
    Device {
        id: id.map(|id| id.to_string()).unwrap_or_default(),
        name: id.and_then(|id| names?.get(&id)).map(String::as_str),
    }
}

fn describe_state(benchmark: &str, index: usize) -> String {
    format!("benchmark {}, state {}", quoted(benchmark), index + 1)
}

fn reason_for_skip(state: &JsonState) -> Reason {
    match state.skip_reason.as_deref() {
        Some(message) if message.starts_with(EXCEPTION_PREFIX) => failure_reason(Some(message)),
        message => skip_reason(message),
    }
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
