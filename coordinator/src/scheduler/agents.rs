//! Agents as they come, show life and go.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::health::Health;
use super::{AgentId, LeaseId, Place, Scheduler, Stage};

#[derive(Default)]
pub(super) struct Agent {
    pub offers: Vec<Place>,
    pub features: BTreeSet<String>,
    /// `None` while it is away.
    pub deadline: Option<Instant>,
    pub leases: BTreeSet<LeaseId>,
    pub is_drained: bool,
    /// Why it has stopped itself.
    pub trouble: Option<String>,
    /// Of the offers whose last cell failed.
    pub health: BTreeMap<Place, Health>,
}

impl Agent {
    pub fn takes_work(&self) -> bool {
        !self.is_drained && self.trouble.is_none()
    }
}

/// What a heartbeat says.
#[derive(Clone, Default)]
pub struct Activity {
    pub held: Vec<LeaseId>,
    pub running: HashSet<LeaseId>,
    pub waiting: HashSet<LeaseId>,
    pub trouble: Option<String>,
}

/// What is kept of an agent across a restart of the coordinator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub is_drained: bool,
    /// Each with why its probe failed.
    pub set_aside: Vec<(Place, String)>,
}

/// The agent never registered, or was given up for lost.
#[derive(Debug, PartialEq)]
pub struct UnknownAgent;

impl Scheduler {
    /// Leases that the agent no longer holds have lapsed.
    pub fn register(
        &mut self,
        id: AgentId,
        offers: Vec<Place>,
        features: BTreeSet<String>,
        held: &[LeaseId],
        now: Instant,
    ) {
        let (held, own) = (
            HashSet::<_>::from_iter(held),
            self.agents.entry(id).or_default().leases.clone(),
        );
        own.iter()
            .filter(|lease| !held.contains(lease))
            .for_each(|&lease| self.lapse(lease, now));
        self.go_offline(id);
        for (index, offer) in offers.iter().enumerate() {
            offer
                .served()
                .for_each(|place| _ = self.offers_at.entry(place).or_default().insert((id, index)));
        }
        let agent = self.agents.entry(id).or_default();
        for lease in &agent.leases {
            self.leases.entry(*lease).and_modify(|lease| {
                lease.offer = lease.offer.filter(|_| agent.offers == offers);
                lease.deadline = now + self.timeout;
            });
        }
        // Whoever mends a host restarts its agent, and should not have to wait.
        agent
            .health
            .values_mut()
            .for_each(|health| health.probe_at = None);
        (agent.offers, agent.features, agent.deadline) =
            (offers, features, Some(now + self.timeout));
    }

    pub(super) fn go_offline(&mut self, id: AgentId) {
        let Some(agent) = self.agents.get_mut(&id) else {
            return;
        };
        (agent.deadline, agent.trouble) = (None, None);
        for (index, offer) in agent.offers.iter().enumerate() {
            for place in offer.served() {
                self.offers_at
                    .entry(place)
                    .and_modify(|offers| _ = offers.remove(&(id, index)));
            }
        }
    }

    /// An agent that says goodbye has not died, so nothing is charged.
    pub fn leave(&mut self, id: AgentId) {
        self.go_offline(id);
        for lease in self
            .agents
            .get(&id)
            .map(|agent| agent.leases.clone())
            .unwrap_or_default()
        {
            if self
                .leases
                .get(&lease)
                .is_some_and(|lease| lease.stage != Stage::Lost)
            {
                self.give_back(lease);
            }
        }
    }

