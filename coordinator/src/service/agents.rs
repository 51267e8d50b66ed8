//! What agents call.

use std::time::{Duration, Instant};

use prost::Message;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};
use uuid::Uuid;
use warpfleet_model::{Reason, ReasonCode, Target};
use warpfleet_proto::v1::agents_server::Agents;
use warpfleet_proto::v1::outcome::Kind;
use warpfleet_proto::{MAX_ROWS_BYTES, blob_id, v1};

use super::{Reply, is_short_line, require_name, to_the_end};
use crate::Coordinator;
use crate::access::Caller;
use crate::coordinator::{Core, State};
use crate::probe::PROBE;
use crate::registry::{AgentRecord, one_line, place};
use crate::scheduler::{Activity, AgentId, LeaseId, UnknownAgent};
use crate::store::leases::{self, Claim};
use crate::store::{self, StoreError, blobs};

const LONGEST_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const WAIT_FOR_WORK: Duration = Duration::from_secs(10);
/// A busy writer must not make agents seem silent.
const WAIT_FOR_WRITER: Duration = Duration::from_millis(300);
const MAX_LEASES_AT_ONCE: u32 = 256;
const MAX_TARGETS: usize = 256;
const MAX_AGENTS: usize = 10_000;
const MAX_LEASES_NAMED: usize = 100_000;
const MAX_OUTCOMES_AT_ONCE: usize = 4096;
const MAX_OUTCOME_BYTES: usize = 256 << 10;

impl From<UnknownAgent> for Status {
    fn from(_: UnknownAgent) -> Self {
        Self::not_found("this agent is not registered")
    }
}

fn lease_id(bytes: &[u8]) -> Result<LeaseId, Status> {
    Uuid::from_slice(bytes)
        .map(LeaseId)
        .map_err(|_| Status::invalid_argument("a lease's id must have 16 bytes"))
}

fn lease_ids<C: FromIterator<LeaseId>>(ids: &[Vec<u8>]) -> Result<C, Status> {
    if ids.len() > MAX_LEASES_NAMED {
        return Err(Status::invalid_argument(format!(
            "a call may name {MAX_LEASES_NAMED} leases"
        )));
    }
    ids.iter().map(|id| lease_id(id)).collect()
}

impl Core {
    /// The agent, provided that the caller may speak for it.
    fn agent_of(&self, caller: Caller, id: &str) -> Result<AgentId, Status> {
        let id = id
            .parse()
            .map(AgentId)
            .ok()
            .filter(|&id| id != AgentId::NOBODY);
        let id = id
            .ok_or_else(|| Status::invalid_argument("an agent's id must be a UUID, and not nil"))?;
        let owner = self
            .state()
            .registry
            .0
            .get(&id)
            .and_then(|record| record.token);
        match self.valid_token_name(owner.filter(|&owner| Some(owner) != caller.token()))? {
            Some(name) => Err(Status::permission_denied(format!(
                "this agent belongs to the token `{name}`, until that is revoked"
            ))),
            None => Ok(id),
        }
    }
}

impl State {
    /// Two processes under one id would take each other's targets for their own.
    fn note_seen(&mut self, id: AgentId, instance: u64) -> Result<(), Status> {
        let record = self.registry.0.get_mut(&id).ok_or(UnknownAgent)?;
        if record.instance.ok_or(UnknownAgent)? != instance {
            let text = format!(
                "an agent on {} has registered under this one's id; was the state folder copied?",
                record.host
            );
            return Err(Status::already_exists(text));
        }
        record.last_seen_at = store::now();
        Ok(())
    }
}

