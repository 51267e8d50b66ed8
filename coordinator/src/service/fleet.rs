//! What clients call.

use std::time::Duration;

use tonic::{Request, Response, Status, Streaming};
use warpfleet_matrix::matches_target;
use warpfleet_proto::v1::fleet_server::Fleet;
use warpfleet_proto::v1::get_run_response::Waiting;
use warpfleet_proto::{blob_id, required, v1};

use super::{Reply, require_name, to_the_end};
use crate::Coordinator;
use crate::access::Caller;
use crate::coordinator::{Core, State};
use crate::scheduler::RunId;
use crate::store::{results, runs};

const LONGEST_WAIT: Duration = Duration::from_secs(10);
const MAX_RUNS_PER_PAGE: u32 = 200;

#[tonic::async_trait]
impl Fleet for Coordinator {
    async fn list_targets(
        &self,
        _: Request<v1::ListTargetsRequest>,
    ) -> Reply<v1::ListTargetsResponse> {
        let state = self.0.state();
        let entries = state.registry.targets(&state.scheduler).into_iter();
        let targets = entries.map(|(target, entry)| v1::list_targets_response::Entry {
            target: Some((&target).into()),
            ..entry
        });
        Ok(Response::new(v1::ListTargetsResponse {
            targets: targets.collect(),
        }))
    }

    async fn retire_targets(
        &self,
        request: Request<v1::RetireTargetsRequest>,
    ) -> Reply<v1::RetireTargetsResponse> {
        let (retired, changed) = {
            let State {
                registry,
                scheduler,
                ..
            } = &mut *self.0.state();
            registry.retire(&request.get_ref().pattern, scheduler)
        };
        self.0.save_agents(changed).await?;
        Ok(Response::new(v1::RetireTargetsResponse { retired }))
    }

    async fn list_agents(
        &self,
        _: Request<v1::ListAgentsRequest>,
    ) -> Reply<v1::ListAgentsResponse> {
        let state = self.0.state();
        Ok(Response::new(v1::ListAgentsResponse {
            agents: state.registry.agents(&state.scheduler),
        }))
    }

    async fn drain_agents(
        &self,
        request: Request<v1::DrainAgentsRequest>,
    ) -> Reply<v1::DrainAgentsResponse> {
        let v1::DrainAgentsRequest { pattern, resume } = request.into_inner();
        let (ids, changed, agents) = {
            let State {
                registry,
                scheduler,
                ..
            } = &mut *self.0.state();
            let ids = Vec::from_iter(
                registry
                    .0
                    .iter()
                    .filter(|(_, agent)| matches_target(&pattern, &agent.name))
                    .map(|(&id, _)| id),
            );
            let changed = Vec::from_iter(
                ids.iter()
                    .copied()
                    .filter(|&id| scheduler.standing(id).is_drained == resume),
            );
            changed
                .iter()
                .for_each(|&id| scheduler.set_drained(id, !resume));
            let agents = Vec::from_iter(ids.iter().filter_map(|&id| registry.agent(id, scheduler)));
            (ids, changed, agents)
        };
        if ids.is_empty() {
            return Err(Status::not_found(format!(
                "no agent is called `{pattern}`; `warpfleet agents` lists them"
            )));
        }
        tracing::info!(
            pattern,
            agents = ids.len(),
            "{}",
            if resume { "resumed" } else { "draining" }
        );
        let undo = |_: &_| {
            changed
                .iter()
                .for_each(|&id| self.0.state().scheduler.set_drained(id, resume))
        };
        self.0.save_agents(ids).await.inspect_err(undo)?;
        Ok(Response::new(v1::DrainAgentsResponse { agents }))
    }

    async fn find_missing_blobs(
        &self,
        request: Request<v1::FindMissingBlobsRequest>,
    ) -> Reply<v1::FindMissingBlobsResponse> {
        let ids = request
            .get_ref()
            .ids
            .iter()
            .map(|id| blob_id(id))
            .collect::<Result<Vec<_>, _>>()?;
        let missing = self.0.missing_blobs(ids).await?;
        Ok(Response::new(v1::FindMissingBlobsResponse {
            ids: missing.into_iter().map(|id| id.0.into()).collect(),
        }))
    }

