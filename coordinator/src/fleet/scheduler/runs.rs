//! The open runs, and the queues in which their cells wait.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use warpfleet_model::{AgentId, CellId, LeaseId, Priority, RunId, TargetKey};
use warpfleet_proto::PROGRAM_FEATURE;

use super::Scheduler;

/// The waiting cells of one run for one target. A run's programs queue apart from its kernels.
pub struct Queue {
    pub target: TargetKey,
    /// What an agent must be able to do to take these cells.
    pub features: BTreeSet<String>,
    pub cells: BTreeSet<u32>,
}

impl Queue {
    pub fn holds_programs(&self) -> bool {
        self.features.contains(PROGRAM_FEATURE)
    }

    pub fn can_run_on(&self, offered: &TargetKey) -> bool {
        let takes_any_card = self.target.uuid.is_none();
        self.target.target == offered.target && (takes_any_card || self.target.uuid == offered.uuid)
    }
}

/// How a run competes with other runs.
#[derive(Clone, Debug)]
pub struct RunSettings {
    pub priority: Priority,
    pub project: String,
    /// A project's tracked runs go one after another, so that their results enter the series in order.
    pub is_tracked: bool,
    /// How long the run's cells wait while no agent can take them.
    pub deadline: Duration,
}

/// The settings that decide a run's place in the order. Within a class, the oldest runs are
/// considered first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RunClass {
    priority: Priority,
    project: String,
    is_tracked: bool,
}

impl RunSettings {
    fn class(&self) -> RunClass {
        RunClass {
            priority: self.priority,
            project: self.project.clone(),
            is_tracked: self.is_tracked,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueueId {
    pub run: RunId,
    /// An index into the run's queues.
    pub index: usize,
}

pub(super) struct Run {
    pub settings: RunSettings,
    pub queues: Vec<QueueState>,
    /// The current lease of each cell that an agent holds.
    pub leased: HashMap<u32, LeaseId>,
    /// For each cell that is to be retried, the agents on which an attempt has crashed.
    pub crashed_on: HashMap<u32, Vec<AgentId>>,
    /// The cells that had been leased before the coordinator restarted. One of them may have taken down the
    /// coordinator's host.
    pub leased_before_restart: BTreeSet<u32>,
}

/// A queue, and how it has been served.
pub(super) struct QueueState {
    pub queue: Queue,
    /// Cells with a crashed attempt wait here, and not in `queue`.
    pub retries: BTreeSet<u32>,
    pub leased: usize,
    pub last_turn: u64,
    /// Since when no agent has been able to take the waiting cells.
    pub stuck_since: Option<Instant>,
}

impl QueueState {
    fn new(queue: Queue) -> Self {
        Self {
            queue,
            retries: BTreeSet::new(),
            leased: 0,
            last_turn: 0,
            stuck_since: None,
        }
    }

    pub fn waiting(&self) -> usize {
        self.queue.cells.len() + self.retries.len()
    }

    /// Returns false if the cell was not waiting here.
    pub fn remove(&mut self, cell: u32) -> bool {
        self.queue.cells.remove(&cell) || self.retries.remove(&cell)
    }
}

/// How many cells are open.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub waiting: usize,
    pub leased: usize,
}

impl Scheduler {
    pub fn add_run(&mut self, run: RunId, settings: RunSettings, queues: Vec<Queue>) {
        for (index, queue) in queues.iter().enumerate() {
            let classes = self
                .queues_by_target
                .entry(queue.target.clone())
                .or_default();
            let class = classes.entry(settings.class()).or_default();
            class.insert(QueueId { run, index });
        }
        let state = Run {
            settings,
            queues: queues.into_iter().map(QueueState::new).collect(),
            leased: HashMap::new(),
            crashed_on: HashMap::new(),
            leased_before_restart: BTreeSet::new(),
        };
        self.runs.insert(run, state);
        self.has_new_work = true;
    }

    pub fn remove_run(&mut self, id: RunId) {
        let Some(run) = self.runs.remove(&id) else {
            return;
        };
        // An agent holds at most one program for each target, so ending this run's leases may let it take
        // another.
        self.has_new_work |= run.queues.iter().any(|state| state.queue.holds_programs());
        for lease in run.leased.into_values() {
            self.remove_lease(lease);
        }

        let class = run.settings.class();
        for (index, state) in run.queues.into_iter().enumerate() {
            let classes = self.queues_by_target.entry(state.queue.target).or_default();
            if let Some(queues) = classes.get_mut(&class) {
                queues.remove(&QueueId { run: id, index });
                if queues.is_empty() {
                    classes.remove(&class);
                }
            }
        }
    }

    /// Takes a waiting cell out of its queue, and returns that queue's index.
    pub(super) fn dequeue(&mut self, cell: CellId) -> Option<usize> {
        let run = self.runs.get_mut(&cell.run)?;
        run.queues
            .iter_mut()
            .position(|state| state.remove(cell.number))
    }

    /// Remembers that an attempt at the cell crashed on this agent, so that a retry can go elsewhere.
    pub(super) fn note_crash(&mut self, cell: CellId, agent: AgentId) {
        let Some(run) = self.runs.get_mut(&cell.run) else {
            return;
        };
        run.crashed_on.entry(cell.number).or_default().push(agent);
        for state in &mut run.queues {
            if state.queue.cells.remove(&cell.number) {
                state.retries.insert(cell.number);
                break;
            }
        }
    }

    pub(super) fn queue(&self, id: QueueId) -> &QueueState {
        &self.runs[&id.run].queues[id.index]
    }

    pub(super) fn queues_of(&self, run: RunId) -> &[QueueState] {
        self.runs.get(&run).map_or(&[], |run| &run.queues)
    }

    /// How many of the run's cells agents hold.
    pub fn leased(&self, run: RunId) -> usize {
        self.runs.get(&run).map_or(0, |run| run.leased.len())
    }

    /// The target of each of the run's queues, with the number of its cells that are waiting or leased.
    pub fn open_cells(&self, run: RunId) -> impl Iterator<Item = (&TargetKey, usize)> {
        self.queues_of(run)
            .iter()
            .map(|state| (&state.queue.target, state.waiting() + state.leased))
            .filter(|&(_, cells)| cells > 0)
    }

    /// The open cells of all runs, by the name of their target.
    pub fn load(&self) -> BTreeMap<&str, Load> {
        let mut by_target = BTreeMap::<&str, Load>::new();
        for state in self.runs.values().flat_map(|run| &run.queues) {
            let load = by_target.entry(&state.queue.target.target).or_default();
            load.waiting += state.waiting();
            load.leased += state.leased;
        }
        by_target
    }
}
