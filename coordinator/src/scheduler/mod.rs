//! Which agent holds which cell. A synchronous state machine: events and the time in, decisions out.
//!
//! Every open cell is either in its queue or under exactly one lease. The store decides when a cell ends.

mod agents;
mod choice;
mod health;
mod obstacles;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use agents::Agent;
pub use agents::{Activity, Standing, UnknownAgent};
pub use choice::Grant;
pub use obstacles::Obstacle;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub type RunId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct AgentId(pub Uuid);

impl AgentId {
    /// Holds the cells that are being failed because no agent came for them.
    pub const NOBODY: Self = Self(Uuid::nil());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LeaseId(pub Uuid);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CellId {
    pub run: RunId,
    pub number: u32,
}

/// A target: one that an agent offers, or one that cells wait for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub target: String,
    /// Cells with none take any card of the model.
    pub uuid: Option<String>,
}

impl Place {
    /// The places whose cells this offer can take.
    fn served(&self) -> impl Iterator<Item = Self> {
        let model = self.uuid.as_ref().map(|_| Self {
            target: self.target.clone(),
            uuid: None,
        });
        model.into_iter().chain([self.clone()])
    }
}

/// One run's kernels for one target, or its programs.
pub struct Queue {
    pub place: Place,
    /// What an agent must be able to do.
    pub features: BTreeSet<String>,
    pub cells: BTreeSet<u32>,
}

impl Queue {
    pub fn is_of_programs(&self) -> bool {
        self.features.contains(warpfleet_proto::PROGRAM_FEATURE)
    }

    pub fn is_for(&self, offered: &Place) -> bool {
        self.place.target == offered.target
            && (self.place.uuid.is_none() || self.place.uuid == offered.uuid)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Priority {
    Low,
    Normal,
    High,
}

/// How a run competes with others.
#[derive(Clone, Debug)]
pub struct Terms {
    pub priority: Priority,
    pub project: String,
    /// A project's tracked runs go one after another, so that their results enter the series in order.
    pub is_tracked: bool,
    /// How long its cells wait while no agent can take them.
    pub deadline: Duration,
}

/// Runs that differ in nothing that the order depends on.
type Class = (Priority, String, bool);
type LineId = (RunId, usize);

impl Terms {
    fn class(&self) -> Class {
        (self.priority, self.project.clone(), self.is_tracked)
    }
}

struct Run {
    terms: Terms,
    lines: Vec<Line>,
    leased: HashMap<u32, LeaseId>,
    /// By cell, the agents on which an attempt broke down.
    strikes: HashMap<u32, Vec<AgentId>>,
    /// The cells that were out when the coordinator stopped, and so may have taken its host down.
    doubted: BTreeSet<u32>,
}

/// A queue, and how it has been served.
struct Line {
    queue: Queue,
    /// Cells with strikes wait here instead.
    retries: BTreeSet<u32>,
    leased: usize,
    last_turn: u64,
    stuck_since: Option<Instant>,
}

impl Line {
    fn waiting(&self) -> usize {
        self.queue.cells.len() + self.retries.len()
    }

    fn remove(&mut self, number: u32) -> bool {
        self.queue.cells.remove(&number) || self.retries.remove(&number)
    }
}

struct Lease {
    agent: AgentId,
    /// An index into the agent's offers, if that is still known.
    offer: Option<usize>,
    /// With the index of its line. `None` for a probe.
    cell: Option<(CellId, usize)>,
    deadline: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Held,
    Running,
    /// Its agent died while it ran. The cell stays here until the store has counted that.
    Lost,
}

/// What the store made of an outcome.
#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    pub lease: LeaseId,
    pub agent: AgentId,
    pub cell: CellId,
    pub fate: Fate,
    /// Or else the cell is to be tried again.
    pub has_ended: bool,
    pub is_run_done: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Ok,
    Skipped,
    /// To all appearances through the kernel's own fault.
    Failed,
    /// The agent, its worker or its driver gave way.
    BrokeDown,
}

/// A lease from before a restart.
pub struct StoredLease {
    pub id: LeaseId,
    pub agent: AgentId,
    pub cell: CellId,
    pub started: bool,
    pub broke_down: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Expired {
    pub agents: Vec<AgentId>,
    /// These are named again and again, until they are settled or given back.
    pub lost: Vec<(LeaseId, AgentId)>,
}

pub struct Scheduler {
    timeout: Duration,
    agents: HashMap<AgentId, Agent>,
    runs: BTreeMap<RunId, Run>,
    leases: HashMap<LeaseId, Lease>,
    lines_at: HashMap<Place, BTreeMap<Class, BTreeSet<LineId>>>,
    /// The online agents, each with the index of its offer.
    offers_at: HashMap<Place, BTreeSet<(AgentId, usize)>>,
    turn: u64,
    has_new_work: bool,
    changed_standings: BTreeSet<AgentId>,
}

impl Scheduler {
    /// An agent or a lease that is not heard of for `timeout` is lost.
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            agents: HashMap::new(),
            runs: BTreeMap::new(),
            leases: HashMap::new(),
            lines_at: HashMap::new(),
            offers_at: HashMap::new(),
            turn: 0,
            has_new_work: false,
            changed_standings: BTreeSet::new(),
        }
    }

