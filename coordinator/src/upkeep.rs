//! What the passing of time brings: silent agents, overdue cells and checks of the database.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tonic::Status;
use uuid::Uuid;
use warpfleet_model::{Reason, ReasonCode};

use crate::coordinator::{Core, Role, State};
use crate::scheduler::{AgentId, LeaseId};
use crate::store::{StoreError, runs};

const TICK: Duration = Duration::from_millis(250);
const LIFE_SIGN_INTERVAL: Duration = Duration::from_secs(1);
const OVERDUE_CELLS_AT_ONCE: usize = 1000;
const DAMAGE_CHECK_INTERVAL: Duration = Duration::from_hours(24);

impl Core {
    pub async fn keep_time(&self) {
        let (mut last_tick, mut last_life_sign, mut unsaved) =
            (Instant::now(), Instant::now(), BTreeSet::new());
        loop {
            tokio::time::sleep(TICK).await;
            if last_tick.elapsed() > TICK + self.lease_timeout / 2 {
                self.state().scheduler.renew_all(Instant::now());
            }
            last_tick = Instant::now();
            let mut upkeep = self.expire(&mut unsaved).await;
            if last_life_sign.elapsed() >= LIFE_SIGN_INTERVAL {
                upkeep = upkeep.and(self.show_life().await.map_err(Into::into));
                upkeep = upkeep.and(self.store.look_for_room().await.map_err(Into::into));
                if self.is_daemon() {
                    upkeep = upkeep.and(self.enforce_token_endings().await.map_err(Into::into));
                }
                self.rates.forget_the_quiet();
                last_life_sign = Instant::now();
            }
            // The store has spoken of a full or damaged disk already.
            if let (Err(error), Ok(())) = (upkeep, self.store.health()) {
                tracing::error!(error = error.message());
            }
        }
    }

    async fn expire(&self, unsaved: &mut BTreeSet<AgentId>) -> Result<(), Status> {
        let expired = self.state().scheduler.expire(Instant::now());
        for &agent in &expired.agents {
            tracing::warn!(
                agent = self.state().agent_name(agent),
                "the agent went silent"
            );
        }
        unsaved.extend(
            expired
                .agents
                .into_iter()
                .chain(self.state().scheduler.take_changed_standings()),
        );
        self.save_agents(unsaved.iter().copied().collect()).await?;
        unsaved.clear();
        if !expired.lost.is_empty() {
            self.record_losses(expired.lost).await?;
        }
        let overdue = {
            let State {
                scheduler,
                registry,
                ..
            } = &mut *self.state();
            let overdue = scheduler.take_overdue(OVERDUE_CELLS_AT_ONCE, Instant::now(), || {
                LeaseId(Uuid::new_v4())
            });
            overdue.map(|(grants, queue, obstacle)| (grants, registry.explain(queue, &obstacle)))
        };
        if let Some((grants, why)) = overdue {
            let reason = Reason::new(
                ReasonCode::TargetAway,
                format!("it waited until its deadline: {why}"),
            );
            self.issue(AgentId::NOBODY, grants, Some(reason)).await?;
        }
        Ok(())
    }

    async fn show_life(&self) -> Result<(), StoreError> {
        let own: HashSet<_> = {
            let state = self.state();
            state
                .open_runs
                .keys()
                .chain(&state.own_tracked_runs)
                .copied()
                .filter(|_| self.role == Role::Local)
                .collect()
        };
        for run in own {
            if !self
                .store
                .write(move |connection| runs::show_life(connection, run))
                .await?
            {
                self.close(run);
            }
        }
        Ok(())
    }

    pub async fn look_for_damage_for_ever(self: Arc<Self>) {
        loop {
            self.store.look_for_damage().await;
            tokio::time::sleep(DAMAGE_CHECK_INTERVAL).await;
        }
    }
}
