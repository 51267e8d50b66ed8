//! Backups, and the way back to one.

use std::fs::File;

use serde_json::json;

use crate::harness::*;

#[test]
fn a_live_backup_is_restored_under_an_agent_that_still_holds_results() {
    let home = Home::new();
    let coordinator = home.coordinator_at("127.0.0.79:0", "");
    let address = coordinator.address();
    let _agent = home.agent(&coordinator.url, "only", "--emulate a100 --state-dir state");
    home.json(&format!("submit {MEDIUM}"));
    home.wait_for_a_result();

    home.run("backup copy.db").expect(0, "Copied");
    home.run("backup copy.db").expect(1, "exists already");
    home.run("restore copy.db").expect(1, "stop that one first");
    let first_run_in_backup = home.json("results --db copy.db");

    // Run 2 is not in the backup, and the agent still holds results when the coordinator dies.
    home.json(&format!("submit {MEDIUM} --axis blocks=7"));
    home.poll("status 2", |status| status["ok"].as_u64() > Some(0));
    drop(coordinator);
    wait_until(|| home.has_spooled_results());

    home.write("notes.txt", &"no database ".repeat(20));
    home.run("restore notes.txt")
        .expect(2, "not a Warpfleet database");
    home.run("restore copy.db")
        .expect(0, "warpfleet.db.replaced-");
    let _coordinator = home.coordinator_at(&address, "");

    // A new run must get neither the lost run's number nor any of its results.
    let new_run = home.json(&format!("submit {QUICK} --wait"));
    let local_run = Home::new().json(&format!("run {QUICK} --target emulated:a100"));
    assert_eq!(new_run["run"], 3);
    assert_eq!(column(&new_run, "time_ns"), column(&local_run, "time_ns"));

    home.poll("status 1", |status| status["state"] == "done");
    let first_run = home.json("results 1");
    assert_complete(&first_run, 24);
    for ended_at in column(&first_run_in_backup, "ended_at") {
        assert!(column(&first_run, "ended_at").contains(&ended_at));
    }
    wait_until(|| home.list("state/spool").is_empty());
}

/// Has a backup from after run 1. Then run 2 raised alert 1, and run 3 began the series 3 and 4.
fn home_with_work_after_its_backup() -> Home {
    let home = home_with_walk();
    home.json(TRACK_WALK);
    home.succeed("backup copy.db");

    home.remove_padding();
    home.run(TRACK_WALK).expect(0, "Alert 1");
    home.json("run walk.toml --target emulated:h100 --track");
    home
}

#[derive(Debug, PartialEq)]
struct NextNumbers {
    run: i64,
    alert: i64,
    event: i64,
    series: i64,
}

/// Makes a new run, alert, event and series after a restore, and returns their numbers.
fn next_numbers(home: &Home) -> NextNumbers {
    home.run(TRACK_WALK).expect(0, "Alert ");
    home.json("run walk.toml --target emulated:gtx-480 --track");

    NextNumbers {
        run: home.query("SELECT min(id) FROM runs WHERE id > 1"),
        alert: home.query("SELECT min(id) FROM alerts"),
        event: home.query("SELECT min(id) FROM alert_events"),
        series: home.query("SELECT min(id) FROM series WHERE id > 2"),
    }
}

#[test]
fn numbers_go_on_from_those_of_the_replaced_file() {
    let home = home_with_work_after_its_backup();
    let last_run: i64 = home.query("SELECT max(id) FROM runs");

    home.run(&format!("restore {DATABASE}"))
        .expect(1, "the very file");
    home.run("restore copy.db").expect(0, "Restored");

    let expected = NextNumbers {
        run: last_run + 1,
        alert: 2,
        event: 2,
        series: 5,
    };
    assert_eq!(next_numbers(&home), expected);
    home.run("results 2").expect(2, "there is no run 2");

    let site = Site::of_file(&home);
    assert_eq!(
        pick(&site.table("/runs", "runs"), &["run"]),
        pick(&home.json("runs")["runs"], &["run"])
    );
    let alerts = site.table("/alerts?show=all", "alerts");
    assert_eq!(pick(&alerts, &["id"]), json!([[2]]));
}

