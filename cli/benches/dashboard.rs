//! How long each page takes over a year of nightlies and over a tenth of that, and how much readers
//! delay the agents' reports.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use simulated::agent::{Agent, Card};
use simulated::daemon::Daemon;
use simulated::times::{milliseconds, quantile_ms};
use simulated::workspace::Workspace;
use tokio::runtime::Runtime;
use warpfleet_proto::v1;

/// `cargo test` runs a small history, only to show that the SQL below still fits the schema.
const IS_TRIAL: bool = cfg!(debug_assertions);
/// Each benchmark has 100 cells on each card.
const BENCHMARKS: usize = if IS_TRIAL { 2 } else { 10 };
const CARDS: usize = if IS_TRIAL { 2 } else { 10 };
const FEW_NIGHTS: u32 = if IS_TRIAL { 20 } else { 36 };
const MANY_NIGHTS: u32 = if IS_TRIAL { 21 } else { 365 };
const ROUNDS: usize = if IS_TRIAL { 1 } else { 21 };
const READERS: usize = 4;
const LEASES_AT_ONCE: u32 = 16;

/// What all cards of a fleet share.
#[derive(Default)]
struct FleetState {
    is_last_night: AtomicBool,
    report_latencies: Mutex<Vec<Duration>>,
}

/// On the last night, the first three benchmarks are 20% slower on the first three cards.
struct NightlyCard {
    number: usize,
    fleet: Arc<FleetState>,
}

impl Card for NightlyCard {
    fn time_ns(&self, lease: &v1::Lease) -> f64 {
        let blocks = lease.launch.as_ref().unwrap().timed[0].grid.unwrap().x;
        let usual_ns = 1e5 * f64::from(blocks) * (1 + self.number) as f64;

        let is_hit_benchmark = ["walk-0", "walk-1", "walk-2"]
            .iter()
            .any(|name| lease.description.contains(name));
        let is_last_night = self.fleet.is_last_night.load(Ordering::Relaxed);
        if is_last_night && is_hit_benchmark && self.number < 3 {
            return usual_ns * 1.2;
        }
        usual_ns
    }

    fn on_report(&self, _results: usize, latency: Duration) {
        self.fleet.report_latencies.lock().unwrap().push(latency);
    }
}

struct Page {
    title: &'static str,
    path: String,
}

fn page(title: &'static str, path: &str) -> Page {
    Page {
        title,
        path: path.into(),
    }
}

struct Fleet {
    daemon: Daemon,
    nights: u32,
    state: Arc<FleetState>,
    workspace: Workspace,
}

impl Fleet {
    /// The first and the last night are real runs, and those in between are copies of the first.
    fn with_history(nights: u32, runtime: &Runtime) -> Self {
        let workspace = Workspace::new();
        write_nightly(&workspace);
        let daemon = Daemon::start(&workspace);

        let state = Arc::new(FleetState::default());
        for number in 0..CARDS {
            let model = format!("Model {number}");
            let agent = runtime.block_on(Agent::register(&daemon, number, &model));
            let card = NightlyCard {
                number,
                fleet: state.clone(),
            };
            runtime.spawn(agent.work(LEASES_AT_ONCE, card));
        }

        workspace.run("submit nightly.toml --track --wait");
        let database = workspace.database();
        fill_history(&database, nights);
        state.is_last_night.store(true, Ordering::Relaxed);
        workspace.run("submit nightly.toml --track --wait");

        Self {
            daemon,
            nights,
            state,
            workspace,
        }
    }

    fn pages(&self) -> Vec<Page> {
        let last_run = self.nights;
        let previous_run = last_run - 1;
        let middle_cell = BENCHMARKS * CARDS * 50;
        let mut with_overlays = String::from("series/1?days=all");
        for card in 1..CARDS {
            with_overlays += &format!("&with=gpu:model-{card}");
        }

        vec![
            page("Last night", ""),
            page("Alerts", "alerts"),
            page("An alert of 300 cells", "alerts/1"),
            page("History", "series"),
            page("A benchmark's series", "series?benchmark=walk-1"),
            page("A series", "series/1"),
            page("The same over all time", "series/1?days=all"),
            page("The same, under nine others", &with_overlays),
            page("Architectures", "architectures?benchmark=walk-1"),
            page("Runs", "runs"),
            page("A run", &format!("runs/{last_run}")),
            page("A cell", &format!("runs/{last_run}/cells/{middle_cell}")),
            page(
                "Compare",
                &format!("compare?before={previous_run}&after={last_run}"),
            ),
            page("Fleet", "fleet"),
            page("Schedules", "schedules"),
        ]
    }

    /// Returns the time from the request to the last byte.
    fn fetch(&self, page: &Page) -> Duration {
        let client = ureq::config::Config::builder()
            .proxy(None)
            .build()
            .new_agent();
        let url = format!("{}{}", self.daemon.dashboard_url, page.path);

        let started = Instant::now();
        let mut response = client.get(url).call().expect(&page.path);
        response.body_mut().read_to_vec().unwrap();
        started.elapsed()
    }

    fn read_pages_until(&self, is_over: &AtomicBool) {
        for page in self.pages().iter().cycle() {
            if is_over.load(Ordering::Relaxed) {
                return;
            }
            self.fetch(page);
        }
    }

