//! Finds a history CSV's header and separator, and says what each column holds.

use std::collections::HashSet;

use csv::StringRecord;

use super::cell::{cell_text, csv_reader};
use crate::collector::Collector;
use crate::error::quoted;
use crate::limits::{self, MAX_COLUMNS, MAX_LINES_ABOVE_HEADER, MAX_ROW_BYTES};
use crate::note::{Note, Notes};
use crate::{Error, Options};

const SEPARATORS: [u8; 4] = *b",;\t|";
const REQUIRED_COLUMNS: [&str; 4] = ["time", "benchmark", "target", "time_ns"];

const ABOVE_HEADER: Note = Note {
    noun: "line",
    remark: "above the header left out",
};
const LOWERED_AXIS: Note = Note {
    noun: "axis name",
    remark: "put in lower case, since 'axis.' was not",
};
const NEARLY_AXIS: Note = Note {
    noun: "column",
    remark: "starting with 'axis' read as a label; an axis is axis.NAME",
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Column {
    Time,
    Benchmark,
    Target,
    TimeNs,
    Method,
    Commit,
    Axis(String),
    Label(String),
    Unnamed,
}

pub(super) struct Header {
    /// The byte at which the header's line starts in the file.
    pub offset: usize,
    pub separator: u8,
    pub columns: Vec<Column>,
    pub positions: Positions,
}

/// The indices of the columns that are looked up by name, where the file has them.
#[derive(Default)]
pub(super) struct Positions {
    pub time: Option<usize>,
    pub benchmark: Option<usize>,
    pub time_ns: Option<usize>,
    pub method: Option<usize>,
    pub status: Option<usize>,
    pub reason: Option<usize>,
    pub run: Option<usize>,
}

/// A line that may be the header, split at one of the separators.
struct HeaderLine {
    offset: usize,
    separator: u8,
    cells: StringRecord,
}

impl Header {
    pub fn find(text: &str, options: &Options, collector: &mut Collector) -> Result<Self, Error> {
        let Some(line) = find_line(text, &mut collector.notes) else {
            return Err(unknown_format(text, options, collector));
        };
        let columns: Vec<Column> = line.cells.iter().map(Column::parse).collect();
        check_columns(&columns, options)
            .map_err(|problem| Error::at(text, line.offset, problem))?;

        for (cell, column) in line.cells.iter().zip(&columns) {
            match column {
                Column::Axis(name) if !cell_text(cell).ends_with(name) => {
                    collector.notes.add(LOWERED_AXIS)
                }
                Column::Label(name) if name.starts_with("axis") => collector.notes.add(NEARLY_AXIS),
                _ => {}
            }
        }
        Ok(Self {
            offset: line.offset,
            separator: line.separator,
            positions: Positions::of(&columns),
            columns,
        })
    }

    /// Files that were joined end to end repeat their header.
    pub fn is_repeated_by(&self, cells: &StringRecord) -> bool {
        // This cheap test rules out every ordinary row, whose `time_ns` is a number.
        let time_ns = self.positions.time_ns.and_then(|index| cells.get(index));
        if !time_ns.is_some_and(|cell| cell.trim_start().starts_with(['t', 'T'])) {
            return false;
        }
        cells
            .iter()
            .map(Column::parse)
            .eq(self.columns.iter().cloned())
    }
}

impl Positions {
    fn of(columns: &[Column]) -> Self {
        let mut positions = Self::default();
        for (index, column) in columns.iter().enumerate() {
            match column {
                Column::Time => positions.time = Some(index),
                Column::Benchmark => positions.benchmark = Some(index),
                Column::TimeNs => positions.time_ns = Some(index),
                Column::Method => positions.method = Some(index),
                Column::Label(name) if name == "status" => positions.status = Some(index),
                Column::Label(name) if name == "reason" => positions.reason = Some(index),
                Column::Label(name) if name == "run" => positions.run = Some(index),
                _ => {}
            }
        }
        positions
    }
}

impl Column {
    fn parse(cell: &str) -> Self {
        if let Some((prefix, name)) = cell_text(cell).split_once('.') {
            if prefix == "axis" {
                return Self::Axis(name.trim().into());
            }
            // Axis names are case-sensitive. But a prefix such as `Axis.` suggests that a tool has
            // capitalised the whole header, so the name is put in lower case.
            if prefix.trim().eq_ignore_ascii_case("axis") {
                return Self::Axis(name.trim().to_lowercase());
            }
        }
        match normalized_name(cell).as_str() {
            "time" => Self::Time,
            "benchmark" => Self::Benchmark,
            "target" => Self::Target,
            "time_ns" => Self::TimeNs,
            "method" => Self::Method,
            "commit" => Self::Commit,
            "" => Self::Unnamed,
            name => Self::Label(name.into()),
        }
    }
}

/// Turns "Time (ns)" into `time_ns`, and "GPU UUID" into `gpu_uuid`. Only a label keeps its punctuation.
fn normalized_name(cell: &str) -> String {
    let lower = cell_text(cell).to_lowercase();
    let words: Vec<&str> = lower
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();

    let name = words.join("_");
    if REQUIRED_COLUMNS.contains(&name.as_str()) {
        name
    } else if name == "timens" {
        "time_ns".into()
    } else {
        lower.split_whitespace().collect::<Vec<_>>().join("_")
    }
}

fn check_columns(columns: &[Column], options: &Options) -> Result<(), String> {
    limits::check_count("columns", columns.len(), MAX_COLUMNS)?;

    let mut seen = HashSet::new();
    for (index, column) in columns.iter().enumerate() {
        let number = index + 1;
        if let Column::Axis(name) | Column::Label(name) = column {
            limits::check_key(&format!("the name of column {number}"), name)?;
        }
        if *column != Column::Unnamed && !seen.insert(column) {
            return Err(format!(
                "column {number} has the name of an earlier one; rename or remove it"
            ));
        }
    }

    let missing = if !seen.contains(&Column::Benchmark) {
        "'benchmark'"
    } else if !seen.contains(&Column::TimeNs) {
        "'time_ns', for the time in nanoseconds"
    } else if !seen.contains(&Column::Time) && options.time.is_none() {
        "'time'; add it or pass --time"
    } else if !seen.contains(&Column::Target) && options.target.is_none() {
        "'target'; add it or pass --target"
    } else {
        return Ok(());
    };
    Err(format!("the header has no column {missing}"))
}

/// Finds the first line that names `benchmark` and `time_ns`. If there is none, it returns the first
/// line with any two required columns, so that the message can say which one is missing.
fn find_line(text: &str, notes: &mut Notes) -> Option<HeaderLine> {
    let mut separators = SEPARATORS.to_vec();
    let mut near_miss = None;
    let mut lines_above = 0;
    let mut next_offset = 0;
    for line in text.split_inclusive(['\r', '\n']) {
        let offset = next_offset;
        next_offset += line.len();
        if line.trim().is_empty() {
            continue;
        }
        if lines_above > MAX_LINES_ABOVE_HEADER || line.len() > MAX_ROW_BYTES {
            break;
        }
        lines_above += 1;

        if let Some(separator) = declared_separator(line) {
            separators.insert(0, separator);
            continue;
        }
        for &separator in &separators {
            let Some(Ok(cells)) = csv_reader(line.as_bytes(), separator).into_records().next()
            else {
                continue;
            };
            let required = required_columns_in(&cells);
            let candidate = HeaderLine {
                offset,
                separator,
                cells,
            };
            if required.contains("benchmark") && required.contains("time_ns") {
                return Some(candidate);
            }
            if near_miss.is_none() && required.len() >= 2 {
                near_miss = Some(candidate);
            }
        }
        notes.add(ABOVE_HEADER);
    }
    near_miss
}

/// Reads a line such as `sep=;`, by which Excel is told the separator.
fn declared_separator(line: &str) -> Option<u8> {
    let (key, rest) = line.trim_matches('"').split_once('=')?;
    let separator = rest.bytes().next()?;
    (key.eq_ignore_ascii_case("sep") && separator.is_ascii()).then_some(separator)
}

fn required_columns_in(cells: &StringRecord) -> HashSet<String> {
    cells
        .iter()
        .take(MAX_COLUMNS + 1)
        .map(normalized_name)
        .filter(|name| REQUIRED_COLUMNS.contains(&name.as_str()))
        .collect()
}

fn unknown_format(text: &str, options: &Options, collector: &Collector) -> Error {
    let mut needed = REQUIRED_COLUMNS.to_vec();
    if options.time.is_some() {
        needed.retain(|&name| name != "time");
    }
    if options.target.is_some() {
        needed.retain(|&name| name != "target");
    }

    let first_line = text.trim_start().lines().next().unwrap_or_default();
    let mut message = format!(
        "this is not nvbench JSON, Google Benchmark JSON or a CSV with the columns {}; it starts with {}",
        needed.join(", "),
        quoted(first_line)
    );
    if collector.is_for_program() && text.contains("\"benchmarks\"") {
        message += ". JSON must stand alone, as in an `output` file";
    }
    Error::in_file(message)
}
