//! Coordinators and agents that are killed in the middle of their work.
//!
//! A coordinator that must come back at its old port listens on a loopback address of its own, so
//! that other tests do not take the port while it is down.

use std::collections::BTreeMap;

use rusqlite::Connection;
use serde_json::{Value, json};
use warpfleet_model::{CellId, ResultId, RunId};

use crate::harness::*;

const KILLS: usize = 200;
const SHORT_LEASES: &str = "--lease-timeout 3s";

#[derive(PartialEq)]
struct StoredResult {
    id: ResultId,
    time_ns: Option<f64>,
    reason_code: Option<String>,
}

type StoredResults = BTreeMap<CellId, StoredResult>;

fn stored_results(database: &Connection) -> StoredResults {
    let query = "SELECT run_id, cell, id, time_ns, reason_code FROM results";
    let mut statement = database.prepare(query).unwrap();
    let mut rows = statement.query([]).unwrap();

    let mut results = BTreeMap::new();
    while let Some(row) = rows.next().unwrap() {
        let cell = CellId {
            run: RunId(row.get_unwrap("run_id")),
            number: row.get_unwrap("cell"),
        };
        let result = StoredResult {
            id: ResultId(row.get_unwrap("id")),
            time_ns: row.get_unwrap("time_ns"),
            reason_code: row.get_unwrap("reason_code"),
        };
        results.insert(cell, result);
    }
    results
}

fn count_results(database: &Connection) -> usize {
    let count = database.query_row("SELECT count(*) FROM results", [], |row| {
        row.get::<_, u32>(0)
    });
    count.unwrap() as usize
}

/// Waits for one more result, unless every cell has one, and returns all results.
fn wait_for_progress(home: &Home, submitted_cells: usize) -> StoredResults {
    // The database is opened anew each time, since an open connection would keep the log's index
    // alive for the coordinator.
    let database = home.database();
    let before = count_results(&database);
    if before != submitted_cells {
        wait_until(|| count_results(&database) > before);
    }
    stored_results(&database)
}

#[track_caller]
fn assert_all_kept(earlier: &StoredResults, later: &StoredResults) {
    for (cell, result) in earlier {
        assert!(later.get(cell) == Some(result), "a result changed or went");
    }
}

/// A coordinator and two agents, each of which can be killed and started again.
struct RestartableFleet<'a> {
    home: &'a Home,
    url: String,
    address: String,
    coordinator: Option<Coordinator>,
    agents: BTreeMap<&'static str, Process>,
}

impl<'a> RestartableFleet<'a> {
    fn start(home: &'a Home) -> Self {
        let coordinator = home.coordinator_at("127.0.0.77:0", SHORT_LEASES);
        let mut fleet = Self {
            home,
            url: coordinator.url.clone(),
            address: coordinator.address(),
            coordinator: Some(coordinator),
            agents: BTreeMap::new(),
        };
        fleet.restart_agent("agent-1");
        fleet.restart_agent("agent-2");
        fleet
    }

    fn restart_coordinator(&mut self) {
        drop(self.coordinator.take());
        self.coordinator = Some(self.home.coordinator_at(&self.address, SHORT_LEASES));
    }

    fn restart_agent(&mut self, name: &'static str) {
        drop(self.agents.remove(name));
        let agent = self.home.agent(&self.url, name, "--emulate gtx-480");
        self.agents.insert(name, agent);
    }
}

fn is_every_run_done(listing: &Value) -> bool {
    items(&listing["runs"])
        .iter()
        .all(|run| run["state"] == "done")
}

