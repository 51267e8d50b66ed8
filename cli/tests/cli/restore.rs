//! Backups, and the way back to one.

use serde_json::json;

use crate::dashboard::Site;
use crate::fleet::{MEDIUM, assert_whole};
use crate::pretend_gpu::{home_with_walk, unpadded};
use crate::*;

const NIGHT: &str = "run walk.toml --target emulated:a100 --track";

#[test]
fn a_live_backup_is_restored_under_an_agent_that_still_holds_results() {
    let home = Home::new();
    let (coordinator, url) = home.coordinator("127.0.0.79:0", "");
    let _agent = home.agent(&url, "only", "--emulate a100 --state-dir state");
    home.json(&format!("submit {MEDIUM}"));
    home.until("status", |status| status["ok"].as_u64() > Some(0));
    home.run("backup copy.db").expect(0, "Copied");
    home.run("backup copy.db").expect(1, "exists already");
    home.run("restore copy.db").expect(1, "stop that one first");
    let copied = home.json("results --db copy.db");
    home.json(&format!("submit {MEDIUM} --axis blocks=7"));
    home.until("status 2", |status| status["ok"].as_u64() > Some(0));
    drop(coordinator);
    wait_until(|| {
        home.path("state/spool")
            .read_dir()
            .unwrap()
            .flatten()
            .any(|entry| entry.path().extension().is_some())
    });

    home.write("notes.txt", &"no database ".repeat(20));
    home.run("restore notes.txt")
        .expect(2, "not a Warpfleet database");
    home.run("restore copy.db")
        .expect(0, "warpfleet.db.replaced-");
    let _coordinator = home.coordinator(url.strip_prefix("http://").unwrap(), "");
    // It must get neither the number of the run that was lost, nor any of that one's results.
    let second = home.json(&format!("submit {QUICK} --wait"));
    assert_eq!(
        column(&second, "time_ns"),
        column(
            &Home::new().json(&format!("run {QUICK} --target emulated:a100")),
            "time_ns"
        )
    );
    home.until("status 1", |status| status["state"] == "done");
    let first = home.json("results 1");
    assert_whole(&first, 24);
    assert!(
        second["run"] == 3
            && column(&copied, "ended_at")
                .iter()
                .all(|at| column(&first, "ended_at").contains(at))
    );
    wait_until(|| home.path("state/spool").read_dir().unwrap().count() == 0);
}

/// A backup after run 1. Then run 2 raises alert 1, and run 3 begins the series 3 and 4.
fn home_with_work_after_its_backup() -> Home {
    let home = home_with_walk();
    home.json(NIGHT);
    home.run("backup copy.db").expect(0, "");
    home.write("walk.ptx", &unpadded());
    home.run(NIGHT).expect(0, "Alert 1");
    home.json("run walk.toml --target emulated:h100 --track");
    home
}

/// Those of a new run, alert, event and series.
fn next_numbers(home: &Home) -> [i64; 4] {
    home.run(NIGHT).expect(0, "Alert ");
    home.json("run walk.toml --target emulated:gtx-480 --track");
    let firsts = [
        "runs WHERE id > 1",
        "alerts",
        "alert_events",
        "series WHERE id > 2",
    ];
    firsts.map(|rows| home.query(&format!("SELECT min(id) FROM {rows}")))
}

#[test]
fn numbers_go_on_from_those_of_the_replaced_file() {
    let home = home_with_work_after_its_backup();
    let last_run: i64 = home.query("SELECT max(id) FROM runs");
    home.run(&format!("restore {DATABASE}"))
        .expect(1, "the very file");
    home.run("restore copy.db").expect(0, "Restored");
    assert_eq!(next_numbers(&home), [last_run + 1, 2, 2, 5]);
    home.run("results 2").expect(2, "there is no run 2");

    let site = Site::of_file(&home, "");
    assert_eq!(
        pick(&site.table("/runs", "runs"), &["run"]),
        pick(&home.json("runs")["runs"], &["run"])
    );
    assert_eq!(
        pick(&site.table("/alerts?show=all", "alerts"), &["id"]),
        json!([[2]])
    );
}

