//! What `compare` found, for people, for programs and as JUnit XML.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde_json::{Map, Value, json};
use strum::VariantArray;
use warpfleet_matrix::number::{counted, duration, percent, signed_percent};
use warpfleet_matrix::{MetricSource, Moved, describe_cell};

use super::{Format, csv, export, print, print_json, table};
use crate::difference::{Difference, Differences, Verdict};

/// GitHub refuses a comment of over 65,536 characters.
const MOST_ROWS: usize = 100;
const MOST_COUNTERS: usize = 3;
const LONGEST_REASON: usize = 200;

fn words(verdict: Verdict) -> String {
    verdict.to_string().replace('_', " ")
}

fn summary(differences: &Differences<'_>) -> String {
    let counts =
        Verdict::VARIANTS.iter().map(|&verdict| (differences.count(verdict), verdict)).filter(|&(count, _)| count > 0);
    let counts: Vec<_> = counts.map(|(count, verdict)| format!("{count} {}", words(verdict))).collect();
    let ([before, after], cells) = (differences.sides, counted(differences.compared(), "cell"));
    let counts = if counts.is_empty() { String::new() } else { format!(": {}", counts.join(", ")) };
    format!("Compared {cells} of {} with {}{counts}.", after.name, before.name)
}

fn change(cell: &Difference<'_>) -> String {
    cell.estimate.map_or_else(String::new, |estimate| match estimate.interval {
        [low, high] if low == high => signed_percent(estimate.change()),
        [low, high] => format!("{} ± {}", signed_percent(estimate.change()), percent((high - low) / 2.0)),
    })
}

fn reason<'a>(cell: &Difference<'a>) -> Option<&'a str> {
    cell.pair.cells.iter().rev().flatten().find_map(|side| side.outcome.reason()).map(|reason| reason.text.as_str())
}

/// Why it has no time, or what else moved.
fn remarks(cell: &Difference<'_>) -> String {
    let of = |source| cell.moved.iter().filter(move |moved| moved.metric.source == source).map(Moved::to_string);
    let is_disturbed =
        cell.pair.cells.iter().flatten().any(|side| side.sampling().is_some_and(|it| it.disturbance.is_some()));
    let remarks = of(MetricSource::Counter).take(MOST_COUNTERS).chain(of(MetricSource::Resource));
    let remarks = remarks.chain(is_disturbed.then(|| "disturbed".into()));
    remarks
        .chain(reason(cell).map(|reason| reason.chars().take(LONGEST_REASON).collect()))
        .collect::<Vec<_>>()
        .join(", ")
}

fn times_ns(cell: &Difference<'_>) -> [Option<f64>; 2] {
    cell.estimate.map_or_else(|| cell.pair.cells.map(|side| side?.time_ns()), |estimate| estimate.times_ns.map(Some))
}

fn record(differences: &Differences<'_>, cell: &Difference<'_>) -> Value {
    let (pair, [before_ns, after_ns], interval) =
        (&cell.pair, times_ns(cell), cell.estimate.map(|estimate| estimate.interval));
    let [before, after] = [0, 1].map(|side| Some(differences.sides[side].results.target_of(pair.cells[side]?)));
    let figures = |moved: &Moved| {
        (moved.metric.name.to_owned(), json!([moved.before, moved.after].map(|it| export::figure(Some(it)))))
    };
    json!({
        "benchmark": pair.benchmark, "axes": pair.axes, "target": after.or(before).map(|target| &target.name),
        "baseline_target": before.map(|target| &target.name), "uuid": after.or(before).map(|target| &target.uuid),
        "emulated": before.into_iter().chain(after).any(|target| target.is_emulated()),
        "verdict": cell.verdict.to_string(), "before_ns": before_ns, "after_ns": after_ns,
        "change": cell.estimate.map(|estimate| estimate.change()),
        "change_low": interval.map(|[low, _]| low), "change_high": interval.map(|[_, high]| high),
        "rounds": pair.rounds_ns.len(), "moved": Map::from_iter(cell.moved.iter().map(figures)), "reason": reason(cell),
    })
}

/// For each benchmark, the axes that tell its cells apart.
type Varying<'a> = HashMap<&'a str, HashSet<&'a String>>;

fn varying<'a>(differences: &'a Differences<'_>) -> Varying<'a> {
    let (mut firsts, mut varying) = (HashMap::new(), Varying::new());
    for Difference { pair, .. } in &differences.cells {
        let first: &Map<_, _> = firsts.entry(pair.benchmark).or_insert(&pair.axes);
        for (axis, _) in pair.axes.iter().filter(|&(axis, value)| first.get(axis) != Some(value)) {
            varying.entry(pair.benchmark).or_default().insert(axis);
        }
    }
    varying
}