    async fn put_blob(
        &self,
        request: Request<Streaming<v1::PutBlobRequest>>,
    ) -> Reply<v1::PutBlobResponse> {
        let core = self.0.clone();
        let id = to_the_end(async move { core.receive_blob(request.into_inner()).await }).await?;
        Ok(Response::new(v1::PutBlobResponse { id: id.0.into() }))
    }

    async fn submit(&self, request: Request<v1::SubmitRequest>) -> Reply<v1::SubmitResponse> {
        let (core, caller, v1::SubmitRequest { submission, key }) =
            (self.0.clone(), Caller::of(&request), request.into_inner());
        key.iter()
            .try_for_each(|key| require_name("a run's key", key))?;
        let submission = required(submission, "submission")?;
        let (run, repeated) =
            to_the_end(async move { core.submit(submission, key, caller).await }).await?;
        Ok(Response::new(v1::SubmitResponse {
            run: Some(self.0.run(Some(run)).await?),
            repeated,
        }))
    }

    async fn repeat(&self, request: Request<v1::RepeatRequest>) -> Reply<v1::RepeatResponse> {
        let (core, caller, request) = (self.0.clone(), Caller::of(&request), request.into_inner());
        let run = to_the_end(async move { core.repeat(request, caller).await }).await?;
        Ok(Response::new(v1::RepeatResponse {
            run: Some(self.0.run(Some(run)).await?),
        }))
    }

    async fn get_run(&self, request: Request<v1::GetRunRequest>) -> Reply<v1::GetRunResponse> {
        let (core, request) = (&self.0, request.into_inner());
        let run_ended = core.run_ended.notified();
        let mut run = core.run(request.run).await?;
        let id = run.id;
        if (run.state == "running" || run.awaits_review) && request.wait_ms > 0 {
            let wait = Duration::from_millis(request.wait_ms.into()).min(LONGEST_WAIT);
            _ = tokio::time::timeout(wait, run_ended).await;
            run = core.run(Some(id)).await?;
        }
        let layout = core.store.read(move |connection| {
            Ok((
                runs::targets(connection, id)?,
                runs::benchmarks(connection, id)?,
            ))
        });
        let (targets, benchmarks) = layout.await?;
        let state = core.state();
        Ok(Response::new(v1::GetRunResponse {
            run: Some(run),
            targets: targets.iter().map(|(target, _)| target.into()).collect(),
            benchmarks,
            waiting: waiting(core, &state, id),
            leased: state.scheduler.leased(id) as u32,
        }))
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
            .0
            .store
            .read(move |connection| runs::list(connection, before, most))
            .await?;
        Ok(Response::new(v1::ListRunsResponse { runs }))
    }

    async fn cancel_run(
        &self,
        request: Request<v1::CancelRunRequest>,
    ) -> Reply<v1::CancelRunResponse> {
        let (core, id) = (self.0.clone(), request.get_ref().run);
        to_the_end(async move { Ok(core.cancel(id).await?) }).await?;
        Ok(Response::new(v1::CancelRunResponse {
            run: Some(self.0.run(Some(id)).await?),
        }))
    }

    async fn list_results(
        &self,
        request: Request<v1::ListResultsRequest>,
    ) -> Reply<v1::ListResultsResponse> {
        let request = request.into_inner();
        self.0.run(Some(request.run)).await?;
        Ok(Response::new(
            self.0
                .store
                .read(move |connection| results::page(connection, request))
                .await?,
        ))
    }
}

impl Core {
    pub(super) async fn run(&self, id: Option<RunId>) -> Result<v1::Run, Status> {
        self.store
            .read(move |connection| runs::get(connection, id))
            .await?
            .ok_or_else(|| match id {
                Some(id) => {
                    Status::not_found(format!("there is no run {id}; `warpfleet runs` lists them"))
                }
                None => Status::not_found("there are no runs yet"),
            })
    }
}

fn waiting(core: &Core, state: &State, run: RunId) -> Vec<Waiting> {
    let stuck = state
        .scheduler
        .stuck(run)
        .into_iter()
        .map(|(queue, cells, obstacle)| Waiting {
            target: queue.place.target.clone(),
            cells: cells as u32,
            reason: state.registry.explain(queue, &obstacle),
        });
    let Err(error) = core.store.writable() else {
        return stuck.collect();
    };
    let all = state
        .scheduler
        .open_cells(run)
        .map(|(place, cells)| Waiting {
            target: place.target.clone(),
            cells: cells as u32,
            reason: error.to_string(),
        });
    all.collect()
}
