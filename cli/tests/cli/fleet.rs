//! A coordinator, agents and clients, each in a process of its own.

use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

#[test]
fn two_agents_complete_a_matrix_with_the_same_numbers_as_run() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let url = &coordinator.url;
    home.run(&format!("submit {QUICK}"))
        .expect(2, "the fleet has no targets yet");
    let _old = home.agent(url, "old", "--emulate tesla-c1060,gtx-480");
    let _new = home.agent(url, "new", "--emulate emulated:h*");

    let run = Home::new().json(&format!("submit {QUICK} --wait --coordinator {url}"));
    assert_complete(&run, 8);
    assert_eq!(column(&run, "agent")[..4], ["old", "old", "new", "new"]);

    let targets = "emulated:tesla-c1060,emulated:gtx-480,emulated:h*";
    let local_run = Home::new().json(&format!("run {QUICK} --target {targets}"));
    assert_eq!(column(&run, "time_ns"), column(&local_run, "time_ns"));

    let offered = &home.json("agents")["agents"][0]["targets"];
    assert_eq!(*offered, json!(["emulated:h100", "emulated:h200"]));
    home.run(&format!("submit {QUICK} --target emulated:a100"))
        .expect(
            2,
            "known: emulated:tesla-c1060, emulated:gtx-480, emulated:h100",
        );

    let queued = home
        .run(&format!("submit {QUICK}"))
        .expect(0, "Queued 8 cells");
    assert_eq!(queued.stdout, "2\n");

    home.run(&format!("coordinator --listen {ANY_PORT}"))
        .expect(1, "another coordinator already serves");
    home.run(&format!("agent --coordinator {url} --name old"))
        .expect(1, "another agent is using");
}

#[test]
fn a_lost_agents_cells_go_to_another() {
    let home = Home::new();
    let coordinator = home.coordinator_with("--lease-timeout 2s");
    let first = home.agent(&coordinator.url, "first", "--emulate a100");
    let submit = home.start(&format!("submit {MEDIUM} --wait --format json"));
    home.poll("status", |status| status["leased"].as_u64() > Some(0));

    // A stopped agent keeps its connection open and says nothing, as a hung host does.
    first.signal(Signal::STOP);
    let _second = home.agent(&coordinator.url, "second", "--emulate a100");

    let run = submit.end().success().json();
    assert_complete(&run, 24);
    let fleet = home.poll("agents", |fleet| fleet["agents"][0]["state"] == "away");
    assert_eq!(fleet["agents"][1]["state"], "online");

    first.signal(Signal::CONT);
    home.poll("agents", |fleet| fleet["agents"][0]["state"] == "online");
    assert_eq!(home.json("results"), run);
}

#[test]
fn the_queue_and_a_waiting_client_survive_a_restart() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let address = coordinator.address();
    let _agent = home.agent(&coordinator.url, "only", "--emulate a100");
    let submit = home.start(&format!("submit {MEDIUM} --wait --format json"));
    home.wait_for_a_result();

    drop(coordinator);
    let before = home.json("results");
    assert_eq!(before["state"], "running");

    let _coordinator = home.coordinator_at(&address, "");
    let run = submit.end().success().json();
    assert_complete(&run, 24);
    assert_eq!(column(&run, "ended_at")[0], column(&before, "ended_at")[0]);
}

#[test]
fn a_result_that_was_spooled_outlives_both_its_agent_and_the_coordinator() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let agent = home.agent(&coordinator.url, "only", "--emulate a100 --state-dir state");
    home.succeed(&format!("submit {MEDIUM}"));
    home.wait_for_a_result();

    drop(coordinator);
    let before = home.poll("status", |_| home.has_spooled_results());
    agent.terminate().success();

    // The agent now offers another profile, so it can deliver results but cannot run the cells again.
    let coordinator = home.coordinator();
    let _agent = home.agent(&coordinator.url, "only", "--emulate h100 --state-dir state");
    home.poll("status", |status| {
        status["ok"].as_u64() > before["ok"].as_u64()
    });
}

#[test]
fn cells_wait_for_an_agent_that_is_away_until_it_returns_or_they_are_cancelled() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let agent = home.agent(&coordinator.url, "night", "--emulate a100");
    agent.terminate().success();
    drop(coordinator);

    let coordinator = home.coordinator();
    let mut submit = home.start(&format!("submit {QUICK} --wait --format json"));
    let reason = submit.wait_for_log("2 cells are waiting for emulated:a100: ");
    assert_eq!(reason, "its agents are away (night).");

    home.run(&format!("submit {QUICK}"))
        .expect(0, "its agents are away");
    assert_eq!(home.json("status 2")["waiting"][0]["cells"], 2);
    assert_eq!(home.json("cancel 2")["state"], "cancelled");

    let agent = home.agent(&coordinator.url, "night", "--emulate a100");
    assert_complete(&submit.end().success().json(), 2);
    assert_complete(&home.json("results 2"), 0);

    home.run("targets --retire emulated:*")
        .expect(2, "matches no target whose agent is away");
    agent.terminate().success();
    home.json("targets --retire emulated:*");
    assert_eq!(home.json("targets"), json!({"targets": []}));
}

#[test]
fn a_missing_coordinator_is_named() {
    let home = Home::new();
    let coordinator = home.coordinator_with("--db own.db");
    let url = coordinator.url.clone();
    drop(coordinator);

    home.run(&format!("submit {QUICK} --db own.db"))
        .expect(1, "no coordinator serves own.db");
    home.run(&format!("runs --coordinator {url}"))
        .expect(1, &format!("cannot reach a coordinator at {url}"));
    home.run("runs --coordinator ftp://127.0.0.1")
        .expect(2, "http://HOST:PORT");
}
