//! Receives and checks the records of an import.

use jiff::Timestamp;
use prost::Message;
use tonic::{Request, Response, Status, Streaming};
use warpfleet_proto::{MAX_IMPORT_BYTES, v1};

use super::{Reply, to_the_end};
use crate::Coordinator;
use crate::coordinator::compute;
use crate::store::imports::{Date, ImportedPoint, StagedImport};

const MAX_RECORD_BYTES: usize = 16 << 10;
/// The start of the year 0. A year with a sign would not sort as text.
const EARLIEST: Timestamp = Timestamp::constant(-62_167_219_200, 0);

impl Coordinator {
    pub(super) async fn receive_import(
        &self,
        request: Request<Streaming<v1::ImportRequest>>,
    ) -> Reply<v1::ImportResponse> {
        let mut batches = request.into_inner();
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
            import = compute(move || stage(import, batch.records)).await??;
        }
        if !is_whole {
            return Err(Status::invalid_argument(
                "the import was cut short, so none of it is stored",
            ));
        }
        let core = self.0.clone();
        to_the_end(async move { Ok(Response::new(core.import(import).await?)) }).await
    }
}

fn stage(
    mut import: StagedImport,
    records: Vec<v1::ImportedRecord>,
) -> Result<StagedImport, Status> {
    for record in records {
        let number = import.point_count() + 1;
        let refusal = |why: String| Status::invalid_argument(format!("record {number}: {why}"));
        let point = imported_point(record).map_err(refusal)?;
        import
            .push(point)
            .map_err(|error| refusal(error.to_string()))?;
    }
    Ok(import)
}

fn imported_point(record: v1::ImportedRecord) -> Result<ImportedPoint, String> {
    if record.encoded_len() > MAX_RECORD_BYTES {
        return Err(format!("it has over {MAX_RECORD_BYTES} bytes"));
    }
    if [&record.benchmark, &record.target, &record.method]
        .iter()
        .any(|name| name.is_empty())
    {
        return Err("it needs a benchmark, a target and a method".into());
    }
    if !(record.time_ns.is_finite() && record.time_ns > 0.0) {
        return Err("its time is not a positive number".into());
    }
    let date = match record.at.map(|at| at.parse()) {
        Some(Ok(at)) if at >= EARLIEST => Date::At(at),
        None if !record.file_hash.is_empty() => Date::OfFile(record.file_hash),
        _ => return Err("it needs a time of day in RFC 3339, or its file's hash".into()),
    };
    Ok(ImportedPoint {
        project: record.project,
        benchmark: record.benchmark,
        axes_json: record.axes_json,
        target: record.target,
        method: record.method,
        date,
        time_ns: record.time_ns,
        source: record.source,
        is_disturbed: record.disturbed,
        commit: record.commit,
        labels: record.labels,
    })
}
