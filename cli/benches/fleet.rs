//! A coordinator under a thousand agents: its results a second against bare SQLite's, the cost of a
//! long queue, how soon an idle agent starts, and memory.
#![allow(clippy::unwrap_used)]

mod simulated;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::Connection;
use rusqlite::types::Value;
use simulated::agent::{Agent, Card};
use simulated::allow_many_files;
use simulated::daemon::Daemon;
use simulated::times::quantile_ms;
use simulated::workspace::Workspace;
use tokio::runtime::Runtime;
use warpfleet_proto::v1;

const AGENTS: usize = 1000;
/// A real agent holds this many leases for one GPU.
const LEASES_AT_ONCE: u32 = 4;
/// A busy coordinator gathers about this many results in one commit.
const GROUP_COMMIT: usize = 256;
const WARM_UP_RESULTS: usize = 10_000;
/// This many results are timed, whatever the queue's length.
const TIMED_RESULTS: usize = 80_000;
const LONE_CELLS: usize = 200;

/// What the agents have done so far.
#[derive(Default)]
struct Progress {
    results: AtomicUsize,
    last_lease_at: Mutex<Timestamp>,
}

impl Card for Arc<Progress> {
    fn time_ns(&self, _lease: &v1::Lease) -> f64 {
        *self.last_lease_at.lock().unwrap() = Timestamp::now();
        1e5
    }

    fn on_report(&self, results: usize, _latency: Duration) {
        self.results.fetch_add(results, Ordering::Relaxed);
    }
}

struct Throughput {
    results_per_s: f64,
    /// The coordinator's processor time for each result.
    cpu_us_per_result: f64,
}

struct Fleet {
    daemon: Daemon,
    progress: Arc<Progress>,
    agents: Runtime,
    workspace: Workspace,
}

impl Fleet {
    fn start() -> Self {
        let workspace = Workspace::new();
        let daemon = Daemon::start_secured(&workspace);

        let agents = Runtime::new().unwrap();
        let progress = Arc::new(Progress::default());
        for number in 0..AGENTS {
            let agent = agents.block_on(Agent::register(&daemon, number, "Model"));
            agents.spawn(agent.work(LEASES_AT_ONCE, progress.clone()));
        }
        Self {
            daemon,
            progress,
            agents,
            workspace,
        }
    }

    /// Ends the agents and the coordinator, and returns their files.
    fn stop(self) -> Workspace {
        drop(self.agents);
        drop(self.daemon);
        self.workspace
    }

    fn run_as_admin(&self, arguments: &str) {
        let admin = self.daemon.admin_options();
        self.workspace.run(&format!("{arguments} {admin}"));
    }