    /// Whether, since the last call, an agent that found nothing to take might now find something.
    pub fn take_news_of_work(&mut self) -> bool {
        std::mem::take(&mut self.has_new_work)
    }

    pub fn add_run(&mut self, run: RunId, terms: Terms, queues: Vec<Queue>) {
        for (index, queue) in queues.iter().enumerate() {
            self.lines_at
                .entry(queue.place.clone())
                .or_default()
                .entry(terms.class())
                .or_default()
                .insert((run, index));
        }
        let line = |queue| Line {
            queue,
            retries: BTreeSet::new(),
            leased: 0,
            last_turn: 0,
            stuck_since: None,
        };
        let lines = queues.into_iter().map(line).collect();
        self.runs.insert(
            run,
            Run {
                terms,
                lines,
                leased: HashMap::new(),
                strikes: HashMap::new(),
                doubted: BTreeSet::new(),
            },
        );
        self.has_new_work = true;
    }

    pub fn remove_run(&mut self, id: RunId) {
        let Some(run) = self.runs.remove(&id) else {
            return;
        };
        self.has_new_work |= run.lines.iter().any(|line| line.queue.is_of_programs());
        run.leased
            .into_values()
            .for_each(|lease| _ = self.remove_lease(lease));
        for (index, line) in run.lines.into_iter().enumerate() {
            let classes = self.lines_at.entry(line.queue.place).or_default();
            classes.retain(|_, lines| !lines.remove(&(id, index)) || !lines.is_empty());
        }
    }

    /// Of one run, newest first. Their agents get the usual time to show up.
    pub fn restore(&mut self, leases: &[StoredLease], now: Instant) {
        let mut seen = BTreeSet::new();
        for &StoredLease {
            id,
            agent,
            cell,
            started,
            broke_down,
        } in leases
        {
            let is_newest = seen.insert(cell.number);
            if broke_down {
                self.strike(cell, agent);
            } else if is_newest && let Some(line) = self.dequeue(cell) {
                self.add_lease(id, agent, None, Some((cell, line)), now);
                self.leases.entry(id).and_modify(|lease| {
                    lease.stage = if started { Stage::Running } else { Stage::Held }
                });
            }
        }
        if let Some(run) = leases
            .first()
            .and_then(|lease| self.runs.get_mut(&lease.cell.run))
        {
            run.doubted = seen;
        }
    }

    /// Gives the index of the line that held the cell.
    fn dequeue(&mut self, cell: CellId) -> Option<usize> {
        self.runs
            .get_mut(&cell.run)?
            .lines
            .iter_mut()
            .position(|line| line.remove(cell.number))
    }

    fn strike(&mut self, cell: CellId, agent: AgentId) {
        let Some(run) = self.runs.get_mut(&cell.run) else {
            return;
        };
        run.strikes.entry(cell.number).or_default().push(agent);
        if let Some(line) = run
            .lines
            .iter_mut()
            .find(|line| line.queue.cells.contains(&cell.number))
        {
            line.queue.cells.remove(&cell.number);
            line.retries.insert(cell.number);
        }
    }

    fn add_lease(
        &mut self,
        id: LeaseId,
        agent: AgentId,
        offer: Option<usize>,
        cell: Option<(CellId, usize)>,
        now: Instant,
    ) {
        if let Some((cell, line)) = cell
            && let Some(run) = self.runs.get_mut(&cell.run)
        {
            self.turn += 1;
            run.leased.insert(cell.number, id);
            run.lines[line].leased += 1;
            run.lines[line].last_turn = self.turn;
        }
        self.agents.entry(agent).or_default().leases.insert(id);
        self.leases.insert(
            id,
            Lease {
                agent,
                offer,
                cell,
                deadline: now + self.timeout,
                stage: Stage::Held,
            },
        );
    }

