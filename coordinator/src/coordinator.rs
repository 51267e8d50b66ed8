//! Joins the scheduler to the store. Whatever an agent or a client is told has been committed first.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prost::Message;
use tokio::sync::Notify;
use tonic::Status;
use warpfleet_proto::v1;

use crate::registry::Registry;
use crate::repeat::OpenRun;
use crate::scheduler::{AgentId, Queue, RunId, Scheduler};
use crate::store::results::Recorded;
use crate::store::runs::{Features, NewRun};
use crate::store::{self, DaemonLock, Store, StoreError, agents, blobs, outbox, results, runs};
use crate::submission::Submitted;
use crate::webhook::Webhook;

pub const DEFAULT_LEASE_TIMEOUT: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(250);
const LIFE_SIGN_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Remembers the fleet, and takes up its open runs again after a restart. One for each file.
    Daemon { address: String },
    /// Inside `warpfleet run`: knows its own agent and its own run alone.
    Local,
    /// Inside a command that only looks at the file.
    Reader,
}

pub struct Duties {
    /// How long suspect results may be measured again, after each tracked run.
    pub confirmation_budget: Duration,
    pub webhooks: Vec<Webhook>,
}

impl Default for Duties {
    fn default() -> Self {
        Self { confirmation_budget: Duration::from_secs(600), webhooks: Vec::new() }
    }
}

#[derive(Clone)]
pub struct Coordinator(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub store: Store,
    pub role: Role,
    pub lease_timeout: Duration,
    state: Mutex<State>,
    /// Cells have entered a queue.
    pub work_arrived: Notify,
    /// A run has ended, or its review has.
    pub run_ended: Notify,
    /// Held while a schedule is changed or started.
    pub schedule_turn: tokio::sync::Mutex<()>,
    _daemon_lock: Option<DaemonLock>,
}

pub(crate) struct State {
    pub scheduler: Scheduler,
    pub registry: Registry,
    pub open_runs: HashMap<RunId, Arc<OpenRun>>,
    /// The tracked runs that a local coordinator has started, and so must review.
    pub own_tracked_runs: Vec<RunId>,
}

/// Keeps long computations off the async runtime.
pub(crate) async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, StoreError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| StoreError::Failed(error.to_string()))
}

impl Coordinator {
    pub async fn open(path: &Path, role: Role, lease_timeout: Duration) -> Result<Self, StoreError> {
        let (path, own_role) = (path.to_owned(), role.clone());
        let (daemon_lock, store) = compute(move || {
            let lock =
                if let Role::Daemon { address } = &own_role { Some(DaemonLock::take(&path, address)?) } else { None };
            Store::open(&path).map(|store| (lock, store))
        })
        .await??;
        let known = if role == Role::Local { Vec::new() } else { store.read(agents::all).await? };
        let state = State {
            scheduler: Scheduler::new(lease_timeout),
            registry: Registry(known.into_iter().collect()),
            open_runs: HashMap::new(),
            own_tracked_runs: Vec::new(),
        };
        let core = Core {
            store,
            role,
            lease_timeout,
            state: state.into(),
            work_arrived: Notify::new(),
            run_ended: Notify::new(),
            schedule_turn: Default::default(),
            _daemon_lock: daemon_lock,
        };
        if core.is_daemon() {
            for run in core.store.read(runs::open_for_daemon).await? {
                match core.resume(run).await {
                    Ok(()) => tracing::info!(run, "resumed"),
                    Err(error) => tracing::error!(run, %error, "cannot resume the run; cancel it and submit it again"),
                }
            }
        }
        Ok(Self(core.into()))
    }

