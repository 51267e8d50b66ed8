//! Looking after a fleet: draining, priorities, deadlines, keys, samples and metrics.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_drained_agent_finishes_its_cell_and_stays_drained_through_restarts() {
    let home = Home::new();
    let coordinator = home.coordinator();
    let agent = home.agent(&coordinator.url, "node-1", "--emulate a100");
    home.json(&format!("submit {MEDIUM}"));
    home.wait_for_a_result();

    home.run("drain other")
        .expect(2, "no agent is called `other`");
    let drained = &home.json("drain node-* --wait")["agents"];
    assert_eq!(pick(drained, &["state", "leases"]), json!([["drained", 0]]));

    drop(agent);
    drop(coordinator);
    let coordinator = home.coordinator();
    let _agent = home.agent(&coordinator.url, "node-1", "--emulate a100");
    let waiting = &home.json("status")["waiting"][0];
    assert_eq!(waiting["reason"], "its agents are drained (node-1)");

    home.json("drain node-1 --resume");
    home.wait_until_done();
    assert_complete(&home.json("results"), 24);
}

#[test]
fn a_pull_request_does_not_wait_behind_the_nightly() {
    let home = home_with_walk().with("slow.toml", SLOW);
    let coordinator = home.coordinator();
    let _agent = home.agent(&coordinator.url, "only", "--emulate a100");
    home.json("schedule add slow.toml --name nightly --cron @yearly");
    home.json("schedule trigger nightly");
    home.json("submit slow.toml");

    let short_run = home.json("submit walk.toml --wait");

    assert_complete(&short_run, 2);
    let states = pick(&home.json("runs")["runs"], &["state"]);
    assert_eq!(states, json!([["done"], ["running"], ["running"]]));
}

#[test]
fn an_idle_agent_leaves_and_cells_fail_at_their_deadline() {
    let home = home_with_walk();
    let coordinator = home.coordinator_at("127.0.0.80:0", "");
    let url = coordinator.url.clone();
    let agent = home.agent(&url, "brief", "--emulate a100 --leave-when-idle 2s");
    agent.end().success();

    let run = home
        .run_as_json("submit walk.toml --wait --deadline 1s")
        .expect(1, "2 of 2 cells failed")
        .json();
    assert_eq!(column(&run, "reason_code"), ["target_away"; 2]);
    assert_says(&results(&run)[0]["reason"], "its agents are away (brief)");

    drop(coordinator);
    home.run(&format!("agent --coordinator {url} --leave-when-idle 1s"))
        .expect(1, "never reached");
}

fn profile_with_clock(clock_mhz: u32) -> String {
    format!("name = 'mine'\nbased_on = 'a100'\ndevice.clock_mhz = {clock_mhz}")
}

#[test]
fn two_profiles_cannot_share_a_name() {
    let home = Home::new()
        .with("slow.toml", &profile_with_clock(500))
        .with("fast.toml", &profile_with_clock(2000));
    let coordinator = home.coordinator();
    let url = &coordinator.url;
    let _first = home.agent(url, "first", "--profile slow.toml");
    let _second = home.agent(url, "second", "--profile slow.toml");

    home.run(&format!("agent --coordinator {url} --profile fast.toml"))
        .expect(2, "another profile for emulated:mine");
}

#[test]
fn a_repeated_submit_starts_no_second_run() {
    let home = home_with_walk();
    let coordinator = home.coordinator();
    let _agent = home.agent(&coordinator.url, "only", "--emulate a100");

    let mut simultaneous_submits = Vec::new();
    for _ in 0..4 {
        simultaneous_submits.push(home.start("submit walk.toml --key abc"));
    }
    for submit in simultaneous_submits {
        assert_eq!(submit.end().success().stdout, "1\n");
    }

    let repeated = home.run_as_json("submit walk.toml --key abc --wait");
    assert_complete(&repeated.expect(0, "has this key already").json(), 2);

    home.remove_padding();
    home.run("submit walk.toml --key abc")
        .expect(2, "run 1 has this key, but other files");
    assert_eq!(home.json("submit walk.toml")["run"], 2);
}

#[test]
fn a_database_from_a_newer_release_is_refused_untouched() {
    let home = Home::new();
    home.json("runs");
    home.sql("PRAGMA user_version = 99");
    let bytes_before = home.read_bytes(DATABASE);

    for command in [
        "runs",
        "backup copy.db",
        "token create a --role admin",
        "coordinator --listen 127.0.0.1:0",
    ] {
        home.run(command).expect(1, "written by a newer Warpfleet");
    }

    assert!(home.read_bytes(DATABASE) == bytes_before);
}

#[test]
fn old_samples_go_and_their_summaries_stay() {
    let home = home_with_walk();
    home.json("run walk.toml --target emulated:a100");
    home.sql("INSERT INTO samples (result_id, samples_ns) SELECT id, '[1, 2]' FROM results");
    home.sql("UPDATE results SET ended_at = '2020-01-01T00:00:00.000Z' WHERE cell = 0");
    let before = home.json("results");
    home.run("coordinator --keep-samples 90").expect(2, "90d");

    let _coordinator = home.coordinator();
    let after = home.poll("results", |run| {
        results(run)[0]["samples_ns"] != json!([1.0, 2.0])
    });

    assert_eq!(column(&after, "time_ns"), column(&before, "time_ns"));
    assert_eq!(results(&after)[1], results(&before)[1]);
}

#[test]
fn metrics_follow_the_fleet_and_keep_names_as_text() {
    let home = home_with_walk();
    let site = Site::of_coordinator(&home);
    let _card = PretendGpu::start(&home.coordinator_url(), "Real", 1);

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
        assert_says(site.metrics(), &format!("\nwarpfleet_{line}"));
    }
}

/// Starts a daemon as systemd does, and asserts that it says it is ready and then that it is alive.
fn start_and_expect_notifications(home: &Home, arguments: &str, socket_name: &str) -> Process {
    let socket = UnixDatagram::bind(home.path(socket_name)).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();

    let mut command = home.command(arguments);
    command
        .env("NOTIFY_SOCKET", home.path(socket_name))
        .env("WATCHDOG_USEC", "40000");
    let daemon = Process::start(&mut command);

    for expected in ["READY=1\n", "WATCHDOG=1\n", "WATCHDOG=1\n"] {
        let mut message = [0; 64];
        let length = socket.recv(&mut message).unwrap();
        assert_eq!(&message[..length], expected.as_bytes());
    }
    daemon
}

#[test]
fn the_daemons_tell_systemd_that_they_are_ready_and_alive() {
    let home = Home::new();
    let serve = format!("coordinator --listen {ANY_PORT}");

    let _coordinator = start_and_expect_notifications(&home, &serve, "first");
    let _agent = start_and_expect_notifications(&home, "agent", "second");
}