#[track_caller]
fn assert_numbers_skip_far_ahead(home: &Home) {
    let next = next_numbers(home);
    for number in [next.run, next.alert, next.event, next.series] {
        assert!(number > 1_000_000, "{next:?}");
    }
}

#[test]
fn numbers_skip_far_ahead_if_the_replaced_file_is_gone() {
    let home = home_with_work_after_its_backup();
    home.remove(DATABASE);

    home.run("restore copy.db").expect(0, "much higher numbers");

    assert_numbers_skip_far_ahead(&home);
}

#[test]
fn numbers_skip_far_ahead_if_the_replaced_file_is_overwritten() {
    let home = home_with_work_after_its_backup();
    home.write(DATABASE, &"overwritten ".repeat(1000));

    home.run("restore copy.db").expect(0, "much higher numbers");

    assert_numbers_skip_far_ahead(&home);
}

#[test]
fn numbers_skip_far_ahead_if_the_replaced_file_is_a_new_database() {
    let home = home_with_work_after_its_backup();
    home.remove(DATABASE);
    home.json("run walk.toml --target emulated:a100");

    home.run("restore copy.db").expect(0, "much higher numbers");

    assert_numbers_skip_far_ahead(&home);
}

#[test]
fn numbers_skip_far_ahead_if_a_backup_is_put_in_place_by_hand() {
    let home = home_with_work_after_its_backup();

    home.copy("copy.db", DATABASE);

    assert_numbers_skip_far_ahead(&home);
}

#[test]
fn a_job_that_waits_for_a_run_fails_when_a_restore_loses_it() {
    let home = home_with_walk();
    let coordinator = home.coordinator_at("127.0.0.81:0", "");
    let url = &coordinator.url;
    let address = coordinator.address();
    let agent = home.agent(url, "only", "--emulate a100");
    home.json("drain only");
    home.succeed("backup copy.db");
    let mut submit = home.start(&format!("submit walk.toml --wait --coordinator {url}"));
    submit.wait_for_log("drained");

    drop(agent);
    drop(coordinator);
    home.succeed("restore copy.db");
    let _coordinator = home.coordinator_at(&address, "");

    assert_eq!(home.json("submit walk.toml")["run"], 2);
    submit.end().expect_status(1);
}

#[test]
fn tokens_stay_as_they_were_last_even_if_the_file_is_gone() {
    let home = Home::new();
    home.token("admin", "admin");
    let leaked_token = home.token("ci", "admin");
    home.write("leaked", &leaked_token);
    home.succeed("backup copy.db");
    home.json("token revoke ci");
    home.token("ci", "viewer");

    home.run("restore copy.db")
        .expect(0, "These tokens are valid: admin, ci.");
    let coordinator = home.coordinator();
    home.json("runs --token-file ci");
    home.run("runs --token-file leaked").expect(1, "token");
    drop(coordinator);

    home.remove(DATABASE);
    home.run("restore copy.db")
        .expect(0, "These tokens are valid: admin. Revoke");
    let _coordinator = home.coordinator();
    home.run("runs --token-file leaked").expect(1, "token");
}

#[test]
fn another_database_s_tokens_and_numbers_count_for_nothing() {
    let home = home_with_walk();
    home.token("ours", "admin");
    home.succeed("backup copy.db");
    home.remove(DATABASE);
    home.token("theirs", "admin");

    home.run("restore copy.db")
        .expect(0, "These tokens are valid: ours.")
        .expect(0, "much higher numbers");
}

#[test]
fn a_backup_removes_what_a_killed_one_has_left_but_not_what_another_is_writing() {
    let home = Home::new();
    home.json("runs");
    home.write("backups/.warpfleet-partial-killed/copy.db", "half");
    home.write("backups/.warpfleet-partial-busy/copy.db", "half");
    let lock = File::create(home.path("backups/.warpfleet-partial-busy/lock")).unwrap();
    lock.lock().unwrap();

    home.succeed("backup backups/copy.db");

    assert_eq!(home.list("backups"), [".warpfleet-partial-busy", "copy.db"]);
}
