//! A scheduler with a clock and two agents, and a check that its indexes are consistent.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use uuid::Uuid;
use warpfleet_model::{AgentId, CellId, LeaseId, Priority, RunId, TargetKey};

use crate::fleet::scheduler::leases::{Expired, Work};
use crate::fleet::scheduler::runs::QueueId;
use crate::fleet::scheduler::{
    AttemptResult, Grant, Heartbeat, Obstacle, Queue, RecordedAttempt, RunSettings, Scheduler,
    UnknownAgent,
};

pub const TIMEOUT: Duration = Duration::from_secs(10);
pub const A: AgentId = AgentId(Uuid::from_u128(1));
pub const B: AgentId = AgentId(Uuid::from_u128(2));

pub fn cell(run: i64, number: u32) -> CellId {
    CellId {
        run: RunId(run),
        number,
    }
}

pub fn any_card(target: &str) -> TargetKey {
    TargetKey {
        target: target.into(),
        uuid: None,
    }
}

pub fn card_of(agent: AgentId) -> TargetKey {
    TargetKey {
        target: "gpu:x".into(),
        uuid: Some(format!("card of {agent}")),
    }
}

pub fn queue(target: TargetKey, cells: impl IntoIterator<Item = u32>) -> Queue {
    Queue {
        target,
        features: BTreeSet::new(),
        cells: cells.into_iter().collect(),
    }
}

pub fn tracked(priority: Priority, project: &str) -> RunSettings {
    RunSettings {
        priority,
        project: project.into(),
        is_tracked: true,
        deadline: 2 * TIMEOUT,
    }
}

pub fn untracked(priority: Priority, project: &str) -> RunSettings {
    RunSettings {
        is_tracked: false,
        ..tracked(priority, project)
    }
}

pub fn holding(held: &[LeaseId]) -> Heartbeat {
    Heartbeat {
        held: held.into(),
        ..Heartbeat::default()
    }
}

/// Checks the scheduler's indexes when it is dropped, and so at the end of each test.
pub struct Fixture {
    pub scheduler: Scheduler,
    pub now: Instant,
    granted_leases: u128,
}

/// What the scheduler decided at the end of `Fixture::wait`.
pub struct AfterWait {
    pub revoked: Vec<LeaseId>,
    pub expired: Expired,
}

impl Fixture {
    /// Run 1 has cells 0 to 2 for `gpu:x`. Agents A and B each have one such card.
    pub fn new() -> Self {
        let mut fixture = Self {
            scheduler: Scheduler::new(TIMEOUT),
            now: Instant::now(),
            granted_leases: 0,
        };
        fixture.add_run(RunId(1), vec![queue(any_card("gpu:x"), 0..3)]);
        fixture.register(A, &[]);
        fixture.register(B, &[]);
        fixture
    }

    pub fn add_run(&mut self, run: RunId, queues: Vec<Queue>) {
        let settings = tracked(Priority::Normal, "");
        self.scheduler.add_run(run, settings, queues);
    }

    pub fn register(&mut self, agent: AgentId, held: &[LeaseId]) {
        let offers = vec![card_of(agent), any_card("emulated:y")];
        self.scheduler
            .register(agent, offers, BTreeSet::new(), held, self.now);
    }

    pub fn heartbeat(
        &mut self,
        agent: AgentId,
        heartbeat: Heartbeat,
    ) -> Result<Vec<LeaseId>, UnknownAgent> {
        self.scheduler.heartbeat(agent, heartbeat, self.now)
    }

    /// Asks for both of the agent's offers, and for one that it does not have.
    pub fn take(&mut self, agent: AgentId, most: usize) -> Vec<Grant> {
        let grants = self.scheduler.take(agent, &[0, 1, 99], most, self.now, || {
            self.granted_leases += 1;
            LeaseId(Uuid::from_u128(self.granted_leases))
        });
        grants.unwrap()
    }

    /// Takes all that the agent can get, and expects no probe among it.
    pub fn take_all(&mut self, agent: AgentId) -> Vec<CellId> {
        let grants = self.take(agent, 100);
        grants.iter().map(|grant| grant.cell.unwrap()).collect()
    }

    /// Takes all that the agent can get, and expects exactly one lease.
    pub fn take_only(&mut self, agent: AgentId) -> Grant {
        let grants = self.take(agent, 100);
        assert_eq!(grants.len(), 1);
        grants[0]
    }

    /// Any result but a crash ends the cell.
    pub fn record(&mut self, agent: AgentId, grant: Grant, result: AttemptResult) {
        self.scheduler.apply_attempt(RecordedAttempt {
            lease: grant.lease,
            agent,
            cell: grant.cell.unwrap(),
            result,
            has_cell_ended: result != AttemptResult::Crashed,
            is_run_done: false,
        });
    }

    /// Expects the agent to get a probe and nothing else, and ends that probe.
    pub fn probe(&mut self, agent: AgentId, outcome: Result<(), String>) {
        let Grant { lease, cell, .. } = self.take_only(agent);
        assert_eq!(cell, None);
        assert!(self.scheduler.end_probe(lease, agent, outcome, self.now));
    }

    pub fn obstacles(&self, run: RunId) -> Vec<Obstacle> {
        let stuck_queues = self.scheduler.stuck_queues(run);
        stuck_queues.map(|stuck| stuck.obstacle).collect()
    }

    /// Lets most of the timeout pass, at the end of which `agent` reports that it holds `held`.
    pub fn wait(&mut self, agent: AgentId, held: &[LeaseId]) -> AfterWait {
        self.now += TIMEOUT * 3 / 4;
        AfterWait {
            revoked: self.heartbeat(agent, holding(held)).unwrap(),
            expired: self.scheduler.expire(self.now),
        }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        // A second panic would abort all of the tests.
        if !std::thread::panicking() {
            self.scheduler.check_indexes();
        }
    }
}

impl Scheduler {
    /// Checks that what the agents and the runs say about leases agrees with the leases themselves.
    pub(in crate::fleet::scheduler) fn check_indexes(&self) {
        for (id, lease) in &self.leases {
            assert!(self.agents[&lease.agent].leases.contains(id));
            if let Work::Cell { number, queue } = lease.work {
                assert_eq!(self.runs[&queue.run].leased[&number], *id);
            }
        }

        let held_by_agents: usize = self.agents.values().map(|agent| agent.leases.len()).sum();
        assert_eq!(held_by_agents, self.leases.len());

        for (&id, run) in &self.runs {
            let leased_from_queues: usize = run.queues.iter().map(|state| state.leased).sum();
            assert_eq!(run.leased.len(), leased_from_queues);

            for (index, state) in run.queues.iter().enumerate() {
                assert_eq!(state.leased, self.count_leases(QueueId { run: id, index }));
                for number in run.leased.keys() {
                    assert!(!state.queue.cells.contains(number));
                    assert!(!state.retries.contains(number));
                }
            }
        }
    }

    fn count_leases(&self, id: QueueId) -> usize {
        self.leases
            .values()
            .filter(|lease| matches!(lease.work, Work::Cell { queue, .. } if queue == id))
            .count()
    }
}
