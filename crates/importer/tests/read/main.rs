//! Tests of `read`: a file and flags go in, and records, notes or an error come out.
#![allow(clippy::unwrap_used)]

mod any_input;
mod bencher;
mod github_action;
mod google_benchmark;
mod google_csv;
mod history;
mod limits;
mod nsight_compute;
mod nvbench;
mod nvbench_csv;
mod output;
mod pytest;
mod spreadsheets;
mod times;
mod triton;
mod unknown;

use jiff::tz::TimeZone;
use warpfleet_importer::{Error, Options, Record, parse_time};

#[derive(Debug, PartialEq)]
struct Imported {
    records: Vec<Record>,
    notes: Vec<String>,
}

fn read(bytes: &[u8], options: &Options) -> Result<Imported, Error> {
    let mut records = Vec::new();
    let notes = warpfleet_importer::read(bytes, options, &mut |record| {
        records.push(record);
        Ok(())
    })?;
    Ok(Imported { records, notes })
}

/// Gives a line for each record and each note, or one line for the error.
fn import(file: impl AsRef<[u8]>, flags: &str) -> String {
    let imported = match read(file.as_ref(), &options(flags)) {
        Ok(imported) => imported,
        Err(error) => return format!("error: {error}"),
    };

    let mut lines: Vec<String> = imported.records.iter().map(describe).collect();
    for note in imported.notes {
        lines.push(format!("note: {note}"));
    }
    lines.join("\n")
}

/// Compares the import with a text that a table of cases has put together, where a snapshot cannot serve.
#[track_caller]
fn check(file: impl AsRef<[u8]>, flags: &str, expected: &str) {
    let start: String = String::from_utf8_lossy(file.as_ref())
        .chars()
        .take(300)
        .collect();
    assert_eq!(
        import(&file, flags),
        expected.trim_end(),
        "with the flags {flags:?}, in the file\n{start}"
    );
}

fn options(flags: &str) -> Options {
    let mut options = Options::default();
    for flag in flags.split_whitespace() {
        match flag.split_once('=').expect("a flag has a value") {
            ("--time", time) => options.time = Some(parse_time(time, &options).expect("a time")),
            ("--target", target) => options.target = Some(target.into()),
            ("--commit", commit) => options.commit = Some(commit.into()),
            ("--time-zone", rule) => {
                options.time_zone = Some(TimeZone::posix(rule).expect("a POSIX time zone"))
            }
            ("--date-order", order) => {
                options.date_order = Some(order.parse().expect("a date order"))
            }
            ("--decimal", mark) => options.decimal = mark.chars().next(),
            ("--prefix", prefix) => options.prefix = Some(prefix.into()),
            ("--unit", unit) => options.unit = Some(unit.parse().expect("a unit")),
            ("--axes", axes) => options.axes = axes.split(',').map(String::from).collect(),
            ("--branch", branch) => options.branch = Some(branch.into()),
            ("--settings-axis", _) => options.settings_axis = true,
            ("--file-stem", stem) => options.file_stem = Some(stem.into()),
            (unknown, _) => panic!("there is no flag {unknown}"),
        }
    }
    options
}

fn describe(record: &Record) -> String {
    let mut line = record.benchmark.clone();
    // As JSON, the text "4" can be told from the number 4.
    for (name, value) in &record.axes {
        line += &format!(" {name}={}", serde_json::to_string(value).unwrap());
    }
    line += &format!(
        " on {} by {}: {} ns",
        record.target, record.method, record.time_ns
    );

    if let Some(time) = record.time {
        line += &format!(" at {time}");
    }
    if let Some(commit) = &record.commit {
        line += &format!(" @{commit}");
    }
    for (name, value) in &record.labels {
        line += &format!(" [{name}: {value}]");
    }
    line
}
