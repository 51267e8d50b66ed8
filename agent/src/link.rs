//! The agent's standing with the coordinator: its registration, its heartbeats and the leases that it holds.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use warpfleet_proto::v1::agents_client::AgentsClient;
use warpfleet_proto::{Channel, MAX_MESSAGE_BYTES, cause_of, v1};

use crate::backoff::Backoff;

/// Work goes on without the coordinator.
const PATIENCE_BEFORE_START: Duration = Duration::from_millis(500);

/// Says that nobody wants a lease's result any more, to threads and to tasks.
#[derive(Default)]
pub struct Revocation {
    pub flag: AtomicBool,
    pub token: CancellationToken,
}

impl Revocation {
    fn signal(&self) {
        self.flag.store(true, Ordering::Relaxed);
        self.token.cancel();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Waiting,
    Running,
    Finished,
}

struct Held {
    /// From taking a lease until its result is acknowledged.
    leases: HashMap<Vec<u8>, (Stage, Arc<Revocation>)>,
    changed_at: Instant,
}

#[derive(Default)]
struct Condition {
    is_registered: bool,
    trouble: Option<String>,
    /// The number of the last heartbeat that was answered.
    answered: u64,
}

pub struct Link {
    client: AgentsClient<Channel>,
    registration: v1::RegisterRequest,
    held: Mutex<Held>,
    condition: watch::Sender<Condition>,
    beats_begun: AtomicU64,
    beat_now: Notify,
}

impl Link {
    pub fn new(channel: Channel, registration: v1::RegisterRequest) -> Self {
        Self {
            client: AgentsClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES),
            registration,
            held: Held {
                leases: HashMap::new(),
                changed_at: Instant::now(),
            }
            .into(),
            condition: watch::Sender::default(),
            beats_begun: 0.into(),
            beat_now: Notify::new(),
        }
    }

    pub fn client(&self) -> AgentsClient<Channel> {
        self.client.clone()
    }

    pub fn agent_id(&self) -> String {
        self.registration.agent_id.clone()
    }

    pub fn instance(&self) -> u64 {
        self.registration.instance
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn hold(&self, lease: &[u8], stage: Stage) -> Arc<Revocation> {
        let mut held = self.held();
        let entry = held
            .leases
            .entry(lease.into())
            .or_insert_with(|| (stage, Arc::default()));
        entry.0 = stage;
        entry.1.clone()
    }

    pub fn release(&self, lease: &[u8]) {
        let mut held = self.held();
        held.leases.remove(lease);
        held.changed_at = Instant::now();
    }

    pub fn revoke_all(&self) {
        self.held()
            .leases
            .values()
            .for_each(|(_, revocation)| revocation.signal());
    }

    pub fn idle_for(&self) -> Duration {
        let held = self.held();
        if held
            .leases
            .values()
            .all(|&(stage, _)| stage == Stage::Finished)
        {
            held.changed_at.elapsed()
        } else {
            Duration::ZERO
        }
    }

    /// While there is any, no work is taken. Gives whether that is news.
    pub fn set_trouble(&self, trouble: Option<String>) -> bool {
        self.condition.send_if_modified(|condition| {
            std::mem::replace(&mut condition.trouble, trouble).is_some()
                != condition.trouble.is_some()
        })
    }

    pub fn has_trouble(&self) -> bool {
        self.condition.borrow().trouble.is_some()
    }

    async fn until(&self, is_so: impl FnMut(&Condition) -> bool) {
        // The sender lives in `self`, so this cannot fail.
        _ = self.condition.subscribe().wait_for(is_so).await;
    }

    pub async fn registered(&self) {
        self.until(|condition| condition.is_registered).await;
    }

    pub async fn ready_for_work(&self) {
        self.until(|condition| condition.is_registered && condition.trouble.is_none())
            .await;
    }

    /// Tells the coordinator first, because the cell may take this host down before the next heartbeat.
    pub async fn announce_start(&self, lease: &[u8]) {
        self.hold(lease, Stage::Running);
        let unaware = self.beats_begun.load(Ordering::SeqCst);
        self.beat_now.notify_one();
        let heard =
            self.until(|condition| condition.answered > unaware || !condition.is_registered);
        _ = tokio::time::timeout(PATIENCE_BEFORE_START, heard).await;
    }

    /// Ends only if the coordinator refuses this agent outright.
    pub async fn stay_registered(&self) -> Status {
        let (mut backoff, mut last_cause) = (Backoff::default(), String::new());
        loop {
            let held_leases = self.held().leases.keys().cloned().collect();
            let failure = match self
                .client()
                .register(v1::RegisterRequest {
                    held_leases,
                    ..self.registration.clone()
                })
                .await
            {
                Ok(response) => {
                    tracing::info!("registered with the coordinator");
                    (backoff, last_cause) = Default::default();
                    self.condition
                        .send_modify(|condition| condition.is_registered = true);
                    self.beat(Duration::from_millis(
                        response.get_ref().heartbeat_interval_ms.max(10).into(),
                    ))
                    .await
                }
                Err(failure) => failure,
            };
            self.condition
                .send_modify(|condition| condition.is_registered = false);
            if matches!(
                failure.code(),
                Code::InvalidArgument
                    | Code::Unimplemented
                    | Code::Unauthenticated
                    | Code::PermissionDenied
                    | Code::AlreadyExists
            ) {
                return failure;
            }
            let cause = cause_of(&failure);
            if cause != last_cause {
                tracing::warn!(cause, "no contact with the coordinator; trying on");
                last_cause = cause;
            }
            backoff.pause().await;
        }
    }

    fn heartbeat(&self) -> v1::HeartbeatRequest {
        let held = self.held();
        let at = |wanted| {
            held.leases
                .iter()
                .filter(|(_, (stage, _))| *stage == wanted)
                .map(|(id, _)| id.clone())
                .collect()
        };
        v1::HeartbeatRequest {
            agent_id: self.agent_id(),
            held_leases: held.leases.keys().cloned().collect(),
            running_leases: at(Stage::Running),
            waiting_leases: at(Stage::Waiting),
            trouble: self.condition.borrow().trouble.clone(),
            instance: self.instance(),
        }
    }

    /// One at a time, so that an older state never overtakes a newer.
    async fn beat(&self, interval: Duration) -> Status {
        loop {
            let number = self.beats_begun.fetch_add(1, Ordering::SeqCst) + 1;
            match self.client().heartbeat(self.heartbeat()).await {
                Ok(response) => {
                    let held = self.held();
                    let revoked = response
                        .get_ref()
                        .revoked_leases
                        .iter()
                        .filter_map(|lease| held.leases.get(lease));
                    revoked.for_each(|(_, revocation)| revocation.signal());
                }
                Err(failure) => return failure,
            }
            self.condition
                .send_modify(|condition| condition.answered = number);
            _ = tokio::time::timeout(interval, self.beat_now.notified()).await;
        }
    }
}
