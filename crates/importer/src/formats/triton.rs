//! Reads the CSV of Triton's `perf_report`, which has a column for each of `x_names` and then one for each line.
//!
//! Its numbers are whatever the user's function returned, which is often a rate. Newer versions end each
//! line's name in the plot's `ylabel`, as in "Torch (ms)". Older ones say neither that nor where the axes end.

use std::collections::HashSet;

use warpfleet_model::Axes;

use crate::collector::Collector;
use crate::error::quoted;
use crate::limits::{self, MAX_COLUMNS};
use crate::note::Note;
use crate::record::{failure_reason, with_prefix};
use crate::table::{NumberStyle, Table, number};
use crate::unit::{Quantity, words};
use crate::{Error, Options, Row, TimeUnit};

const NO_TIME: Note = Note {
    noun: "cell",
    remark: "left out: empty, zero, infinite or NaN",
};
const FEW_DIGITS: Note = Note {
    noun: "time",
    remark: "had fewer than three digits; raise Triton's save_precision",
};
const OWN_UNIT: Note = Note {
    noun: "column",
    remark: "kept the file's own unit, not --unit",
};
const NAMED_AFTER_FILE: Note = Note {
    noun: "column",
    remark: "got the file's name as a prefix; --prefix gives another",
};
const REPEATED: Note = Note {
    noun: "cell",
    remark: "repeated an earlier one; the median of the repeats is kept",
};

const METHOD: &str = "triton";
/// These words say what was measured, and not whose time it is.
const TIME_WORDS: [&str; 14] = [
    "time",
    "runtime",
    "latency",
    "duration",
    "elapsed",
    "execution",
    "kernel",
    "total",
    "mean",
    "average",
    "avg",
    "median",
    "min",
    "max",
];

/// A column with the times of one implementation.
struct Line {
    column: usize,
    benchmark: String,
    unit: TimeUnit,
}

/// A column's name such as "Torch (Time (ms))", taken apart.
#[derive(Clone, Copy)]
struct LabelledName<'a> {
    name: &'a str,
    label: &'a str,
}

impl<'a> LabelledName<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let inner = text.strip_suffix(')')?;
        let mut depth = 0usize;
        for (index, character) in inner.char_indices().rev() {
            match character {
                ')' => depth += 1,
                '(' if depth > 0 => depth -= 1,
                '(' => {
                    return Some(Self {
                        name: inner[..index].strip_suffix(' ')?.trim(),
                        label: &inner[index + 1..],
                    });
                }
                _ => {}
            }
        }
        None
    }

    /// The brackets may also belong to the line's own name, as in "Triton (FP16)".
    fn has_ylabel(&self) -> bool {
        Quantity::of(self.label) != Quantity::Unclear || has_only_time_words(self.label)
    }
}

fn has_only_time_words(text: &str) -> bool {
    words(&text.to_lowercase()).all(|word| TIME_WORDS.contains(&word))
}

pub(super) fn is_header(table: &Table, options: &Options) -> bool {
    axis_columns(table, options).is_some()
}

/// Whether this line is followed by a row that ends in a number, as any table of measurements is.
pub(super) fn may_be_old_header(table: &Table) -> bool {
    let width = table.width();
    if width < 2 || !is_identifier(table.name(0)) {
        return false;
    }
    let mut rows = table.rows();
    matches!(rows.read_next(), Ok(Some(row)) if number::is_number(row.cell(Some(width - 1))))
}

/// Returns `None` unless the header is Triton's, or has the columns of `--axes`.
fn axis_columns(table: &Table, options: &Options) -> Option<Vec<usize>> {
    let width = table.width();
    if !options.axes.is_empty() {
        let columns: Option<Vec<usize>> = options
            .axes
            .iter()
            .map(|axis| table.names().position(|name| name == axis))
            .collect();
        return columns.filter(|columns| columns.len() < width);
    }

    let last = LabelledName::parse(table.name(width.checked_sub(1)?))?;
    let axis_count = table.names().take_while(|name| is_identifier(name)).count();
    let mut names_a_line = false;
    for column in axis_count..width {
        let line =
            LabelledName::parse(table.name(column)).filter(|line| line.label == last.label)?;
        // Any table may end in a column such as "Time (ms)".
        names_a_line |= !has_only_time_words(line.name);
    }
    (axis_count > 0 && names_a_line && last.has_ylabel()).then(|| (0..axis_count).collect())
}

