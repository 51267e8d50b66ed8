//! The life of a lease: it is granted, and then it ends with a result, is returned, or expires.

use std::collections::BTreeSet;
use std::time::Instant;

use warpfleet_model::{AgentId, CellId, LeaseId};
use warpfleet_store::leases::StoredLease;

use super::Scheduler;
use super::runs::QueueId;

pub(super) struct Lease {
    pub agent: AgentId,
    /// An index into the agent's offers. It is unknown after a restart, and after the offers change.
    pub offer: Option<usize>,
    pub work: Work,
    pub deadline: Instant,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Work {
    /// A kernel that is known to be good, which tests the GPU.
    Probe,
    Cell {
        number: u32,
        queue: QueueId,
    },
}

impl Work {
    pub fn of_cell(cell: CellId, queue_index: usize) -> Self {
        Self::Cell {
            number: cell.number,
            queue: QueueId {
                run: cell.run,
                index: queue_index,
            },
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The agent has the lease, but is not running it.
    Held,
    Running,
    /// The agent died while it ran the cell. The lease stays until the store has counted that attempt.
    Lost,
}

/// An attempt at a cell, as the store has committed it.
#[derive(Clone, Copy, Debug)]
pub struct RecordedAttempt {
    pub lease: LeaseId,
    pub agent: AgentId,
    pub cell: CellId,
    pub result: AttemptResult,
    /// If the cell has not ended, it is to be tried again.
    pub has_cell_ended: bool,
    pub is_run_done: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttemptResult {
    Ok,
    Skipped,
    /// The cell failed, and to all appearances the kernel is to blame.
    Failed,
    /// The agent, its worker process or its driver failed, so another attempt may succeed.
    Crashed,
}

/// A lease that was running when its agent went silent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LostLease {
    pub lease: LeaseId,
    pub agent: AgentId,
}

#[derive(Debug, Default, PartialEq)]
pub struct Expired {
    /// The agents that have just gone silent.
    pub agents: Vec<AgentId>,
    /// Each call of `expire` reports these again, until their attempts are recorded or they are requeued.
    pub lost: Vec<LostLease>,
}

impl Scheduler {
    pub(super) fn add_lease(
        &mut self,
        id: LeaseId,
        agent: AgentId,
        offer: Option<usize>,
        work: Work,
        now: Instant,
    ) {
        if let Work::Cell { number, queue } = work
            && let Some(run) = self.runs.get_mut(&queue.run)
        {
            self.turn += 1;
            run.leased.insert(number, id);
            run.queues[queue.index].leased += 1;
            run.queues[queue.index].last_turn = self.turn;
        }
        self.agents.entry(agent).or_default().leases.insert(id);
        let lease = Lease {
            agent,
            offer,
            work,
            deadline: now + self.timeout,
            stage: Stage::Held,
        };
        self.leases.insert(id, lease);
    }

    pub(super) fn remove_lease(&mut self, id: LeaseId) -> Option<Lease> {
        let lease = self.leases.remove(&id)?;
        if let Some(agent) = self.agents.get_mut(&lease.agent) {
            agent.leases.remove(&id);
        }
        if let Work::Cell { number, queue } = lease.work
            && let Some(run) = self.runs.get_mut(&queue.run)
        {
            run.leased.remove(&number);
            let state = &mut run.queues[queue.index];
            state.leased -= 1;
            // An agent holds at most one program for each target, so the end of this lease may let it take
            // another.
            self.has_new_work |= state.queue.holds_programs();
        }
        Some(lease)
    }

    /// Takes up one run's leases after a restart. Their agents get the usual time to show up.
    ///
    /// The newest lease must come first, because older leases of the same cell had been given up.
    pub fn restore_leases(&mut self, leases: &[StoredLease], now: Instant) {
        let mut seen_cells = BTreeSet::new();
        for stored in leases {
            let is_newest = seen_cells.insert(stored.cell.number);
            if stored.failed {
                self.note_crash(stored.cell, stored.agent);
            } else if is_newest && let Some(queue_index) = self.dequeue(stored.cell) {
                let work = Work::of_cell(stored.cell, queue_index);
                self.add_lease(stored.id, stored.agent, None, work, now);
                if stored.started
                    && let Some(lease) = self.leases.get_mut(&stored.id)
                {
                    lease.stage = Stage::Running;
                }
            }
        }
        if let Some(first) = leases.first()
            && let Some(run) = self.runs.get_mut(&first.cell.run)
        {
            run.leased_before_restart = seen_cells;
        }
    }

    /// Ends a lease and puts its cell back into the queue. This does not count as an attempt.
    pub fn requeue(&mut self, id: LeaseId) {
        let Some(lease) = self.remove_lease(id) else {
            return;
        };
        if let Work::Cell { number, queue } = lease.work
            && let Some(run) = self.runs.get_mut(&queue.run)
        {
            let state = &mut run.queues[queue.index];
            if run.crashed_on.contains_key(&number) {
                state.retries.insert(number);
            } else {
                state.queue.cells.insert(number);
            }
            self.has_new_work = true;
        }
    }

    /// Applies an attempt that the store has committed. Its lease may have been given up long ago.
    pub fn apply_attempt(&mut self, attempt: RecordedAttempt) {
        let offer = self
            .leases
            .get(&attempt.lease)
            .and_then(|lease| lease.offer);
        if let Some(offer) = offer {
            self.update_health(attempt.agent, offer, attempt.result);
        }

        let cell = attempt.cell;
        let Some(run) = self.runs.get_mut(&cell.run) else {
            return;
        };
        if !attempt.has_cell_ended {
            self.note_crash(cell, attempt.agent);
            self.requeue(attempt.lease);
            return;
        }

        // An agent holds one retry at a time, so the end of one lets it take another.
        self.has_new_work |= run.crashed_on.remove(&cell.number).is_some();
        if let Some(&current_lease) = run.leased.get(&cell.number) {
            self.remove_lease(current_lease);
        } else {
            self.dequeue(cell);
        }
    }

    /// Gives up the agents and the leases that have not been heard of in time.
    pub fn expire(&mut self, now: Instant) -> Expired {
        let mut silent_agents = Vec::new();
        for (&id, agent) in &self.agents {
            if agent.deadline.is_some_and(|deadline| deadline <= now) {
                silent_agents.push(id);
            }
        }
        silent_agents.sort();
        for &agent in &silent_agents {
            self.go_offline(agent);
        }

        let mut overdue = BTreeSet::new();
        for (&id, lease) in &self.leases {
            if lease.deadline <= now || lease.stage == Stage::Lost {
                overdue.insert(id);
            }
        }
        let mut lost = Vec::new();
        for id in overdue {
            self.abandon(id, now);
            if let Some(lease) = self.leases.get(&id) {
                lost.push(LostLease {
                    lease: id,
                    agent: lease.agent,
                });
            }
        }
        Expired {
            agents: silent_agents,
            lost,
        }
    }

    /// Handles a lease that its agent no longer has. It counts as an attempt only if it was running.
    pub(super) fn abandon(&mut self, id: LeaseId, now: Instant) {
        let Some(lease) = self.leases.get_mut(&id) else {
            return;
        };
        match lease.stage {
            Stage::Held => self.requeue(id),
            Stage::Running if lease.work == Work::Probe => {
                let agent = lease.agent;
                self.lose_probe(id, agent, now);
            }
            Stage::Running | Stage::Lost => lease.stage = Stage::Lost,
        }
    }

    /// Renews every agent and lease. After the coordinator itself has stalled, their silence means nothing.
    pub fn renew_all(&mut self, now: Instant) {
        let deadline = now + self.timeout;
        for agent in self.agents.values_mut().filter(|agent| agent.is_online()) {
            agent.deadline = Some(deadline);
        }
        for lease in self.leases.values_mut() {
            lease.deadline = deadline;
        }
    }
}
