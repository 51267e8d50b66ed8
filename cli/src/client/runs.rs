//! The calls that start, follow, list and cancel runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use tonic::Code;
use warpfleet_model::{Blobs, RepeatedCell, Run, RunDetails, RunId, Submission};
use warpfleet_proto::{CHUNK_BYTES, blob_id, convert_all, v1};

use super::{Client, convert_field, with_retries};
use crate::failure::Failure;

/// While the run goes on, the coordinator waits up to this long before it answers a poll.
const POLL_WAIT_MS: u32 = 200;

pub struct Submitted {
    pub run: Run,
    /// Whether an earlier submission had the same key. If so, `run` is that submission's run, and no new
    /// one was started.
    pub is_repeated: bool,
}

pub enum PollError {
    NoSuchRun(Failure),
    /// Asking again would not help.
    Fatal(Failure),
    /// The coordinator did not answer this time, for the given reason.
    NoAnswer(String),
}

impl Client {
    /// Sends those of the blobs that the coordinator lacks.
    pub async fn upload(&self, blobs: &Blobs) -> Result<(), Failure> {
        let request = v1::FindMissingBlobsRequest {
            ids: blobs.ids().map(|id| id.0.into()).collect(),
        };
        let response = with_retries(async || {
            self.fleet_service()
                .find_missing_blobs(request.clone())
                .await
        })
        .await?;
        let mut missing = BTreeSet::new();
        for id in &response.ids {
            missing.insert(blob_id(id)?);
        }

        for id in missing {
            let bytes = blobs
                .get(id)
                .map_err(|reason| Failure::Failed(reason.text))?;
            with_retries(async || {
                let chunks = tokio_stream::iter(chunks_of(bytes.clone()));
                self.fleet_service().put_blob(chunks).await
            })
            .await?;
        }
        Ok(())
    }

    /// The key makes it safe to send the submission again when the answer is lost.
    pub async fn submit(&self, submission: Submission, key: String) -> Result<Submitted, Failure> {
        let request = v1::SubmitRequest {
            submission: Some(submission.into()),
            key: Some(key),
        };
        let response =
            with_retries(async || self.fleet_service().submit(request.clone()).await).await?;
        Ok(Submitted {
            run: convert_field(response.run, "run")?,
            is_repeated: response.repeated,
        })
    }

    /// Starts a run that measures cells of earlier runs again, in the given order.
    pub async fn repeat(&self, name: String, cells: Vec<RepeatedCell>) -> Result<Run, Failure> {
        let request = v1::RepeatRequest {
            name,
            cells: cells.into_iter().map(Into::into).collect(),
        };
        let response = self.fleet_service().repeat(request).await?;
        convert_field(response.into_inner().run, "run")
    }

    /// Without an id, this gives the newest run.
    pub async fn run_details(&self, run: Option<RunId>) -> Result<RunDetails, Failure> {
        let request = v1::GetRunRequest {
            run: run.map(|id| id.0),
            wait_ms: 0,
        };
        let response = self.fleet_service().get_run(request).await?;
        Ok(response.into_inner().try_into()?)
    }

    /// Waits a moment for the run to end, and returns its details either way.
    pub async fn poll_run(&self, run: RunId) -> Result<RunDetails, PollError> {
        let request = v1::GetRunRequest {
            run: Some(run.0),
            wait_ms: POLL_WAIT_MS,
        };
        match self.fleet_service().get_run(request).await {
            Ok(response) => RunDetails::try_from(response.into_inner())
                .map_err(|malformed| PollError::Fatal(malformed.into())),
            Err(status) => Err(match status.code() {
                Code::NotFound => PollError::NoSuchRun(status.into()),
                Code::Unimplemented | Code::Unauthenticated | Code::PermissionDenied => {
                    PollError::Fatal(status.into())
                }
                _ => PollError::NoAnswer(status.message().into()),
            }),
        }
    }

    /// Returns up to `limit` runs, newest first.
    pub async fn runs(&self, limit: usize) -> Result<Vec<Run>, Failure> {
        let mut runs: Vec<Run> = Vec::new();
        while runs.len() < limit {
            let request = v1::ListRunsRequest {
                before: runs.last().map(|run| run.id.0),
                most: (limit - runs.len()).try_into().unwrap_or(u32::MAX),
            };
            let page = self.fleet_service().list_runs(request).await?.into_inner();
            if page.runs.is_empty() {
                break;
            }
            runs.append(&mut convert_all(page.runs)?);
        }
        Ok(runs)
    }

    /// A run that has already ended stays as it is.
    pub async fn cancel_run(&self, run: RunId) -> Result<Run, Failure> {
        let request = v1::CancelRunRequest { run: run.0 };
        let response = self.fleet_service().cancel_run(request).await?;
        convert_field(response.into_inner().run, "run")
    }
}

fn chunks_of(bytes: Arc<[u8]>) -> impl Iterator<Item = v1::PutBlobRequest> {
    (0..bytes.len()).step_by(CHUNK_BYTES).map(move |start| {
        let end = bytes.len().min(start + CHUNK_BYTES);
        v1::PutBlobRequest {
            chunk: bytes[start..end].into(),
        }
    })
}
