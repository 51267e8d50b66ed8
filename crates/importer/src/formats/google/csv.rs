//! Reads Google Benchmark's CSV, and the context that `--benchmark_out` writes above it.

use super::{Context, RunRow, add_rows};
use crate::collector::Collector;
use crate::error::quoted;
use crate::record::EXECUTABLE_LABEL;
use crate::table::{CsvRow, NumberStyle, Table};
use crate::{Error, Options, limits, time};

/// The context always has a line that starts with this, and describes the CPUs.
const CPU_LINE: &str = "Run on (";
const EXECUTABLE_LINE: &str = "Running ";

/// Counters follow these columns and may repeat their names, so each is the first of its name.
struct Columns {
    name: Option<usize>,
    iterations: Option<usize>,
    real_time: Option<usize>,
    time_unit: Option<usize>,
    label: Option<usize>,
    error_occurred: Option<usize>,
    error_message: Option<usize>,
}

pub(crate) fn is_header(table: &Table) -> bool {
    table.has_columns(&["name", "iterations", "real_time", "time_unit"])
}

pub(crate) fn read(
    table: &Table,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let context = read_context(table, options, collector)?;
    let columns = Columns {
        name: table.column("name"),
        iterations: table.column("iterations"),
        real_time: table.column("real_time"),
        time_unit: table.column("time_unit"),
        label: table.column("label"),
        error_occurred: table.column("error_occurred"),
        error_message: table.column("error_message"),
    };
    let style = table.number_style(columns.real_time.as_slice(), options)?;

    let mut rows = Vec::new();
    let mut offsets = Vec::new();
    table.for_each_row(|row| {
        rows.push(columns.read_row(row, &style)?);
        offsets.push(row.offset);
        limits::check_count("rows", rows.len(), limits::MAX_RECORDS)
    })?;
    add_rows(&rows, &context, options, collector).map_err(|fault| {
        let name = quoted(&rows[fault.row].name);
        Error::at(
            table.text,
            offsets[fault.row],
            format!("benchmark {name}: {}", fault.problem),
        )
    })
}

impl Columns {
    fn read_row(&self, row: &CsvRow, style: &NumberStyle) -> Result<RunRow, String> {
        // A skipped row has no cells for the counters.
        let last_own_column = self.time_unit.max(self.error_message).unwrap_or_default();
        if row.width() <= last_own_column {
            return Err("this row lacks some of the header's columns".into());
        }

        let mut run_row = RunRow {
            name: row.cell(self.name).into(),
            label: Some(row.cell(self.label).into()),
            time_unit: Some(row.cell(self.time_unit).into()),
            ..RunRow::default()
        };
        let message = Some(row.cell(self.error_message).to_owned());
        let error_occurred = row.cell(self.error_occurred);
        let iterations = row.cell(self.iterations);
        if error_occurred.eq_ignore_ascii_case("true") {
            run_row.error_occurred = Some(true);
            run_row.error_message = message;
        } else if error_occurred.eq_ignore_ascii_case("false") && iterations.is_empty() {
            run_row.skipped = Some(true);
            run_row.skip_message = message;
        } else if !iterations.is_empty() {
            // BigO and RMS rows have no iterations, and their `real_time` is no time.
            run_row.iterations = style.time(iterations).ok().map(|count| count as u64);
            run_row.real_time = Some(style.time(row.cell(self.real_time))?);
        }
        Ok(run_row)
    }
}

/// The context has the date, the program, the CPUs and then each `--benchmark_context` as `KEY: VALUE`.
fn read_context(
    table: &Table,
    options: &Options,
    collector: &mut Collector,
) -> Result<Context, Error> {
    let mut context = Context::new(options);
    let above = &table.text[..table.offset];
    let Some(cpu_line) = above.rfind(CPU_LINE) else {
        return Ok(context);
    };

    let mut earlier_lines = lines(&above[..cpu_line], table).rev().peekable();
    if let Some(line) = earlier_lines.next_if(|line| line.starts_with(EXECUTABLE_LINE)) {
        context.set(EXECUTABLE_LABEL, &line[EXECUTABLE_LINE.len()..]);
    }
    if let Some(date) = earlier_lines.next()
        && date.starts_with(|character: char| character.is_ascii_digit())
        && !collector.is_for_program()
    {
        let parsed = time::read(date, options.date_order, options, &mut collector.notes);
        context.time = Some(parsed.map_err(Error::in_file)?);
    }

    for line in lines(&above[cpu_line..], table) {
        if let Some((key, value)) = line.split_once(": ")
            && !key.contains(' ')
        {
            context.set(key, value);
        }
    }
    Ok(context)
}

/// A spreadsheet pads each line with separators, and may quote it.
fn lines<'a>(text: &'a str, table: &Table) -> impl DoubleEndedIterator<Item = &'a str> {
    let padding = [char::from(table.separator), '"', ' '];
    text.split(['\r', '\n'])
        .map(move |line| line.trim_matches(padding))
        .filter(|line| !line.is_empty())
}
