//! Kills, cut links, full disks and broken cards.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Resource, Rlimit, prlimit};
use serde_json::json;

use crate::dashboard::Site;
use crate::fleet::{MEDIUM, assert_whole};
use crate::pretend_gpu::{PretendGpu, WALK, home_with_walk};
use crate::*;

const KILLS: usize = 200;

/// A result's row, time and reason code.
type Stored = (i64, Option<f64>, Option<String>);

fn stored(database: &rusqlite::Connection) -> BTreeMap<(i64, u32), Stored> {
    let mut statement = database
        .prepare_cached("SELECT run_id, cell, id, time_ns, reason_code FROM results")
        .unwrap();
    let rows = statement.query_map([], |row| {
        Ok((
            (row.get(0)?, row.get(1)?),
            (row.get(2)?, row.get(3)?, row.get(4)?),
        ))
    });
    rows.unwrap().map(Result::unwrap).collect()
}

#[test]
fn two_hundred_kills_of_either_side_lose_nothing() {
    let (home, mut random) = (
        home_with_walk().with(
            "many.toml",
            &WALK.replace("[200, 400]", "{ from = 200, to = 299 }"),
        ),
        fastrand::Rng::with_seed(1),
    );
    let expected = column(
        &home.json("run many.toml --target emulated:gtx-480 --db alone.db"),
        "time_ns",
    );
    // No other test takes ports at this address while the coordinator is down.
    let (coordinator, url) = home.coordinator("127.0.0.77:0", "--lease-timeout 3s");
    let start = |side: usize| match side {
        0 => {
            home.coordinator(url.strip_prefix("http://").unwrap(), "--lease-timeout 3s")
                .0
        }
        _ => home.agent(&url, &format!("agent-{side}"), "--emulate gtx-480"),
    };
    let mut sides = [Some(coordinator), Some(start(1)), Some(start(2))];
    let (mut seen, mut runs) = (BTreeMap::new(), 0);
    for _ in 0..KILLS {
        while runs * expected.len() < seen.len() + 3 * expected.len() {
            runs += 1;
            home.json(&format!("submit many.toml --key run-{runs}"));
        }
        // Opened anew each time, lest it keep the log's index alive for the coordinator.
        let database = rusqlite::Connection::open(home.path("warpfleet/warpfleet.db")).unwrap();
        let count = || {
            database
                .query_row("SELECT count(*) FROM results", [], |row| {
                    row.get::<_, u32>(0)
                })
                .unwrap()
        };
        let before = count();
        wait_until(|| count() > before || before as usize == runs * expected.len());
        let now = stored(&database);
        assert!(
            seen.iter()
                .all(|(cell, result)| now.get(cell) == Some(result)),
            "a result changed or went"
        );
        seen = now;
        drop(database);
        let side = [0, 0, 1, 2][random.usize(..4)];
        sides[side] = None;
        sides[side] = Some(start(side));
    }
    home.until("runs --limit 1000", |all| {
        all["runs"]
            .as_array()
            .unwrap()
            .iter()
            .all(|run| run["state"] == "done")
    });
    let database = rusqlite::Connection::open(home.path("warpfleet/warpfleet.db")).unwrap();
    let all = stored(&database);
    assert!(
        all.len() == runs * expected.len()
            && seen.iter().all(|(cell, result)| all[cell] == *result)
    );
    for ((_, cell), (_, time_ns, code)) in &all {
        assert!(
            json!(time_ns) == expected[*cell as usize] || code.as_deref() == Some("agent_lost"),
            "{cell}: {code:?}"
        );
    }
    let lost = all
        .values()
        .filter(|(_, time_ns, _)| time_ns.is_none())
        .count();
    println!(
        "{} cells, of which {lost} were killed three times",
        all.len()
    );
    assert!(lost <= KILLS / 3);
    assert_eq!(
        database.query_row("PRAGMA integrity_check", [], |row| row.get(0)),
        Ok("ok".to_owned())
    );
}

/// Passes bytes on. The connections that are open at a cut stay open, and carry nothing more.
struct Relay {
    url: String,
    cuts: Arc<AtomicUsize>,
    closed_after_cut: Arc<AtomicUsize>,
}

