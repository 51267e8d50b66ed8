//! A coordinator under a thousand agents: results a second against bare SQLite, the cost of a long queue, how soon
//! an idle agent starts, and memory.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::types::Value;
use simulated::{Agent, Daemon, allow_many_files, complete, quantile, write_benchmark};
use tempfile::TempDir;

const AGENTS: usize = 1000;
/// As many as a real agent holds for one GPU.
const BATCH: u32 = 4;
/// About as many results as a busy coordinator gathers in one commit.
const GROUPED: usize = 256;
/// So many results are timed, whatever the queue's length.
const TIMED: usize = 80_000;
const WARM_UP: usize = 10_000;
const LONE_CELLS: usize = 200;

#[derive(Default)]
struct Tally {
    results: AtomicUsize,
    last_lease: Mutex<Timestamp>,
}

struct Fleet {
    daemon: Daemon,
    tally: Arc<Tally>,
    _agents: tokio::runtime::Runtime,
    folder: TempDir,
}

impl Fleet {
    fn start() -> Self {
        let (folder, runtime, tally) = (
            TempDir::new().unwrap(),
            tokio::runtime::Runtime::new().unwrap(),
            Arc::<Tally>::default(),
        );
        let daemon = Daemon::start_secured(folder.path());
        for card in 0..AGENTS {
            let (agent, leased, reported) = (
                runtime.block_on(Agent::register(&daemon, card, "Model")),
                tally.clone(),
                tally.clone(),
            );
            let time_ns = move |_: &_| {
                *leased.last_lease.lock().unwrap() = Timestamp::now();
                1e5
            };
            runtime.spawn(agent.work(BATCH, time_ns, move |count, _| {
                _ = reported.results.fetch_add(count, Ordering::Relaxed)
            }));
        }
        Self {
            daemon,
            tally,
            _agents: runtime,
            folder,
        }
    }

    fn command(&self, arguments: &str) {
        complete(
            self.folder.path(),
            &format!(
                "{arguments} --credentials admin.toml --coordinator {}",
                self.daemon.url
            ),
        );
    }

    /// With the processor time that the coordinator has had by then.
    fn once_at(&self, results: usize) -> (Instant, f64) {
        while self.tally.results.load(Ordering::Relaxed) < results {
            std::thread::sleep(Duration::from_millis(2));
        }
        let tasks =
            std::fs::read_to_string(format!("/proc/{}/stat", self.daemon.process.id())).unwrap();
        let ticks: f64 = tasks
            .split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum();
        (
            Instant::now(),
            ticks / rustix::param::clock_ticks_per_second() as f64,
        )
    }

    /// Results a second, and the coordinator's microseconds for each.
    fn work_off(&self, cells: usize, runs: usize) -> (f64, f64) {
        write_benchmark(self.folder.path(), "walk", cells / runs / 100, 100);
        self.command("drain *");
        (0..runs).for_each(|_| self.command("submit walk.toml"));
        self.command("drain * --resume");
        let [(first, spent_before), (last, spent)] =
            [WARM_UP, WARM_UP + TIMED].map(|results| self.once_at(results));
        (
            TIMED as f64 / (last - first).as_secs_f64(),
            (spent - spent_before) * 1e6 / TIMED as f64,
        )
    }

    /// Until an agent has each: from the start of `warpfleet submit`, and from before the commit of its run.
    fn lone_cells(&self) -> [Vec<Duration>; 2] {
        write_benchmark(self.folder.path(), "lone", 1, 1);
        let database = rusqlite::Connection::open(self.folder.path().join("fleet.db")).unwrap();
        let lone = |number| {
            let started = Timestamp::now();
            self.command("submit lone.toml");
            self.once_at(number);
            let queued: String = database
                .query_row("SELECT max(submitted_at) FROM runs", [], |row| row.get(0))
                .unwrap();
            let until_leased = |time| {
                self.tally
                    .last_lease
                    .lock()
                    .unwrap()
                    .duration_since(time)
                    .unsigned_abs()
            };
            (until_leased(started), until_leased(queued.parse().unwrap()))
        };
        (1..=LONE_CELLS).map(lone).unzip().into()
    }
}

/// Writes the fleet's results and samples again, into the same tables on the same disk, so many to a commit.
fn bare_results_per_second(folder: &Path, per_commit: usize) -> f64 {
    let source = rusqlite::Connection::open(folder.join("fleet.db")).unwrap();
    let mut copy =
        rusqlite::Connection::open(folder.join(format!("bare-{per_commit}.db"))).unwrap();
    copy.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = OFF",
    )
    .unwrap();
    let tables = ["results", "samples"].map(|table| {
        let schema: String = source
            .query_row(
                "SELECT sql FROM sqlite_schema WHERE name = ?",
                [table],
                |row| row.get(0),
            )
            .unwrap();
        copy.execute_batch(&schema).unwrap();
        let mut statement = source
            .prepare(&format!("SELECT * FROM {table} LIMIT {TIMED}"))
            .unwrap();
        let columns = statement.column_count();
        let rows = statement
            .query_map([], |row| {
                (0..columns).map(|column| row.get(column)).collect()
            })
            .unwrap();
        let rows: Vec<Vec<Value>> = rows.map(Result::unwrap).collect();
        (
            format!(
                "INSERT INTO {table} VALUES ({})",
                vec!["?"; columns].join(", ")
            ),
            rows,
        )
    });
    let started = Instant::now();
    for first in (0..TIMED).step_by(per_commit) {
        let transaction = copy.transaction().unwrap();
        for (insert, rows) in &tables {
            let mut insert = transaction.prepare_cached(insert).unwrap();
            rows[first..]
                .iter()
                .take(per_commit)
                .for_each(|row| _ = insert.execute(rusqlite::params_from_iter(row)).unwrap());
        }
        transaction.commit().unwrap();
    }
    TIMED as f64 / started.elapsed().as_secs_f64()
}

fn main() {
    allow_many_files();
    println!(
        "| Queued | Results/s | Coordinator's µs each | Bare SQLite, {BATCH} a commit | Bare SQLite, {GROUPED} a commit | Peak MB |"
    );
    for (cells, runs) in [(100_000, 1), (1_000_000, 1), (1_000_000, 1000)] {
        let fleet = Fleet::start();
        let (rate, cost) = fleet.work_off(cells, runs);
        let (
            peak,
            Fleet {
                folder,
                daemon,
                _agents: agents,
                ..
            },
        ) = (fleet.daemon.peak_megabytes(), fleet);
        drop((agents, daemon));
        let [each, grouped] = [BATCH as usize, GROUPED]
            .map(|per_commit| bare_results_per_second(folder.path(), per_commit));
        println!(
            "| {cells} in {runs} | {rate:.0} | {cost:.0} | {each:.0} | {grouped:.0} | {peak:.0} |"
        );
    }
    for (since, mut times) in ["`submit` starts", "it is queued"]
        .into_iter()
        .zip(Fleet::start().lone_cells())
    {
        let [median, most] = [0.5, 1.0].map(|share| quantile(&mut times, share));
        println!(
            "An idle agent has a cell {median:.1} ms after {since}, and {most:.1} ms at most."
        );
    }
}
