//! The output of one run of a program: a row for each series, those without a time too.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::{Map, Value};
use warpfleet_model::{PROGRAM_METHOD, Reason, ReasonCode};

use crate::collector::Collector;
use crate::error::{excerpt, quoted};
use crate::json::median;
use crate::{DateOrder, Error, Options, Record, axis};

/// Stands in where a file names none. The caller knows where and when the program ran.
const ANY_TARGET: &str = "host:any";
/// Columns that number the repeats of a series.
const OF_REPEATS: [&str; 6] = ["rep", "repeat", "repetition", "iteration", "run", "trial"];

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub name: String,
    pub axes: Map<String, Value>,
    pub method: String,
    pub time_ns: Result<f64, Reason>,
}

/// Why a row has no time, in the program's own words if it has any.
pub(crate) fn lack(is_failure: bool, said: Option<&str>) -> Result<f64, Reason> {
    let (code, otherwise) = match is_failure {
        true => (ReasonCode::ProgramFailed, "the program has no time for it"),
        false => (ReasonCode::SkippedByProgram, "the program skipped it"),
    };
    let said = said.map(str::trim).filter(|said| !said.is_empty());
    Err(Reason::new(
        code,
        said.map_or(otherwise.into(), |said| {
            format!("the program says: {}", excerpt(said, 300))
        }),
    ))
}

/// A column that tells the rows of one series apart is most likely an axis, and their median would be of no row's work.
fn require_repeats_alike(records: &[Record]) -> Result<(), Error> {
    let mut firsts = HashMap::new();
    for record in records {
        let repeat = OF_REPEATS.map(|name| record.labels.get(name));
        let first = *firsts
            .entry((
                &record.benchmark,
                axis::key(&record.axes),
                &record.method,
                repeat,
            ))
            .or_insert(record);
        let differs = |name: &&String| {
            *name != "status" && first.labels.get(*name) != record.labels.get(*name)
        };
        if let Some(name) = first
            .labels
            .keys()
            .chain(record.labels.keys())
            .find(differs)
        {
            return Err(Error::in_file(format!(
                "the rows of {} have the same axes but differ in {}; make that an axis (in a CSV, axis.NAME), or number them in a column `rep` if they are repeats",
                quoted(&record.benchmark),
                quoted(name)
            )));
        }
    }
    Ok(())
}

/// Rows of one series give their median. Those without a time come last. Never empty.
pub fn read_output(bytes: &[u8]) -> Result<Vec<Row>, Error> {
    let options = Options {
        time: Some(Timestamp::UNIX_EPOCH),
        target: Some(ANY_TARGET.into()),
        date_order: Some(DateOrder::DayFirst),
        decimal: Some('.'),
        ..Options::default()
    };
    let mut records = Vec::new();
    let mut keep = |record| {
        records.push(record);
        Ok(())
    };
    let mut collector = Collector::new(&options, &mut keep)?;
    (collector.default_method, collector.gaps) = (PROGRAM_METHOD, Some(Vec::new()));
    crate::collect(bytes, &options, &mut collector)?;
    let gaps = collector.gaps.take().unwrap_or_default();
    if let Err(nothing) = collector.finish()
        && gaps.is_empty()
    {
        return Err(nothing);
    }
    let targets = BTreeSet::from_iter(
        records
            .iter()
            .map(|record| &record.target)
            .filter(|&target| target != ANY_TARGET),
    );
    if let [first, second, ..] = Vec::from_iter(targets)[..] {
        return Err(Error::in_file(format!(
            "it has rows for both {} and {}",
            quoted(first),
            quoted(second)
        )));
    }
    require_repeats_alike(&records)?;
    let timed = records.into_iter().map(|record| Row {
        name: record.benchmark,
        axes: record.axes,
        method: record.method,
        time_ns: Ok(record.time_ns),
    });
    let mut series = IndexMap::new();
    for row in timed.chain(gaps) {
        let (key, time_ns) = (
            (row.name.clone(), axis::key(&row.axes), row.method.clone()),
            row.time_ns.clone(),
        );
        let (first, times_ns) = series.entry(key).or_insert((row, Vec::new()));
        match time_ns {
            Ok(time_ns) => times_ns.push(time_ns),
            // What failed in one repetition cannot be trusted in the others.
            Err(reason) if !reason.code.is_skip() => first.time_ns = Err(reason),
            Err(_) => {}
        }
    }
    let row = |(row, mut times_ns): (Row, Vec<f64>)| Row {
        time_ns: row.time_ns.map(|_| median(&mut times_ns)),
        ..row
    };
    Ok(series.into_values().map(row).collect())
}
