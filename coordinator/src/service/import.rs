//! Receives an import, and stores all of it or none.

use prost::Message;
use tonic::{Request, Response, Status, Streaming};
use warpfleet_proto::v1;

use super::{Reply, to_the_end};
use crate::Coordinator;
use crate::store;
use crate::store::imports::{self, ImportedPoint};
use crate::store::series::Identity;

const MAX_IMPORT_BYTES: usize = 512 << 20;
const MAX_RECORD_BYTES: usize = 16 << 10;

impl Coordinator {
    pub(super) async fn receive_import(
        &self,
        request: Request<Streaming<v1::ImportRequest>>,
    ) -> Reply<v1::ImportResponse> {
        let (mut batches, mut points, mut bytes, now) = (request.into_inner(), Vec::new(), 0, store::now());
        let mut is_whole = false;
        while let Some(batch) = batches.message().await? {
            bytes += batch.encoded_len();
            if bytes > MAX_IMPORT_BYTES {
                let limit = MAX_IMPORT_BYTES >> 20;
                return Err(Status::invalid_argument(format!("one import may have {limit} MiB of records; split it")));
            }
            is_whole = batch.is_last;
            for record in batch.records {
                let refusal = |why| Status::invalid_argument(format!("record {}: {why}", points.len() + 1));
                points.push(imported_point(record, &now).map_err(refusal)?);
            }
        }
        if !is_whole {
            return Err(Status::invalid_argument("the import was cut short, so none of it is stored"));
        }
        let (core, count) = (self.0.clone(), points.len() as u64);
        to_the_end(async move {
            let (added, touched) = core.store.write(move |connection| imports::import(connection, points)).await?;
            core.analyse_imports().await?;
            Ok(Response::new(v1::ImportResponse { added, already_known: count - added, series: touched.len() as u64 }))
        })
        .await
    }
}

fn imported_point(record: v1::ImportedRecord, now: &str) -> Result<ImportedPoint, String> {
    if record.encoded_len() > MAX_RECORD_BYTES {
        return Err(format!("it has over {MAX_RECORD_BYTES} bytes"));
    }
    let v1::ImportedRecord {
        project,
        benchmark,
        axes_json,
        target,
        method,
        at,
        time_ns,
        commit,
        labels,
        file_hash,
        source,
        disturbed,
    } = record;
    if [&benchmark, &target, &method].iter().any(|name| name.is_empty()) {
        return Err("it needs a benchmark, a target and a method".into());
    }
    if !(time_ns.is_finite() && time_ns > 0.0) {
        return Err("its time is not a positive number".into());
    }
    let axes = serde_json::from_str(&axes_json).map_err(|_| "its axes are not a JSON object")?;
    let (at, file_hash) = match at.map(|at| at.parse::<jiff::Timestamp>()) {
        // A year with a sign would not sort as text.
        Some(Ok(at)) if at.to_string().starts_with(|first: char| first.is_ascii_digit()) => {
            (store::time_text(at), None)
        }
        None if !file_hash.is_empty() => (now.into(), Some(file_hash)),
        _ => return Err("it needs a time of day in RFC 3339, or its file's hash".into()),
    };
    let identity = Identity { project, benchmark, axes, target, method };
    Ok(ImportedPoint { identity, at, file_hash, time_ns, source, is_disturbed: disturbed, commit, labels })
}