    fn remove_lease(&mut self, id: LeaseId) -> Option<Lease> {
        let lease = self.leases.remove(&id)?;
        self.agents
            .entry(lease.agent)
            .and_modify(|agent| _ = agent.leases.remove(&id));
        if let Some((cell, line)) = lease.cell
            && let Some(run) = self.runs.get_mut(&cell.run)
        {
            run.leased.remove(&cell.number);
            run.lines[line].leased -= 1;
            self.has_new_work |= run.lines[line].queue.is_of_programs();
        }
        Some(lease)
    }

    /// Its cell goes back into the queue, at no charge.
    pub fn give_back(&mut self, id: LeaseId) {
        if let Some((cell, line)) = self.remove_lease(id).and_then(|lease| lease.cell)
            && let Some(run) = self.runs.get_mut(&cell.run)
        {
            let Line { queue, retries, .. } = &mut run.lines[line];
            if run.strikes.contains_key(&cell.number) {
                retries
            } else {
                &mut queue.cells
            }
            .insert(cell.number);
            self.has_new_work = true;
        }
    }

    /// After the commit. The lease may have been given up long ago.
    pub fn settle(
        &mut self,
        Recorded {
            lease,
            agent,
            cell,
            fate,
            has_ended,
            ..
        }: Recorded,
    ) {
        if let Some(offer) = self.leases.get(&lease).and_then(|lease| lease.offer) {
            self.judge(agent, offer, fate);
        }
        let Some(run) = self.runs.get_mut(&cell.run) else {
            return;
        };
        if !has_ended {
            self.strike(cell, agent);
            return self.give_back(lease);
        }
        self.has_new_work |= run.strikes.remove(&cell.number).is_some();
        match run.leased.get(&cell.number) {
            Some(&current) => _ = self.remove_lease(current),
            None => _ = self.dequeue(cell),
        }
    }

    pub fn expire(&mut self, now: Instant) -> Expired {
        let is_silent = |agent: &Agent| agent.deadline.is_some_and(|deadline| deadline <= now);
        let mut agents = Vec::from_iter(
            self.agents
                .iter()
                .filter(|(_, agent)| is_silent(agent))
                .map(|(&id, _)| id),
        );
        agents.sort();
        agents.iter().for_each(|&agent| self.go_offline(agent));
        let overdue = self
            .leases
            .iter()
            .filter(|(_, lease)| lease.deadline <= now || lease.stage == Stage::Lost);
        let overdue = BTreeSet::from_iter(overdue.map(|(&id, _)| id));
        overdue.iter().for_each(|&id| self.lapse(id, now));
        let lost = overdue
            .into_iter()
            .filter_map(|id| Some((id, self.leases.get(&id)?.agent)))
            .collect();
        Expired { agents, lost }
    }

    /// Its agent no longer has it. Only what was running is charged.
    fn lapse(&mut self, id: LeaseId, now: Instant) {
        match self.leases.get_mut(&id) {
            Some(&mut Lease {
                stage: Stage::Running,
                cell: None,
                agent,
                ..
            }) => {
                self.lose_probe(id, agent, now);
            }
            Some(Lease {
                stage: stage @ (Stage::Running | Stage::Lost),
                ..
            }) => *stage = Stage::Lost,
            _ => self.give_back(id),
        }
    }

    /// For when the coordinator itself has not been listening, so that nobody's silence means anything.
    pub fn renew_all(&mut self, now: Instant) {
        let agents = self
            .agents
            .values_mut()
            .filter_map(|agent| agent.deadline.as_mut());
        let leases = self.leases.values_mut().map(|lease| &mut lease.deadline);
        agents
            .chain(leases)
            .for_each(|deadline| *deadline = now + self.timeout);
    }

    pub fn leased(&self, run: RunId) -> usize {
        self.runs.get(&run).map_or(0, |run| run.leased.len())
    }

    /// Waiting or leased.
    pub fn open_cells(&self, run: RunId) -> impl Iterator<Item = (&Place, usize)> {
        let lines = self.runs.get(&run).into_iter().flat_map(|run| &run.lines);
        lines
            .map(|line| (&line.queue.place, line.waiting() + line.leased))
            .filter(|&(_, cells)| cells > 0)
    }

    /// By target: how many cells wait, and how many agents hold.
    pub fn load(&self) -> BTreeMap<&str, (usize, usize)> {
        let mut load = BTreeMap::<_, (usize, usize)>::new();
        for line in self.runs.values().flat_map(|run| &run.lines) {
            let (waiting, leased) = load.entry(line.queue.place.target.as_str()).or_default();
            (*waiting, *leased) = (*waiting + line.waiting(), *leased + line.leased);
        }
        load
    }
}