    /// Renews the agent and its leases. Gives those that are not its own any more.
    pub fn heartbeat(
        &mut self,
        id: AgentId,
        activity: Activity,
        now: Instant,
    ) -> Result<Vec<LeaseId>, UnknownAgent> {
        let (
            deadline,
            Activity {
                mut held,
                running,
                waiting,
                trouble,
            },
        ) = (now + self.timeout, activity);
        let agent = self
            .agents
            .get_mut(&id)
            .filter(|agent| agent.deadline.is_some())
            .ok_or(UnknownAgent)?;
        self.has_new_work |= agent.trouble != trouble;
        (agent.deadline, agent.trouble) = (Some(deadline), trouble);
        let takes_work = agent.takes_work();
        for lease in &agent.leases {
            if let Some(own) = self
                .leases
                .get_mut(lease)
                .filter(|own| own.stage != Stage::Lost)
            {
                own.stage = if running.contains(lease) {
                    Stage::Running
                } else {
                    Stage::Held
                };
            }
        }
        held.retain(|lease| {
            match self
                .leases
                .get_mut(lease)
                .filter(|own| own.agent == id && own.stage != Stage::Lost)
            {
                None => true,
                Some(_) if !takes_work && waiting.contains(lease) => {
                    self.give_back(*lease);
                    true
                }
                Some(own) => {
                    own.deadline = deadline;
                    false
                }
            }
        });
        Ok(held)
    }

    /// The running leases whose start is worth a commit. A commit for every start would slow each cell.
    pub fn doubted_starts(&self, id: AgentId) -> Vec<LeaseId> {
        let is_doubted = |lease: &&LeaseId| {
            let lease = &self.leases[*lease];
            lease.stage == Stage::Running
                && lease
                    .cell
                    .is_some_and(|(cell, _)| self.runs[&cell.run].doubted.contains(&cell.number))
        };
        self.agents
            .get(&id)
            .into_iter()
            .flat_map(|agent| &agent.leases)
            .filter(is_doubted)
            .copied()
            .collect()
    }

    pub fn set_drained(&mut self, id: AgentId, is_drained: bool) {
        self.agents.entry(id).or_default().is_drained = is_drained;
        self.has_new_work = true;
    }

    pub fn standing(&self, id: AgentId) -> Standing {
        let Some(agent) = self.agents.get(&id) else {
            return Standing::default();
        };
        let aside = agent
            .health
            .iter()
            .filter_map(|(place, health)| Some((place.clone(), health.set_aside.clone()?)));
        Standing {
            is_drained: agent.is_drained,
            set_aside: aside.collect(),
        }
    }

    pub fn restore_standing(
        &mut self,
        id: AgentId,
        Standing {
            is_drained,
            set_aside,
        }: Standing,
    ) {
        let agent = self.agents.entry(id).or_default();
        agent.is_drained = is_drained;
        agent.health = set_aside
            .into_iter()
            .map(|(place, why)| (place, Health::set_aside(why)))
            .collect();
    }

    /// The agents of which an offer was set aside, or came back, since the last call.
    pub fn take_changed_standings(&mut self) -> BTreeSet<AgentId> {
        std::mem::take(&mut self.changed_standings)
    }

    pub fn is_online(&self, id: AgentId) -> bool {
        self.agents
            .get(&id)
            .is_some_and(|agent| agent.deadline.is_some())
    }

    /// None while it is away.
    pub fn offers(&self, id: AgentId) -> &[Place] {
        self.agents
            .get(&id)
            .filter(|agent| agent.deadline.is_some())
            .map_or(&[], |agent| &agent.offers)
    }

    /// Those that would be given cells.
    pub fn usable_offers(&self, id: AgentId) -> impl Iterator<Item = &Place> {
        let is_usable = move |offer: &&Place| {
            let agent = &self.agents[&id];
            agent.takes_work()
                && agent
                    .health
                    .get(offer)
                    .is_none_or(|health| health.set_aside.is_none())
        };
        self.offers(id).iter().filter(is_usable)
    }

    pub fn trouble(&self, id: AgentId) -> Option<&String> {
        self.agents.get(&id)?.trouble.as_ref()
    }

    pub fn leases_of(&self, id: AgentId) -> usize {
        self.agents.get(&id).map_or(0, |agent| agent.leases.len())
    }
}