    /// Does all that no request sets off. Ends only if it cannot begin.
    pub async fn work(&self, duties: Duties) -> Result<(), StoreError> {
        let core = &self.0;
        if core.is_daemon() {
            for webhook in duties.webhooks {
                let hash = webhook.hash();
                core.store.write(move |connection| outbox::subscribe(connection, hash)).await?;
                tokio::spawn(webhook.deliver_for_ever(core.clone()));
            }
            tokio::spawn(core.clone().keep_schedules());
        }
        if core.role != Role::Reader {
            tokio::spawn(core.clone().review_runs(duties.confirmation_budget));
        }
        self.keep_time().await;
        Ok(())
    }

    /// Gives up silent agents and their leases.
    async fn keep_time(&self) {
        let (core, mut last_life_sign) = (&self.0, Instant::now());
        loop {
            tokio::time::sleep(TICK).await;
            let expired = core.state().scheduler.expire(Instant::now());
            if expired.leases > 0 {
                tracing::warn!(cells = expired.leases, "leases expired; their cells are queued again");
                core.work_arrived.notify_waiters();
            }
            for &agent in &expired.agents {
                tracing::warn!(agent = core.state().agent_name(agent), "the agent went silent");
            }
            let mut upkeep = core.save_agents(&expired.agents).await;
            if core.role == Role::Local && last_life_sign.elapsed() >= LIFE_SIGN_INTERVAL {
                upkeep = upkeep.and(core.show_life().await);
                last_life_sign = Instant::now();
            }
            if let Err(error) = upkeep {
                tracing::error!(%error);
            }
        }
    }
}

impl State {
    pub fn agent_name(&self, agent: AgentId) -> String {
        self.registry.0.get(&agent).map(|record| record.name.clone()).unwrap_or_default()
    }
}

impl Core {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_daemon(&self) -> bool {
        matches!(self.role, Role::Daemon { .. })
    }

    pub fn require_agents(&self) -> Result<(), Status> {
        match self.role {
            Role::Reader => Err(Status::failed_precondition("no coordinator serves this database")),
            _ => Ok(()),
        }
    }

    /// Makes every cell on today's fleet, and sees that the blobs are there.
    pub async fn prove(&self, submission: v1::Submission) -> Result<(NewRun, Submitted, Vec<Queue>), Status> {
        self.require_agents()?;
        let (is_local, fleet): (_, Vec<_>) = {
            let state = self.state();
            let targets = state.registry.targets(&state.scheduler);
            (self.role == Role::Local, targets.into_iter().map(|(target, _)| target).collect())
        };
        let proved = compute(move || {
            let submitted = Submitted::new(&submission, &fleet)?;
            let (cells, plan) = (submitted.cells.list()?, &submitted.cells.plan);
            let features = submitted.features(&cells)?;
            let run = NewRun {
                name: plan.name.clone(),
                project: plan.project.clone(),
                submission: Some(submission),
                targets: submitted.cells.targets.iter().cloned().zip(features.clone()).collect(),
                benchmarks: plan.benchmarks().into_iter().cloned().collect(),
                cells: cells.len(),
                schedule: None,
                is_local,
            };
            let queues = submitted.queues(&cells, features);
            Ok::<_, warpfleet_matrix::Error>((run, submitted, queues))
        });
        let proved = proved.await?.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let needed = proved.1.blobs();
        match self.store.read(|connection| blobs::missing(connection, needed)).await?.first() {
            Some(blob) => Err(Status::failed_precondition(format!("the blob {blob} has not been uploaded"))),
            None => Ok(proved),
        }
    }

    pub async fn submit(&self, submission: v1::Submission) -> Result<RunId, Status> {
        let is_own_tracked = submission.track && self.role == Role::Local;
        let (new, submitted, queues) = self.prove(submission).await?;
        let run = self.store.write(move |connection| runs::insert(connection, &new)).await?;
        self.state().own_tracked_runs.extend(is_own_tracked.then_some(run));
        tracing::info!(run, name = submitted.cells.plan.name, "submitted");
        self.open(run, OpenRun::matrix(submitted), queues);
        Ok(run)
    }