#[test]
fn numbers_skip_far_ahead_if_the_replaced_file_cannot_tell_them() {
    let mishaps: [fn(&Home); 4] = [
        |home| {
            std::fs::remove_file(home.path(DATABASE)).unwrap();
            home.run("restore copy.db").expect(0, "much higher numbers");
        },
        |home| {
            home.write(DATABASE, &"overwritten ".repeat(1000));
            home.run("restore copy.db").expect(0, "much higher numbers");
        },
        |home| {
            std::fs::remove_file(home.path(DATABASE)).unwrap();
            home.json("run walk.toml --target emulated:a100");
            home.run("restore copy.db").expect(0, "much higher numbers");
        },
        |home| _ = std::fs::copy(home.path("copy.db"), home.path(DATABASE)).unwrap(),
    ];
    for mishap in mishaps {
        let home = home_with_work_after_its_backup();
        mishap(&home);
        assert!(next_numbers(&home).iter().all(|&number| number > 1_000_000));
    }
}

#[test]
fn a_job_that_waits_for_a_run_fails_when_a_restore_loses_it() {
    let home = home_with_walk();
    let (coordinator, url) = home.coordinator("127.0.0.78:0", "");
    let agent = home.agent(&url, "only", "--emulate a100");
    home.json("drain only");
    home.run("backup copy.db").expect(0, "");
    let mut waiting = home.start(&format!("submit walk.toml --wait --coordinator {url}"));
    waiting.says("drained");
    drop((agent, coordinator));
    home.run("restore copy.db").expect(0, "");
    let _coordinator = home.coordinator(url.strip_prefix("http://").unwrap(), "");
    assert_eq!(home.json("submit walk.toml")["run"], 2);
    assert_eq!(waiting.end().status, Some(1));
}

#[test]
fn tokens_stay_as_they_were_last_even_if_the_file_is_gone() {
    let home = Home::new();
    home.token("admin", "admin");
    let leaked = home.token("ci", "admin");
    home.write("leaked", &leaked);
    home.run("backup copy.db").expect(0, "");
    home.json("token revoke ci");
    home.token("ci", "viewer");
    home.run("restore copy.db")
        .expect(0, "These tokens are valid: admin, ci.");
    let (coordinator, _) = home.coordinator(ANY_PORT, "");
    home.json("runs --token-file ci");
    home.run("runs --token-file leaked").expect(1, "token");
    drop(coordinator);

    std::fs::remove_file(home.path(DATABASE)).unwrap();
    home.run("restore copy.db")
        .expect(0, "These tokens are valid: admin. Revoke");
    let _coordinator = home.coordinator(ANY_PORT, "");
    home.run("runs --token-file leaked").expect(1, "token");
}

#[test]
fn another_database_s_tokens_and_numbers_count_for_nothing() {
    let home = home_with_walk();
    home.token("ours", "admin");
    home.run("backup copy.db").expect(0, "");
    std::fs::remove_file(home.path(DATABASE)).unwrap();
    home.token("theirs", "admin");
    let restored = home
        .run("restore copy.db")
        .expect(0, "These tokens are valid: ours.");
    assert_says(restored.stderr, "much higher numbers");
}

#[test]
fn a_backup_removes_what_a_killed_one_has_left_but_not_what_another_is_writing() {
    let home = Home::new();
    home.json("runs");
    for name in ["killed", "busy"] {
        home.write(
            &format!("backups/.warpfleet-partial-{name}/copy.db"),
            "half",
        );
    }
    let lock = std::fs::File::create(home.path("backups/.warpfleet-partial-busy/lock")).unwrap();
    lock.lock().unwrap();
    home.run("backup backups/copy.db").expect(0, "");
    let mut left = Vec::from_iter(
        home.path("backups")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name()),
    );
    left.sort();
    assert_eq!(left, [".warpfleet-partial-busy", "copy.db"]);
}
