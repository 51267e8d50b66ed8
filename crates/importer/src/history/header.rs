//! Finds a history CSV's header and separator, and says what each column is.

use std::collections::HashSet;

use csv::StringRecord;

use super::rows::{cell_text, reader};
use crate::collector::{Collector, Note};
use crate::error::quoted;
use crate::limits::{self, MAX_COLUMNS, MAX_LINES_ABOVE_HEADER, MAX_ROW_BYTES};
use crate::{Error, Options};

const SEPARATORS: [u8; 4] = *b",;\t|";
const REQUIRED: [&str; 4] = ["time", "benchmark", "target", "time_ns"];

const ABOVE_HEADER: Note = Note {
    noun: "line",
    remark: "above the header left out",
};
const LOWERED: Note = Note {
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
    /// Where the header's line starts.
    pub offset: usize,
    pub separator: u8,
    pub columns: Vec<Column>,
}

impl Header {
    pub fn find(text: &str, options: &Options, collector: &mut Collector) -> Result<Self, Error> {
        let (offset, separator, cells) = locate(text, options, collector)?;
        let header = Self {
            offset,
            separator,
            columns: cells.iter().map(column).collect(),
        };
        header
            .check(options)
            .map_err(|problem| Error::at(text, offset, problem))?;
        for (cell, column) in cells.iter().zip(&header.columns) {
            match column {
                Column::Axis(name) if !cell_text(cell).ends_with(name.as_str()) => {
                    collector.note(LOWERED)
                }
                Column::Label(name) if name.starts_with("axis") => collector.note(NEARLY_AXIS),
                _ => (),
            }
        }
        Ok(header)
    }

    pub fn position(&self, wanted: &Column) -> Option<usize> {
        self.columns.iter().position(|column| column == wanted)
    }

    pub fn label(&self, name: &str) -> Option<usize> {
        self.position(&Column::Label(name.into()))
    }

    /// Files that were joined end to end repeat their header.
    pub fn is_repeated_by(&self, cells: &StringRecord) -> bool {
        let time_ns = self
            .position(&Column::TimeNs)
            .and_then(|index| cells.get(index));
        time_ns.is_some_and(|cell| cell.trim_start().starts_with(['t', 'T']))
            && cells.iter().map(column).eq(self.columns.iter().cloned())
    }

    fn check(&self, options: &Options) -> Result<(), String> {
        limits::check_count("columns", self.columns.len(), MAX_COLUMNS)?;
        let mut seen = HashSet::new();
        for (index, column) in self.columns.iter().enumerate() {
            if let Column::Axis(name) | Column::Label(name) = column {
                limits::check_key(&format!("the name of column {}", index + 1), name)?;
            }
            if *column != Column::Unnamed && !seen.insert(column) {
                return Err(format!(
                    "column {} has the name of an earlier one; rename or remove it",
                    index + 1
                ));
            }
        }
        let needs = [
            (Column::Benchmark, false, "'benchmark'"),
            (
                Column::TimeNs,
                false,
                "'time_ns', for the time in nanoseconds",
            ),
            (
                Column::Time,
                options.time.is_some(),
                "'time'; add it or pass --time",
            ),
            (
                Column::Target,
                options.target.is_some(),
                "'target'; add it or pass --target",
            ),
        ];
        match needs
            .iter()
            .find(|(column, is_given, _)| !is_given && !seen.contains(column))
        {
            Some((.., name)) => Err(format!("the header has no column {name}")),
            None => Ok(()),
        }
    }
}

/// The header is the first line that names `benchmark` and `time_ns`, or else the closest, for the message's sake.
fn locate(
    text: &str,
    options: &Options,
    collector: &mut Collector,
) -> Result<(usize, u8, StringRecord), Error> {
    let mut separators = SEPARATORS.to_vec();
    let (mut offset, mut closest) = (0, None);
    let lines = text.split_inclusive(['\r', '\n']).map(|line| {
        offset += line.len();
        (offset - line.len(), line)
    });
    for (offset, line) in lines
        .filter(|(_, line)| !line.trim().is_empty())
        .take(MAX_LINES_ABOVE_HEADER + 1)
    {
        if line.len() > MAX_ROW_BYTES {
            break;
        }
        if let [
            b's' | b'S',
            b'e' | b'E',
            b'p' | b'P',
            b'=',
            separator @ ..128,
            ..,
        ] = line.trim_matches('"').as_bytes()
        {
            separators.insert(0, *separator);
            continue;
        }
        for &separator in &separators {
            let Some(Ok(cells)) = reader(line.as_bytes(), separator).into_records().next() else {
                continue;
            };
            let names: Vec<_> = cells.iter().take(MAX_COLUMNS + 1).map(plain_name).collect();
            let has = |name: &str| names.iter().any(|found| found == name);
            if has("benchmark") && has("time_ns") {
                return Ok((offset, separator, cells));
            }
            if closest.is_none() && REQUIRED.iter().filter(|name| has(name)).count() >= 2 {
                closest = Some((offset, separator, cells));
            }
        }
        collector.note(ABOVE_HEADER);
    }
    closest.ok_or_else(|| {
        let is_needed = |name: &&str| match *name {
            "time" => options.time.is_none(),
            "target" => options.target.is_none(),
            _ => true,
        };
        let is_json_further_on = collector.is_for_program() && text.contains("\"benchmarks\"");
        let advice = if is_json_further_on { ". JSON must stand alone, as in an `output` file" } else { "" };
        Error::in_file(format!(
            "this is not nvbench JSON, Google Benchmark JSON or a CSV with the columns {}; it starts with {}{advice}",
            Vec::from_iter(REQUIRED.into_iter().filter(is_needed)).join(", "),
            quoted(text.trim_start().lines().next().unwrap_or_default())
        ))
    })
}

/// "Time (ns)" becomes `time_ns`, and "GPU UUID" `gpu_uuid`.
fn plain_name(cell: &str) -> String {
    let lower = cell_text(cell).to_lowercase();
    let words = lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    match words.collect::<Vec<_>>().join("_") {
        name if REQUIRED.contains(&name.as_str()) => name,
        name if name == "timens" => "time_ns".into(),
        _ => lower.split_whitespace().collect::<Vec<_>>().join("_"),
    }
}

fn column(cell: &str) -> Column {
    match cell_text(cell).split_once('.') {
        Some(("axis", name)) => return Column::Axis(name.trim().into()),
        // Axis names tell case apart, but capitals here mean that the whole header was restyled.
        Some((prefix, name)) if prefix.trim().eq_ignore_ascii_case("axis") => {
            return Column::Axis(name.trim().to_lowercase());
        }
        _ => (),
    }
    match plain_name(cell).as_str() {
        "time" => Column::Time,
        "benchmark" => Column::Benchmark,
        "target" => Column::Target,
        "time_ns" => Column::TimeNs,
        "method" => Column::Method,
        "commit" => Column::Commit,
        "" => Column::Unnamed,
        name => Column::Label(name.into()),
    }
}
