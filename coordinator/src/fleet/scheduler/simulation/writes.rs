//! Models the coordinator's writes to the store.
//!
//! A write is queued, committed and applied to the scheduler in separate steps, so that a crash can
//! come between any two of them.

use std::collections::BTreeMap;

use warpfleet_model::{
    AgentId, Axes, Cache, CellId, LeaseId, LeaseOutcome, Method, Outcome, Reason, ReasonCode, RunId,
};
use warpfleet_store::leases::{self, Claim, NewLease};
use warpfleet_store::runs;

use super::network::{Address, Answer, Packet};
use super::{Event, World, agent_id};
use crate::fleet::recording::{record_loss, record_outcome};
use crate::fleet::scheduler::{Grant, LostLease, NO_AGENT, RecordedAttempt};

pub enum Write {
    Leases {
        address: Address,
        grants: Vec<Grant>,
    },
    /// Fails cells that have waited past their deadline.
    Overdue(Vec<Grant>),
    Report {
        address: Address,
        lease: LeaseId,
        outcome: Outcome,
    },
    Losses(Vec<LostLease>),
    Starts(Vec<LeaseId>),
    Cancel(RunId),
}

/// What the coordinator has yet to do after a write.
#[derive(Default)]
pub struct Commit {
    pub attempts: Vec<RecordedAttempt>,
    leases_to_requeue: Vec<LeaseId>,
    cancelled_run: Option<RunId>,
    answer: Option<Packet>,
}

fn claim(lease: LeaseId, agent: AgentId) -> Claim {
    Claim {
        lease,
        agent,
        launch_hash: Vec::new(),
    }
}

impl World<'_> {
    pub fn commit_next_write(&mut self) {
        let Some(write) = self.writes.pop_front() else {
            return;
        };
        if self.scheduler.is_none() {
            return;
        }

        let commit = if self.is_disk_full {
            self.refuse(write)
        } else {
            self.commit(write)
        };
        self.unapplied_commits.push(commit);
        self.check_database();
    }

    /// Leases that cannot be stored are requeued. Any other write is lost.
    fn refuse(&mut self, write: Write) -> Commit {
        let mut commit = Commit::default();
        match write {
            Write::Leases { grants, .. } | Write::Overdue(grants) => {
                commit.leases_to_requeue = grants.iter().map(|grant| grant.lease).collect();
            }
            _ => self.note(Event::WriteRefused),
        }
        commit
    }

    fn commit(&mut self, write: Write) -> Commit {
        match write {
            Write::Leases { address, grants } => self.commit_leases(address, grants),
            Write::Overdue(grants) => self.commit_overdue(grants),
            Write::Report {
                address,
                lease,
                outcome,
            } => self.commit_report(address, lease, outcome),
            Write::Losses(losses) => self.commit_losses(losses),
            Write::Starts(started) => {
                leases::note_starts(self.database, &started).unwrap();
                Commit::default()
            }
            Write::Cancel(run) => {
                runs::cancel(self.database, run, "someone cancelled it").unwrap();
                self.cancelled_runs.insert(run);
                Commit {
                    cancelled_run: Some(run),
                    ..Commit::default()
                }
            }
        }
    }

    fn insert_lease(&self, claim: Claim, cell: CellId) {
        let lease = NewLease {
            claim,
            agent_name: "agent".into(),
            cell,
            benchmark: String::new(),
            axes: Axes::default(),
            target_position: 0,
            method: Method::Kernel(Cache::Cold),
            bytes: None,
            operations: None,
            provenance: BTreeMap::new(),
            row_prefix: None,
        };
        leases::insert(self.database, &lease).unwrap();
    }

    /// The leases of probes are not stored.
    fn commit_leases(&self, address: Address, grants: Vec<Grant>) -> Commit {
        for grant in &grants {
            if let Some(cell) = grant.cell {
                self.insert_lease(claim(grant.lease, agent_id(address.host)), cell);
            }
        }
        Commit {
            answer: Some(Packet::Answer(address, Answer::Granted(grants))),
            ..Commit::default()
        }
    }

    fn commit_overdue(&self, grants: Vec<Grant>) -> Commit {
        let mut commit = Commit::default();
        for grant in grants {
            let claim = claim(grant.lease, NO_AGENT);
            self.insert_lease(claim.clone(), grant.cell.unwrap());

            let reason = Reason::new(ReasonCode::TargetAway, "away");
            let attempt = record_outcome(self.database, &claim, reason.into()).unwrap();
            commit.attempts.extend(attempt);
        }
        commit
    }

    fn commit_report(&mut self, address: Address, lease: LeaseId, outcome: Outcome) -> Commit {
        let claim = claim(lease, agent_id(address.host));
        let attempt = record_outcome(self.database, &claim, LeaseOutcome::Single(outcome)).unwrap();

        let scheduler = self.scheduler.as_ref().unwrap();
        if attempt.is_some() && !scheduler.leases.contains_key(&lease) {
            self.note(Event::LateResult);
        }
        Commit {
            attempts: attempt.into_iter().collect(),
            answer: Some(Packet::Answer(address, Answer::Acknowledged(lease))),
            ..Commit::default()
        }
    }

    fn commit_losses(&self, losses: Vec<LostLease>) -> Commit {
        let mut commit = Commit::default();
        for lost in losses {
            let attempt = record_loss(self.database, lost).unwrap();
            commit.attempts.extend(attempt);
            commit.leases_to_requeue.push(lost.lease);
        }
        commit
    }

    /// Tells the scheduler of one commit, which is chosen at random, and sends that commit's answer.
    pub fn apply_any_commit(&mut self) {
        let Some(scheduler) = &mut self.scheduler else {
            return;
        };
        if self.unapplied_commits.is_empty() {
            return;
        }
        let index = self.random.usize(..self.unapplied_commits.len());
        let commit = self.unapplied_commits.swap_remove(index);

        for &attempt in &commit.attempts {
            scheduler.apply_attempt(attempt);
        }
        for lease in commit.leases_to_requeue {
            scheduler.requeue(lease);
        }
        for attempt in &commit.attempts {
            if attempt.is_run_done {
                scheduler.remove_run(attempt.cell.run);
            }
        }
        if let Some(run) = commit.cancelled_run {
            scheduler.remove_run(run);
        }
        self.network.extend(commit.answer);
    }
}