#[tonic::async_trait]
impl Agents for Coordinator {
    async fn register(&self, request: Request<v1::RegisterRequest>) -> Reply<v1::RegisterResponse> {
        let (core, caller, request) = (&self.0, Caller::of(&request), request.into_inner());
        let (id, held): (_, Vec<_>) = (
            core.agent_of(caller, &request.agent_id)?,
            lease_ids(&request.held_leases)?,
        );
        let v1::RegisterRequest {
            name,
            host,
            version,
            features,
            targets,
            instance,
            profile_hashes,
            ..
        } = request;
        require_name("an agent's name", &name)?;
        if targets.len().max(features.len()).max(profile_hashes.len()) > MAX_TARGETS
            || ![&host, &version]
                .into_iter()
                .chain(&features)
                .chain(
                    profile_hashes
                        .iter()
                        .flat_map(|(target, hash)| [target, hash]),
                )
                .all(|it| is_short_line(it))
        {
            let text = format!(
                "an agent may offer {MAX_TARGETS} targets and features, and describes itself in short lines"
            );
            return Err(Status::invalid_argument(text));
        }
        let targets = targets
            .into_iter()
            .map(Target::try_from)
            .collect::<Result<Vec<_>, _>>()?;
        {
            let State {
                scheduler,
                registry,
                ..
            } = &mut *core.state();
            if registry.0.len() >= MAX_AGENTS && !registry.0.contains_key(&id) {
                return Err(Status::failed_precondition(format!(
                    "a fleet may have {MAX_AGENTS} agents; retire some targets"
                )));
            }
            let (last_seen_at, token, instance) = (store::now(), caller.token(), Some(instance));
            let record = AgentRecord {
                name,
                host,
                version,
                last_seen_at,
                targets,
                token,
                instance,
                profile_hashes,
            };
            if let Some((agent, target)) = registry.disagreeing(id, &record, scheduler) {
                let text = format!(
                    "the agent {agent} has another profile for {target}, so their results would mix"
                );
                return Err(Status::invalid_argument(text));
            }
            tracing::info!(
                agent = record.name,
                host = record.host,
                targets = record.targets.len(),
                "registered"
            );
            scheduler.register(
                id,
                record.targets.iter().map(place).collect(),
                features.into_iter().collect(),
                &held,
                Instant::now(),
            );
            registry.register(id, record);
            scheduler.forget_health(
                id,
                &Vec::from_iter(registry.0[&id].targets.iter().map(place)),
            );
        }
        core.agent_came.notify_waiters();
        core.save_agents(vec![id]).await?;
        let interval = (core.lease_timeout / 4).min(LONGEST_HEARTBEAT_INTERVAL);
        Ok(Response::new(v1::RegisterResponse {
            heartbeat_interval_ms: interval.as_millis() as u32,
        }))
    }

    async fn heartbeat(
        &self,
        request: Request<v1::HeartbeatRequest>,
    ) -> Reply<v1::HeartbeatResponse> {
        let (id, request) = (
            self.0
                .agent_of(Caller::of(&request), &request.get_ref().agent_id)?,
            request.get_ref(),
        );
        let activity = Activity {
            held: lease_ids(&request.held_leases)?,
            running: lease_ids(&request.running_leases)?,
            waiting: lease_ids(&request.waiting_leases)?,
            trouble: request.trouble.as_deref().map(one_line),
        };
        let (revoked, doubted) = {
            let mut state = self.0.state();
            state.note_seen(id, request.instance)?;
            (
                state.scheduler.heartbeat(id, activity, Instant::now())?,
                state.scheduler.doubted_starts(id),
            )
        };
        if !doubted.is_empty() {
            let write = self
                .0
                .store
                .write(move |connection| leases::note_starts(connection, &doubted));
            _ = tokio::time::timeout(WAIT_FOR_WRITER, write).await;
        }
        Ok(Response::new(v1::HeartbeatResponse {
            revoked_leases: revoked.into_iter().map(|lease| lease.0.into()).collect(),
        }))
    }

    async fn take_leases(
        &self,
        request: Request<v1::TakeLeasesRequest>,
    ) -> Reply<v1::TakeLeasesResponse> {
        let (core, caller, request) = (self.0.clone(), Caller::of(&request), request.into_inner());
        let (id, most) = (
            core.agent_of(caller, &request.agent_id)?,
            request.most.clamp(1, MAX_LEASES_AT_ONCE) as usize,
        );
        let offers: Vec<_> = request
            .targets
            .iter()
            .take(MAX_TARGETS)
            .map(|&offer| offer as usize)
            .collect();
        let deadline = tokio::time::Instant::now() + WAIT_FOR_WORK;
        let mut has_waited = false;
        loop {
            core.store.writable()?;
            let work_arrived = core.work_arrived.notified();
            let grants = {
                let mut state = core.state();
                state.note_seen(id, request.instance)?;
                state
                    .scheduler
                    .take(
                        id,
                        &offers,
                        most,
                        Instant::now(),
                        || LeaseId(Uuid::new_v4()),
                    )?
            };
            if !grants.is_empty() {
                if has_waited && !core.is_still_admitted(caller) {
                    core.give_back(grants.iter().map(|grant| grant.lease));
                    return Err(Status::unauthenticated("the token is no longer valid"));
                }
                let core = core.clone();
                let leases = to_the_end(async move { core.issue(id, grants, None).await }).await?;
                return Ok(Response::new(v1::TakeLeasesResponse { leases }));
            }
            if tokio::time::timeout_at(deadline, work_arrived)
                .await
                .is_err()
            {
                return Ok(Response::new(Default::default()));
            }
            has_waited = true;
        }
    }

