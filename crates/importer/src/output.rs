//! Reads the output of one run of a program into a row for each series, including those without a time.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use jiff::Timestamp;
use warpfleet_model::{AxesKey, Method};

use crate::collector::Collector;
use crate::error::quoted;
use crate::median::median;
use crate::{DateOrder, Error, Options, Record, Row, formats};

/// Stands in where the output names no target. The caller knows where and when the program ran.
const ANY_TARGET: &str = "host:any";
/// Columns with these names number the repeats of a series.
const REPEAT_COLUMNS: [&str; 6] = ["rep", "repeat", "repetition", "iteration", "run", "trial"];

#[derive(PartialEq, Eq, Hash)]
struct SeriesKey {
    name: String,
    axes: AxesKey,
    method: Method,
}

/// Identifies one repeat of a series.
#[derive(PartialEq, Eq, Hash)]
struct RepeatKey<'a> {
    benchmark: &'a str,
    axes: AxesKey,
    method: &'a Method,
    repeat_numbers: [Option<&'a String>; REPEAT_COLUMNS.len()],
}

/// The rows of one series so far.
struct Repeats {
    first_row: Row,
    times_ns: Vec<f64>,
}

/// Returns at least one row. The repeats of a series give their median, and rows without a time come last.
pub fn read_output(bytes: &[u8]) -> Result<Vec<Row>, Error> {
    let options = Options {
        time: Some(Timestamp::UNIX_EPOCH),
        target: Some(ANY_TARGET.into()),
        date_order: Some(DateOrder::DayFirst),
        decimal: Some('.'),
        ..Options::default()
    };
    let mut records = Vec::new();
    let mut untimed_rows = Vec::new();
    let mut sink = |record| {
        records.push(record);
        Ok(())
    };
    let mut collector = Collector::for_program(&options, &mut sink, &mut untimed_rows)?;
    formats::read_any(bytes, &options, &mut collector)?;
    collector.finish()?;

    check_single_target(&records)?;
    check_single_date(&records)?;
    check_repeats_are_alike(&records)?;

    let timed_rows = records.into_iter().map(|record| Row {
        name: record.benchmark,
        axes: record.axes,
        method: record.method,
        time_ns: Ok(record.time_ns),
    });
    Ok(merge_repeats(timed_rows.chain(untimed_rows)))
}

fn check_single_target(records: &[Record]) -> Result<(), Error> {
    let mut targets: BTreeSet<&str> = records
        .iter()
        .map(|record| record.target.as_str())
        .collect();
    targets.remove(ANY_TARGET);

    if let Some(first) = targets.pop_first()
        && let Some(second) = targets.pop_first()
    {
        return Err(Error::in_file(format!(
            "it has rows for both {} and {}",
            quoted(first),
            quoted(second)
        )));
    }
    Ok(())
}

/// The median of a whole history would hide the time that the program has just measured.
fn check_single_date(records: &[Record]) -> Result<(), Error> {
    let mut dates = HashMap::new();
    for record in records {
        let series = (&record.benchmark, record.axes.key());
        if *dates.entry(series).or_insert(record.time) != record.time {
            return Err(Error::in_file(format!(
                "it is a history, with results of {} from several runs; write this run's alone",
                quoted(&record.benchmark)
            )));
        }
    }
    Ok(())
}

/// A column that tells the rows of one series apart is most likely meant as an axis. The median of
/// those rows would then mix different work.
fn check_repeats_are_alike(records: &[Record]) -> Result<(), Error> {
    let mut first_records = HashMap::new();
    for record in records {
        let key = RepeatKey {
            benchmark: &record.benchmark,
            axes: record.axes.key(),
            method: &record.method,
            repeat_numbers: REPEAT_COLUMNS.map(|name| record.labels.get(name)),
        };
        let first = *first_records.entry(key).or_insert(record);

        if let Some(label) = first_different_label(first, record) {
            return Err(Error::in_file(format!(
                "the rows of {} have the same axes but differ in {}; make that an axis \
                 (in a CSV, axis.NAME), or number them in a column `rep` if they are repeats",
                quoted(&record.benchmark),
                quoted(label)
            )));
        }
    }
    Ok(())
}

fn first_different_label<'a>(first: &'a Record, second: &'a Record) -> Option<&'a String> {
    let mut names = first.labels.keys().chain(second.labels.keys());
    names.find(|&name| name != "status" && first.labels.get(name) != second.labels.get(name))
}

/// The rows with a time must come before those without.
fn merge_repeats(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let mut series = IndexMap::new();
    for row in rows {
        let key = SeriesKey {
            name: row.name.clone(),
            axes: row.axes.key(),
            method: row.method.clone(),
        };
        let time_ns = row.time_ns.clone();
        let repeats = series.entry(key).or_insert(Repeats {
            first_row: row,
            times_ns: Vec::new(),
        });

        match time_ns {
            Ok(time_ns) => repeats.times_ns.push(time_ns),
            Err(reason) if reason.code.is_skip() => {}
            // If one repeat fails, the whole row fails, since the times of its other repeats cannot be
            // trusted.
            Err(reason) => repeats.first_row.time_ns = Err(reason),
        }
    }
    series.into_values().map(Repeats::into_row).collect()
}

impl Repeats {
    fn into_row(mut self) -> Row {
        if self.first_row.time_ns.is_ok() {
            self.first_row.time_ns = Ok(median(&mut self.times_ns));
        }
        self.first_row
    }
}