    /// After the commit that stored it.
    pub fn open(&self, run: RunId, open: OpenRun, queues: Vec<Queue>) {
        let mut state = self.state();
        state.scheduler.add_run(run, queues);
        if matches!(open, OpenRun::Repeats { is_urgent: true, .. }) {
            state.scheduler.hurry(run);
        }
        state.open_runs.insert(run, open.into());
        self.work_arrived.notify_waiters();
    }

    /// A stored run's cells, and what each of its targets asks of an agent. `None` for a run of repeats.
    pub async fn reload(&self, run: RunId) -> Result<Option<(Submitted, Vec<Features>)>, Status> {
        let stored = self
            .store
            .read(move |connection| Ok((runs::submission(connection, run)?, runs::targets(connection, run)?)));
        let (Some(submission), targets) = stored.await? else { return Ok(None) };
        let (targets, features): (Vec<_>, _) = targets.into_iter().unzip();
        let unreadable = |error: String| Status::failed_precondition(format!("cannot read run {run} again: {error}"));
        let submission = v1::Submission::decode(&submission[..]).map_err(|error| unreadable(error.to_string()))?;
        let submitted = compute(move || Submitted::new(&submission, &targets)).await?;
        Ok(Some((submitted.map_err(|error| unreadable(error.to_string()))?, features)))
    }

    async fn resume(&self, run: RunId) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        // Whoever wanted repeats asks again.
        let Some((submitted, features)) = self.reload(run).await? else { return Ok(self.cancel(run).await?) };
        let progress = self
            .store
            .read(move |connection| Ok((results::ended_cells(connection, run)?, results::leases(connection, run)?)));
        let (ended, leases) = progress.await?;
        let (submitted, queues) = compute(move || {
            let mut cells = submitted.cells.list()?;
            cells.retain(|cell| ended.binary_search(&cell.number).is_err());
            let queues = submitted.queues(&cells, features);
            Ok::<_, warpfleet_matrix::Error>((submitted, queues))
        })
        .await??;
        self.open(run, OpenRun::matrix(submitted), queues);
        for (lease, agent, cell) in leases {
            self.state().scheduler.restore_lease(lease, agent, cell, Instant::now());
        }
        Ok(())
    }

    /// After the commit that recorded them.
    pub fn end_cells(&self, recorded: &[Recorded]) {
        for &Recorded { cell, is_run_done } in recorded {
            self.state().scheduler.end_cell(cell);
            if is_run_done {
                tracing::info!(run = cell.run, "done");
                self.close(cell.run);
            }
        }
    }

    pub async fn cancel(&self, run: RunId) -> Result<(), StoreError> {
        self.store.write(move |connection| runs::cancel(connection, run)).await?;
        self.close(run);
        Ok(())
    }

    fn close(&self, run: RunId) {
        let mut state = self.state();
        state.scheduler.remove_run(run);
        state.open_runs.remove(&run);
        self.run_ended.notify_waiters();
    }

    async fn show_life(&self) -> Result<(), StoreError> {
        let own: HashSet<_> = {
            let state = self.state();
            state.open_runs.keys().chain(&state.own_tracked_runs).copied().collect()
        };
        for run in own {
            if !self.store.write(move |connection| runs::show_life(connection, run)).await? {
                self.close(run);
            }
        }
        Ok(())
    }

    /// Stores what the registry now says of these agents.
    pub async fn save_agents(&self, ids: &[AgentId]) -> Result<(), StoreError> {
        if self.role == Role::Local || ids.is_empty() {
            return Ok(());
        }
        let records: Vec<_> = ids.iter().map(|&id| (id, self.state().registry.0.get(&id).cloned())).collect();
        let save = move |connection: &_| {
            records.iter().try_for_each(|(id, record)| match record {
                Some(record) => agents::save(connection, *id, record),
                None => agents::forget(connection, *id),
            })
        };
        self.store.write(save).await
    }

    pub fn note_seen(&self, agent: AgentId) {
        if let Some(record) = self.state().registry.0.get_mut(&agent) {
            record.last_seen_at = store::now();
        }
    }
}
