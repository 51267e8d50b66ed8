//! Decides which agent holds which cell.
//!
//! The scheduler is a synchronous state machine: events and the time go in, and decisions come out.
//! Every open cell is either in its queue or under exactly one lease. A cell ends only when its result
//! has been committed to the store, and the scheduler is told afterwards.

mod agents;
mod choice;
mod health;
mod leases;
mod obstacles;
mod runs;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use warpfleet_model::{AgentId, LeaseId, RunId, TargetKey};

use self::agents::{Agent, OfferId};
pub use self::agents::{Heartbeat, UnknownAgent};
pub use self::choice::Grant;
use self::leases::Lease;
pub use self::leases::{AttemptResult, LostLease, RecordedAttempt};
pub use self::obstacles::{NO_AGENT, Obstacle};
pub use self::runs::{Load, Queue, RunSettings};
use self::runs::{QueueId, Run, RunClass};

pub struct Scheduler {
    /// An agent or a lease that is not heard of for this long is lost.
    timeout: Duration,
    agents: HashMap<AgentId, Agent>,
    runs: BTreeMap<RunId, Run>,
    leases: HashMap<LeaseId, Lease>,
    /// An index of the runs' queues, so that a choice need not look at every run.
    queues_by_target: HashMap<TargetKey, BTreeMap<RunClass, BTreeSet<QueueId>>>,
    /// An index of what the online agents offer.
    offers_by_target: HashMap<TargetKey, BTreeSet<OfferId>>,
    /// Counts the cells that have been leased. A queue notes this count when it is served, which shows which
    /// queue has waited longest.
    turn: u64,
    has_new_work: bool,
    changed_standings: BTreeSet<AgentId>,
}

impl Scheduler {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            agents: HashMap::new(),
            runs: BTreeMap::new(),
            leases: HashMap::new(),
            queues_by_target: HashMap::new(),
            offers_by_target: HashMap::new(),
            turn: 0,
            has_new_work: false,
            changed_standings: BTreeSet::new(),
        }
    }

    /// Whether, since the last call, an agent that found nothing to take might now find something.
    pub fn take_new_work_flag(&mut self) -> bool {
        std::mem::take(&mut self.has_new_work)
    }
}