    type GetBlobStream = ReceiverStream<Result<v1::GetBlobResponse, Status>>;

    async fn get_blob(&self, request: Request<v1::GetBlobRequest>) -> Reply<Self::GetBlobStream> {
        let (core, id) = (self.0.clone(), blob_id(&request.get_ref().id)?);
        let (sender, chunks) = tokio::sync::mpsc::channel(2);
        if let Ok(bytes) = PROBE.1.get(id) {
            _ = sender.try_send(Ok(v1::GetBlobResponse {
                chunk: bytes.to_vec(),
            }));
            return Ok(Response::new(ReceiverStream::new(chunks)));
        }
        let blob = core
            .store
            .read(move |connection| blobs::find(connection, id))
            .await?;
        let blob = blob.ok_or_else(|| Status::not_found(format!("there is no blob {id}")))?;
        tokio::spawn(async move {
            for position in 0.. {
                let Some(chunk) = core
                    .store
                    .read(move |connection| blobs::chunk(connection, blob, position))
                    .await
                    .transpose()
                else {
                    break;
                };
                let response = match chunk {
                    Ok(chunk) => Ok(v1::GetBlobResponse { chunk }),
                    Err(StoreError::Damaged(cause)) => {
                        let delete = move |connection: &_| {
                            blobs::delete_chunk_if_damaged(connection, blob, position)
                        };
                        _ = core.store.write(delete).await;
                        // With any other code, the agent would ask again for ever.
                        Err(Status::data_loss(format!(
                            "the coordinator's database is damaged ({cause}); submit again"
                        )))
                    }
                    Err(error) => Err(error.into()),
                };
                let has_failed = response.is_err();
                if sender.send(response).await.is_err() || has_failed {
                    break;
                }
            }
        });
        Ok(Response::new(ReceiverStream::new(chunks)))
    }

    async fn report(&self, request: Request<v1::ReportRequest>) -> Reply<v1::ReportResponse> {
        let (core, caller, request) = (self.0.clone(), Caller::of(&request), request.into_inner());
        let agent = core.agent_of(caller, &request.agent_id)?;
        if request.outcomes.len() > MAX_OUTCOMES_AT_ONCE {
            return Err(Status::invalid_argument(format!(
                "a report may have {MAX_OUTCOMES_AT_ONCE} outcomes"
            )));
        }
        let claimed = request.outcomes.into_iter().map(|reported| {
            let claim = Claim {
                lease: lease_id(&reported.lease_id)?,
                agent,
                launch_hash: reported.launch_hash,
            };
            Ok((claim, believable(reported.outcome.unwrap_or_default())))
        });
        let claimed = claimed.collect::<Result<Vec<_>, Status>>()?;
        to_the_end(async move { Ok(core.record(claimed).await?) }).await?;
        Ok(Response::new(Default::default()))
    }

    async fn leave(&self, request: Request<v1::LeaveRequest>) -> Reply<v1::LeaveResponse> {
        let id = self
            .0
            .agent_of(Caller::of(&request), &request.get_ref().agent_id)?;
        tracing::info!(agent = self.0.state().agent_name(id), "left");
        self.0.state().scheduler.leave(id);
        self.0.save_agents(vec![id]).await?;
        Ok(Response::new(Default::default()))
    }
}

/// Refusing a faulty outcome would only have the agent send it for ever, so it counts as a breakdown.
fn believable(outcome: v1::Outcome) -> v1::Outcome {
    let most_bytes = if matches!(outcome.kind, Some(Kind::Rows(_))) {
        MAX_ROWS_BYTES
    } else {
        MAX_OUTCOME_BYTES
    };
    let fault = match outcome.validate() {
        Err(malformed) => malformed.to_string(),
        Ok(()) if outcome.encoded_len() > most_bytes => format!("it has over {most_bytes} bytes"),
        Ok(()) => return outcome,
    };
    Err(Reason::new(
        ReasonCode::BadResult,
        format!("the agent's result was refused: {fault}"),
    ))
    .into()
}
