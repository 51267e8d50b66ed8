//! Which agent holds which cell. A synchronous state machine: events and the time in, decisions out.
//!
//! Every open cell is either in its queue or under exactly one lease.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use uuid::Uuid;

pub type RunId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AgentId(pub Uuid);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LeaseId(pub Uuid);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CellId {
    pub run: RunId,
    pub number: u32,
}

/// A target: one that an agent offers, or one that cells wait for.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub target: String,
    /// Cells with none take any card of the model.
    pub uuid: Option<String>,
}

/// One run's cells for one target.
pub struct Queue {
    pub place: Place,
    /// What an agent must be able to do.
    pub features: BTreeSet<String>,
    pub cells: BTreeSet<u32>,
}

impl Queue {
    pub fn is_for(&self, offered: &Place) -> bool {
        self.place.target == offered.target && (self.place.uuid.is_none() || self.place.uuid == offered.uuid)
    }
}

struct Run {
    is_urgent: bool,
    queues: Vec<Queue>,
    leased: HashMap<u32, LeaseId>,
}

struct Lease {
    agent: AgentId,
    cell: CellId,
    queue: usize,
    deadline: Instant,
}

struct Agent {
    offers: Vec<Place>,
    features: BTreeSet<String>,
    deadline: Instant,
}

#[derive(Debug, PartialEq)]
pub struct Grant {
    pub lease: LeaseId,
    pub cell: CellId,
    /// An index into the agent's offers.
    pub offer: usize,
}

/// The agent never registered, or was given up for lost.
#[derive(Debug, PartialEq)]
pub struct UnknownAgent;

#[derive(Debug, Default, PartialEq)]
pub struct Expired {
    pub agents: Vec<AgentId>,
    pub leases: usize,
}

/// Why a queue does not move.
#[derive(Debug, PartialEq)]
pub enum Obstacle {
    AgentsAway,
    AgentsTooOld,
}

pub struct Scheduler {
    timeout: Duration,
    agents: HashMap<AgentId, Agent>,
    /// Older runs go first.
    runs: BTreeMap<RunId, Run>,
    leases: HashMap<LeaseId, Lease>,
}

