//! The steps between the scheduler and the store, taken one at a time, so that a crash can come between any two.

use std::time::Duration;

use uuid::Uuid;
use warpfleet_matrix::Resolved;
use warpfleet_model::{Outcome, Reason, ReasonCode};

use super::{Address, CELLS, Message, TIMEOUT, World, agent_id};
use crate::scheduler::{
    AgentId, Grant, LeaseId, Place, Priority, Queue, Recorded, RunId, Scheduler, Terms,
};
use crate::store::leases::{self, Claim};
use crate::store::results;
use crate::store::runs::{self, NewRun};

pub enum Write {
    /// With no address, the cells are past their deadline.
    Leases(Option<Address>, Vec<Grant>),
    Report(Address, LeaseId, Outcome),
    Losses(Vec<(LeaseId, AgentId)>),
    Starts(Vec<LeaseId>),
    Cancel(RunId),
}

#[derive(Default)]
pub struct Committed {
    pub recorded: Vec<Recorded>,
    pub cancelled: Option<RunId>,
    given_back: Vec<LeaseId>,
    answer: Option<(Address, Message)>,
}

/// The last host alone has the second model.
fn card(host: usize) -> Place {
    Place {
        target: format!("gpu:{}", host / 3),
        uuid: Some(host.to_string()),
    }
}

fn place_of(cell: u32) -> Place {
    match cell {
        0 => card(0),
        1 => Place {
            uuid: None,
            ..card(3)
        },
        _ => Place {
            uuid: None,
            ..card(0)
        },
    }
}

fn claim(lease: LeaseId, agent: AgentId) -> Claim {
    Claim {
        lease,
        agent,
        launch_hash: Vec::new(),
    }
}

