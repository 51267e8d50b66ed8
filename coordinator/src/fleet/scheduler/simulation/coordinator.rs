//! Models how the coordinator drives its scheduler: on submissions, timers and agents' requests.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use uuid::Uuid;
use warpfleet_model::{AgentStanding, LeaseId, Priority, RunId, TargetKey};
use warpfleet_store::runs::{self, NewRun};
use warpfleet_store::{leases, results};

use super::network::{Address, Answer, Packet, Request};
use super::writes::Write;
use super::{CELLS_PER_RUN, Event, TIMEOUT, World, agent_id};
use crate::fleet::scheduler::{Queue, RunSettings, Scheduler, UnknownAgent};

const LOW_PRIORITY_RUN: RunId = RunId(1);
/// Only this run's cells can pass their deadline.
pub const SHORT_DEADLINE_RUN: RunId = RunId(3);
/// The numbers of the cells in each of a run's queues.
const QUEUES: [Range<u32>; 3] = [0..1, 1..2, 2..CELLS_PER_RUN];

/// The last host alone has a card of the second model.
fn card_of(host: usize) -> TargetKey {
    TargetKey {
        target: format!("gpu:{}", host / 3),
        uuid: Some(host.to_string()),
    }
}

fn any_card_like_that_of(host: usize) -> TargetKey {
    TargetKey {
        uuid: None,
        ..card_of(host)
    }
}

fn target_of(cell_number: u32) -> TargetKey {
    match cell_number {
        0 => card_of(0),
        1 => any_card_like_that_of(3),
        _ => any_card_like_that_of(0),
    }
}

fn settings_of(run: RunId) -> RunSettings {
    let mut settings = RunSettings {
        priority: Priority::Normal,
        project: String::new(),
        is_tracked: false,
        deadline: Duration::from_secs(10_000),
    };
    if run == LOW_PRIORITY_RUN {
        settings.priority = Priority::Low;
    }
    if run == SHORT_DEADLINE_RUN {
        settings.deadline = Duration::from_secs(10);
    }
    settings
}

fn new_lease_id(random: &mut fastrand::Rng) -> LeaseId {
    LeaseId(Uuid::from_u128(random.u128(..)))
}

impl World<'_> {
    pub fn submit_run(&mut self) {
        if self.scheduler.is_none() || self.is_disk_full {
            return;
        }
        let new_run = NewRun {
            cells: CELLS_PER_RUN as usize,
            ..NewRun::default()
        };
        let run = runs::insert(self.database, &new_run).unwrap();
        self.runs.push(run);
        self.open_run(run);
    }

    /// Gives the scheduler the run's open cells and its leases, as the database has them.
    fn open_run(&mut self, run: RunId) {
        let ended = results::ended_cells(self.database, run).unwrap();
        let mut queues = Vec::new();
        for numbers in QUEUES {
            queues.push(Queue {
                target: target_of(numbers.start),
                features: BTreeSet::new(),
                cells: numbers.filter(|number| !ended.contains(number)).collect(),
            });
        }
        let stored_leases = leases::of_run(self.database, run).unwrap();

        let scheduler = self.scheduler.as_mut().unwrap();
        scheduler.add_run(run, settings_of(run), queues);
        scheduler.restore_leases(&stored_leases, self.now);
    }

    pub fn cancel_any_run(&mut self) {
        if let Some(&run) = self.random.choice(&self.runs) {
            self.writes.push_back(Write::Cancel(run));
        }
    }

    pub fn set_drained(&mut self, host: usize, is_drained: bool) {
        if let Some(scheduler) = &mut self.scheduler {
            scheduler.set_drained(agent_id(host), is_drained);
        }
    }

    pub fn crash_coordinator(&mut self) {
        self.scheduler = None;
        self.writes.clear();
        self.unapplied_commits.clear();
        self.note(Event::CoordinatorCrashed);
    }

    fn start_coordinator(&mut self) {
        self.scheduler = Some(Scheduler::new(TIMEOUT));
        for run in runs::open_for_daemon(self.database).unwrap() {
            self.open_run(run);
        }
    }

    /// Fires the coordinator's timers, or starts the coordinator if it is down.
    pub fn tick(&mut self) {
        let Some(scheduler) = &mut self.scheduler else {
            self.start_coordinator();
            return;
        };

        let lost = scheduler.expire(self.now).lost;
        if !lost.is_empty() {
            self.writes.push_back(Write::Losses(lost));
        }

        let overdue = scheduler.take_overdue(2, self.now, || new_lease_id(&mut self.random));
        if let Some(overdue) = overdue {
            self.writes.push_back(Write::Overdue(overdue.grants));
        }

        let changed_agents = scheduler.take_changed_standings();
        let is_any_set_aside = changed_agents
            .into_iter()
            .any(|agent| !scheduler.standing(agent).set_aside.is_empty());
        if is_any_set_aside {
            self.note(Event::CardSetAside);
        }
    }

    /// A request for cells, and a report, are answered only after their write has been committed.
    pub fn serve(&mut self, address: Address, request: Request) {
        let Some(scheduler) = &mut self.scheduler else {
            self.answer(address, Answer::MustRegister);
            return;
        };
        let agent = agent_id(address.host);

        match request {
            Request::Register { held } => {
                let offers = vec![card_of(address.host)];
                scheduler.register(agent, offers, BTreeSet::new(), &held, self.now);
                self.answer(address, Answer::Registered);
            }
            Request::Heartbeat(heartbeat) => {
                let answer = match scheduler.heartbeat(agent, heartbeat, self.now) {
                    Ok(revoked) => Answer::Revoked(revoked),
                    Err(UnknownAgent) => Answer::MustRegister,
                };
                let starts = scheduler.starts_to_store(agent);
                if !starts.is_empty() {
                    self.writes.push_back(Write::Starts(starts));
                }
                self.answer(address, answer);
            }
            Request::Take => self.grant_leases(address),
            Request::Report { lease, outcome } => {
                let probe_outcome = match &outcome {
                    Ok(_) => Ok(()),
                    Err(reason) => Err(reason.text.clone()),
                };
                scheduler.end_probe(lease, agent, probe_outcome, self.now);
                self.writes.push_back(Write::Report {
                    address,
                    lease,
                    outcome,
                });
            }
            Request::Leave => scheduler.leave(agent),
        }
    }

    /// Also checks that cells go only to a card that suits them and that is in good standing.
    fn grant_leases(&mut self, address: Address) {
        let scheduler = self.scheduler.as_mut().unwrap();
        let host = address.host;
        let agent = agent_id(host);
        let standing = scheduler.standing(agent);
        let grants = scheduler
            .take(agent, &[0], 3, self.now, || new_lease_id(&mut self.random))
            .unwrap_or_default();

        for grant in &grants {
            if let Some(cell) = grant.cell {
                let target = target_of(cell.number);
                assert!(target == card_of(host) || target == any_card_like_that_of(host));
                assert_eq!(standing, AgentStanding::default());
            }
            self.cell_of_lease.insert(grant.lease, grant.cell);
        }
        if !grants.is_empty() {
            self.writes.push_back(Write::Leases { address, grants });
        }
    }

    fn answer(&mut self, address: Address, answer: Answer) {
        self.network.push(Packet::Answer(address, answer));
    }
}
