//! What a program has left behind: its rows, and its log.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use prost::Message;
use warpfleet_importer::{Row, read_output};
use warpfleet_model::{MAX_ROWS, Measurement, Reason, ReasonCode};
use warpfleet_proto::{MAX_ROWS_BYTES, v1};

use super::Stopped;
use super::cache::Entry;

pub const MAX_OUTPUT_BYTES: u64 = 64 << 20;
/// Files beside the sandbox's folders: standard output if the results are there, and all else that it prints.
pub const STREAMS: [&str; 2] = ["results", "log"];
const LOG_BYTES: u64 = 4000;
const LOG_LINES: usize = 30;
/// For what the agent adds.
const SPARE_BYTES: usize = 2048;

fn tail(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(
        file.metadata()?.len().saturating_sub(LOG_BYTES),
    ))?;
    file.take(LOG_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Without colours and other control characters.
pub fn end_of_log(scratch: &Entry) -> String {
    let text = Vec::from_iter(
        STREAMS
            .into_iter()
            .flat_map(|name| tail(&scratch.folder.join(name))),
    )
    .join("\n");
    let text = anstream::adapter::strip_str(&text).to_string();
    let lines = Vec::from_iter(
        text.split(['\n', '\r'])
            .map(str::trim_end)
            .filter(|line| !line.is_empty()),
    );
    lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
}

/// The program chose what is there, and this process can read more than it could.
fn written_file(scratch: &Entry, output: &str) -> Result<PathBuf, String> {
    let path = scratch
        .tree()
        .join(output)
        .canonicalize()
        .ok()
        .filter(|path| path.starts_with(scratch.tree()) && path.is_file());
    path.ok_or_else(|| format!("the program wrote no plain file {output}"))
}

fn read(scratch: &Entry, output: Option<&str>) -> Result<Vec<Row>, String> {
    let path = output.map_or_else(
        || Ok(scratch.folder.join(STREAMS[0])),
        |output| written_file(scratch, output),
    )?;
    let (name, mut bytes) = (output.unwrap_or("what the program printed"), Vec::new());
    let unreadable = |why: &dyn std::fmt::Display| format!("cannot read {name}: {why}");
    File::open(path)
        .and_then(|file| file.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error))?;
    match bytes.len() as u64 {
        0 if output.is_none() => {
            Err("the program printed nothing; if it writes a file, name that as `output`".into())
        }
        ..=MAX_OUTPUT_BYTES => read_output(&bytes).map_err(|error| unreadable(&error)),
        _ => Err(unreadable(&format!(
            "it has over {}",
            ByteSize(MAX_OUTPUT_BYTES)
        ))),
    }
}

/// None of the program's processes may be left.
pub fn rows(
    scratch: &Entry,
    output: Option<&str>,
    environment: BTreeMap<String, String>,
) -> Result<v1::Rows, Stopped> {
    let bad = |text| {
        Stopped::Failed(
            Reason::new(ReasonCode::BadOutput, text),
            end_of_log(scratch),
        )
    };
    let row = |Row {
                   name,
                   axes,
                   method,
                   time_ns,
               }| v1::rows::Row {
        name,
        axes_json: serde_json::Value::from(axes).to_string(),
        method,
        outcome: Some(
            time_ns
                .map(|time_ns| Measurement {
                    time_ns,
                    ..Measurement::default()
                })
                .into(),
        ),
    };
    let rows = v1::Rows {
        rows: read(scratch, output)
            .map_err(bad)?
            .into_iter()
            .map(row)
            .collect(),
        environment,
    };
    match rows.rows.len() > MAX_ROWS || rows.encoded_len() + SPARE_BYTES > MAX_ROWS_BYTES {
        true => Err(bad(format!(
            "a cell may have {MAX_ROWS} rows in {}; split it with an axis",
            ByteSize(MAX_ROWS_BYTES as u64)
        ))),
        false => Ok(rows),
    }
}
