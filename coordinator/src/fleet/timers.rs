//! What the passing of time does to the fleet: agents go silent, and cells pass their deadlines.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use warpfleet_model::{AgentId, Reason, ReasonCode};
use warpfleet_store::{StoreError, runs};

use super::leasing::new_lease_id;
use super::scheduler::NO_AGENT;
use super::{Fleet, State};
use crate::error::Result;
use crate::role::Role;

const OVERDUE_CELLS_AT_ONCE: usize = 1000;

pub struct FleetTimers {
    /// How often `tick` is meant to be called.
    interval: Duration,
    last_tick: Instant,
    /// The agents whose change has not been stored yet, as happens on a full disk.
    unsaved_agents: BTreeSet<AgentId>,
}

impl FleetTimers {
    pub fn new(interval: Duration) -> Self {
        Self {
            interval,
            last_tick: Instant::now(),
            unsaved_agents: BTreeSet::new(),
        }
    }

    pub async fn tick(&mut self, fleet: &Fleet) -> Result<()> {
        // A late tick means that the coordinator itself has stalled, and has not been listening.
        if self.last_tick.elapsed() > self.interval + fleet.lease_timeout / 2 {
            fleet.state().scheduler.renew_all(Instant::now());
        }
        self.last_tick = Instant::now();

        let expired = fleet.state().scheduler.expire(Instant::now());
        for &agent in &expired.agents {
            tracing::warn!(
                agent = fleet.state().registry.name_of(agent),
                "the agent went silent"
            );
        }
        self.unsaved_agents.extend(expired.agents);
        self.unsaved_agents
            .extend(fleet.state().scheduler.take_changed_standings());
        fleet
            .save_agents(self.unsaved_agents.iter().copied().collect())
            .await?;
        self.unsaved_agents.clear();

        if !expired.lost.is_empty() {
            fleet.record_losses(expired.lost).await?;
        }
        fleet.fail_overdue_cells().await
    }
}

impl Fleet {
    async fn fail_overdue_cells(&self) -> Result<()> {
        let grants;
        let obstacle;
        {
            let State {
                scheduler,
                registry,
                ..
            } = &mut *self.state();
            let Some(overdue) =
                scheduler.take_overdue(OVERDUE_CELLS_AT_ONCE, Instant::now(), new_lease_id)
            else {
                return Ok(());
            };
            obstacle = registry.describe_obstacle(overdue.queue, &overdue.obstacle);
            grants = overdue.grants;
        }
        let reason = Reason::new(
            ReasonCode::TargetAway,
            format!("it waited until its deadline: {obstacle}"),
        );
        self.issue(NO_AGENT, grants, Some(reason)).await?;
        Ok(())
    }

    /// Notes in the database that this `warpfleet run` is alive, so that other processes do not take its runs
    /// for abandoned. A run that another process has cancelled is closed here.
    pub async fn renew_local_runs(&self) -> Result<(), StoreError> {
        if self.role != Role::Local {
            return Ok(());
        }
        let own_runs: HashSet<_> = {
            let state = self.state();
            state
                .open_runs
                .keys()
                .chain(&state.own_tracked_runs)
                .copied()
                .collect()
        };
        for run in own_runs {
            let is_running = self
                .store
                .write(move |connection| runs::heartbeat(connection, run))
                .await?;
            if !is_running {
                self.close(run);
            }
        }
        Ok(())
    }
}