impl Relay {
    fn to(url: &str) -> Self {
        let (listener, goal) = (
            TcpListener::bind(ANY_PORT).unwrap(),
            url.replace("http://", ""),
        );
        let relay = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            cuts: Arc::default(),
            closed_after_cut: Arc::default(),
        };
        let (cuts, closed) = (relay.cuts.clone(), relay.closed_after_cut.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let (far, born) = (
                    TcpStream::connect(&goal).unwrap(),
                    cuts.load(Ordering::SeqCst),
                );
                for (mut from, mut to) in [
                    (near.try_clone().unwrap(), far.try_clone().unwrap()),
                    (far, near),
                ] {
                    let (cuts, closed, mut bytes) = (cuts.clone(), closed.clone(), [0; 4096]);
                    std::thread::spawn(move || {
                        to.set_nodelay(true).unwrap();
                        while let Ok(count @ 1..) = from.read(&mut bytes) {
                            _ = to.write_all(
                                &bytes[..if cuts.load(Ordering::SeqCst) == born {
                                    count
                                } else {
                                    0
                                }],
                            );
                        }
                        closed.fetch_add(
                            usize::from(cuts.load(Ordering::SeqCst) > born),
                            Ordering::SeqCst,
                        );
                    });
                }
            }
        });
        relay
    }
}

#[test]
fn both_ends_notice_a_cut_link_and_the_run_completes() {
    let home = Home::new();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let relay = Relay::to(&url);
    let _agent = home.agent(&relay.url, "far", "--emulate a100");
    let waiting = home.start(&format!("submit {MEDIUM} --wait --format json"));
    home.until("status", |status| status["ok"].as_u64() > Some(0));
    relay.cuts.fetch_add(1, Ordering::SeqCst);
    assert_whole(&waiting.end().expect(0, "").json(), 24);
    wait_until(|| relay.closed_after_cut.load(Ordering::SeqCst) == 2);
}

#[test]
fn a_cell_that_its_agent_dies_in_three_times_fails_and_those_that_waited_do_not() {
    let home = Home::new().with("loop.ptx", LOOP).with("loop.toml", LOOPS);
    let (mut coordinator, url) = home.coordinator("127.0.0.78:0", "--lease-timeout 3s");
    for attempt in 0..3 {
        drop(start_endless_cell(&home, &url, attempt == 0));
        if attempt == 1 {
            // The attempts so far must outlive it.
            home.until("agents", |agents| {
                agents["agents"][0]["state"] == "away" && agents["agents"][0]["leases"] == 0
            });
            drop(coordinator);
            coordinator = home.coordinator(url.strip_prefix("http://").unwrap(), "").0;
        }
    }
    let _agent = home.agent(&url, "only", "--emulate a100");
    home.until("status", |status| status["state"] == "done");
    let run = home.json("results");
    assert_eq!(
        column(&run, "reason_code"),
        [json!("agent_lost"), Value::Null, Value::Null]
    );
    assert_says(
        &results(&run)[0]["reason"],
        "3 attempts, on only, only, only",
    );
}

#[test]
fn a_cell_that_takes_the_coordinator_down_with_it_fails_in_the_end() {
    let home = Home::new().with("loop.ptx", LOOP).with("loop.toml", LOOPS);
    for attempt in 0..4 {
        let (_coordinator, url) = home.coordinator(ANY_PORT, "");
        let _agent = start_endless_cell(&home, &url, attempt == 0);
        let database = rusqlite::Connection::open(home.path("warpfleet/warpfleet.db")).unwrap();
        wait_until(|| {
            database.query_row(
                "SELECT sum(started) FROM leases WHERE cell = 0",
                [],
                |row| row.get(0),
            ) == Ok(attempt)
        });
    }
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    home.until("status", |status| status["state"] == "done");
    assert_eq!(
        column(&home.json("results"), "reason_code"),
        [json!("agent_lost"), Value::Null, Value::Null]
    );
}