#[test]
fn two_hundred_kills_of_either_side_lose_nothing() {
    let benchmark = WALK.replace("[200, 400]", "{ from = 200, to = 299 }");
    let home = home_with_walk().with("many.toml", &benchmark);
    let undisturbed = home.json("run many.toml --target emulated:gtx-480 --db alone.db");
    let expected_times = column(&undisturbed, "time_ns");
    let cells_per_run = expected_times.len();

    let mut fleet = RestartableFleet::start(&home);
    let mut random = fastrand::Rng::with_seed(1);
    let mut seen = StoredResults::new();
    let mut runs = 0;
    for _ in 0..KILLS {
        // Three runs' worth of cells stay queued, so that each kill interrupts some work.
        while runs * cells_per_run < seen.len() + 3 * cells_per_run {
            runs += 1;
            home.json(&format!("submit many.toml --key run-{runs}"));
        }

        let stored = wait_for_progress(&home, runs * cells_per_run);
        assert_all_kept(&seen, &stored);
        seen = stored;

        match random.usize(..4) {
            0 | 1 => fleet.restart_coordinator(),
            2 => fleet.restart_agent("agent-1"),
            _ => fleet.restart_agent("agent-2"),
        }
    }
    home.poll("runs --limit 1000", is_every_run_done);

    let stored = stored_results(&home.database());
    assert_eq!(stored.len(), runs * cells_per_run);
    assert_all_kept(&seen, &stored);
    for (cell, result) in &stored {
        let code = result.reason_code.as_deref();
        let is_right = json!(result.time_ns) == expected_times[cell.number as usize];
        assert!(is_right || code == Some("agent_lost"), "{cell:?}: {code:?}");
    }

    let lost = stored
        .values()
        .filter(|result| result.time_ns.is_none())
        .count();
    let cells = stored.len();
    println!("{cells} cells, of which {lost} were killed three times");
    assert!(lost <= KILLS / 3);
    assert_eq!(home.query::<String>("PRAGMA integrity_check"), "ok");
}

const LOOP_KERNEL: &str = ".version 6.0
.target sm_52
.address_size 64
.visible .entry count(.param .u32 n) {
    .reg .pred %p; .reg .b32 %r; ld.param.u32 %r, [n];
    again: sub.u32 %r, %r, 1; setp.ne.u32 %p, %r, 0; @%p bra again; ret; }";

/// The first of its three cells takes many seconds.
const LOOP_BENCHMARK: &str = "name = 'loop'
source = 'loop.ptx'
kernel = 'count'
grid = [1]
block = [32]
args = [{ name = 'n', type = 'u32', value = 'n' }]
axes = { n = [2000000000, 1, 2] }";

fn home_with_long_cell() -> Home {
    Home::new()
        .with("loop.ptx", LOOP_KERNEL)
        .with("loop.toml", LOOP_BENCHMARK)
}

/// Starts an agent, and waits until it has begun the long cell. The first call submits the run.
fn agent_in_long_cell(home: &Home, url: &str) -> Process {
    let arguments = format!("agent --coordinator {url} --name only --threads 1 --emulate a100");
    let mut command = home.command(&arguments);
    let mut agent = Process::start(command.env("WARPFLEET_LOG", "warpfleet=debug"));
    let mut log = agent.take_log();
    log.find(|line| line.contains("registered")).unwrap();

    if home.count_rows("runs") == 0 {
        home.json("submit loop.toml");
    }
    log.find(|line| line.contains("starting") && line.contains("2000000000"))
        .unwrap();
    agent
}

/// Lets a new agent finish the run, asserts that only the long cell was lost, and returns the run.
#[track_caller]
fn finish_without_long_cell(home: &Home, url: &str) -> Value {
    let _agent = home.agent(url, "only", "--emulate a100");
    home.wait_until_done();

    let run = home.json("results");
    assert_eq!(
        column(&run, "reason_code"),
        [json!("agent_lost"), Value::Null, Value::Null]
    );
    run
}

#[test]
fn a_cell_that_its_agent_dies_in_three_times_fails_and_those_that_waited_do_not() {
    let home = home_with_long_cell();
    let coordinator = home.coordinator_at("127.0.0.78:0", SHORT_LEASES);
    drop(agent_in_long_cell(&home, &coordinator.url));
    drop(agent_in_long_cell(&home, &coordinator.url));

    // The count of attempts must outlive the coordinator.
    home.poll("agents", |fleet| {
        let agent = &fleet["agents"][0];
        agent["state"] == "away" && agent["leases"] == 0
    });
    let address = coordinator.address();
    drop(coordinator);
    let coordinator = home.coordinator_at(&address, "");
    drop(agent_in_long_cell(&home, &coordinator.url));

    let run = finish_without_long_cell(&home, &coordinator.url);
    assert_says(
        &results(&run)[0]["reason"],
        "3 attempts, on only, only, only",
    );
}

#[test]
fn a_cell_that_takes_the_coordinator_down_with_it_fails_in_the_end() {
    let home = home_with_long_cell();
    let count_starts = "SELECT sum(started) FROM leases WHERE cell = 0";

    for attempt in 0..4 {
        let coordinator = home.coordinator();
        let _agent = agent_in_long_cell(&home, &coordinator.url);
        let database = home.database();
        wait_until(|| database.query_row(count_starts, [], |row| row.get(0)) == Ok(attempt));
    }

    let coordinator = home.coordinator();
    finish_without_long_cell(&home, &coordinator.url);
}
