//! Tells a broken GPU from broken kernels.
//!
//! After failures, an offer must run a probe: a kernel that is known to be good. It is set aside for as
//! long as the probe fails.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use warpfleet_model::{AgentId, LeaseId, TargetKey};

use super::agents::Agent;
use super::leases::Work;
use super::{AttemptResult, Scheduler};

/// An offer is probed after this many failed kernels in a row, and again whenever that count has doubled.
/// One bad benchmark therefore costs few probes.
const FAILURES_BEFORE_PROBE: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const PAUSES_BETWEEN_PROBES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(5))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

#[derive(Default)]
pub(super) struct Health {
    failures_in_a_row: u32,
    /// The offer gets nothing but probes.
    pub needs_probe: bool,
    /// Why the offer's probe failed, if it did.
    pub set_aside: Option<String>,
    /// The growing pauses between probes. They start with the first probe that fails.
    pauses: Option<ExponentialBackoff>,
    has_lost_probe: bool,
    /// Without a time, a probe is due at once.
    pub next_probe_at: Option<Instant>,
}

impl Health {
    pub fn set_aside(reason: String) -> Self {
        Self {
            needs_probe: true,
            set_aside: Some(reason),
            ..Self::default()
        }
    }

    fn pass_probe(&mut self) {
        *self = Self {
            failures_in_a_row: self.failures_in_a_row,
            ..Self::default()
        };
    }

    fn fail_probe(&mut self, reason: String, now: Instant) {
        let pauses = self
            .pauses
            .get_or_insert_with(|| PAUSES_BETWEEN_PROBES.build());
        self.next_probe_at = Some(now + pauses.next().unwrap_or(LONGEST_PAUSE));
        self.set_aside.get_or_insert(reason);
    }
}

impl Agent {
    pub fn needs_probe(&self, offer: usize) -> bool {
        let health = self.health.get(&self.offers[offer]);
        health.is_some_and(|health| health.needs_probe)
    }

    fn health_of_offer(&mut self, offer: Option<usize>) -> Option<&mut Health> {
        self.health.get_mut(self.offers.get(offer?)?)
    }
}

impl Scheduler {
    pub(super) fn update_health(&mut self, id: AgentId, offer: usize, result: AttemptResult) {
        let Some(agent) = self.agents.get_mut(&id) else {
            return;
        };
        let Some(target) = agent.offers.get(offer) else {
            return;
        };
        match result {
            AttemptResult::Skipped => {}
            AttemptResult::Ok => {
                if !agent.needs_probe(offer) {
                    agent.health.remove(target);
                }
            }
            AttemptResult::Failed | AttemptResult::Crashed => {
                let health = agent.health.entry(target.clone()).or_default();
                let failures = health.failures_in_a_row.saturating_add(1);
                health.failures_in_a_row = failures;
                let is_streak = failures >= FAILURES_BEFORE_PROBE && failures.is_power_of_two();
                health.needs_probe |= is_streak || result == AttemptResult::Crashed;
                self.has_new_work |= health.needs_probe;
            }
        }
    }

    pub(super) fn is_probe_due(&self, id: AgentId, offer: usize, now: Instant) -> bool {
        let agent = &self.agents[&id];
        let Some(health) = agent.health.get(&agent.offers[offer]) else {
            return false;
        };
        if !health.needs_probe || health.next_probe_at.is_some_and(|due| due > now) {
            return false;
        }
        let mut leases = agent.leases.iter().map(|lease| &self.leases[lease]);
        !leases.any(|lease| lease.work == Work::Probe && lease.offer == Some(offer))
    }

    /// Handles an agent's death during a probe. One death may be chance, but the second fails the probe.
    pub(super) fn lose_probe(&mut self, lease: LeaseId, id: AgentId, now: Instant) {
        let offer = self.leases.get(&lease).and_then(|lease| lease.offer);
        if let Some(health) = self.agents.entry(id).or_default().health_of_offer(offer) {
            if health.has_lost_probe {
                let reason = "the agent died or was cut off, twice".into();
                self.end_probe(lease, id, Err(reason), now);
            } else {
                health.has_lost_probe = true;
            }
        }
        self.requeue(lease);
    }

    /// Returns false, and does nothing, if the lease is no probe of that agent.
    pub fn end_probe(
        &mut self,
        lease: LeaseId,
        id: AgentId,
        outcome: Result<(), String>,
        now: Instant,
    ) -> bool {
        let held = self.leases.get(&lease);
        if !held.is_some_and(|lease| lease.agent == id && lease.work == Work::Probe) {
            return false;
        }
        let offer = self.remove_lease(lease).and_then(|lease| lease.offer);
        let Some(health) = self.agents.entry(id).or_default().health_of_offer(offer) else {
            return true;
        };

        let was_set_aside = health.set_aside.is_some();
        match outcome {
            Ok(()) => health.pass_probe(),
            Err(reason) => health.fail_probe(reason, now),
        }
        if health.set_aside.is_some() != was_set_aside {
            self.changed_standings.insert(id);
        }
        self.has_new_work = true;
        true
    }

    /// Forgets the health of all but the `kept` targets: those that the agent offers, and its missing cards,
    /// which may return.
    pub fn forget_health(&mut self, id: AgentId, kept: &[TargetKey]) {
        if let Some(agent) = self.agents.get_mut(&id) {
            agent.health.retain(|target, _| kept.contains(target));
        }
    }
}