impl Scheduler {
    /// An agent or a lease that is not heard of for `timeout` is lost.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, agents: HashMap::new(), runs: BTreeMap::new(), leases: HashMap::new() }
    }

    pub fn add_run(&mut self, run: RunId, queues: Vec<Queue>) {
        self.runs.insert(run, Run { is_urgent: false, queues, leased: HashMap::new() });
    }

    /// Lets the run go before those that are not urgent.
    pub fn hurry(&mut self, run: RunId) {
        self.runs.entry(run).and_modify(|run| run.is_urgent = true);
    }

    pub fn remove_run(&mut self, run: RunId) {
        for lease in self.runs.remove(&run).into_iter().flat_map(|run| run.leased.into_values()) {
            self.leases.remove(&lease);
        }
    }

    /// A lease from before a restart. Its agent gets the usual time to show up.
    pub fn restore_lease(&mut self, lease: LeaseId, agent: AgentId, cell: CellId, now: Instant) {
        let Some(run) = self.runs.get_mut(&cell.run) else { return };
        if let Some(queue) = run.queues.iter_mut().position(|queue| queue.cells.remove(&cell.number)) {
            run.leased.insert(cell.number, lease);
            self.leases.insert(lease, Lease { agent, cell, queue, deadline: now + self.timeout });
        }
    }

    /// Leases that the agent no longer holds go back into their queues.
    pub fn register(
        &mut self,
        agent: AgentId,
        offers: Vec<Place>,
        features: BTreeSet<String>,
        held: &[LeaseId],
        now: Instant,
    ) {
        self.agents.insert(agent, Agent { offers, features, deadline: now + self.timeout });
        let held: HashSet<_> = held.iter().collect();
        self.requeue(|id, lease| lease.agent == agent && !held.contains(id));
    }

    pub fn leave(&mut self, agent: AgentId) {
        self.agents.remove(&agent);
        self.requeue(|_, lease| lease.agent == agent);
    }

    /// Renews the agent and its leases. Gives those of `held` that are not its own any more.
    pub fn heartbeat(&mut self, agent: AgentId, held: &[LeaseId], now: Instant) -> Result<Vec<LeaseId>, UnknownAgent> {
        let deadline = now + self.timeout;
        self.agents.get_mut(&agent).ok_or(UnknownAgent)?.deadline = deadline;
        let is_revoked = |id: &LeaseId| {
            let own = self.leases.get_mut(id).filter(|lease| lease.agent == agent);
            own.map(|lease| lease.deadline = deadline).is_none()
        };
        Ok(held.iter().copied().filter(is_revoked).collect())
    }

    /// Leases up to `most` cells for the agent's offers at `offers`, in the order of their matrix.
    pub fn take(
        &mut self,
        agent: AgentId,
        offers: &[usize],
        most: usize,
        now: Instant,
        mut new_id: impl FnMut() -> LeaseId,
    ) -> Result<Vec<Grant>, UnknownAgent> {
        let taker = self.agents.get(&agent).ok_or(UnknownAgent)?;
        let offer_for = |queue: &Queue| {
            let fits = |&offer: &usize| taker.offers.get(offer).is_some_and(|offered| queue.is_for(offered));
            offers.iter().copied().find(fits).filter(|_| queue.features.is_subset(&taker.features))
        };
        let mut grants = Vec::new();
        let (urgent, others): (Vec<_>, Vec<_>) = self.runs.iter_mut().partition(|(_, run)| run.is_urgent);
        for (&run_id, run) in urgent.into_iter().chain(others) {
            if grants.len() == most {
                break;
            }
            let waiting = run.queues.iter().enumerate().filter(|(_, queue)| !queue.cells.is_empty());
            let usable: Vec<_> = waiting.filter_map(|(index, queue)| Some((index, offer_for(queue)?))).collect();
            while grants.len() < most {
                let heads =
                    usable.iter().filter_map(|&(queue, offer)| Some((*run.queues[queue].cells.first()?, queue, offer)));
                let Some((number, queue, offer)) = heads.min() else { break };
                let (lease, cell) = (new_id(), CellId { run: run_id, number });
                run.queues[queue].cells.remove(&number);
                run.leased.insert(number, lease);
                self.leases.insert(lease, Lease { agent, cell, queue, deadline: now + self.timeout });
                grants.push(Grant { lease, cell, offer });
            }
        }
        Ok(grants)
    }

    /// The cell has its result, perhaps from a lease that had been given up.
    pub fn end_cell(&mut self, cell: CellId) {
        let Some(run) = self.runs.get_mut(&cell.run) else { return };
        match run.leased.remove(&cell.number) {
            Some(lease) => drop(self.leases.remove(&lease)),
            None => drop(run.queues.iter_mut().any(|queue| queue.cells.remove(&cell.number))),
        }
    }

    pub fn expire(&mut self, now: Instant) -> Expired {
        let agents = self.agents.extract_if(|_, agent| agent.deadline <= now).map(|(id, _)| id).collect();
        Expired { agents, leases: self.requeue(|_, lease| lease.deadline <= now) }
    }

    fn requeue(&mut self, is_lost: impl Fn(&LeaseId, &Lease) -> bool) -> usize {
        let mut count = 0;
        for (_, Lease { cell, queue, .. }) in self.leases.extract_if(|id, lease| is_lost(id, lease)) {
            if let Some(run) = self.runs.get_mut(&cell.run) {
                run.leased.remove(&cell.number);
                run.queues[queue].cells.insert(cell.number);
                count += 1;
            }
        }
        count
    }

    pub fn is_online(&self, agent: AgentId) -> bool {
        self.agents.contains_key(&agent)
    }

    pub fn offers(&self, agent: AgentId) -> &[Place] {
        self.agents.get(&agent).map_or(&[], |agent| &agent.offers)
    }

    pub fn leases_by_agent(&self) -> HashMap<AgentId, u32> {
        let mut counts = HashMap::new();
        self.leases.values().for_each(|lease| *counts.entry(lease.agent).or_default() += 1);
        counts
    }

    pub fn leased(&self, run: RunId) -> usize {
        self.runs.get(&run).map_or(0, |run| run.leased.len())
    }

    /// The run's queues that no agent can serve at present.
    pub fn stuck(&self, run: RunId) -> Vec<(&Queue, Obstacle)> {
        let queues = self.runs.get(&run).into_iter().flat_map(|run| &run.queues);
        let obstacle = |queue: &Queue| {
            let mut present =
                self.agents.values().filter(|agent| agent.offers.iter().any(|offer| queue.is_for(offer))).peekable();
            match present.peek() {
                None => Some(Obstacle::AgentsAway),
                Some(_) => {
                    present.all(|agent| !queue.features.is_subset(&agent.features)).then_some(Obstacle::AgentsTooOld)
                }
            }
        };
        queues.filter(|queue| !queue.cells.is_empty()).filter_map(|queue| Some((queue, obstacle(queue)?))).collect()
    }
}
