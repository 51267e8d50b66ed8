//! Joins the scheduler to the store. Whatever an agent or a client is told has been committed first.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tonic::Status;

use crate::access::Rates;
use crate::expiry::Retention;
use crate::intake::Admitted;
use crate::metrics::Counters;
use crate::registry::Registry;
use crate::repeat::OpenRun;
use crate::scheduler::{AgentId, RunId, Scheduler};
use crate::store::{DaemonLock, Store, StoreError, agents, runs};
use crate::webhook::Webhook;

pub const DEFAULT_LEASE_TIMEOUT: Duration = Duration::from_secs(15);
const PROOFS_AT_ONCE: usize = 4;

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
    pub retention: Retention,
}

impl Default for Duties {
    fn default() -> Self {
        Self {
            confirmation_budget: Duration::from_secs(600),
            webhooks: Vec::new(),
            retention: Retention {
                samples: Duration::MAX,
                data: None,
            },
        }
    }
}

#[derive(Clone)]
pub struct Coordinator(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub store: Store,
    pub role: Role,
    pub lease_timeout: Duration,
    state: Arc<Mutex<State>>,
    pub rates: Rates,
    pub counters: Counters,
    /// Bounds the memory of submissions that are being checked.
    pub proofs: Semaphore,
    pub work_arrived: Notify,
    pub agent_came: Notify,
    /// A run has ended, or its review has.
    pub run_ended: Notify,
    /// Held while a schedule is changed or its run is stored, but never while git or a proof takes its time.
    pub schedule_turn: tokio::sync::Mutex<()>,
    _daemon_lock: Option<DaemonLock>,
}

pub(crate) struct State {
    pub scheduler: Scheduler,
    pub registry: Registry,
    pub open_runs: HashMap<RunId, Arc<OpenRun>>,
    pub admitted: Admitted,
    /// The tracked runs that a local coordinator has started, and so must review.
    pub own_tracked_runs: Vec<RunId>,
}

/// Wakes the agents that wait, if what was done under it has made work for them.
pub(crate) struct StateGuard<'a> {
    state: MutexGuard<'a, State>,
    work_arrived: &'a Notify,
}

impl Deref for StateGuard<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for StateGuard<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for StateGuard<'_> {
    fn drop(&mut self) {
        if self.state.scheduler.take_news_of_work() {
            self.work_arrived.notify_waiters();
        }
    }
}

/// Keeps long computations off the async runtime.
pub(crate) async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, StoreError> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| StoreError::Failed(error.to_string()))
}

impl Coordinator {
    pub async fn open(
        path: &Path,
        role: Role,
        lease_timeout: Duration,
    ) -> Result<Self, StoreError> {
        let (path, own_role) = (path.to_owned(), role.clone());
        let (daemon_lock, store) = compute(move || {
            let lock = if let Role::Daemon { address } = &own_role {
                Some(DaemonLock::take(&path, address)?)
            } else {
                None
            };
            Store::open(&path).map(|store| (lock, store))
        })
        .await??;
        if role != Role::Reader {
            store.take_over_from_backup().await?;
        }
        let known = if role == Role::Local {
            Vec::new()
        } else {
            store.read(agents::all).await?
        };
        let (mut scheduler, mut registry) = (Scheduler::new(lease_timeout), Registry::default());
        for (id, record, standing) in known {
            registry.0.insert(id, record);
            scheduler.restore_standing(id, standing);
        }
        let state = State {
            scheduler,
            registry,
            open_runs: HashMap::new(),
            admitted: Admitted::default(),
            own_tracked_runs: Vec::new(),
        };
        let core = Core {
            store,
            role,
            lease_timeout,
            state: Arc::new(state.into()),
            rates: Rates::default(),
            counters: Counters::default(),
            proofs: Semaphore::new(PROOFS_AT_ONCE),
            agent_came: Notify::new(),
            work_arrived: Notify::new(),
            run_ended: Notify::new(),
            schedule_turn: Default::default(),
            _daemon_lock: daemon_lock,
        };
        if core.is_daemon() {
            // It is tried again each second.
            _ = core.enforce_token_endings().await;
            for run in core.store.read(runs::open_for_daemon).await? {
                match core.resume(run).await {
                    Ok(()) => tracing::info!(run, "resumed"),
                    Err(error) => {
                        tracing::error!(run, %error, "cannot resume the run; cancel it and submit it again")
                    }
                }
            }
        }
        Ok(Self(core.into()))
    }

    /// Runs the background tasks, and never returns.
    pub async fn work(&self, duties: Duties) {
        let core = &self.0;
        if core.is_daemon() {
            core.start_webhooks(duties.webhooks).await;
            tokio::spawn(core.clone().discard_abandoned_imports());
            tokio::spawn(core.clone().keep_schedules());
            tokio::spawn(core.clone().look_for_damage_for_ever());
        }
        if core.role != Role::Reader {
            tokio::spawn(core.clone().review_runs(duties.confirmation_budget));
            tokio::spawn(core.clone().expire_for_ever(duties.retention));
        }
        core.keep_time().await;
    }

    /// Ends once the scheduler and the store's writer have each shown that they do not hang.
    pub async fn answer_watchdog(&self) {
        drop(self.0.state());
        _ = self.0.store.write(|_| Ok(())).await;
    }
}

impl State {
    pub fn agent_name(&self, agent: AgentId) -> String {
        self.registry
            .0
            .get(&agent)
            .map(|record| record.name.clone())
            .unwrap_or_default()
    }
}

impl Core {
    pub fn state(&self) -> StateGuard<'_> {
        StateGuard {
            state: self.state.lock().unwrap_or_else(PoisonError::into_inner),
            work_arrived: &self.work_arrived,
        }
    }

    pub fn is_daemon(&self) -> bool {
        matches!(self.role, Role::Daemon { .. })
    }

    pub fn require_agents(&self) -> Result<(), Status> {
        match self.role {
            Role::Reader => Err(Status::failed_precondition(
                "no coordinator serves this database",
            )),
            _ => Ok(()),
        }
    }

    pub async fn cancel(&self, run: RunId) -> Result<(), StoreError> {
        self.store
            .write(move |connection| runs::cancel(connection, run))
            .await?;
        self.close(run);
        Ok(())
    }

    pub fn close(&self, run: RunId) {
        let mut state = self.state();
        state.scheduler.remove_run(run);
        state.open_runs.remove(&run);
        self.run_ended.notify_waiters();
    }

    /// Stores what is known of these agents by the time of the commit.
    pub async fn save_agents(&self, ids: Vec<AgentId>) -> Result<(), StoreError> {
        if self.role == Role::Local || ids.is_empty() {
            return Ok(());
        }
        let state = self.state.clone();
        let save = move |connection: &_| {
            ids.into_iter().try_for_each(|id| {
                let (record, standing) = {
                    let state = state.lock().unwrap_or_else(PoisonError::into_inner);
                    (
                        state.registry.0.get(&id).cloned(),
                        state.scheduler.standing(id),
                    )
                };
                agents::save(connection, id, record.as_ref(), &standing)
            })
        };
        self.store.write(save).await
    }
}
