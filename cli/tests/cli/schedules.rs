//! Runs by the clock.

use serde_json::json;

use crate::pretend_gpu::{home_with_walk, unpadded};
use crate::*;

impl Home {
    fn schedule(&self, cron: &str, options: &str) -> Ended {
        Process::start(
            self.command(&format!("schedule add walk.toml --format json {options}"))
                .args(["--cron", cron]),
        )
        .end()
    }

    pub fn until_alerts(&self, expected: Value) -> Value {
        self.until("alerts --all", |all| {
            pick(&all["alerts"], &["kind", "state"]) == expected
        })["alerts"][0]
            .clone()
    }
}

#[test]
fn a_schedule_runs_its_matrix_as_last_uploaded() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    home.run("schedule add walk.toml").expect(2, "needs --cron");
    home.schedule("0 25 * * *", "")
        .expect(2, "no cron expression");
    home.schedule("@yearly", "--time-zone Paris")
        .expect(2, "no time zone");
    let good = home.commit();
    let added = home
        .schedule("0 0 29 2 *", "--time-zone Asia/Tokyo")
        .expect(0, "")
        .json();
    assert_says(&added["schedules"][0]["next_at"], "-02-28T15:00:00");
    assert_eq!(
        pick(&added["schedules"], &["name", "commit", "age"]),
        json!([["walk", good, "0 minutes"]])
    );

    home.write("walk.ptx", &unpadded());
    let bad = home.commit();
    assert_eq!(home.json("schedule trigger walk --wait")["commit"], good);
    let replaced = home.json("schedule add walk.toml");
    let fields = ["commit", "time_zone", "next_at", "last_run"];
    assert_eq!(
        pick(&replaced["schedules"], &fields),
        json!([[bad, "Asia/Tokyo", added["schedules"][0]["next_at"], 1]])
    );
    home.run("schedule trigger walk --wait")
        .expect(0, "Cause: the code");

    home.schedule("* * * * * *", "").expect(0, "");
    home.until("status", |run| {
        run["run"].as_i64() > Some(3) && run["schedule"] == "walk"
    });
    assert_eq!(
        home.json("schedule pause walk")["schedules"][0]["next_at"],
        Value::Null
    );
    home.run("schedule remove wlak")
        .expect(2, "did you mean `walk`");
    assert_eq!(home.json("schedule remove walk"), json!({"schedules": []}));
}

#[test]
fn after_downtime_a_schedule_runs_once_and_says_what_it_missed_unless_it_was_paused() {
    let home = home_with_walk();
    let (coordinator, url) = home.coordinator(ANY_PORT, "");
    let _agent = home.agent(&url, "only", "--emulate a100");
    for name in ["nightly", "resting"] {
        home.schedule("0 0 29 2 *", &format!("--name {name}"))
            .expect(0, "");
    }
    home.json("schedule pause resting");
    drop(coordinator);
    home.run("schedule").expect(0, "no schedule runs");
    home.sql("UPDATE schedules SET due_at = '2008-02-29T00:00:00.000Z'");

    let _coordinator = home.coordinator(url.strip_prefix("http://").unwrap(), "");
    let alert = home.until_alerts(json!([["missing", "recovered"]]));
    assert_says(
        &alert["summary"],
        "nightly did not run at 2008-02-29 00:00 UTC: the coordinator was not running",
    );
    assert!(
        !home.json("schedule resume resting")["schedules"][0]["next_at"]
            .to_string()
            .contains("2008")
    );
    assert_eq!(
        pick(&home.json("runs")["runs"], &["schedule", "state"]),
        json!([["nightly", "done"]])
    );
}

#[test]
fn runs_do_not_pile_up_behind_a_dead_host_and_its_silence_raises_alerts() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let (_alive, dead) = (
        home.agent(&url, "alive", "--emulate a100"),
        home.agent(&url, "dead", "--emulate h100"),
    );
    dead.signal(Signal::TERM);
    dead.end().expect(0, "");
    home.schedule("* * * * * *", "").expect(0, "");
    assert_says(
        &home.until_alerts(json!([["missing", "open"]]))["summary"],
        "its run 1 is still running",
    );
    home.until("alerts show 1", |alert| {
        alert["events"].as_array().unwrap().len() > 1
    });
    home.run("schedule trigger walk")
        .expect(1, "its run 1 is still running");
    assert_eq!(home.until("status", |run| run["ok"] == 2)["run"], 1);

    home.schedule("0 0 29 2 *", "--timeout 1s").expect(0, "");
    let alert = home.until_alerts(json!([["incomplete", "open"], ["missing", "open"]]));
    assert_eq!(
        alert["summary"],
        "Run 1 of the schedule walk ended without 2 of its 4 cells."
    );
    assert_eq!(
        alert["evidence"],
        json!(["emulated:h100 lacks 2 cells; away: dead."])
    );

    let _back = home.agent(&url, "dead", "--emulate h100");
    home.json("schedule add walk.toml --timeout 1h");
    home.json("schedule trigger walk --wait");
    assert_eq!(home.json("alerts"), json!({"alerts": []}));
}

#[test]
fn a_schedule_whose_target_is_gone_says_why_it_did_not_run() {
    let home = home_with_walk();
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let (_stays, goes) = (
        home.agent(&url, "stays", "--emulate a100"),
        home.agent(&url, "goes", "--emulate h100"),
    );
    home.schedule("0 0 29 2 *", "--target emulated:h100")
        .expect(0, "");
    goes.signal(Signal::TERM);
    goes.end().expect(0, "");
    home.json("targets --retire emulated:h100");
    home.sql("UPDATE schedules SET due_at = '2024-02-29T00:00:00.000Z'");
    assert_says(
        &home.until_alerts(json!([["missing", "open"]]))["summary"],
        "emulated:h100",
    );
}
