//! How long each page takes over a year of nightlies and over a tenth of that, and what reading does to reports.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use simulated::{Agent, Daemon, complete, quantile, write_benchmark};
use tempfile::TempDir;
use warpfleet_proto::v1;

/// `cargo test` runs a small history, only to show that the SQL below still fits the schema.
const IS_TRIAL: bool = cfg!(debug_assertions);
/// Of 100 cells on each card.
const BENCHMARKS: usize = if IS_TRIAL { 2 } else { 10 };
const CARDS: usize = if IS_TRIAL { 2 } else { 10 };
const NIGHTS: [u32; 2] = if IS_TRIAL { [20, 21] } else { [36, 365] };
const ROUNDS: usize = if IS_TRIAL { 1 } else { 21 };
const READERS: usize = 4;

/// Makes night ?1 of ?2 from the first. Before its own night, every fifth series was 5% slower.
const COPY_NIGHT: [&str; 7] = [
    "INSERT INTO runs (id, name, project, state, tracked, labels, git_commit, git_branch, git_dirty, awaits_review, submitted_at, ended_at, cells, ok)
     SELECT ?1, name, project, state, 1, labels, lower(hex(randomblob(20))), 'main', 0, 0, at, at, cells, ok
     FROM runs, (SELECT strftime('%FT%H:%M:%fZ', 'now', (?1 - ?2) || ' days') AS at) WHERE id = 1",
    "INSERT INTO submissions SELECT ?1, protobuf FROM submissions WHERE run_id = 1 AND ?2",
    "INSERT INTO run_targets SELECT ?1, position, name, uuid, device, features FROM run_targets WHERE run_id = 1 AND ?2",
    "INSERT INTO run_benchmarks SELECT ?1, position, name, description, show, slowdown_across, threshold, earlier_axes, tuning, program
     FROM run_benchmarks WHERE run_id = 1 AND ?2",
    "INSERT INTO results (run_id, cell, row, benchmark, axes, target_position, method, agent, launch_hash, ended_at, status, time_ns,
                          interval_ns, precision_met, checked, extrapolated, counters, resources, environment, series_id, expected_ns)
     SELECT ?1, cell, row, benchmark, axes, target_position, method, agent, launch_hash, (SELECT ended_at FROM runs WHERE id = ?1), status,
            time_ns * (1 + random() % 1000 * 2e-6) * iif(series_id % 5 = 0 AND ?1 < series_id % (?2 - 10), 1.05, 1),
            interval_ns, precision_met, checked, extrapolated, counters, resources, environment, series_id, time_ns
     FROM results WHERE run_id = 1",
    "INSERT INTO samples SELECT id, (SELECT samples_ns FROM samples LIMIT 1) FROM results WHERE run_id = ?1 AND ?2",
    "INSERT INTO points (series_id, at, number, time_ns, source, disturbed, git_commit, result_id)
     SELECT series_id, ended_at, ?1, time_ns, environment ->> 'uuid', 0, (SELECT git_commit FROM runs WHERE id = ?1), id
     FROM results WHERE run_id = ?1 AND ?2 ORDER BY series_id",
];

struct Fleet {
    daemon: Daemon,
    nights: u32,
    reports: Arc<Mutex<Vec<Duration>>>,
    folder: TempDir,
}

