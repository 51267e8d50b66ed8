//! Reads the history CSV, in which each row gives one record.

mod header;
mod locale;
mod lookalikes;
mod rows;

use warpfleet_model::{Axes, Method, Reason, ReasonCode};

use self::header::{Column, Header};
pub(super) use self::header::{is_header, is_nearly_header};
use self::locale::Locale;
use self::lookalikes::Lookalikes;
use crate::collector::Collector;
use crate::error::quoted;
use crate::note::Note;
use crate::record::{failure_reason, skip_reason};
use crate::table::{CsvRow, Table, number};
use crate::{Error, Options, Record, Row, limits, time};

const NOT_MEASURED: Note = Note {
    noun: "row",
    remark: "left out: skipped or failed",
};
const NO_TIME: Note = Note {
    noun: "row",
    remark: "left out: time_ns is empty, zero, infinite or NaN",
};
const UNKNOWN_STATUS: Note = Note {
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

/// What is known about the whole file while its rows are read.
struct Reader<'a> {
    header: &'a Header<'a>,
    locale: Locale,
    options: &'a Options,
    default_method: Method,
}

pub(super) fn read(
    table: &Table,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let header = Header::parse(table, options, collector)?;
    let reader = Reader {
        header: &header,
        locale: Locale::detect(&header, options, collector.is_for_program())?,
        options,
        default_method: collector.default_method(),
    };

    let mut lookalikes = Lookalikes::default();
    rows::for_each(&header, |row| {
        if let Some(reason) = reader.reason_for_no_time(row, collector) {
            return collector.leave_out(NOT_MEASURED, || reader.untimed_row(row, reason));
        }
        if means_no_time(row.cell(header.positions.time_ns), collector) {
            let reason = failure_reason(Some(row.cell(header.positions.reason)));
            return collector.leave_out(NO_TIME, || reader.untimed_row(row, reason));
        }
        let record = reader.record(row, collector)?;
        lookalikes.check(&record, &mut collector.notes);
        collector.push(record)
    })
}

impl Reader<'_> {
    /// Returns `None` unless the row's status says that it was not measured.
    fn reason_for_no_time(&self, row: &CsvRow, collector: &mut Collector) -> Option<Reason> {
        let positions = &self.header.positions;
        let status = row.cell(positions.status);
        let message = Some(row.cell(positions.reason));
        match status.to_lowercase().as_str() {
            "skipped" | "skip" => return Some(skip_reason(message)),
            "failed" | "fail" | "failure" | "error" => return Some(failure_reason(message)),
            "" | "ok" | "passed" | "pass" | "success" => {}
            _ if collector.is_for_program() => {
                let text = format!(
                    "its status {} is none of ok, skipped and failed",
                    quoted(status)
                );
                return Some(Reason::new(ReasonCode::ProgramFailed, text));
            }
            _ => collector.notes.add(UNKNOWN_STATUS),
        }
        None
    }

    fn untimed_row(&self, row: &CsvRow, reason: Reason) -> Result<Row, String> {
        Ok(Row {
            name: row.cell(self.header.positions.benchmark).into(),
            axes: self.axes(row)?,
            method: self.method(row),
            time_ns: Err(reason),
        })
    }

    fn axes(&self, row: &CsvRow) -> Result<Axes, String> {
        let mut axes = Axes::default();
        for (index, column) in self.header.columns.iter().enumerate() {
            let Column::Axis(name) = column else {
                continue;
            };
            let cell = row.cell(Some(index));
            if !cell.is_empty() {
                axes.insert(name.clone(), self.locale.axis_value(name, cell)?);
            }
        }
        Ok(axes)
    }

    fn method(&self, row: &CsvRow) -> Method {
        match row.cell(self.header.positions.method) {
            "" => self.default_method.clone(),
            name => Method::from(name.to_lowercase().as_str()),
        }
    }

    fn record(&self, row: &CsvRow, collector: &mut Collector) -> Result<Record, String> {
        // The options give the defaults, and the cells replace them. Every header has `time_ns`.
        let benchmark = row.cell(self.header.positions.benchmark).into();
        let mut record = collector.new_record(benchmark, self.method(row), f64::NAN);
        record.axes = self.axes(row)?;
        for (index, column) in self.header.columns.iter().enumerate() {
            if *column == Column::Time && collector.is_for_program() {
                continue;
            }
            match row.cell(Some(index)) {
                "" => self.check_empty_cell(column, collector)?,
                cell => self.read_cell(column, cell, &mut record, collector)?,
            }
        }
        Ok(record)
    }

    fn check_empty_cell(&self, column: &Column, collector: &mut Collector) -> Result<(), String> {
        match column {
            Column::Time if self.options.time.is_some() => collector.notes.add(GIVEN_TIME),
            Column::Time => return Err("the time is empty; fill it in or pass --time".into()),
            Column::Target if self.options.target.is_some() => collector.notes.add(GIVEN_TARGET),
            Column::Target => return Err("the target is empty; fill it in or pass --target".into()),
            _ => {}
        }
        Ok(())
    }

    fn read_cell(
        &self,
        column: &Column,
        cell: &str,
        record: &mut Record,
        collector: &mut Collector,
    ) -> Result<(), String> {
        // A spreadsheet takes a commit such as 1234e56 for a number too.
        let needs_every_digit = matches!(column, Column::TimeNs | Column::Axis(_) | Column::Commit);
        if needs_every_digit && number::looks_rounded(cell) {
            collector.notes.add(ROUNDED);
        }

        match column {
            Column::Time => {
                let order = self.locale.date_order;
                record.time = Some(time::read(cell, order, self.options, &mut collector.notes)?);
            }
            Column::Target => record.target = cell.into(),
            Column::TimeNs => record.time_ns = self.locale.time_ns(cell)?,
            Column::Commit => record.commit = Some(cell.into()),
            Column::Label(name) => {
                record.labels.insert(name.clone(), cell.into());
            }
            Column::Benchmark | Column::Method | Column::Axis(_) | Column::Unnamed => {}
        }
        Ok(())
    }
}

/// Tools write nothing, zero, infinity or NaN for a row that they could not time. Programs also write -1, but in
/// a history a negative time more likely shows a wrong column, and stays an error.
fn means_no_time(time_ns: &str, collector: &Collector) -> bool {
    if time_ns.is_empty() {
        return true;
    }
    match time_ns.replace(',', ".").parse::<f64>() {
        Ok(time) if time < 0.0 => collector.is_for_program(),
        Ok(time) => !limits::is_valid_time(time),
        Err(_) => false,
    }
}
