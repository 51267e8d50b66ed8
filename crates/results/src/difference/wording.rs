//! Differences in words and as JSON. The JSON's fields are public: add to them, never change them.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};
use strum::VariantArray;
use warpfleet_matrix::number::{counted, percent, signed_percent};
use warpfleet_matrix::{MetricSource, Moved, describe_cell};

use super::{Difference, Differences, Verdict};
use crate::{plain_axes, records};

const MOST_COUNTERS: usize = 3;
const LONGEST_REASON: usize = 200;

pub fn words(verdict: Verdict) -> String {
    verdict.to_string().replace('_', " ")
}

pub fn summary(differences: &Differences<'_>) -> String {
    let counts = Verdict::VARIANTS
        .iter()
        .map(|&verdict| (differences.count(verdict), verdict))
        .filter(|&(count, _)| count > 0);
    let counts: Vec<_> = counts
        .map(|(count, verdict)| format!("{count} {}", words(verdict)))
        .collect();
    let ([before, after], cells) = (differences.sides, counted(differences.compared(), "cell"));
    let counts = if counts.is_empty() {
        String::new()
    } else {
        format!(": {}", counts.join(", "))
    };
    format!(
        "Compared {cells} of {} with {}{counts}.",
        after.name, before.name
    )
}

pub fn change(cell: &Difference<'_>) -> String {
    cell.estimate
        .map_or_else(String::new, |estimate| match estimate.interval {
            [low, high] if low == high => signed_percent(estimate.change()),
            [low, high] => format!(
                "{} ± {}",
                signed_percent(estimate.change()),
                percent((high - low) / 2.0)
            ),
        })
}

fn reason<'a>(cell: &Difference<'a>) -> Option<&'a str> {
    cell.pair
        .cells
        .iter()
        .rev()
        .flatten()
        .find_map(|side| side.outcome.reason())
        .map(|reason| reason.text.as_str())
}

/// Why it has no time, or what else moved.
pub fn remarks(cell: &Difference<'_>, moved: &[Moved]) -> String {
    let of = |source| {
        moved
            .iter()
            .filter(move |moved| moved.metric.source == source)
            .map(Moved::to_string)
    };
    let is_disturbed = cell
        .pair
        .cells
        .iter()
        .flatten()
        .any(|side| side.sampling().is_some_and(|it| it.disturbance.is_some()));
    let mut best = Vec::from_iter(cell.pair.best.iter().flatten().map(|best| plain_axes(best)));
    best.dedup();
    let best = (!best.is_empty()).then(|| format!("best {}", best.join(" → ")));
    let remarks = best
        .into_iter()
        .chain(of(MetricSource::Counter).take(MOST_COUNTERS))
        .chain(of(MetricSource::Resource));
    let remarks = remarks.chain(is_disturbed.then(|| "disturbed".into()));
    remarks
        .chain(reason(cell).map(|reason| reason.chars().take(LONGEST_REASON).collect()))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn times_ns(cell: &Difference<'_>) -> [Option<f64>; 2] {
    cell.estimate.map_or_else(
        || cell.pair.cells.map(|side| side?.time_ns()),
        |estimate| estimate.times_ns.map(Some),
    )
}

pub fn record(differences: &Differences<'_>, cell: &Difference<'_>, moved: &[Moved]) -> Value {
    let (pair, [before_ns, after_ns], interval) = (
        &cell.pair,
        times_ns(cell),
        cell.estimate.map(|estimate| estimate.interval),
    );
    let [before, after] =
        [0, 1].map(|side| Some(differences.sides[side].results.target_of(pair.cells[side]?)));
    let figures = |moved: &Moved| {
        (
            moved.metric.name.to_owned(),
            json!([moved.before, moved.after].map(|it| records::figure(Some(it)))),
        )
    };
    json!({
        "benchmark": pair.benchmark, "axes": *pair.axes, "target": after.or(before).map(|target| &target.name),
        "baseline_target": before.map(|target| &target.name), "uuid": after.or(before).map(|target| &target.uuid),
        "emulated": before.into_iter().chain(after).any(|target| target.is_emulated()),
        "verdict": cell.verdict.to_string(), "before_ns": before_ns, "after_ns": after_ns,
        "change": cell.estimate.map(|estimate| estimate.change()),
        "change_low": interval.map(|[low, _]| low), "change_high": interval.map(|[_, high]| high),
        "rounds": pair.rounds_ns.len(), "moved": Map::from_iter(moved.iter().map(figures)), "reason": reason(cell),
        "best_before": pair.best[0], "best_after": pair.best[1],
    })
}

/// For each benchmark, the axes that tell its cells apart.
pub type Varying<'a> = HashMap<&'a str, HashSet<&'a String>>;

pub fn varying<'a>(differences: &'a Differences<'_>) -> Varying<'a> {
    let (mut firsts, mut varying) = (HashMap::new(), Varying::new());
    for Difference { pair, .. } in &differences.cells {
        let first: &Map<_, _> = firsts.entry(pair.benchmark).or_insert(&*pair.axes);
        for axis in pair
            .axes
            .keys()
            .chain(first.keys())
            .filter(|&axis| first.get(axis) != pair.axes.get(axis))
        {
            varying.entry(pair.benchmark).or_default().insert(axis);
        }
    }
    varying
}

/// The cell, by the axes that tell it from the others.
pub fn label(cell: &Difference<'_>, varying: &Varying<'_>) -> String {
    let mut axes = Map::clone(&cell.pair.axes);
    axes.retain(|axis, _| {
        varying
            .get(cell.pair.benchmark)
            .is_none_or(|varying| varying.contains(axis))
    });
    describe_cell(cell.pair.benchmark, &axes)
}
