//! Recognises a history CSV's header, and says what each column holds.

use std::collections::HashSet;

use crate::collector::Collector;
use crate::limits::{self, MAX_COLUMNS};
use crate::note::Note;
use crate::table::{CsvRow, Table};
use crate::{Error, Options};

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

pub(super) struct Header<'a> {
    pub table: &'a Table<'a>,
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

pub(crate) fn is_header(table: &Table) -> bool {
    let required = required_columns_in(table);
    required.contains("benchmark") && required.contains("time_ns")
}

/// A line with any two required columns is meant as the header, so a message can say which one is missing.
pub(crate) fn is_nearly_header(table: &Table) -> bool {
    required_columns_in(table).len() >= 2
}

impl<'a> Header<'a> {
    pub fn parse(
        table: &'a Table<'a>,
        options: &Options,
        collector: &mut Collector,
    ) -> Result<Self, Error> {
        let columns: Vec<Column> = table.names().map(Column::parse).collect();
        check_columns(&columns, options).map_err(|problem| table.error(problem))?;

        for _ in 0..table.lines_above {
            collector.notes.add(ABOVE_HEADER);
        }
        for (cell, column) in table.names().zip(&columns) {
            match column {
                Column::Axis(name) if !cell.ends_with(name) => collector.notes.add(LOWERED_AXIS),
                Column::Label(name) if name.starts_with("axis") => collector.notes.add(NEARLY_AXIS),
                _ => {}
            }
        }
        Ok(Self {
            table,
            positions: Positions::of(&columns),
            columns,
        })
    }

    /// Files that were joined end to end repeat their header, perhaps in another spelling.
    pub fn is_repeated_by(&self, row: &CsvRow) -> bool {
        // This cheap test rules out every ordinary row, whose `time_ns` is a number.
        if !row.cell(self.positions.time_ns).starts_with(['t', 'T']) {
            return false;
        }
        row.cells()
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
        if let Some((prefix, name)) = cell.split_once('.') {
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
    let lower = cell.to_lowercase();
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

fn required_columns_in(table: &Table) -> HashSet<String> {
    table
        .names()
        .take(MAX_COLUMNS + 1)
        .map(normalized_name)
        .filter(|name| REQUIRED_COLUMNS.contains(&name.as_str()))
        .collect()
}
