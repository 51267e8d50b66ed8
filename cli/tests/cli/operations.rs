//! Looking after a fleet: draining, priorities, deadlines, keys, samples and metrics.

use std::os::unix::net::UnixDatagram;

use serde_json::json;

use crate::dashboard::Site;
use crate::fleet::{MEDIUM, assert_whole};
use crate::pretend_gpu::{PretendGpu, home_with_walk, unpadded};
use crate::*;

#[test]
fn a_drained_agent_finishes_its_cell_and_stays_drained_through_restarts() {
    let home = Home::new();
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let agent = home.agent(&url, "node-1", "--emulate a100");
    home.json(&format!("submit {MEDIUM}"));
    home.until("status", |status| status["ok"].as_u64() > Some(0));
    home.run("drain other")
        .expect(2, "no agent is called `other`");
    assert_eq!(
        pick(
            &home.json("drain node-* --wait")["agents"],
            &["state", "leases"]
        ),
        json!([["drained", 0]])
    );
    drop((agent, coordinator));

    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "node-1", "--emulate a100");
    assert_eq!(
        home.json("status")["waiting"][0]["reason"],
        "its agents are drained (node-1)"
    );
    home.json("drain node-1 --resume");
    home.until("status", |status| status["state"] == "done");
    assert_whole(&home.json("results"), 24);
}

#[test]
fn a_pull_request_does_not_wait_behind_the_nightly() {
    let home = home_with_walk().with("slow.toml", SLOW);
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    home.json("schedule add slow.toml --name nightly --cron @yearly");
    home.json("schedule trigger nightly");
    home.json("submit slow.toml");
    assert_whole(&home.json("submit walk.toml --wait"), 2);
    assert_eq!(
        pick(&home.json("runs")["runs"], &["state"]),
        json!([["done"], ["running"], ["running"]])
    );
}

#[test]
fn an_idle_agent_leaves_and_cells_fail_at_their_deadline() {
    let home = home_with_walk();
    let (coordinator, url) = home.coordinator("127.0.0.80:0", "");
    home.agent(&url, "brief", "--emulate a100 --leave-when-idle 2s")
        .end()
        .expect(0, "");
    let run = home
        .run("submit walk.toml --wait --deadline 1s --format json")
        .expect(1, "2 of 2 cells failed")
        .json();
    assert_eq!(column(&run, "reason_code"), ["target_away"; 2]);
    assert_says(&results(&run)[0]["reason"], "its agents are away (brief)");
    drop(coordinator);
    home.run(&format!("agent --coordinator {url} --leave-when-idle 1s"))
        .expect(1, "never reached");
}

#[test]
fn two_profiles_cannot_share_a_name() {
    let profile =
        |clock_mhz| format!("name = 'mine'\nbased_on = 'a100'\ndevice.clock_mhz = {clock_mhz}");
    let home = Home::new()
        .with("slow.toml", &profile(500))
        .with("fast.toml", &profile(2000));
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _alike = ["first", "second"].map(|name| home.agent(&url, name, "--profile slow.toml"));
    home.run(&format!("agent --coordinator {url} --profile fast.toml"))
        .expect(2, "another profile for emulated:mine");
}

#[test]
fn a_repeated_submit_starts_no_second_run() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    let together = [(); 4].map(|()| home.start("submit walk.toml --key abc"));
    assert_eq!(
        together.map(|submit| submit.end().expect(0, "").stdout),
        ["1\n"; 4]
    );
    assert_whole(
        &home
            .run("submit walk.toml --key abc --wait --format json")
            .expect(0, "has this key already")
            .json(),
        2,
    );
    home.write("walk.ptx", &unpadded());
    home.run("submit walk.toml --key abc")
        .expect(2, "run 1 has this key, but other files");
    assert_eq!(home.json("submit walk.toml")["run"], 2);
}

#[test]
fn a_database_from_a_newer_release_is_refused_untouched() {
    let home = Home::new();
    home.json("runs");
    home.sql("PRAGMA user_version = 99");
    let bytes = || std::fs::read(home.path("warpfleet/warpfleet.db")).unwrap();
    let before = bytes();
    for command in [
        "runs",
        "backup copy.db",
        "token create a --role admin",
        "coordinator --listen 127.0.0.1:0",
    ] {
        home.run(command).expect(1, "written by a newer Warpfleet");
    }
    assert!(bytes() == before);
}

#[test]
fn old_samples_go_and_their_summaries_stay() {
    let home = home_with_walk();
    home.json("run walk.toml --target emulated:a100");
    home.sql("INSERT INTO samples SELECT id, '[1, 2]' FROM results; UPDATE results SET ended_at = '2020-01-01T00:00:00.000Z' WHERE cell = 0");
    let before = home.json("results");
    home.run("coordinator --keep-samples 90").expect(2, "90d");
    let _coordinator = home.coordinator(ANY_PORT, "");
    let after = home.until("results", |run| {
        results(run)[0]["samples_ns"] != json!([1.0, 2.0])
    });
    assert_eq!(
        (column(&after, "time_ns"), &results(&after)[1]),
        (column(&before, "time_ns"), &results(&before)[1])
    );
}

#[test]
fn metrics_follow_the_fleet_and_keep_names_as_text() {
    let home = home_with_walk();
    let (site, url) = Site::of_coordinator(&home);
    let _card = PretendGpu::start(&url, "Real", 1);
    home.json("submit walk.toml --wait");
    home.json("drain node-1");
    home.json("submit walk.toml");
    home.json("schedule add walk.toml --cron @yearly --name a\"b\\");
    for line in [
        "agents{state=\"drained\"} 1\n",
        "results_total{status=\"ok\"} 2\n",
        "cells_stuck{target=\"gpu:real\"} 2\n",
        "schedule_due_timestamp_seconds{schedule=\"a\\\"b\\\\\",project=\"\"} ",
        "database_writable 1\n",
    ] {
        assert_says(site.page("/metrics"), &format!("\nwarpfleet_{line}"));
    }
}

#[test]
fn the_daemons_tell_systemd_that_they_are_ready_and_alive() {
    let home = Home::new();
    let start = |arguments: &str, socket: &str| {
        let (listener, mut bytes) = (UnixDatagram::bind(home.path(socket)).unwrap(), [0; 64]);
        let process = Process::start(
            home.command(arguments)
                .env("NOTIFY_SOCKET", home.path(socket))
                .env("WATCHDOG_USEC", "40000"),
        );
        listener
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        for expected in ["READY=1\n", "WATCHDOG=1\n", "WATCHDOG=1\n"] {
            let count = listener.recv(&mut bytes).unwrap();
            assert_eq!(&bytes[..count], expected.as_bytes());
        }
        process
    };
    let _coordinator = start(&format!("coordinator --listen {ANY_PORT}"), "first");
    start("agent", "second");
}