    fn print_report_latency(&self, readers: usize) {
        self.state.report_latencies.lock().unwrap().clear();

        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for _ in 0..readers {
                scope.spawn(|| self.read_pages_until(&is_over));
            }
            for _ in 0..3 {
                self.workspace.run("submit nightly.toml --wait");
            }
            is_over.store(true, Ordering::Relaxed);
        });

        let latencies = self.state.report_latencies.lock().unwrap();
        let median = quantile_ms(&latencies, 0.5);
        let high = quantile_ms(&latencies, 0.99);
        println!(
            "Beside {readers} busy readers a report takes {median:.1} ms, \
             and {high:.1} ms at the 99th percentile."
        );
    }
}

fn write_nightly(workspace: &Workspace) {
    let mut matrix = String::from("name = 'nightly'\n");
    for number in 0..BENCHMARKS {
        workspace.write_benchmark(&format!("walk-{number}"), 10, 10);
        matrix += &format!("[[benchmark]]\nuse = 'walk-{number}.toml'\n");
    }
    workspace.write("nightly.toml", &matrix);
}

/// Adds every night but the first and the last.
fn fill_history(database: &Connection, nights: u32) {
    let begin = "PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000; DELETE FROM points; BEGIN";
    database.execute_batch(begin).unwrap();

    for night in 2..nights {
        database
            .execute_batch(&copy_first_night(night, nights))
            .unwrap();
    }

    let end =
        format!("UPDATE series SET points = {nights}; COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
    database.execute_batch(&end).unwrap();
}

/// The SQL that makes one night from the first. Every fifth series is 5% slower until a night of its own.
fn copy_first_night(night: u32, nights: u32) -> String {
    let days_ago = nights - night;
    format!(
        "INSERT INTO runs (id, name, project, state, tracked, labels, git_commit, git_branch,
                           git_dirty, awaits_review, submitted_at, ended_at, cells, ok)
         SELECT {night}, name, project, state, 1, labels, lower(hex(randomblob(20))), 'main',
                0, 0, at, at, cells, ok
         FROM runs, (SELECT strftime('%FT%H:%M:%fZ', 'now', '-{days_ago} days') AS at)
         WHERE id = 1;

         INSERT INTO submissions (run_id, protobuf)
         SELECT {night}, protobuf FROM submissions WHERE run_id = 1;

         INSERT INTO run_targets (run_id, position, name, uuid, device, features)
         SELECT {night}, position, name, uuid, device, features FROM run_targets WHERE run_id = 1;

         INSERT INTO run_benchmarks (run_id, position, name, description, show, slowdown_across,
                                     threshold, earlier_axes, tuning, program)
         SELECT {night}, position, name, description, show, slowdown_across,
                threshold, earlier_axes, tuning, program
         FROM run_benchmarks WHERE run_id = 1;

         INSERT INTO results (run_id, cell, row, benchmark, axes, target_position, method, agent,
                              launch_hash, ended_at, status, time_ns,
                              interval_ns, precision_met, checked, extrapolated, counters,
                              resources, environment, series_id, expected_ns)
         SELECT {night}, cell, row, benchmark, axes, target_position, method, agent,
                launch_hash, (SELECT ended_at FROM runs WHERE id = {night}), status,
                time_ns * (1 + random() % 1000 * 2e-6)
                        * iif(series_id % 5 = 0 AND {night} < series_id % ({nights} - 10), 1.05, 1),
                interval_ns, precision_met, checked, extrapolated, counters,
                resources, environment, series_id, time_ns
         FROM results WHERE run_id = 1;

         INSERT INTO samples (result_id, samples_ns)
         SELECT id, (SELECT samples_ns FROM samples LIMIT 1) FROM results WHERE run_id = {night};

         INSERT INTO points (series_id, position, number, time_ns, source, disturbed,
                             git_commit, result_id)
         SELECT series_id, ended_at, {night}, time_ns, environment ->> 'uuid', 0,
                (SELECT git_commit FROM runs WHERE id = {night}), id
         FROM results WHERE run_id = {night} ORDER BY series_id;"
    )
}

fn print_page_times(young: &Fleet, old: &Fleet) {
    println!(
        "| Page | {FEW_NIGHTS} nights, ms | {MANY_NIGHTS} nights, ms | Ratio | First request, ms |"
    );
    println!("|---|---|---|---|---|");

    for (young_page, old_page) in young.pages().iter().zip(&old.pages()) {
        let mut young_times = Vec::new();
        let mut old_times = Vec::new();
        for _ in 0..ROUNDS {
            young_times.push(young.fetch(young_page));
            old_times.push(old.fetch(old_page));
        }

        let title = young_page.title;
        let young_ms = quantile_ms(&young_times, 0.5);
        let old_ms = quantile_ms(&old_times, 0.5);
        let ratio = old_ms / young_ms;
        let first_ms = milliseconds(old_times[0]);
        println!("| {title} | {young_ms:.1} | {old_ms:.1} | {ratio:.1} | {first_ms:.0} |");
    }
}

fn main() {
    let runtime = Runtime::new().unwrap();
    let young = Fleet::with_history(FEW_NIGHTS, &runtime);
    let old = Fleet::with_history(MANY_NIGHTS, &runtime);

    print_page_times(&young, &old);
    old.print_report_latency(0);
    old.print_report_latency(READERS);
}