    fn wait_for_results(&self, count: usize) {
        while self.progress.results.load(Ordering::Relaxed) < count {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Queues so many cells in so many runs while the agents are drained, and then lets them work.
    fn throughput(&self, cells: usize, runs: usize) -> Throughput {
        self.workspace
            .write_benchmark("walk", cells / runs / 100, 100);
        self.run_as_admin("drain *");
        for _ in 0..runs {
            self.run_as_admin("submit walk.toml");
        }
        self.run_as_admin("drain * --resume");

        self.wait_for_results(WARM_UP_RESULTS);
        let cpu_s_before = self.daemon.cpu_seconds();
        let started = Instant::now();

        self.wait_for_results(WARM_UP_RESULTS + TIMED_RESULTS);
        let cpu_s = self.daemon.cpu_seconds() - cpu_s_before;
        Throughput {
            results_per_s: TIMED_RESULTS as f64 / started.elapsed().as_secs_f64(),
            cpu_us_per_result: cpu_s * 1e6 / TIMED_RESULTS as f64,
        }
    }

    fn time_until_last_lease(&self, since: Timestamp) -> Duration {
        let leased_at = *self.progress.last_lease_at.lock().unwrap();
        leased_at.duration_since(since).unsigned_abs()
    }
}

/// The timed rows of one of the coordinator's tables, ready to be inserted again.
struct TableCopy {
    insert: String,
    rows: Vec<Vec<Value>>,
}

impl TableCopy {
    /// Reads a table of `source`, and creates an empty one like it in `destination`.
    fn prepare(table: &str, source: &Connection, destination: &Connection) -> Self {
        let find_schema = "SELECT sql FROM sqlite_schema WHERE name = ?";
        let schema: String = source
            .query_row(find_schema, [table], |row| row.get(0))
            .unwrap();
        destination.execute_batch(&schema).unwrap();

        let select = format!("SELECT * FROM {table} LIMIT {TIMED_RESULTS}");
        let mut statement = source.prepare(&select).unwrap();
        let columns = statement.column_count();
        let names = Vec::from_iter(statement.column_names()).join(", ");
        let placeholders = vec!["?"; columns].join(", ");

        let mut rows = Vec::new();
        let mut cursor = statement.query([]).unwrap();
        while let Some(row) = cursor.next().unwrap() {
            rows.push((0..columns).map(|column| row.get_unwrap(column)).collect());
        }
        Self {
            insert: format!("INSERT INTO {table} ({names}) VALUES ({placeholders})"),
            rows,
        }
    }
}

/// Writes the fleet's results and samples again, into tables like its own on the same disk.
fn bare_results_per_s(workspace: &Workspace, results_per_commit: usize) -> f64 {
    let source = workspace.database();
    let path = workspace.path(&format!("bare-{results_per_commit}.db"));
    let mut bare = Connection::open(path).unwrap();
    let settings =
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = OFF";
    bare.execute_batch(settings).unwrap();
    let tables = ["results", "samples"].map(|table| TableCopy::prepare(table, &source, &bare));

    let started = Instant::now();
    for first_row in (0..TIMED_RESULTS).step_by(results_per_commit) {
        let transaction = bare.transaction().unwrap();
        for table in &tables {
            let mut insert = transaction.prepare_cached(&table.insert).unwrap();
            for row in table.rows[first_row..].iter().take(results_per_commit) {
                insert.execute(rusqlite::params_from_iter(row)).unwrap();
            }
        }
        transaction.commit().unwrap();
    }
    TIMED_RESULTS as f64 / started.elapsed().as_secs_f64()
}

fn print_throughput(cells: usize, runs: usize) {
    let fleet = Fleet::start();
    let Throughput {
        results_per_s,
        cpu_us_per_result,
    } = fleet.throughput(cells, runs);
    let peak_megabytes = fleet.daemon.peak_megabytes();

    let workspace = fleet.stop();
    let bare_by_report = bare_results_per_s(&workspace, LEASES_AT_ONCE as usize);
    let bare_by_group = bare_results_per_s(&workspace, GROUP_COMMIT);
    println!(
        "| {cells} in {runs} | {results_per_s:.0} | {cpu_us_per_result:.0} \
         | {bare_by_report:.0} | {bare_by_group:.0} | {peak_megabytes:.0} |"
    );
}

/// Submits one cell at a time to an idle fleet, and prints how soon an agent has it.
fn print_start_latencies() {
    let fleet = Fleet::start();
    fleet.workspace.write_benchmark("lone", 1, 1);
    let database = fleet.workspace.database();

    let mut since_command = Vec::new();
    let mut since_queued = Vec::new();
    for cells in 1..=LONE_CELLS {
        let command_started_at = Timestamp::now();
        fleet.run_as_admin("submit lone.toml");
        fleet.wait_for_results(cells);
        since_command.push(fleet.time_until_last_lease(command_started_at));

        // The coordinator notes this time before it commits the run.
        let newest = "SELECT max(submitted_at) FROM runs";
        let queued_at: String = database.query_row(newest, [], |row| row.get(0)).unwrap();
        since_queued.push(fleet.time_until_last_lease(queued_at.parse().unwrap()));
    }

    print_latency("`submit` starts", &since_command);
    print_latency("it is queued", &since_queued);
}

fn print_latency(since: &str, times: &[Duration]) {
    let median = quantile_ms(times, 0.5);
    let most = quantile_ms(times, 1.0);
    println!("An idle agent has a cell {median:.1} ms after {since}, and {most:.1} ms at most.");
}

fn main() {
    allow_many_files();

    println!(
        "| Queued | Results/s | Coordinator's µs each | Bare SQLite, {LEASES_AT_ONCE} a commit \
         | Bare SQLite, {GROUP_COMMIT} a commit | Peak MB |"
    );
    print_throughput(100_000, 1);
    print_throughput(1_000_000, 1);
    print_throughput(1_000_000, 1000);

    print_start_latencies();
}
