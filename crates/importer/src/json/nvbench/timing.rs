//! Chooses the one time that stands for an nvbench state, among its summaries.

use super::layout::{NamedValue, Summary};
use crate::error::quoted;
use crate::json::entries::Entries;
use crate::json::source::parse_part;
use crate::json::{Statistic, nanoseconds};

pub(super) const COLD_METHOD: &str = "nvbench";
const COLD_TAG_PREFIX: &str = "nv/cold/";

/// One kind of time that a state can hold.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct TimeKind {
    tag: &'static str,
    pub method: &'static str,
    pub statistic: Statistic,
}

/// The first of these that a state has is taken. Warm times and host times are other quantities than
/// cold ones, so their methods give them series of their own.
const TIME_KINDS: [TimeKind; 5] = [
    TimeKind {
        tag: "nv/cold/time/gpu/median",
        method: COLD_METHOD,
        statistic: Statistic::Median,
    },
    TimeKind {
        tag: "nv/cold/time/gpu/mean",
        method: COLD_METHOD,
        statistic: Statistic::Mean,
    },
    TimeKind {
        tag: "nv/batch/time/gpu/mean",
        method: "nvbench-batch",
        statistic: Statistic::Mean,
    },
    TimeKind {
        tag: "nv/cpu_only/time/cpu/median",
        method: "nvbench-cpu",
        statistic: Statistic::Median,
    },
    TimeKind {
        tag: "nv/cpu_only/time/cpu/mean",
        method: "nvbench-cpu",
        statistic: Statistic::Mean,
    },
];

pub(super) struct Timing {
    pub kind: TimeKind,
    pub time_ns: f64,
}

impl Timing {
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
            if let Some(time_ns) = nanoseconds(seconds, 9) {
                return Ok(Some(Self { kind, time_ns }));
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
