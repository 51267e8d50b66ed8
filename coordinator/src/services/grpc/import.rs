//! Receives and checks the records of an import.

use jiff::Timestamp;
use prost::Message;
use tonic::{Status, Streaming};
use warpfleet_model::UtcTime;
use warpfleet_proto::{MAX_IMPORT_BYTES, v1};
use warpfleet_store::imports::{Date, ImportedPoint, StagedImport};

use crate::error::Error;
use crate::tasks::run_blocking;

const MAX_RECORD_BYTES: usize = 16 << 10;
const MAX_PATH_BYTES: usize = 200;
/// The start of the year 0. An earlier year is written with a sign, and would not sort as text.
const EARLIEST: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// Holds the whole import in memory, so that nothing is stored of one that is faulty or cut short.
pub async fn receive(mut batches: Streaming<v1::ImportRequest>) -> Result<StagedImport, Status> {
    let mut import = StagedImport::default();
    let mut bytes = 0;
    let mut is_whole = false;
    while let Some(batch) = batches.message().await? {
        bytes += batch.encoded_len();
        if bytes > MAX_IMPORT_BYTES {
            let limit = MAX_IMPORT_BYTES >> 20;
            return Err(Status::invalid_argument(format!(
                "one import may have {limit} MiB of records; split it"
            )));
        }
        is_whole = batch.is_last;
        if let Some(file) = &batch.file {
            import.file = Some(listed_name(file));
        }
        import = run_blocking(move || stage(import, batch.records))
            .await
            .map_err(Error::from)??;
    }
    if !is_whole {
        return Err(Status::invalid_argument(
            "the import was cut short, so none of it is stored",
        ));
    }
    Ok(import)
}

/// A long path loses its start, since its end tells files apart.
fn listed_name(path: &str) -> String {
    let start = path.ceil_char_boundary(path.len().saturating_sub(MAX_PATH_BYTES));
    path[start..].replace(char::is_control, " ")
}

fn stage(
    mut import: StagedImport,
    records: Vec<v1::ImportedRecord>,
) -> Result<StagedImport, Status> {
    for record in records {
        let number = import.point_count() + 1;
        imported_point(record)
            .and_then(|point| import.push(point).map_err(|error| error.to_string()))
            .map_err(|fault| Status::invalid_argument(format!("record {number}: {fault}")))?;
    }
    Ok(import)
}

fn imported_point(record: v1::ImportedRecord) -> Result<ImportedPoint, String> {
    if record.encoded_len() > MAX_RECORD_BYTES {
        return Err(format!("it has over {MAX_RECORD_BYTES} bytes"));
    }
    if record.benchmark.is_empty() || record.target.is_empty() || record.method.is_empty() {
        return Err("it needs a benchmark, a target and a method".into());
    }
    if !(record.time_ns.is_finite() && record.time_ns > 0.0) {
        return Err("its time is not a positive number".into());
    }
    let date = match record.at.map(|at| at.parse::<UtcTime>()) {
        Some(Ok(at)) if at.timestamp() >= EARLIEST => Date::At(at),
        None if !record.file_hash.is_empty() => Date::OfFile(record.file_hash),
        _ => return Err("it needs a time of day in RFC 3339, or its file's hash".into()),
    };
    Ok(ImportedPoint {
        project: record.project,
        benchmark: record.benchmark,
        axes_json: record.axes_json,
        target: record.target,
        method: record.method.as_str().into(),
        date,
        time_ns: record.time_ns,
        source: record.source,
        is_disturbed: record.disturbed,
        commit: record.commit,
        labels: record.labels,
    })
}