/// Gives an agent that has just started the first cell of `loop.toml`.
fn start_endless_cell(home: &Home, url: &str, must_submit: bool) -> Process {
    let mut command = home.command(&format!(
        "agent --coordinator {url} --name only --threads 1 --emulate a100"
    ));
    let mut agent = Process::start(command.env("WARPFLEET_LOG", "warpfleet=debug"));
    let mut lines = BufReader::new(agent.0.as_mut().unwrap().stderr.take().unwrap())
        .lines()
        .map_while(Result::ok);
    lines.find(|line| line.contains("registered")).unwrap();
    if must_submit {
        home.json("submit loop.toml");
    }
    lines
        .find(|line| line.contains("starting") && line.contains("2000000000"))
        .unwrap();
    agent
}

const LOOP: &str =
    ".version 6.0\n.target sm_52\n.address_size 64\n.visible .entry count(.param .u32 n) {
    .reg .pred %p; .reg .b32 %r; ld.param.u32 %r, [n];
    again: sub.u32 %r, %r, 1; setp.ne.u32 %p, %r, 0; @%p bra again; ret; }";
/// The first cell takes many seconds.
const LOOPS: &str = "name = 'loop'\nsource = 'loop.ptx'\nkernel = 'count'\ngrid = [1]\nblock = [32]
    args = [{ name = 'n', type = 'u32', value = 'n' }]\naxes = { n = [2000000000, 1, 2] }";

/// To the process, every disk is then full.
pub fn fill_disk(process: &Process, is_full: bool) {
    let limit = Rlimit {
        current: is_full.then_some(0),
        maximum: None,
    };
    prlimit(
        Some(Pid::from_child(process.0.as_ref().unwrap())),
        Resource::Fsize,
        limit,
    )
    .unwrap();
}

#[test]
fn a_full_disk_on_either_side_stops_work_until_there_is_room() {
    let home = Home::new();
    let (site, url) = Site::of_coordinator(&home);
    let agent = home.agent(&url, "only", "--emulate a100");
    fill_disk(&agent, true);
    let waiting = home.start(&format!("submit {MEDIUM} --wait --format json"));
    let stopped = home.until("status", |status| {
        status["waiting"][0]["cells"].is_number() && status["leased"] == 0
    });
    assert_says(
        &stopped["waiting"][0]["reason"],
        "its agents have stopped (only): it cannot write results to",
    );
    assert_eq!(home.json("agents")["agents"][0]["state"], "stopped");

    fill_disk(&site.process, true);
    fill_disk(&agent, false);
    home.until("status", |status| {
        status["waiting"][0]["reason"]
            .to_string()
            .contains("disk is full")
    });
    wait_until(|| site.send("GET", "/health", &[], "").status() == 503);
    home.run(&format!("submit {QUICK}"))
        .expect(1, "disk is full");
    home.run("drain only").expect(1, "disk is full");
    fill_disk(&site.process, false);
    assert_whole(&waiting.end().expect(0, "").json(), 24);
}

#[test]
fn a_card_that_fails_everything_is_set_aside_until_it_passes_its_probe() {
    let home = home_with_walk();
    let (site, url) = Site::of_coordinator(&home);
    let broken = PretendGpu::start(&url, "Real", 1);
    broken.condition().failure = Some("the GPU has fallen off the bus".into());
    let waiting = home.start("submit walk.toml --wait --format json");
    let alert = home.until("alerts", |alerts| {
        alerts["alerts"][0]["kind"] == "set_aside"
    })["alerts"][0]
        .take();
    assert_says(&alert["summary"], "fallen off the bus");
    assert_says(
        site.page("/"),
        "On the agent node-1, gpu:real (card-1) is set aside.",
    );
    assert_says(site.page("/metrics"), "warpfleet_targets_set_aside 1");
    assert_says(
        &home.json("status")["waiting"][0]["reason"],
        "it is set aside (node-1)",
    );

    let _sound = PretendGpu::start(&url, "Real", 2);
    assert_eq!(
        column(&waiting.end().expect(0, "").json(), "agent"),
        ["node-2", "node-2"]
    );
    broken.condition().failure = None;
    home.until("alerts", |alerts| alerts["alerts"] == json!([]));
    assert_eq!(home.json("agents")["agents"][0]["problem"], Value::Null);
}
