//! A coordinator, agents and clients in processes of their own.

use std::collections::HashSet;

use serde_json::json;

use crate::*;

/// 24 cells that take long enough for something to happen in between.
pub const MEDIUM: &str = "pitch --axis rows=500,501 --target emulated:a100";

pub fn assert_whole(run: &Value, cells: usize) {
    let distinct: HashSet<_> = results(run)
        .iter()
        .map(|result| (&result["axes"], &result["target"]))
        .collect();
    assert_eq!(
        (column(run, "status"), distinct.len()),
        (vec![json!("ok"); cells], cells)
    );
}

#[test]
fn two_agents_complete_a_matrix_with_the_same_numbers_as_run() {
    let home = Home::new();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    home.run(&format!("submit {QUICK}"))
        .expect(2, "the fleet has no targets yet");
    let _agents = [
        home.agent(&url, "old", "--emulate tesla-c1060,gtx-480"),
        home.agent(&url, "new", "--emulate emulated:h*"),
    ];
    let run = Home::new().json(&format!("submit {QUICK} --wait --coordinator {url}"));
    assert_whole(&run, 8);
    assert_eq!(column(&run, "agent")[..4], ["old", "old", "new", "new"]);
    let local = Home::new().json(&format!(
        "run {QUICK} --target emulated:tesla-c1060,emulated:gtx-480,emulated:h*"
    ));
    assert_eq!(column(&run, "time_ns"), column(&local, "time_ns"));

    assert_eq!(
        home.json("agents")["agents"][0]["targets"],
        json!(["emulated:h100", "emulated:h200"])
    );
    home.run(&format!("submit {QUICK} --target emulated:a100"))
        .expect(
            2,
            "known: emulated:tesla-c1060, emulated:gtx-480, emulated:h100",
        );
    assert_eq!(
        home.run(&format!("submit {QUICK}"))
            .expect(0, "Queued 8 cells")
            .stdout,
        "2\n"
    );
    home.run(&format!("coordinator --listen {ANY_PORT}"))
        .expect(1, "another coordinator already serves");
    home.run(&format!("agent --coordinator {url} --name old"))
        .expect(1, "another agent is using");
}

#[test]
fn a_lost_agents_cells_go_to_another() {
    let home = Home::new();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "--lease-timeout 2s");
    let first = home.agent(&url, "first", "--emulate a100");
    let waiting = home.start(&format!("submit {MEDIUM} --wait --format json"));
    home.until("status", |status| status["leased"].as_u64() > Some(0));
    // Stopped, it keeps its connection open and says nothing, as a hung host does.
    first.signal(Signal::STOP);
    let _second = home.agent(&url, "second", "--emulate a100");
    let run = waiting.end().expect(0, "").json();
    assert_whole(&run, 24);
    assert_eq!(
        home.until("agents", |agents| agents["agents"][0]["state"] == "away")["agents"][1]["state"],
        "online"
    );

    first.signal(Signal::CONT);
    home.until("agents", |agents| agents["agents"][0]["state"] == "online");
    assert_eq!(home.json("results"), run);
}

#[test]
fn the_queue_and_a_waiting_client_survive_a_restart() {
    let home = Home::new();
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    let waiting = home.start(&format!("submit {MEDIUM} --wait --format json"));
    home.until("status", |status| status["ok"].as_u64() > Some(0));
    drop(coordinator);
    let before = home.json("results");
    assert_eq!(before["state"], "running");

    let _coordinator = home.coordinator(url.strip_prefix("http://").unwrap(), "");
    let run = waiting.end().expect(0, "").json();
    assert_whole(&run, 24);
    assert_eq!(column(&run, "ended_at")[0], column(&before, "ended_at")[0]);
}

#[test]
fn a_result_that_was_spooled_outlives_both_its_agent_and_the_coordinator() {
    let home = Home::new();
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let agent = home.agent(&url, "only", "--emulate a100 --state-dir state");
    home.run(&format!("submit {MEDIUM}")).expect(0, "");
    home.until("status", |status| status["ok"].as_u64() > Some(0));
    drop(coordinator);
    let is_spooled = |entry: std::fs::DirEntry| entry.path().extension().is_some();
    let ended = home.until("status", |_| {
        home.path("state/spool")
            .read_dir()
            .unwrap()
            .flatten()
            .any(is_spooled)
    });
    agent.signal(Signal::TERM);
    agent.end().expect(0, "");

    // It now offers another profile, so it can only deliver, not run the cells again.
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate h100 --state-dir state");
    home.until("status", |status| {
        status["ok"].as_u64() > ended["ok"].as_u64()
    });
}

#[test]
fn cells_wait_for_an_agent_that_is_away_until_it_returns_or_they_are_cancelled() {
    let home = Home::new();
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let agent = home.agent(&url, "night", "--emulate a100");
    agent.signal(Signal::TERM);
    agent.end().expect(0, "");
    drop(coordinator);

    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let mut waiting = home.start(&format!("submit {QUICK} --wait --format json"));
    assert_eq!(
        waiting.says("2 cells are waiting for emulated:a100: "),
        "its agents are away (night)."
    );
    home.run(&format!("submit {QUICK}"))
        .expect(0, "its agents are away");
    assert_eq!(home.json("status 2")["waiting"][0]["cells"], 2);
    assert_eq!(home.json("cancel 2")["state"], "cancelled");

    let agent = home.agent(&url, "night", "--emulate a100");
    assert_whole(&waiting.end().expect(0, "").json(), 2);
    assert_whole(&home.json("results 2"), 0);

    home.run("targets --retire emulated:*")
        .expect(2, "matches no target whose agent is away");
    agent.signal(Signal::TERM);
    agent.end().expect(0, "");
    home.json("targets --retire emulated:*");
    assert_eq!(home.json("targets"), json!({"targets": []}));
}

#[test]
fn a_missing_coordinator_is_named() {
    let home = Home::new();
    let (coordinator, url) = home.coordinator(ANY_PORT, "--db own.db");
    drop(coordinator);
    home.run(&format!("submit {QUICK} --db own.db"))
        .expect(1, "no coordinator serves own.db");
    home.run(&format!("runs --coordinator {url}"))
        .expect(1, &format!("cannot reach a coordinator at {url}"));
    home.run("runs --coordinator ftp://127.0.0.1")
        .expect(2, "http://HOST:PORT");
}