fn write_table(
    out: &mut dyn Write,
    format: Format,
    varying: &Varying<'_>,
    cells: &[&Difference<'_>],
) -> io::Result<()> {
    let rows = cells.iter().take(MOST_ROWS).map(|cell| {
        let [before, after] = times_ns(cell).map(|time_ns| time_ns.map(duration).unwrap_or_default());
        let mut axes = cell.pair.axes.clone();
        axes.retain(|axis, _| varying.get(cell.pair.benchmark).is_none_or(|varying| varying.contains(axis)));
        [
            words(cell.verdict),
            describe_cell(cell.pair.benchmark, &axes),
            cell.pair.target.clone(),
            before,
            after,
            change(cell),
            remarks(cell),
        ]
    });
    let (rows, titles) = (Vec::from_iter(rows), ["verdict", "cell", "target", "before", "after", "change", "remarks"]);
    let used: Vec<_> = (0..titles.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let headings: Vec<_> = used.iter().map(|&column| (titles[column].to_owned(), (3..6).contains(&column))).collect();
    table::write(
        out,
        format,
        &headings,
        rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect(),
    )?;
    if cells.len() > MOST_ROWS {
        writeln!(
            out,
            "\n{}",
            format.prose(&format!("And {} more; `--format csv` lists all.", cells.len() - MOST_ROWS))
        )?;
    }
    Ok(())
}

pub fn print_differences(differences: &Differences<'_>, format: Format) -> io::Result<()> {
    let records = || Vec::from_iter(differences.cells.iter().map(|cell| record(differences, cell)));
    let (summary, all) = (format.prose(&summary(differences)), Vec::from_iter(&differences.cells));
    let varying = varying(differences);
    match format {
        Format::Json => {
            let [before, after] =
                differences.sides.each_ref().map(|side| json!({"name": side.name, "run": side.results.run.id}));
            let counts =
                Verdict::VARIANTS.iter().map(|&verdict| (verdict.to_string(), differences.count(verdict).into()));
            let (compared, counts) = (differences.compared(), Map::from_iter(counts));
            print_json(
                &json!({"before": before, "after": after, "compared": compared, "verdicts": counts, "cells": records()}),
            )
        }
        Format::Csv => print(|out| csv::write_records(out, &records(), &["benchmark", "target", "verdict"])),
        _ if all.is_empty() => print(|out| writeln!(out, "{summary}")),
        Format::Table => {
            print(|out| write_table(out, format, &varying, &all).and_then(|()| writeln!(out, "\n{summary}")))
        }
        Format::Markdown => print(|out| {
            let (news, same) = all.split_at(all.partition_point(|cell| cell.verdict < Verdict::NoTime));
            writeln!(out, "**{summary}**\n")?;
            if !news.is_empty() {
                write_table(out, format, &varying, news)?;
            }
            if !same.is_empty() {
                writeln!(out, "\n<details><summary>{} as before</summary>\n", counted(same.len(), "cell"))?;
                write_table(out, format, &varying, same)?;
                writeln!(out, "\n</details>")?;
            }
            Ok(())
        }),
    }
}

pub fn write_junit(mut out: impl Write, differences: &Differences<'_>) -> io::Result<()> {
    let mut suite = TestSuite::new(summary(differences));
    for cell in &differences.cells {
        let mut status = match cell.verdict {
            Verdict::NewlyFails | Verdict::NewlySkipped => TestCaseStatus::non_success(NonSuccessKind::Error),
            Verdict::Slower => TestCaseStatus::non_success(NonSuccessKind::Failure),
            _ if cell.estimate.is_none() => TestCaseStatus::skipped(),
            _ => TestCaseStatus::success(),
        };
        let parts = [words(cell.verdict), change(cell), remarks(cell)].into_iter().filter(|part| !part.is_empty());
        let message = Vec::from_iter(parts).join(", ");
        status.set_message(&message);
        let mut case = TestCase::new(cell.pair.describe(), status);
        case.set_classname(if cell.pair.target.is_empty() { &differences.sides[1].name } else { &cell.pair.target });
        case.set_system_out(message);
        suite.add_test_case(case);
    }
    if differences.compared() == 0 {
        suite.add_test_case(TestCase::new("a cell was compared", TestCaseStatus::non_success(NonSuccessKind::Error)));
    }
    Report::new("warpfleet compare").add_test_suite(suite).serialize(&mut out).map_err(io::Error::other)?;
    out.flush()
}
