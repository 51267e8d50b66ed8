//! The fleet: its agents, its open runs, and the leases between them.
//!
//! This module joins the scheduler to the store. Whatever an agent or a client is told has been
//! committed first, and the scheduler hears of a result only after its commit.

mod agents;
mod fault_lines;
mod intake;
mod leasing;
mod open_run;
mod probe;
mod program_rows;
mod progress;
mod queues;
mod recording;
mod registry;
mod repeat;
mod roster;
mod scheduler;
mod submission;
mod timers;

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use warpfleet_model::RunId;
use warpfleet_store::{Store, StoreError, runs};

pub use self::agents::Registration;
use self::fault_lines::PlacesByModule;
use self::intake::Reserved;
pub use self::leasing::{IssuedLease, LeaseRequest, ReportedOutcome};
use self::open_run::OpenRun;
pub use self::probe::PROBE;
use self::progress::AttemptCounts;
use self::registry::Registry;
pub use self::registry::one_line;
pub use self::repeat::MAX_REPEATED_CELLS;
pub use self::scheduler::Heartbeat;
use self::scheduler::Scheduler;
pub use self::timers::FleetTimers;
use crate::access::Access;
use crate::role::Role;

const VALIDATIONS_AT_ONCE: usize = 4;

pub struct Fleet {
    store: Arc<Store>,
    access: Arc<Access>,
    pub role: Role,
    pub lease_timeout: Duration,
    state: Arc<Mutex<State>>,
    /// Bounds the memory of the submissions that are being validated.
    validations: Semaphore,
    fault_places: PlacesByModule,
    work_arrived: Notify,
    agent_registered: Notify,
    /// Wakes its waiters when a run has ended, and again when the run's review has ended.
    pub run_ended: Notify,
}

struct State {
    scheduler: Scheduler,
    registry: Registry,
    open_runs: HashMap<RunId, Arc<OpenRun>>,
    reserved: Reserved,
    /// The tracked runs that a local coordinator has started, and so must review.
    own_tracked_runs: Vec<RunId>,
    attempts: AttemptCounts,
}

/// The lock on the fleet's state. Dropping it wakes the waiting agents if the scheduler has new work.
struct StateGuard<'a> {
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
        if self.state.scheduler.take_new_work_flag() {
            self.work_arrived.notify_waiters();
        }
    }
}

impl Fleet {
    /// Starts with the agents that the database remembers, all of them away.
    pub async fn load(
        store: Arc<Store>,
        access: Arc<Access>,
        role: Role,
        lease_timeout: Duration,
    ) -> Result<Self, StoreError> {
        let mut scheduler = Scheduler::new(lease_timeout);
        let mut registry = Registry::default();
        if role != Role::Local {
            for stored in store.read(warpfleet_store::agents::all).await? {
                scheduler.restore_standing(stored.id, stored.standing.clone());
                registry.restore(stored);
            }
        }
        let state = State {
            scheduler,
            registry,
            open_runs: HashMap::new(),
            reserved: Reserved::default(),
            own_tracked_runs: Vec::new(),
            attempts: AttemptCounts::default(),
        };
        Ok(Self {
            store,
            access,
            role,
            lease_timeout,
            state: Arc::new(Mutex::new(state)),
            validations: Semaphore::new(VALIDATIONS_AT_ONCE),
            fault_places: PlacesByModule::default(),
            work_arrived: Notify::new(),
            agent_registered: Notify::new(),
            run_ended: Notify::new(),
        })
    }

    fn state(&self) -> StateGuard<'_> {
        StateGuard {
            state: self.state.lock().unwrap_or_else(PoisonError::into_inner),
            work_arrived: &self.work_arrived,
        }
    }

    /// Blocks for as long as another thread holds the scheduler.
    pub fn wait_for_scheduler(&self) {
        drop(self.state());
    }

    /// A run that has ended already stays as it is. The reason is a lower-case phrase.
    pub async fn cancel(&self, run: RunId, reason: &str) -> Result<(), StoreError> {
        let reason = reason.to_owned();
        self.store
            .write(move |connection| runs::cancel(connection, run, &reason))
            .await?;
        self.close(run);
        Ok(())
    }

    /// Forgets a run whose end has been committed.
    fn close(&self, run: RunId) {
        let mut state = self.state();
        state.scheduler.remove_run(run);
        state.open_runs.remove(&run);
        self.run_ended.notify_waiters();
    }

    pub fn own_tracked_runs(&self) -> Vec<RunId> {
        self.state().own_tracked_runs.clone()
    }
}
