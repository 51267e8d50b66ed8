//! Turns nvbench's states into records, so that its JSON and its CSV give the same series.

mod axis_columns;
pub(super) mod csv;
pub(super) mod json;
mod layout;
mod timing;

use warpfleet_model::{Axes, GPU_PREFIX, Reason, TargetKind};

use self::timing::{COLD_METHOD, CPU_METHOD, Timing};
use crate::collector::Collector;
use crate::note::Note;
use crate::record::{failure_reason, program_name, with_prefix};
use crate::{Options, Row, target};

const SKIPPED: Note = Note {
    noun: "state",
    remark: "left out: skipped by nvbench",
};
const NO_TIME: Note = Note {
    noun: "state",
    remark: "left out: throttled, or without a time",
};
const NO_HOST: Note = Note {
    noun: "state",
    remark: "left out: CPU-only, which needs --target host:NAME",
};
const REPEATED: Note = Note {
    noun: "state",
    remark: "repeated an earlier one; the median of the repeats is kept",
};
const NAMED_AFTER_PROGRAM: Note = Note {
    noun: "state",
    remark: "of 'base' got the program's file name as a prefix, since many programs use that name",
};

/// Every benchmark program of CUB and Thrust calls its benchmark this.
const SHARED_NAME: &str = "base";

/// One benchmark with one value for each axis.
struct State<'a> {
    benchmark: &'a str,
    axes: Axes,
    /// It is `None` for a CPU-only state.
    device: Option<Device<'a>>,
    outcome: Outcome,
}

struct Device<'a> {
    /// It is empty if the file does not give it.
    id: String,
    name: Option<&'a str>,
}

enum Outcome {
    Timed(Timing),
    Skipped(Reason),
    Untimed,
}

/// `executable` is the path of the program that wrote the file, where the file has it.
fn add_state(
    state: State,
    executable: Option<&str>,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), String> {
    let timing = match state.outcome {
        Outcome::Timed(timing) => timing,
        Outcome::Skipped(ref reason) => {
            return collector.leave_out(SKIPPED, || Ok(state.untimed_row(reason.clone())));
        }
        Outcome::Untimed => {
            return collector.leave_out(NO_TIME, || Ok(state.untimed_row(failure_reason(None))));
        }
    };
    if state.device.is_none() && !may_be_host(options.target.as_deref()) {
        collector.notes.add(NO_HOST);
        return Ok(());
    }

    let benchmark = distinct_name(state.benchmark, executable, options, collector)?;
    let mut record = collector.new_record(benchmark, timing.kind.method.into(), timing.time_ns);
    record.axes = state.axes;
    record.set_statistic(timing.kind.statistic);
    record.set_executable(executable.unwrap_or_default());
    if let Some(device) = state.device {
        record.set_label("device", &device.id);
        if let Some(name) = device.name {
            record.target = format!("{GPU_PREFIX}{name}");
        }
    }
    collector.push_repeat(record, REPEATED)
}

impl State<'_> {
    fn untimed_row(&self, reason: Reason) -> Row {
        let method = match self.device {
            Some(_) => COLD_METHOD,
            None => CPU_METHOD,
        };
        Row {
            name: self.benchmark.into(),
            axes: self.axes.clone(),
            method: method.into(),
            time_ns: Err(reason),
        }
    }
}

fn may_be_host(given_target: Option<&str>) -> bool {
    let Some(Ok(target)) = given_target.map(target::normalize) else {
        return false;
    };
    matches!(
        TargetKind::of(&target),
        TargetKind::Host | TargetKind::Unknown
    )
}

/// A program's rows get the prefix of its benchmark file later, so only an import needs one here.
fn distinct_name(
    benchmark: &str,
    executable: Option<&str>,
    options: &Options,
    collector: &mut Collector,
) -> Result<String, String> {
    if benchmark != SHARED_NAME || options.prefix.is_some() || collector.is_for_program() {
        return Ok(benchmark.into());
    }
    let Some(program) = executable.and_then(program_name) else {
        return Err(
            "many programs call their benchmark 'base', and the file does not say which wrote it; \
                    pass the program's file name as --prefix"
                .into(),
        );
    };
    collector.notes.add(NAMED_AFTER_PROGRAM);
    Ok(with_prefix(program, benchmark))
}
