//! What agents call.

use std::time::{Duration, Instant};

use prost::Message;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};
use uuid::Uuid;
use warpfleet_launch::{BlobId, Reason, ReasonCode, Target};
use warpfleet_proto::v1::agents_server::Agents;
use warpfleet_proto::{blob_id, v1};

use super::{Reply, to_the_end};
use crate::Coordinator;
use crate::coordinator::Core;
use crate::registry::{AgentRecord, place};
use crate::scheduler::{AgentId, Grant, LeaseId, UnknownAgent};
use crate::store::results::{self, Claim};
use crate::store::{self, blobs};

const LONGEST_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const WAIT_FOR_WORK: Duration = Duration::from_secs(10);
const MAX_LEASES_AT_ONCE: u32 = 256;
const MAX_TARGETS: usize = 256;
const MAX_NAME_BYTES: usize = 200;
const MAX_OUTCOME_BYTES: usize = 256 << 10;

impl From<UnknownAgent> for Status {
    fn from(_: UnknownAgent) -> Self {
        Self::not_found("this agent is not registered")
    }
}

fn agent_id(text: &str) -> Result<AgentId, Status> {
    text.parse().map(AgentId).map_err(|_| Status::invalid_argument("an agent's id must be a UUID"))
}

fn lease_id(bytes: &[u8]) -> Result<LeaseId, Status> {
    Uuid::from_slice(bytes).map(LeaseId).map_err(|_| Status::invalid_argument("a lease's id must have 16 bytes"))
}

fn lease_ids(ids: &[Vec<u8>]) -> Result<Vec<LeaseId>, Status> {
    ids.iter().map(|id| lease_id(id)).collect()
}

#[tonic::async_trait]
impl Agents for Coordinator {
    async fn register(&self, request: Request<v1::RegisterRequest>) -> Reply<v1::RegisterResponse> {
        let (core, request) = (&self.0, request.into_inner());
        let (id, held) = (agent_id(&request.agent_id)?, lease_ids(&request.held_leases)?);
        let v1::RegisterRequest { name, host, version, features, targets, .. } = request;
        let is_plain = |text: &String| text.len() <= MAX_NAME_BYTES && !text.contains(char::is_control);
        if name.is_empty() || ![&name, &host, &version].into_iter().chain(&features).all(is_plain) {
            return Err(Status::invalid_argument(format!(
                "an agent's name is one line of 1 to {MAX_NAME_BYTES} bytes"
            )));
        }
        if targets.len().max(features.len()) > MAX_TARGETS {
            return Err(Status::invalid_argument(format!("an agent may offer {MAX_TARGETS} targets at most")));
        }
        let targets = targets.into_iter().map(Target::try_from).collect::<Result<Vec<_>, _>>()?;
        tracing::info!(agent = name, host, targets = targets.len(), "registered");
        {
            let mut state = core.state();
            state.scheduler.register(
                id,
                targets.iter().map(place).collect(),
                features.into_iter().collect(),
                &held,
                Instant::now(),
            );
            state.registry.register(id, AgentRecord { name, host, version, last_seen_at: store::now(), targets });
        }
        core.work_arrived.notify_waiters();
        core.save_agents(&[id]).await?;
        let interval = (core.lease_timeout / 4).min(LONGEST_HEARTBEAT_INTERVAL);
        Ok(Response::new(v1::RegisterResponse { heartbeat_interval_ms: interval.as_millis() as u32 }))
    }

    async fn heartbeat(&self, request: Request<v1::HeartbeatRequest>) -> Reply<v1::HeartbeatResponse> {
        let (id, held) = (agent_id(&request.get_ref().agent_id)?, lease_ids(&request.get_ref().held_leases)?);
        let revoked = self.0.state().scheduler.heartbeat(id, &held, Instant::now())?;
        self.0.note_seen(id);
        Ok(Response::new(v1::HeartbeatResponse {
            revoked_leases: revoked.into_iter().map(|lease| lease.0.into()).collect(),
        }))
    }

    async fn take_leases(&self, request: Request<v1::TakeLeasesRequest>) -> Reply<v1::TakeLeasesResponse> {
        let request = request.into_inner();
        let (id, most) = (agent_id(&request.agent_id)?, request.most.clamp(1, MAX_LEASES_AT_ONCE) as usize);
        let offers: Vec<_> = request.targets.iter().take(MAX_TARGETS).map(|&offer| offer as usize).collect();
        let deadline = tokio::time::Instant::now() + WAIT_FOR_WORK;
        loop {
            let work_arrived = self.0.work_arrived.notified();
            let grants =
                self.0.state().scheduler.take(id, &offers, most, Instant::now(), || LeaseId(Uuid::new_v4()))?;
            if !grants.is_empty() {
                let core = self.0.clone();
                let leases = to_the_end(async move { core.issue(id, grants).await }).await?;
                return Ok(Response::new(v1::TakeLeasesResponse { leases }));
            }
            if tokio::time::timeout_at(deadline, work_arrived).await.is_err() {
                return Ok(Response::new(Default::default()));
            }
        }
    }