impl Fleet {
    /// The first and the last night are real runs. On the last, three benchmarks are slower on three cards.
    fn with_history(nights: u32, runtime: &tokio::runtime::Runtime) -> Self {
        let folder = TempDir::new().unwrap();
        let mut matrix = String::from("name = 'nightly'\n");
        for number in 0..BENCHMARKS {
            write_benchmark(folder.path(), &format!("walk-{number}"), 10, 10);
            matrix += &format!("[[benchmark]]\nuse = 'walk-{number}.toml'\n");
        }
        std::fs::write(folder.path().join("nightly.toml"), matrix).unwrap();
        let fleet = Self {
            daemon: Daemon::start(folder.path()),
            nights,
            reports: Arc::default(),
            folder,
        };
        let is_last = Arc::new(AtomicBool::new(false));
        for card in 0..CARDS {
            let agent = runtime.block_on(Agent::register(
                &fleet.daemon,
                card,
                &format!("Model {card}"),
            ));
            let (is_last, reports) = (is_last.clone(), fleet.reports.clone());
            let time_ns = move |lease: &v1::Lease| {
                let is_hit = card < 3
                    && (0..3).any(|number| lease.description.contains(&format!("walk-{number}")));
                let blocks = lease.launch.as_ref().unwrap().timed[0].grid.unwrap().x;
                1e5 * f64::from(blocks)
                    * (1 + card) as f64
                    * if is_hit && is_last.load(Ordering::Relaxed) {
                        1.2
                    } else {
                        1.0
                    }
            };
            runtime.spawn(agent.work(16, time_ns, move |_, took| {
                reports.lock().unwrap().push(took)
            }));
        }
        complete(fleet.folder.path(), "submit nightly.toml --track --wait");
        let database = rusqlite::Connection::open(fleet.folder.path().join("fleet.db")).unwrap();
        database
            .execute_batch(
                "PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000; DELETE FROM points; BEGIN",
            )
            .unwrap();
        for night in 2..nights {
            COPY_NIGHT
                .iter()
                .for_each(|statement| _ = database.execute(statement, [night, nights]).unwrap());
        }
        let end =
            format!("UPDATE series SET points = {nights}; COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
        database.execute_batch(&end).unwrap();
        is_last.store(true, Ordering::Relaxed);
        complete(fleet.folder.path(), "submit nightly.toml --track --wait");
        fleet
    }

    fn pages(&self) -> Vec<(&str, String)> {
        let run = self.nights;
        let overlays = String::from_iter((1..CARDS).map(|card| format!("&with=gpu:model-{card}")));
        vec![
            ("Last night", String::new()),
            ("Alerts", "alerts".into()),
            ("An alert of 300 cells", "alerts/1".into()),
            ("History", "series".into()),
            ("A benchmark's series", "series?benchmark=walk-1".into()),
            ("A series", "series/1".into()),
            ("The same over all time", "series/1?days=all".into()),
            (
                "The same, under nine others",
                format!("series/1?days=all{overlays}"),
            ),
            ("Architectures", "architectures?benchmark=walk-1".into()),
            ("Runs", "runs".into()),
            ("A run", format!("runs/{run}")),
            (
                "A cell",
                format!("runs/{run}/cells/{}", BENCHMARKS * CARDS * 50),
            ),
            ("Compare", format!("compare?before={}&after={run}", run - 1)),
            ("Fleet", "fleet".into()),
            ("Schedules", "schedules".into()),
        ]
    }

    /// From the request to the last byte.
    fn fetch(&self, path: &str) -> Duration {
        let (agent, started) = (
            ureq::config::Config::builder()
                .proxy(None)
                .build()
                .new_agent(),
            Instant::now(),
        );
        agent
            .get(format!("{}{path}", self.daemon.dashboard))
            .call()
            .expect(path)
            .body_mut()
            .read_to_vec()
            .unwrap();
        started.elapsed()
    }

    fn reports_beside(&self, readers: usize) {
        let is_over = AtomicBool::new(false);
        self.reports.lock().unwrap().clear();
        std::thread::scope(|scope| {
            for _ in 0..readers {
                let pages = self
                    .pages()
                    .into_iter()
                    .cycle()
                    .take_while(|_| !is_over.load(Ordering::Relaxed));
                scope.spawn(|| pages.for_each(|(_, path)| _ = self.fetch(&path)));
            }
            (0..3).for_each(|_| complete(self.folder.path(), "submit nightly.toml --wait"));
            is_over.store(true, Ordering::Relaxed);
        });
        let [median, high] =
            [0.5, 0.99].map(|share| quantile(&mut self.reports.lock().unwrap(), share));
        println!(
            "Beside {readers} busy readers a report takes {median:.1} ms, and {high:.1} ms at the 99th percentile."
        );
    }
}

fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let fleets = NIGHTS.map(|nights| Fleet::with_history(nights, &runtime));
    println!(
        "| Page | {} nights, ms | {} nights, ms | Ratio | First request, ms |\n|---|---|---|---|---|",
        NIGHTS[0], NIGHTS[1]
    );
    for ((name, short), (_, long)) in fleets[0].pages().into_iter().zip(fleets[1].pages()) {
        let (mut short, mut long): (Vec<_>, Vec<_>) = (0..ROUNDS)
            .map(|_| (fleets[0].fetch(&short), fleets[1].fetch(&long)))
            .unzip();
        let first = long[0].as_secs_f64() * 1e3;
        let (short, long) = (quantile(&mut short, 0.5), quantile(&mut long, 0.5));
        println!(
            "| {name} | {short:.1} | {long:.1} | {:.1} | {first:.0} |",
            long / short
        );
    }
    [0, READERS]
        .into_iter()
        .for_each(|readers| fleets[1].reports_beside(readers));
}