impl World<'_> {
    fn open(&mut self, run: RunId) {
        let ended = results::ended_cells(self.database, run).unwrap();
        let queue = |numbers: std::ops::Range<u32>| Queue {
            place: place_of(numbers.start),
            features: Default::default(),
            cells: numbers.filter(|number| !ended.contains(number)).collect(),
        };
        let terms = Terms {
            priority: if run == 1 {
                Priority::Low
            } else {
                Priority::Normal
            },
            project: String::new(),
            is_tracked: false,
            deadline: Duration::from_secs(if run == 3 { 10 } else { 10_000 }),
        };
        let scheduler = self.scheduler.as_mut().unwrap();
        scheduler.add_run(run, terms, [0..1, 1..2, 2..CELLS].map(queue).into());
        scheduler.restore(&leases::of_run(self.database, run).unwrap(), self.now);
    }

    pub fn submit(&mut self) {
        if self.scheduler.is_some() && !self.is_disk_full {
            let new = NewRun {
                cells: CELLS as usize,
                ..Default::default()
            };
            let run = runs::insert(self.database, &new).unwrap();
            self.runs.push(run);
            self.open(run);
        }
    }

    pub fn crash_coordinator(&mut self) {
        (self.scheduler, self.writes, self.committed) = Default::default();
        self.count("coordinator crash");
    }

    /// Starts the coordinator if it is down.
    pub fn tick(&mut self) {
        let Some(scheduler) = &mut self.scheduler else {
            self.scheduler = Some(Scheduler::new(TIMEOUT));
            return runs::open_for_daemon(self.database)
                .unwrap()
                .into_iter()
                .for_each(|run| self.open(run));
        };
        let lost = scheduler.expire(self.now).lost;
        self.writes
            .extend((!lost.is_empty()).then_some(Write::Losses(lost)));
        let overdue = scheduler.take_overdue(2, self.now, || {
            LeaseId(Uuid::from_u128(self.random.u128(..)))
        });
        self.writes
            .extend(overdue.map(|(grants, ..)| Write::Leases(None, grants)));
        if scheduler
            .take_changed_standings()
            .into_iter()
            .any(|agent| !scheduler.standing(agent).set_aside.is_empty())
        {
            self.count("set aside");
        }
    }

    pub fn serve(&mut self, address: Address, request: Message) {
        let Some(scheduler) = &mut self.scheduler else {
            return self.network.push((address, Message::Registered(false)));
        };
        let (agent, now) = (agent_id(address.0), self.now);
        let answer = match request {
            Message::Register(held) => {
                scheduler.register(agent, vec![card(address.0)], Default::default(), &held, now);
                Message::Registered(true)
            }
            Message::Heartbeat(activity) => {
                let answer = scheduler
                    .heartbeat(agent, activity, now)
                    .map_or(Message::Registered(false), Message::Revoked);
                self.writes.extend(
                    Some(scheduler.doubted_starts(agent))
                        .filter(|leases| !leases.is_empty())
                        .map(Write::Starts),
                );
                answer
            }
            Message::Take => {
                let standing = scheduler.standing(agent);
                let grants = scheduler
                    .take(agent, &[0], 3, now, || {
                        LeaseId(Uuid::from_u128(self.random.u128(..)))
                    })
                    .unwrap_or_default();
                for &Grant { lease, cell, .. } in &grants {
                    let suits = |number| {
                        place_of(number) == card(address.0)
                            || place_of(number)
                                == Place {
                                    uuid: None,
                                    ..card(address.0)
                                }
                    };
                    assert!(cell.is_none_or(|cell| suits(cell.number) && standing == Default::default()));
                    self.cell_of.insert(lease, cell);
                }
                return self
                    .writes
                    .extend((!grants.is_empty()).then_some(Write::Leases(Some(address), grants)));
            }
            Message::Report(lease, outcome) => {
                scheduler.end_probe(
                    lease,
                    agent,
                    outcome.clone().map(drop).map_err(|reason| reason.text),
                    now,
                );
                return self
                    .writes
                    .push_back(Write::Report(address, lease, outcome));
            }
            _ => return scheduler.leave(agent),
        };
        self.network.push((address, answer));
    }

    pub fn commit(&mut self) {
        let Some(write) = self.writes.pop_front().filter(|_| self.scheduler.is_some()) else {
            return;
        };
        let (mut committed, database) = (Committed::default(), self.database);
        match write {
            Write::Leases(_, grants) if self.is_disk_full => committed
                .given_back
                .extend(grants.iter().map(|grant| grant.lease)),
            _ if self.is_disk_full => self.count("refused write"),
            Write::Leases(address, grants) => {
                let agent = address.map_or(AgentId::NOBODY, |(host, _)| agent_id(host));
                let (benchmark, axes, target, bytes, operations, provenance) = Default::default();
                let resolved = Resolved {
                    benchmark,
                    axes,
                    target,
                    method: String::new(),
                    prefix: None,
                    bytes,
                    operations,
                    provenance,
                    launch: Ok(Default::default()),
                };
                for (lease, cell) in grants
                    .iter()
                    .filter_map(|grant| Some((grant.lease, grant.cell?)))
                {
                    leases::insert(database, &claim(lease, agent), "agent", cell, &resolved)
                        .unwrap();
                    if address.is_none() {
                        let away = Err(Reason::new(ReasonCode::TargetAway, "away")).into();
                        committed
                            .recorded
                            .extend(leases::record(database, &claim(lease, agent), &away).unwrap());
                    }
                }
                committed.answer = address.map(|address| (address, Message::Granted(grants)));
            }
            Write::Report(address, lease, outcome) => {
                committed.recorded.extend(
                    leases::record(
                        database,
                        &claim(lease, agent_id(address.0)),
                        &outcome.into(),
                    )
                    .unwrap(),
                );
                if !committed.recorded.is_empty()
                    && self
                        .scheduler
                        .iter()
                        .all(|scheduler| !scheduler.leases.contains_key(&lease))
                {
                    self.count("late result");
                }
                committed.answer = Some((address, Message::Acknowledged(lease)));
            }
            Write::Losses(lost) => {
                committed
                    .recorded
                    .extend(lost.iter().filter_map(|&(lease, agent)| {
                        leases::record_loss(database, lease, agent).unwrap()
                    }));
                committed
                    .given_back
                    .extend(lost.iter().map(|&(lease, _)| lease));
            }
            Write::Starts(started) => leases::note_starts(database, &started).unwrap(),
            Write::Cancel(run) => {
                runs::cancel(database, run).unwrap();
                self.cancelled.insert(run);
                committed.cancelled = Some(run);
            }
        }
        self.committed.push(committed);
        self.check_database();
    }

    pub fn settle(&mut self) {
        let Some(scheduler) = self
            .scheduler
            .as_mut()
            .filter(|_| !self.committed.is_empty())
        else {
            return;
        };
        let Committed {
            recorded,
            cancelled,
            given_back,
            answer,
        } = self
            .committed
            .swap_remove(self.random.usize(..self.committed.len()));
        recorded
            .iter()
            .for_each(|&recorded| scheduler.settle(recorded));
        given_back
            .into_iter()
            .for_each(|lease| scheduler.give_back(lease));
        let done = recorded
            .iter()
            .filter(|recorded| recorded.is_run_done)
            .map(|recorded| recorded.cell.run);
        done.chain(cancelled)
            .for_each(|run| scheduler.remove_run(run));
        self.network.extend(answer);
    }
}