    type GetBlobStream = ReceiverStream<Result<v1::GetBlobResponse, Status>>;

    async fn get_blob(&self, request: Request<v1::GetBlobRequest>) -> Reply<Self::GetBlobStream> {
        let (core, id) = (self.0.clone(), blob_id(&request.get_ref().id)?);
        let blob = core.store.read(move |connection| blobs::find(connection, id)).await?;
        let blob = blob.ok_or_else(|| Status::not_found(format!("there is no blob {id}")))?;
        let (sender, chunks) = tokio::sync::mpsc::channel(2);
        tokio::spawn(async move {
            for position in 0.. {
                let Some(chunk) =
                    core.store.read(move |connection| blobs::chunk(connection, blob, position)).await.transpose()
                else {
                    break;
                };
                let has_failed = chunk.is_err();
                if sender.send(chunk.map(|chunk| v1::GetBlobResponse { chunk }).map_err(Status::from)).await.is_err()
                    || has_failed
                {
                    break;
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(chunks)))
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        let (core, request) = (self.0.clone(), request.into_inner());
        let agent = agent_id(&request.agent_id)?;
        let claimed = request.outcomes.into_iter().map(|reported| {
            let claim = Claim { lease: lease_id(&reported.lease_id)?, agent, launch_hash: reported.launch_hash };
            Ok((claim, believable(reported.outcome.unwrap_or_default())))
        });
        let claimed = claimed.collect::<Result<Vec<_>, Status>>()?;
        to_the_end(async move {
            let recorded = core.store.write(move |connection| {
                let recorded = claimed.iter().map(|(claim, outcome)| results::record(connection, claim, outcome));
                recorded.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()
            });
            core.end_cells(&recorded.await?);
            Ok(Response::new(Default::default()))
        })
        .await
    }

    async fn leave(&self, request: Request<v1::LeaveRequest>) -> Reply<v1::LeaveResponse> {
        let id = agent_id(&request.get_ref().agent_id)?;
        tracing::info!(agent = self.0.state().agent_name(id), "left");
        self.0.state().scheduler.leave(id);
        self.0.work_arrived.notify_waiters();
        self.0.save_agents(&[id]).await?;
        Ok(Response::new(Default::default()))
    }
}

/// Refusing a faulty outcome would only have the agent send it for ever, so it fails its cell.
fn believable(outcome: v1::Outcome) -> v1::Outcome {
    let fault = match outcome.validate() {
        Err(malformed) => malformed.to_string(),
        Ok(()) if outcome.encoded_len() > MAX_OUTCOME_BYTES => format!("it has over {MAX_OUTCOME_BYTES} bytes"),
        Ok(()) => return outcome,
    };
    Err(Reason::new(ReasonCode::BadResult, format!("the agent's result was refused: {fault}"))).into()
}

impl Core {
    /// Makes the grants' launches and commits their leases. A cell that has no launch ends here.
    async fn issue(&self, agent: AgentId, grants: Vec<Grant>) -> Result<Vec<v1::Lease>, Status> {
        let (mut leases, mut rows) = (Vec::new(), Vec::new());
        for Grant { lease, cell, offer } in grants {
            let Some(open) = self.state().open_runs.get(&cell.run).cloned() else { continue };
            let resolved = match open.resolve(cell.number) {
                Ok(resolved) => resolved,
                Err(error) => {
                    // It resolved when it was submitted, so this takes a release that reads files differently.
                    tracing::error!(run = cell.run, %error, "cancelling the run");
                    self.cancel(cell.run).await?;
                    continue;
                }
            };
            let launch = resolved.launch.as_ref().ok().map(v1::Launch::from);
            let launch_hash = BlobId::of(&launch.as_ref().map(Message::encode_to_vec).unwrap_or_default()).0.to_vec();
            leases.extend(launch.map(|launch| v1::Lease {
                id: lease.0.into(),
                target: offer as u32,
                launch: Some(launch),
                launch_hash: launch_hash.clone(),
                fresh_process: open.needs_fresh_process(cell.number, (agent, offer)),
                description: format!(
                    "run {}: {} {}",
                    cell.run,
                    resolved.benchmark,
                    serde_json::Value::from(resolved.axes.clone())
                ),
            }));
            rows.push((Claim { lease, agent, launch_hash }, cell, resolved));
        }
        let agent_name = self.state().agent_name(agent);
        let recorded = self.store.write(move |connection| {
            let mut recorded = Vec::new();
            for (claim, cell, resolved) in rows {
                results::insert_lease(connection, &claim, &agent_name, cell, &resolved)?;
                if let Err(reason) = resolved.launch {
                    recorded.extend(results::record(connection, &claim, &Err(reason).into())?);
                }
            }
            Ok(recorded)
        });
        self.end_cells(&recorded.await?);
        Ok(leases)
    }
}
