//! The real scheduler and the real SQL, among modelled agents and a network that delays, drops and repeats. One seed
//! gives one schedule.

mod agent;
mod coordinator;
mod invariants;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use agent::Host;
use coordinator::{Committed, Write};
use rusqlite::Connection;
use warpfleet_model::Outcome;

use super::{Activity, AgentId, CellId, Grant, LeaseId, RunId, Scheduler};

const TIMEOUT: Duration = Duration::from_secs(15);
const HOSTS: usize = 4;
const CELLS: u32 = 8;
const MOST_RUNS: usize = 3;
const STEPS: usize = 1000;

#[derive(Clone)]
enum Message {
    Register(Vec<LeaseId>),
    Heartbeat(Activity),
    Take,
    Report(LeaseId, Outcome),
    Leave,
    Registered(bool),
    Revoked(Vec<LeaseId>),
    Granted(Vec<Grant>),
    Acknowledged(LeaseId),
}

/// A host, and the life of its agent that a message belongs to.
type Address = (usize, u32);

struct World<'a> {
    random: fastrand::Rng,
    now: Instant,
    database: &'a Connection,
    is_disk_full: bool,
    /// `None` while the coordinator is down.
    scheduler: Option<Scheduler>,
    writes: VecDeque<Write>,
    /// The scheduler hears of commits late, and in any order.
    committed: Vec<Committed>,
    network: Vec<(Address, Message)>,
    hosts: Vec<Host>,
    runs: Vec<RunId>,
    cancelled: BTreeSet<RunId>,
    cell_of: BTreeMap<LeaseId, Option<CellId>>,
    started: BTreeSet<LeaseId>,
    /// Each cell's result, as first seen in the database.
    results: BTreeMap<CellId, invariants::Stored>,
    /// How often each kind of thing has happened, to show that it does.
    tally: &'a mut BTreeMap<String, usize>,
}

fn agent_id(host: usize) -> AgentId {
    AgentId(uuid::Uuid::from_u128(host as u128 + 1))
}

impl World<'_> {
    fn count(&mut self, event: &str) {
        *self.tally.entry(event.into()).or_default() += 1;
    }

    fn deliver(&mut self, (address, message): (Address, Message)) {
        match message {
            _ if self.hosts[address.0].is_cut_off => self.count("partitioned message"),
            Message::Register(_)
            | Message::Heartbeat(_)
            | Message::Take
            | Message::Report(..)
            | Message::Leave => self.serve(address, message),
            answer => self.hear(address, answer),
        }
    }

    fn disturb(&mut self) {
        let host = self.random.usize(..HOSTS);
        match self.random.u8(..16) {
            0 | 1 => self.crash_coordinator(),
            2..=4 => self.crash_agent(host),
            5 => self.leave(host),
            6 | 7 => self.hosts[host].is_cut_off = true,
            8 => self.hosts[host].is_broken = true,
            9 => self.is_disk_full = true,
            10 => self
                .scheduler
                .iter_mut()
                .for_each(|scheduler| scheduler.set_drained(agent_id(host), true)),
            11 if self.random.u8(..4) == 0 => self.writes.extend(
                self.random
                    .choice(&self.runs)
                    .map(|&run| Write::Cancel(run)),
            ),
            _ => self.now += TIMEOUT.mul_f64(self.random.f64() * 1.2),
        }
    }

    fn mend(&mut self, host: usize) {
        (self.hosts[host].is_cut_off, self.is_disk_full) = (false, false);
        self.hosts[host].is_broken &= self.random.u8(..4) > 0;
        self.scheduler
            .iter_mut()
            .for_each(|scheduler| scheduler.set_drained(agent_id(host), false));
    }

    fn step(&mut self) {
        self.now += Duration::from_millis(self.random.u64(..60));
        let (host, any_message) = (
            self.random.usize(..HOSTS),
            self.random.usize(..self.network.len().max(1)),
        );
        match self.random.u16(..1000) {
            0..20 => self.disturb(),
            20..32 => self.mend(host),
            32..42 if self.runs.len() < MOST_RUNS => self.submit(),
            42..90 => self.tick(),
            90..210 => self.commit(),
            210..330 => self.settle(),
            330..600 => self.act(host),
            _ if self.network.is_empty() => self.act(host),
            600..620 => drop(self.network.swap_remove(any_message)),
            620..640 => self.network.push(self.network[any_message].clone()),
            _ => {
                let message = self.network.swap_remove(any_message);
                self.deliver(message);
            }
        }
        self.check_scheduler();
    }

    fn catch_up(&mut self) {
        while self.network.len() + self.writes.len() + self.committed.len() > 0 {
            std::mem::take(&mut self.network)
                .into_iter()
                .for_each(|message| self.deliver(message));
            self.commit();
            self.settle();
            self.check_scheduler();
        }
    }

    /// With nothing more going wrong, every cell must end.
    fn finish(&mut self) {
        for _ in 0..2000 {
            self.now += Duration::from_millis(500);
            self.tick();
            for host in 0..HOSTS {
                self.mend(host);
                self.act(host);
            }
            self.catch_up();
            if self
                .scheduler
                .as_ref()
                .is_some_and(|scheduler| scheduler.runs.is_empty())
            {
                return self.check_ending();
            }
        }
        panic!("cells are left");
    }
}

fn simulate(seeds: std::ops::Range<u64>) {
    let (database, mut tally) = (crate::store::in_memory(), BTreeMap::new());
    for seed in seeds {
        let transaction = database.unchecked_transaction().unwrap();
        let mut world = World {
            random: fastrand::Rng::with_seed(seed),
            now: Instant::now(),
            database: &transaction,
            is_disk_full: false,
            scheduler: None,
            writes: VecDeque::new(),
            committed: Vec::new(),
            network: Vec::new(),
            hosts: Vec::from_iter((0..HOSTS).map(|_| Host::default())),
            runs: Vec::new(),
            cancelled: BTreeSet::new(),
            cell_of: BTreeMap::new(),
            started: BTreeSet::new(),
            results: BTreeMap::new(),
            tally: &mut tally,
        };
        let whole = std::panic::AssertUnwindSafe(|| {
            // Slow networks reorder more, and fast ones get further.
            let pace = [0.0, 0.05, 0.2, 0.6][seed as usize % 4];
            world
                .hosts
                .iter_mut()
                .for_each(|host| host.is_broken = world.random.u8(..4) == 0);
            for _ in 0..STEPS {
                world.step();
                if world.random.f64() < pace {
                    world.catch_up();
                }
            }
            world.finish();
        });
        assert!(
            std::panic::catch_unwind(whole).is_ok(),
            "with the seed {seed}"
        );
    }
    println!("{tally:#?}");
    for event in [
        "ok",
        "kernel_trap",
        "agent_lost",
        "driver_error",
        "target_away",
        "late result",
        "set aside",
        "refused write",
        "coordinator crash",
    ] {
        assert!(tally.contains_key(event), "no schedule had: {event}");
    }
}

#[test]
fn every_cell_ends_once_whatever_goes_wrong() {
    simulate(0..std::env::var("WARPFLEET_SCHEDULES").map_or(200, |count| count.parse().unwrap()));
}
