//! Reads what a program has left behind: its rows, and the end of its log.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use prost::Message;
use warpfleet_importer::{Row, read_output};
use warpfleet_model::{
    Environment, MAX_ROWS, Measurement, ProgramOutput, ProgramRow, Reason, ReasonCode,
};
use warpfleet_proto::{MAX_ROWS_BYTES, v1};

use super::cache::Entry;

pub const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_LOG_BYTES: u64 = 4000;
const MAX_LOG_LINES: usize = 30;
/// Room in the message for what the agent adds to the rows later.
const SPARE_BYTES: usize = 2048;

/// Gives the last lines that the program has printed, without colours and other control characters.
pub fn end_of_log(scratch: &Entry) -> String {
    let tails: Vec<_> = [scratch.results_file(), scratch.log_file()]
        .iter()
        .filter_map(|path| tail(path).ok())
        .collect();
    let text = anstream::adapter::strip_str(&tails.join("\n")).to_string();
    let lines: Vec<_> = text
        .split(['\n', '\r'])
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .collect();
    let first_kept = lines.len().saturating_sub(MAX_LOG_LINES);
    lines[first_kept..].join("\n")
}

fn tail(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(MAX_LOG_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(MAX_LOG_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Reads the rows from `output_file`, or else from what the program has printed.
///
/// None of the program's processes may be left, since they could swap a file after it was checked.
pub fn collect(
    scratch: &Entry,
    output_file: Option<&str>,
    environment: Environment,
) -> Result<ProgramOutput, Reason> {
    read_rows(scratch, output_file)
        .and_then(|rows| within_limits(rows, environment))
        .map_err(|text| Reason {
            code: ReasonCode::BadOutput,
            text,
            log: end_of_log(scratch),
        })
}

fn read_rows(scratch: &Entry, output_file: Option<&str>) -> Result<Vec<Row>, String> {
    let path = match output_file {
        Some(name) => written_file(scratch, name)?,
        None => scratch.results_file(),
    };
    let name = output_file.unwrap_or("what the program printed");
    let bytes = read_within_limit(&path).map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.is_empty() && output_file.is_none() {
        return Err(
            "the program printed nothing; if it writes a file, name that as `output`".into(),
        );
    }
    read_output(&bytes).map_err(|error| format!("cannot read {name}: {error}"))
}

/// Refuses a link that leads out of the working folder. The program chose what is there, and this
/// process can read more than the program could.
fn written_file(scratch: &Entry, name: &str) -> Result<PathBuf, String> {
    match scratch.tree().join(name).canonicalize() {
        Ok(path) if path.starts_with(scratch.tree()) && path.is_file() => Ok(path),
        _ => Err(format!("the program wrote no plain file {name}")),
    }
}

fn read_within_limit(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_OUTPUT_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!(
            "it has over {}",
            ByteSize(MAX_OUTPUT_BYTES)
        )));
    }
    Ok(bytes)
}

/// Refuses rows that the coordinator would not take, while the user can still be told why.
fn within_limits(rows: Vec<Row>, environment: Environment) -> Result<ProgramOutput, String> {
    if rows.len() <= MAX_ROWS {
        let output = ProgramOutput {
            rows: rows.into_iter().map(program_row).collect(),
            environment,
        };
        let message_bytes = v1::Rows::from(output.clone()).encoded_len();
        if message_bytes + SPARE_BYTES <= MAX_ROWS_BYTES {
            return Ok(output);
        }
    }
    Err(format!(
        "a cell may have {MAX_ROWS} rows in {}; split it with an axis",
        ByteSize(MAX_ROWS_BYTES as u64)
    ))
}

fn program_row(row: Row) -> ProgramRow {
    ProgramRow {
        name: row.name,
        axes: row.axes,
        method: row.method,
        outcome: row.time_ns.map(|time_ns| Measurement {
            time_ns,
            ..Measurement::default()
        }),
    }
}
