//! Reads the history CSV: one record for each row.

mod header;
mod locale;
mod lookalikes;
mod number;
mod rows;

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use warpfleet_model::{Reason, ReasonCode};

use self::header::{Column, Header};
use self::locale::Locale;
use self::lookalikes::Lookalikes;
use self::rows::Row;
use crate::collector::{Collector, Note};
use crate::error::quoted;
use crate::output::lack;
use crate::{Error, Options, Record, time};

const NOT_MEASURED: Note = Note {
    noun: "row",
    remark: "left out: skipped or failed",
};
const ODD_STATUS: Note = Note {
    noun: "row",
    remark: "kept, whose status is none of ok, skipped and failed",
};
const GIVEN_TIME: Note = Note {
    noun: "row",
    remark: "with an empty time got --time",
};
const GIVEN_TARGET: Note = Note {
    noun: "row",
    remark: "with an empty target got --target",
};
const ROUNDED: Note = Note {
    noun: "number",
    remark: "in short scientific notation, which a spreadsheet may have rounded",
};

pub(crate) fn read(text: &str, options: &Options, collector: &mut Collector) -> Result<(), Error> {
    let header = Header::find(text, options, collector)?;
    let locale = Locale::learn(text, &header, options, collector.is_for_program())?;
    let mut lookalikes = Lookalikes::default();
    rows::for_each(text, &header, |row| {
        if let Some(time_ns) = lack_in(row, &header, collector)? {
            let method = collector.default_method;
            return collector.leave_out(NOT_MEASURED, || {
                let (name, axes, method) = series(row, &header, &locale, method)?;
                Ok(crate::Row {
                    name,
                    axes,
                    method,
                    time_ns,
                })
            });
        }
        let record = record(row, &header, &locale, options, collector)?;
        lookalikes.check(&record, collector);
        collector.push(record)
    })
}

/// Why the row has no time to keep, if it has none.
fn lack_in(
    row: &Row,
    header: &Header,
    collector: &mut Collector,
) -> Result<Option<Result<f64, Reason>>, String> {
    let (status, reason) = (
        row.cell(header.label("status")),
        row.cell(header.label("reason")),
    );
    match status.to_lowercase().as_str() {
        "skipped" | "skip" => return Ok(Some(lack(false, Some(reason)))),
        "failed" | "fail" | "failure" | "error" => return Ok(Some(lack(true, Some(reason)))),
        "" | "ok" | "passed" | "pass" | "success" => {}
        _ if collector.is_for_program() => {
            let text = format!(
                "its status {} is none of ok, skipped and failed",
                quoted(status)
            );
            return Ok(Some(Err(Reason::new(ReasonCode::ProgramFailed, text))));
        }
        _ => collector.note(ODD_STATUS),
    }
    let time_ns = row.cell(header.position(&Column::TimeNs));
    let is_no_time = time_ns.is_empty()
        || time_ns
            .parse::<f64>()
            .is_ok_and(|it| !it.is_finite() || it <= 0.0);
    Ok((is_no_time && collector.is_for_program()).then(|| lack(true, Some(reason))))
}

/// The row's benchmark, axes and method.
fn series(
    row: &Row,
    header: &Header,
    locale: &Locale,
    default_method: &str,
) -> Result<(String, Map<String, Value>, String), String> {
    let mut axes = Map::new();
    for (index, column) in header.columns.iter().enumerate() {
        if let (Column::Axis(name), cell) = (column, row.cell(Some(index)))
            && !cell.is_empty()
        {
            axes.insert(name.clone(), locale.axis_value(name, cell)?);
        }
    }
    let [benchmark, method] =
        [Column::Benchmark, Column::Method].map(|column| row.cell(header.position(&column)));
    Ok((
        benchmark.into(),
        axes,
        if method.is_empty() {
            default_method.into()
        } else {
            method.to_lowercase()
        },
    ))
}

fn record(
    row: &Row,
    header: &Header,
    locale: &Locale,
    options: &Options,
    collector: &mut Collector,
) -> Result<Record, String> {
    let (benchmark, axes, method) = series(row, header, locale, collector.default_method)?;
    let mut record = Record {
        benchmark,
        axes,
        target: options.target.clone().unwrap_or_default(),
        method,
        time: options.time,
        time_ns: f64::NAN,
        commit: options.commit.clone(),
        labels: BTreeMap::new(),
    };
    for (index, column) in header.columns.iter().enumerate() {
        let cell = row.cell(Some(index));
        if matches!(column, Column::TimeNs | Column::Axis(_) | Column::Commit)
            && number::looks_rounded(cell)
        {
            collector.note(ROUNDED);
        }
        match (column, cell) {
            (Column::Time, _) if collector.is_for_program() => (),
            (Column::Time, "") if options.time.is_some() => collector.note(GIVEN_TIME),
            (Column::Time, "") => return Err("the time is empty; fill it in or pass --time".into()),
            (Column::Target, "") if options.target.is_some() => collector.note(GIVEN_TARGET),
            (Column::Target, "") => {
                return Err("the target is empty; fill it in or pass --target".into());
            }
            (Column::TimeNs, "") => {
                return Err("time_ns is empty; fill it in or remove the row".into());
            }
            (Column::Unnamed | Column::Benchmark | Column::Method | Column::Axis(_), _)
            | (_, "") => (),
            (Column::Time, _) => {
                record.time = Some(time::read(cell, locale.date_order, options, &mut |note| {
                    collector.note(note)
                })?);
            }
            (Column::Target, _) => record.target = cell.into(),
            (Column::TimeNs, _) => record.time_ns = locale.time_ns(cell)?,
            (Column::Commit, _) => record.commit = Some(cell.into()),
            (Column::Label(name), _) => drop(record.labels.insert(name.clone(), cell.into())),
        }
    }
    Ok(record)
}
