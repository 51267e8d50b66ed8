//! Runs the real scheduler and the real SQL among modelled agents, on a network that delays, drops
//! and repeats messages.
//!
//! One seed gives one schedule of events. `WARPFLEET_SCHEDULES` sets how many seeds are tried.

mod agent;
mod coordinator;
mod invariants;
mod network;
mod writes;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use uuid::Uuid;
use warpfleet_model::{AgentId, CellId, LeaseId, ReasonCode, RunId};
use warpfleet_store::Connection;

use self::agent::Host;
use self::invariants::StoredResult;
use self::network::Packet;
use self::writes::{Commit, Write};
use super::Scheduler;

const TIMEOUT: Duration = Duration::from_secs(15);
const HOSTS: usize = 4;
const CELLS_PER_RUN: u32 = 8;
const MAX_RUNS: usize = 3;
const STEPS: usize = 1000;
const DEFAULT_SCHEDULES: u64 = 200;

/// Something that the schedules must bring about at least once, or they would prove little.
#[derive(Debug, PartialEq)]
enum Event {
    CellMeasured,
    CellFailed(ReasonCode),
    /// A result was accepted for a lease that the scheduler had given up.
    LateResult,
    CardSetAside,
    WriteRefused,
    CoordinatorCrashed,
}

struct World<'a> {
    random: fastrand::Rng,
    now: Instant,
    database: &'a Connection,
    is_disk_full: bool,
    /// There is no scheduler while the coordinator is down.
    scheduler: Option<Scheduler>,
    /// These wait to be committed, in order.
    writes: VecDeque<Write>,
    /// The scheduler hears of commits late, and in any order.
    unapplied_commits: Vec<Commit>,
    network: Vec<Packet>,
    hosts: Vec<Host>,
    runs: Vec<RunId>,
    cancelled_runs: BTreeSet<RunId>,
    /// The cell of every lease that an agent was ever granted. A probe has no cell.
    cell_of_lease: BTreeMap<LeaseId, Option<CellId>>,
    started_leases: BTreeSet<LeaseId>,
    /// Each cell's result, as it was first seen in the database.
    results: BTreeMap<CellId, StoredResult>,
    /// The events that no schedule has brought about yet.
    missing_events: &'a mut Vec<Event>,
}

fn agent_id(host: usize) -> AgentId {
    AgentId(Uuid::from_u128(host as u128 + 1))
}

impl<'a> World<'a> {
    fn new(seed: u64, database: &'a Connection, missing_events: &'a mut Vec<Event>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut hosts = Vec::new();
        for _ in 0..HOSTS {
            let mut host = Host::default();
            host.is_broken = random.u8(..4) == 0;
            hosts.push(host);
        }

        Self {
            random,
            now: Instant::now(),
            database,
            is_disk_full: false,
            scheduler: None,
            writes: VecDeque::new(),
            unapplied_commits: Vec::new(),
            network: Vec::new(),
            hosts,
            runs: Vec::new(),
            cancelled_runs: BTreeSet::new(),
            cell_of_lease: BTreeMap::new(),
            started_leases: BTreeSet::new(),
            results: BTreeMap::new(),
            missing_events,
        }
    }

    fn note(&mut self, event: Event) {
        self.missing_events.retain(|missing| *missing != event);
    }

    /// After each step, all that is under way completes with the probability `catch_up_chance`.
    fn run(&mut self, catch_up_chance: f64) {
        for _ in 0..STEPS {
            self.step();
            if self.random.f64() < catch_up_chance {
                self.catch_up();
            }
        }
        self.finish();
    }

    fn step(&mut self) {
        self.now += Duration::from_millis(self.random.u64(..60));
        let host = self.random.usize(..HOSTS);
        let packet_index = self.random.usize(..self.network.len().max(1));

        match self.random.u16(..1000) {
            0..20 => self.inject_fault(),
            20..32 => self.repair(host),
            32..42 if self.runs.len() < MAX_RUNS => self.submit_run(),
            42..90 => self.tick(),
            90..210 => self.commit_next_write(),
            210..330 => self.apply_any_commit(),
            330..600 => self.step_agent(host),
            _ if self.network.is_empty() => self.step_agent(host),
            600..620 => self.drop_packet(packet_index),
            620..640 => self.duplicate_packet(packet_index),
            _ => self.deliver_packet(packet_index),
        }
        self.check_scheduler();
    }

    fn inject_fault(&mut self) {
        let host = self.random.usize(..HOSTS);
        match self.random.u8(..16) {
            0 | 1 => self.crash_coordinator(),
            2..=4 => self.crash_agent(host),
            5 => self.stop_agent(host),
            6 | 7 => self.hosts[host].is_cut_off = true,
            8 => self.hosts[host].is_broken = true,
            9 => self.is_disk_full = true,
            10 => self.set_drained(host, true),
            11 if self.random.u8(..4) == 0 => self.cancel_any_run(),
            _ => self.now += TIMEOUT.mul_f64(self.random.f64() * 1.2),
        }
    }

    /// Ends the faults of the host and of the disk. A broken driver is repaired one time in four.
    fn repair(&mut self, host: usize) {
        self.hosts[host].is_cut_off = false;
        self.is_disk_full = false;
        if self.random.u8(..4) == 0 {
            self.hosts[host].is_broken = false;
        }
        self.set_drained(host, false);
    }

    /// Delivers every message, commits every write and applies every commit.
    fn catch_up(&mut self) {
        while !self.network.is_empty()
            || !self.writes.is_empty()
            || !self.unapplied_commits.is_empty()
        {
            for packet in std::mem::take(&mut self.network) {
                self.deliver(packet);
            }
            self.commit_next_write();
            self.apply_any_commit();
            self.check_scheduler();
        }
    }

    /// Once nothing more goes wrong, every cell must end.
    fn finish(&mut self) {
        for _ in 0..2000 {
            self.now += Duration::from_millis(500);
            self.tick();
            for host in 0..HOSTS {
                self.repair(host);
                self.step_agent(host);
            }
            self.catch_up();

            if let Some(scheduler) = &self.scheduler
                && scheduler.runs.is_empty()
            {
                self.check_runs_have_ended();
                return;
            }
        }
        panic!("cells are left");
    }
}

#[test]
fn every_cell_ends_once_whatever_goes_wrong() {
    let schedules = match std::env::var("WARPFLEET_SCHEDULES") {
        Ok(count) => count.parse().unwrap(),
        Err(_) => DEFAULT_SCHEDULES,
    };
    let database = warpfleet_store::in_memory();
    let mut missing_events = vec![
        Event::CellMeasured,
        Event::CellFailed(ReasonCode::KernelTrap),
        Event::CellFailed(ReasonCode::AgentLost),
        Event::CellFailed(ReasonCode::DriverError),
        Event::CellFailed(ReasonCode::TargetAway),
        Event::LateResult,
        Event::CardSetAside,
        Event::WriteRefused,
        Event::CoordinatorCrashed,
    ];

    for seed in 0..schedules {
        // The transaction is rolled back, so that each schedule starts with an empty database.
        let transaction = database.unchecked_transaction().unwrap();
        let mut world = World::new(seed, &transaction, &mut missing_events);
        // Slow networks reorder more, and fast ones get further.
        let catch_up_chance = [0.0, 0.05, 0.2, 0.6][seed as usize % 4];

        let outcome = catch_unwind(AssertUnwindSafe(|| world.run(catch_up_chance)));
        assert!(outcome.is_ok(), "with the seed {seed}");
    }

    assert_eq!(missing_events, [], "no schedule had these events");
}
