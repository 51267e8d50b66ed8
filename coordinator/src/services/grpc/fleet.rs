//! The service `Fleet`, through which clients upload, submit and follow runs, and manage agents.

use std::sync::Arc;
use std::time::Duration;

use tonic::{Request, Response, Status, Streaming};
use warpfleet_model::{BlobId, RunId};
use warpfleet_proto::v1::fleet_server::Fleet;
use warpfleet_proto::{blob_id, required, v1};
use warpfleet_store::results::{self, ResultsQuery};
use warpfleet_store::{Store, runs};

use super::{Reply, caller_of, to_messages};
use crate::coordinator::Coordinator;
use crate::error::{Error, require_name};
use crate::storage::{self, Upload};
use crate::tasks::run_to_completion;

const LONGEST_WAIT: Duration = Duration::from_secs(10);
const MAX_RUNS_PER_PAGE: u32 = 200;
const RESULTS_PAGE_BYTES: usize = 2 << 20;

#[tonic::async_trait]
impl Fleet for Coordinator {
    async fn list_targets(
        &self,
        _: Request<v1::ListTargetsRequest>,
    ) -> Reply<v1::ListTargetsResponse> {
        Ok(Response::new(v1::ListTargetsResponse {
            targets: to_messages(self.fleet.targets()),
        }))
    }

    async fn retire_targets(
        &self,
        request: Request<v1::RetireTargetsRequest>,
    ) -> Reply<v1::RetireTargetsResponse> {
        let retired = self
            .fleet
            .retire_targets(&request.get_ref().pattern)
            .await?;
        Ok(Response::new(v1::RetireTargetsResponse { retired }))
    }

    async fn list_agents(
        &self,
        _: Request<v1::ListAgentsRequest>,
    ) -> Reply<v1::ListAgentsResponse> {
        Ok(Response::new(v1::ListAgentsResponse {
            agents: to_messages(self.fleet.agents()),
        }))
    }

    async fn drain_agents(
        &self,
        request: Request<v1::DrainAgentsRequest>,
    ) -> Reply<v1::DrainAgentsResponse> {
        let v1::DrainAgentsRequest { pattern, resume } = request.into_inner();
        let agents = self.fleet.set_drained(&pattern, !resume).await?;
        Ok(Response::new(v1::DrainAgentsResponse {
            agents: to_messages(agents),
        }))
    }

    async fn find_missing_blobs(
        &self,
        request: Request<v1::FindMissingBlobsRequest>,
    ) -> Reply<v1::FindMissingBlobsResponse> {
        let ids: Result<_, _> = request.get_ref().ids.iter().map(|id| blob_id(id)).collect();
        let missing = storage::missing_blobs(&self.store, ids?)
            .await
            .map_err(Error::from)?;
        Ok(Response::new(v1::FindMissingBlobsResponse {
            ids: missing.into_iter().map(|id| id.0.into()).collect(),
        }))
    }

    async fn put_blob(
        &self,
        request: Request<Streaming<v1::PutBlobRequest>>,
    ) -> Reply<v1::PutBlobResponse> {
        let id = run_to_completion(receive_blob(self.store.clone(), request.into_inner())).await?;
        Ok(Response::new(v1::PutBlobResponse { id: id.0.into() }))
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::SubmitResponse> {
        let caller = caller_of(&request);
        let v1::SubmitRequest { submission, key } = request.into_inner();
        if let Some(key) = &key {
            require_name("a run's key", key)?;
        }
        let submission = required(submission, "submission")?.try_into()?;

        let fleet = self.fleet.clone();
        let submitted =
            run_to_completion(async move { fleet.submit(submission, key, caller).await }).await?;
        Ok(Response::new(v1::SubmitResponse {
            run: Some(self.fleet.run(submitted.run).await?.into()),
            repeated: submitted.is_duplicate,
        }))
    }

    async fn repeat(&self, request: Request<v1::RepeatRequest>) -> Reply<v1::RepeatResponse> {
        let caller = caller_of(&request);
        let v1::RepeatRequest { name, cells } = request.into_inner();
        let cells = cells.into_iter().map(Into::into).collect();

        let fleet = self.fleet.clone();
        let run = run_to_completion(async move { fleet.repeat(name, cells, caller).await }).await?;
        Ok(Response::new(v1::RepeatResponse {
            run: Some(self.fleet.run(run).await?.into()),
        }))
    }

    async fn get_run(&self, request: Request<v1::GetRunRequest>) -> Reply<v1::GetRunResponse> {
        let v1::GetRunRequest { run, wait_ms } = request.into_inner();
        let run = match run {
            Some(run) => RunId(run),
            None => self.fleet.newest_run().await?,
        };
        let patience = Duration::from_millis(wait_ms.into()).min(LONGEST_WAIT);
        Ok(Response::new(
            self.fleet.run_details(run, patience).await?.into(),
        ))
    }

    async fn list_runs(
        &self,
        request: Request<v1::ListRunsRequest>,
    ) -> Reply<v1::ListRunsResponse> {
        let v1::ListRunsRequest { before, most } = request.into_inner();
        let most = if most == 0 {
            MAX_RUNS_PER_PAGE
        } else {
            most.min(MAX_RUNS_PER_PAGE)
        };
        let runs = self
            .query(move |connection| runs::list(connection, before.map(RunId), most))
            .await?;
        Ok(Response::new(v1::ListRunsResponse {
            runs: to_messages(runs),
        }))
    }

    async fn cancel_run(
        &self,
        request: Request<v1::CancelRunRequest>,
    ) -> Reply<v1::CancelRunResponse> {
        let run = RunId(request.get_ref().run);
        let reason = match self.access.author(caller_of(&request))?.name {
            Some(name) => format!("`{name}` cancelled it"),
            None => "someone cancelled it".into(),
        };

        let fleet = self.fleet.clone();
        run_to_completion(async move { fleet.cancel(run, &reason).await.map_err(Error::from) })
            .await?;
        Ok(Response::new(v1::CancelRunResponse {
            run: Some(self.fleet.run(run).await?.into()),
        }))
    }

    async fn list_results(
        &self,
        request: Request<v1::ListResultsRequest>,
    ) -> Reply<v1::ListResultsResponse> {
        let request = request.into_inner();
        let query = ResultsQuery {
            run: self.fleet.run(RunId(request.run)).await?.id,
            first_cell: request.first_cell,
            with_samples: request.with_samples,
        };
        let page = self
            .query(move |connection| results::page(connection, &query, RESULTS_PAGE_BYTES))
            .await?;
        Ok(Response::new(v1::ListResultsResponse {
            results: to_messages(page.results),
            next_cell: page.next_cell,
        }))
    }
}

async fn receive_blob(
    store: Arc<Store>,
    pieces: Streaming<v1::PutBlobRequest>,
) -> Result<BlobId, Status> {
    let mut upload = Upload::begin(store).await?;
    let received = receive_pieces(&mut upload, pieces).await;
    if received.is_err() {
        _ = upload.discard().await;
    }
    received
}

async fn receive_pieces(
    upload: &mut Upload,
    mut pieces: Streaming<v1::PutBlobRequest>,
) -> Result<BlobId, Status> {
    while let Some(piece) = pieces.message().await? {
        upload.push(piece.chunk).await?;
    }
    Ok(upload.finish().await?)
}
