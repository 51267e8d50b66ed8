//! Tests of `read`: a file and flags in, and records, notes or an error out.

mod any_input;
mod google_benchmark;
mod history;
mod limits;
mod nvbench;
mod output;
mod spreadsheets;
mod times;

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

/// `expected` has a line for each record and note, or one for the error. Its indentation does not count.
#[track_caller]
fn check(file: impl AsRef<[u8]>, flags: &str, expected: &str) {
    let found: Vec<_> = match read(file.as_ref(), &options(flags)) {
        Ok(imported) => {
            let notes = imported.notes.iter().map(|note| format!("note: {note}"));
            imported.records.iter().map(describe).chain(notes).collect()
        }
        Err(error) => vec![format!("error: {error}")],
    };
    let expected: Vec<_> = expected.trim().lines().map(str::trim).collect();
    let start: String = String::from_utf8_lossy(file.as_ref())
        .chars()
        .take(300)
        .collect();
    assert_eq!(
        found, expected,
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
            (unknown, _) => panic!("there is no flag {unknown}"),
        }
    }
    options
}

fn describe(record: &Record) -> String {
    let Record {
        benchmark,
        axes,
        target,
        method,
        time,
        time_ns,
        commit,
        labels,
    } = record;
    let mut words = vec![benchmark.clone()];
    words.extend(axes.iter().map(|(name, value)| format!("{name}={value}")));
    words.push(format!("on {target} by {method}: {time_ns} ns"));
    words.extend(time.map(|time| format!("at {time}")));
    words.extend(commit.iter().map(|commit| format!("@{commit}")));
    words.extend(
        labels
            .iter()
            .map(|(name, value)| format!("[{name}: {value}]")),
    );
    words.join(" ")
}