/// Triton passes each axis to the user's function as a keyword argument.
fn is_identifier(name: &str) -> bool {
    !name.is_empty()
        && name
            .chars()
            .all(|character| character.is_alphanumeric() || character == '_')
}

pub(super) fn read(
    table: &Table,
    options: &Options,
    collector: &mut Collector,
) -> Result<(), Error> {
    let axis_columns = axis_columns(table, options).unwrap_or_default();
    let lines = read_lines(table, &axis_columns, options, collector)
        .map_err(|problem| table.error(problem))?;
    let time_columns: Vec<usize> = lines.iter().map(|line| line.column).collect();
    let style = table.number_style(&time_columns, options)?;

    let mut seen_axes = HashSet::new();
    table.for_each_row(|row| {
        row.check_width()?;
        let mut axes = Axes::default();
        for &column in &axis_columns {
            let name = table.name(column);
            let cell = row.cell(Some(column));
            if !cell.is_empty() {
                axes.insert(name.into(), style.axis_value(name, cell)?);
            }
        }
        // Triton 2 writes only the first of `x_names`, so its rows can look like repeats without being any.
        if !options.axes.is_empty() && !seen_axes.insert(axes.key()) {
            return Err(
                "an earlier row has the same axes; add the column that tells them apart to --axes"
                    .into(),
            );
        }

        for line in &lines {
            line.add(row.cell(Some(line.column)), axes.clone(), &style, collector)?;
        }
        Ok(())
    })
}

fn read_lines(
    table: &Table,
    axis_columns: &[usize],
    options: &Options,
    collector: &mut Collector,
) -> Result<Vec<Line>, String> {
    limits::check_count("columns", table.width(), MAX_COLUMNS)?;
    // Triton names the file after the plot, and most plots have a line called "Triton".
    let plot_name = options
        .file_stem
        .as_deref()
        .filter(|_| options.prefix.is_none());

    let mut names = HashSet::new();
    let mut lines = Vec::new();
    for column in 0..table.width() {
        let heading = table.name(column);
        if heading.is_empty() {
            continue;
        }
        let labelled = LabelledName::parse(heading).filter(LabelledName::has_ylabel);
        let name = labelled.map_or(heading, |labelled| labelled.name);
        if !names.insert(name) {
            return Err(format!("two columns are called {}", quoted(name)));
        }
        if axis_columns.contains(&column) {
            continue;
        }

        let label = labelled.map_or("", |labelled| labelled.label);
        let unit = read_unit(label, options, collector)
            .map_err(|problem| format!("the column {} {problem}", quoted(heading)))?;
        if plot_name.is_some() {
            collector.notes.add(NAMED_AFTER_FILE);
        }
        lines.push(Line {
            column,
            benchmark: with_prefix(plot_name.unwrap_or_default(), name),
            unit,
        });
    }
    Ok(lines)
}

fn read_unit(
    label: &str,
    options: &Options,
    collector: &mut Collector,
) -> Result<TimeUnit, &'static str> {
    match Quantity::of(label) {
        Quantity::Time(unit) => {
            if options.unit.is_some_and(|given| given != unit) {
                collector.notes.add(OWN_UNIT);
            }
            Ok(unit)
        }
        Quantity::Other => {
            Err("holds no times; have the benchmark return the milliseconds of do_bench, with ylabel=\"ms\"")
        }
        Quantity::Unclear if collector.is_for_program() => Err("has no unit of time; give one as ylabel, such as \"ms\""),
        Quantity::Unclear => options.unit.ok_or(
            "has no unit, and may hold a rate such as GB/s; if it holds times, pass their --unit, such as ms",
        ),
    }
}

impl Line {
    fn add(
        &self,
        cell: &str,
        axes: Axes,
        style: &NumberStyle,
        collector: &mut Collector,
    ) -> Result<(), String> {
        let Some(time_ns) = self.unit.to_nanoseconds(style.time(cell)?) else {
            return collector.leave_out(NO_TIME, || {
                Ok(Row {
                    name: self.benchmark.clone(),
                    axes,
                    method: METHOD.into(),
                    time_ns: Err(failure_reason(None)),
                })
            });
        };
        if number::significant_digits(cell) < 3 {
            collector.notes.add(FEW_DIGITS);
        }

        let mut record = collector.new_record(self.benchmark.clone(), METHOD.into(), time_ns);
        record.axes = axes;
        collector.push_repeat(record, REPEATED)
    }
}
