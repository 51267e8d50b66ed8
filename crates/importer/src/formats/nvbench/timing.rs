//! Chooses the one time that stands for an nvbench state, among its summaries.

use super::layout::{NamedValue, Summary};
use crate::TimeUnit;
use crate::error::quoted;
use crate::json::{Entries, parse_part};
use crate::record::Statistic;

pub(super) const COLD_METHOD: &str = "nvbench";
pub(super) const CPU_METHOD: &str = "nvbench-cpu";
const COLD_TAG_PREFIX: &str = "nv/cold/";

/// One kind of time that a state can hold.
#[derive(Clone, Copy)]
pub(super) struct TimeKind {
    tag: &'static str,
    pub method: &'static str,
    pub statistic: Statistic,
}

const COLD_MEDIAN: TimeKind = TimeKind {
    tag: "nv/cold/time/gpu/median",
    method: COLD_METHOD,
    statistic: Statistic::Median,
};
pub(super) const COLD_MEAN: TimeKind = TimeKind {
    tag: "nv/cold/time/gpu/mean",
    method: COLD_METHOD,
    statistic: Statistic::Mean,
};
pub(super) const BATCH_MEAN: TimeKind = TimeKind {
    tag: "nv/batch/time/gpu/mean",
    method: "nvbench-batch",
    statistic: Statistic::Mean,
};
const CPU_MEDIAN: TimeKind = TimeKind {
    tag: "nv/cpu_only/time/cpu/median",
    method: CPU_METHOD,
    statistic: Statistic::Median,
};
pub(super) const CPU_MEAN: TimeKind = TimeKind {
    tag: "nv/cpu_only/time/cpu/mean",
    method: CPU_METHOD,
    statistic: Statistic::Mean,
};

/// The first of these that a state has is taken. Warm times and host times are other quantities than
/// cold ones, so their methods give them series of their own.
const TIME_KINDS: [TimeKind; 5] = [COLD_MEDIAN, COLD_MEAN, BATCH_MEAN, CPU_MEDIAN, CPU_MEAN];

#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub kind: TimeKind,
    pub time_ns: f64,
}

impl Timing {
    /// Returns `None` for the zero, infinity or NaN of a state without samples.
    pub fn new(kind: TimeKind, seconds: f64) -> Option<Self> {
        let time_ns = TimeUnit::Seconds.to_nanoseconds(seconds)?;
        Some(Self { kind, time_ns })
    }

    pub fn is_cpu_only(self) -> bool {
        self.kind.method == CPU_METHOD
    }

    /// Returns `None` if the state has no usable time.
    pub fn choose(summaries: &Entries) -> Result<Option<Self>, String> {
        let mut summary_of_each_kind = [const { None }; TIME_KINDS.len()];
        let mut was_run_cold = false;
        for entry in summaries.iter() {
            let summary: Summary = parse_part(entry.value)?;
            let tag_from_name = entry.key.as_deref().map(tag_for_old_name);
            let tag = summary.tag.as_deref().or(tag_from_name).unwrap_or_default();

            was_run_cold |= tag.starts_with(COLD_TAG_PREFIX);
            if let Some(index) = TIME_KINDS.iter().position(|kind| kind.tag == tag) {
                summary_of_each_kind[index] = Some(summary);
            }
        }

        for (kind, summary) in TIME_KINDS.into_iter().zip(summary_of_each_kind) {
            let Some(summary) = summary else {
                continue;
            };
            // A state that ran cold but has no cold time was throttled throughout, so its batch time is
            // not trusted either.
            if was_run_cold && !kind.tag.starts_with(COLD_TAG_PREFIX) {
                continue;
            }
            let seconds =
                read_seconds(&summary).map_err(|problem| format!("{}: {problem}", kind.tag))?;
            if let Some(timing) = Self::new(kind, seconds) {
                return Ok(Some(timing));
            }
        }
        Ok(None)
    }
}

/// Summaries had names before schema 1 gave them tags.
fn tag_for_old_name(name: &str) -> &str {
    match name {
        "Average GPU Time (Cold)" => "nv/cold/time/gpu/mean",
        "Average GPU Time (Batch)" | "Average GPU Time (Hot)" => "nv/batch/time/gpu/mean",
        _ if name.ends_with("(Cold)") => COLD_TAG_PREFIX,
        _ => name,
    }
}

/// The result is zero, infinite or NaN where nvbench had no samples.
fn read_seconds(summary: &Summary) -> Result<f64, String> {
    let mut value: Option<NamedValue> = summary.value.map(parse_part).transpose()?;
    for entry in summary.data.iter() {
        let datum: NamedValue = parse_part(entry.value)?;
        if entry.key.as_deref().or(datum.name.as_deref()) == Some("value") {
            value = Some(datum);
        }
    }

    let text = value.ok_or("it has no value")?.text()?;
    match text.trim().parse::<f64>() {
        Ok(seconds) if seconds < 0.0 => Err(format!("the time {} is negative", quoted(&text))),
        Ok(seconds) => Ok(seconds),
        Err(_) if text == "null" => Ok(f64::NAN),
        Err(_) => Err(format!("{} is not a number", quoted(&text))),
    }
}
