//! Full disks and broken cards.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_full_disk_on_either_side_stops_work_until_there_is_room() {
    let home = Home::new();
    let site = Site::of_coordinator(&home);
    let coordinator = &site.process;
    let agent = home.agent(&home.coordinator_url(), "only", "--emulate a100");

    agent.fill_disk();
    let submit = home.start(&format!("submit {MEDIUM} --wait --format json"));
    let stopped = home.poll("status", |status| {
        status["waiting"][0]["cells"].is_number() && status["leased"] == 0
    });
    assert_says(
        &stopped["waiting"][0]["reason"],
        "its agents have stopped (only): it cannot write results to",
    );
    assert_eq!(home.json("agents")["agents"][0]["state"], "stopped");

    coordinator.fill_disk();
    agent.free_disk();
    home.poll("status", |status| {
        let reason = status["waiting"][0]["reason"].to_string();
        reason.contains("disk is full")
    });
    wait_until(|| site.get("/health").status() == 503);
    home.run(&format!("submit {QUICK}"))
        .expect(1, "disk is full");
    home.run("drain only").expect(1, "disk is full");

    coordinator.free_disk();
    assert_complete(&submit.end().success().json(), 24);
}

#[test]
fn a_card_that_fails_everything_is_set_aside_until_it_passes_its_probe() {
    let home = home_with_walk();
    let site = Site::of_coordinator(&home);
    let url = home.coordinator_url();
    let broken_card = PretendGpu::start(&url, "Real", 1);
    broken_card.state().failure = Some("the GPU has fallen off the bus".into());

    let submit = home.start("submit walk.toml --wait --format json");
    let open = home.poll("alerts", |open| open["alerts"][0]["kind"] == "set_aside");
    assert_says(&open["alerts"][0]["summary"], "fallen off the bus");
    assert_says(
        site.page("/"),
        "On the agent node-1, gpu:real (card-1) is set aside.",
    );
    assert_says(site.metrics(), "warpfleet_targets_set_aside 1");
    let waiting = &home.json("status")["waiting"][0];
    assert_says(&waiting["reason"], "it is set aside (node-1)");

    let _sound_card = PretendGpu::start(&url, "Real", 2);
    let run = submit.end().success().json();
    assert_eq!(column(&run, "agent"), ["node-2", "node-2"]);

    broken_card.state().failure = None;
    home.poll("alerts", |open| open["alerts"] == json!([]));
    assert_eq!(home.json("agents")["agents"][0]["problem"], Value::Null);
}
