//! Puts the coordinator's parts together, and runs their background tasks.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpfleet_store::{Store, StoreError, tokens};

use crate::access::Access;
use crate::error::Result;
use crate::fleet::{Fleet, FleetTimers};
use crate::role::Role;
use crate::storage::{self, Retention};
use crate::tasks::run_blocking;
use crate::tracking::{self, History, Reviewer, Schedules, TokenEnds, Webhook};

pub const DEFAULT_LEASE_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_CONFIRMATION_BUDGET: Duration = Duration::from_mins(10);
const TICK: Duration = Duration::from_millis(250);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The settings of the background tasks.
pub struct Duties {
    /// How long suspect results may be measured again, after each tracked run.
    pub confirmation_budget: Duration,
    pub webhooks: Vec<Webhook>,
    pub retention: Retention,
}

impl Default for Duties {
    fn default() -> Self {
        Self {
            confirmation_budget: DEFAULT_CONFIRMATION_BUDGET,
            webhooks: Vec::new(),
            retention: Retention {
                samples: Duration::MAX,
                data: None,
            },
        }
    }
}

/// A handle to a coordinator. Its clones share all of its state.
#[derive(Clone)]
pub struct Coordinator {
    pub(crate) role: Role,
    pub(crate) store: Arc<Store>,
    pub(crate) access: Arc<Access>,
    pub(crate) fleet: Arc<Fleet>,
    pub(crate) history: History,
    pub(crate) schedules: Arc<Schedules>,
    pub(crate) token_ends: TokenEnds,
}

impl Coordinator {
    pub async fn open(
        path: &Path,
        role: Role,
        lease_timeout: Duration,
    ) -> Result<Self, StoreError> {
        let store = Arc::new(open_store(path.to_owned(), role.clone()).await?);
        if role != Role::Reader {
            store.take_over_from_backup().await?;
        }

        let access = Arc::new(Access::new(store.clone(), role.clone()));
        let fleet = Fleet::load(store.clone(), access.clone(), role.clone(), lease_timeout).await?;
        let fleet = Arc::new(fleet);
        let coordinator = Self {
            history: History::new(store.clone(), fleet.clone()),
            schedules: Arc::new(Schedules::new(store.clone(), access.clone(), fleet.clone())),
            token_ends: TokenEnds::new(store.clone(), access.clone(), fleet.clone()),
            role,
            store,
            access,
            fleet,
        };

        if coordinator.role.is_daemon() {
            // This comes first, so that a revoked token's runs are not resumed. If it fails, the
            // background task tries again each second.
            _ = coordinator.token_ends.enforce().await;
            coordinator.fleet.resume_open_runs().await?;
        }
        Ok(coordinator)
    }

    /// Runs the background tasks, and never returns.
    pub async fn work(&self, duties: Duties) {
        if self.role.is_daemon() {
            tracking::start_webhooks(self.store.clone(), duties.webhooks).await;
            tokio::spawn(self.history.clone().discard_abandoned_imports());
            tokio::spawn(self.schedules.clone().run_by_the_clock());
            tokio::spawn(storage::check_for_damage_daily(self.store.clone()));
        }
        if self.role != Role::Reader {
            let reviewer = Reviewer::new(
                self.store.clone(),
                self.fleet.clone(),
                self.history.clone(),
                duties.confirmation_budget,
            );
            tokio::spawn(reviewer.review_ended_runs());
            tokio::spawn(storage::expire_periodically(
                self.store.clone(),
                duties.retention,
            ));
        }
        self.run_timers().await;
    }

    async fn run_timers(&self) {
        let mut timers = FleetTimers::new(TICK);
        let mut last_upkeep = Instant::now();
        loop {
            tokio::time::sleep(TICK).await;
            let mut outcome = timers.tick(&self.fleet).await;
            if last_upkeep.elapsed() >= UPKEEP_INTERVAL {
                outcome = outcome.and(self.upkeep().await);
                last_upkeep = Instant::now();
            }
            // The store has logged a full or damaged disk already.
            if let Err(error) = outcome
                && self.store.health().is_ok()
            {
                tracing::error!(error = error.message);
            }
        }
    }

    /// Every step is tried even if an earlier one has failed. The first error is returned.
    async fn upkeep(&self) -> Result<()> {
        let mut outcome = self.fleet.renew_local_runs().await;
        outcome = outcome.and(self.store.look_for_room().await);
        if self.role.is_daemon() {
            outcome = outcome.and(self.token_ends.enforce().await);
        }
        self.access.forget_idle_callers();
        Ok(outcome?)
    }

    /// Returns once the scheduler and the store's writer have each shown that they do not hang.
    pub async fn answer_watchdog(&self) {
        self.fleet.wait_for_scheduler();
        _ = self.store.write(|_| Ok(())).await;
    }

    pub async fn has_tokens(&self) -> Result<bool, StoreError> {
        self.store.read(tokens::any).await
    }
}

async fn open_store(path: PathBuf, role: Role) -> Result<Store, StoreError> {
    let opened = run_blocking(move || match role {
        Role::Daemon { address } => Store::open_as_daemon(&path, &address),
        Role::Local | Role::Reader => Store::open(&path),
    });
    opened.await?
}
