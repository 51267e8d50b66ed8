//! Tells a broken GPU from broken kernels. After failures an offer must run a probe, which is known to be good, and is
//! set aside for as long as that fails.

use std::time::{Duration, Instant};

use super::{AgentId, Fate, LeaseId, Scheduler};

/// Of kernels in a row. It doubles with each probe that passes, so that one bad benchmark costs few probes.
const FAILURES_BEFORE_PROBE: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Health {
    failures: u32,
    /// It gets nothing but probes.
    pub is_suspect: bool,
    pub set_aside: Option<String>,
    failed_probes: u32,
    has_lost_probe: bool,
    /// `None` for at once.
    pub probe_at: Option<Instant>,
}

impl Health {
    pub fn set_aside(why: String) -> Self {
        Self {
            is_suspect: true,
            set_aside: Some(why),
            ..Self::default()
        }
    }
}

impl Scheduler {
    pub(super) fn judge(&mut self, id: AgentId, offer: usize, fate: Fate) {
        let Some(agent) = self.agents.get_mut(&id) else {
            return;
        };
        let Some(place) = agent.offers.get(offer) else {
            return;
        };
        match fate {
            Fate::Ok
                if agent
                    .health
                    .get(place)
                    .is_some_and(|health| !health.is_suspect) =>
            {
                _ = agent.health.remove(place)
            }
            Fate::Ok | Fate::Skipped => {}
            Fate::Failed | Fate::BrokeDown => {
                let health = agent.health.entry(place.clone()).or_default();
                health.failures = health.failures.saturating_add(1);
                let is_streak =
                    health.failures >= FAILURES_BEFORE_PROBE && health.failures.is_power_of_two();
                health.is_suspect |= is_streak || fate == Fate::BrokeDown;
                self.has_new_work |= health.is_suspect;
            }
        }
    }

    pub(super) fn is_probe_due(&self, id: AgentId, offer: usize, now: Instant) -> bool {
        let agent = &self.agents[&id];
        let is_its_probe = |lease| {
            self.leases
                .get(lease)
                .is_some_and(|it| it.cell.is_none() && it.offer == Some(offer))
        };
        let health = agent.health.get(&agent.offers[offer]);
        health.is_some_and(|health| health.is_suspect && health.probe_at.is_none_or(|at| at <= now))
            && !agent.leases.iter().any(is_its_probe)
    }

    /// Once may be chance.
    pub(super) fn lose_probe(&mut self, lease: LeaseId, id: AgentId, now: Instant) {
        let (offer, agent) = (
            self.leases.get(&lease).and_then(|lease| lease.offer),
            self.agents.entry(id).or_default(),
        );
        let health = offer.and_then(|offer| agent.health.get_mut(agent.offers.get(offer)?));
        if health.is_some_and(|health| std::mem::replace(&mut health.has_lost_probe, true)) {
            self.end_probe(
                lease,
                id,
                Err("the agent died or was cut off, twice".into()),
                now,
            );
        }
        self.give_back(lease);
    }

    /// False if the agent holds no such probe.
    pub fn end_probe(
        &mut self,
        lease: LeaseId,
        id: AgentId,
        outcome: Result<(), String>,
        now: Instant,
    ) -> bool {
        if !self
            .leases
            .get(&lease)
            .is_some_and(|lease| lease.agent == id && lease.cell.is_none())
        {
            return false;
        }
        let offer = self.remove_lease(lease).and_then(|lease| lease.offer);
        let agent = self.agents.entry(id).or_default();
        let Some(health) = offer.and_then(|offer| agent.health.get_mut(agent.offers.get(offer)?))
        else {
            return true;
        };
        if health.set_aside.is_some() == outcome.is_ok() {
            self.changed_standings.insert(id);
        }
        self.has_new_work = true;
        match outcome {
            Ok(()) => {
                *health = Health {
                    failures: health.failures,
                    ..Health::default()
                }
            }
            Err(why) => {
                health.probe_at = Some(
                    now + (FIRST_PAUSE * (1 << health.failed_probes.min(8))).min(LONGEST_PAUSE),
                );
                health.failed_probes = health.failed_probes.saturating_add(1);
                health.set_aside.get_or_insert(why);
            }
        }
        true
    }

    /// Of all but the `kept` offers, which the agent may yet bring back.
    pub fn forget_health(&mut self, id: AgentId, kept: &[super::Place]) {
        self.agents
            .entry(id)
            .and_modify(|agent| agent.health.retain(|place, _| kept.contains(place)));
    }
}
