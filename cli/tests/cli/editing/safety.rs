//! Who may edit, and what an edit does when it is interrupted or meets other work.

use serde_json::json;
use warpfleet_store::ReviewLock;

use super::rows;
use crate::harness::*;

/// Stops an edit after its commit, as a kill would: its hidden points cannot be deleted.
const STOP_SWEEP: &str =
    "CREATE TRIGGER stop_sweep BEFORE DELETE ON points BEGIN SELECT RAISE(ABORT, 'stopped'); END";
/// Stops a merge after its copies have been written, in the last statement before its alerts.
const STOP_COMMIT: &str = "CREATE TRIGGER stop_commit BEFORE UPDATE OF benchmark ON series
    BEGIN SELECT RAISE(ABORT, 'stopped'); END";

#[test]
fn an_edit_that_stops_after_its_commit_is_whole() {
    let home = Home::new();
    home.import_rows(&rows("a,gpu:h100", 0..10, 1000.0), "");
    let wrong = rows("a,gpu:h100", 5..2500, 1.0) + &rows("b,gpu:h100", 0..10, 1.0);
    home.import_rows(&wrong, "");

    home.sql(STOP_SWEEP);
    home.succeed("imports undo 2");
    assert_eq!(home.count_rows("points"), 2515);
    assert_eq!(home.count_rows("all_points"), 10);
    assert_eq!(home.listed("series", &["benchmark"]), json!([["a"]]));
    assert_eq!(home.change_percents(), [0; 0]);

    home.sql("DROP TRIGGER stop_sweep");
    assert_eq!(home.import_rows(&wrong, "")["added"], 2505);
    assert_eq!(home.count_rows("points"), 2515);
    assert_eq!(home.listed("series", &["id"]), json!([[1], [3]]));
}

#[test]
fn a_merge_that_stops_before_its_commit_leaves_nothing() {
    let home = Home::new();
    let history = rows("a,gpu:h100", 0..2500, 1.0) + &rows("b,gpu:h100", 2500..2510, 1.0);
    home.import_rows(&history, "");
    let before = home.visible_state();

    home.sql(&format!("{STOP_SWEEP}; {STOP_COMMIT}"));
    home.run("series merge a --to b --yes").expect(1, "stopped");
    assert_eq!(home.count_rows("points"), 5010);
    assert_eq!(home.visible_state(), before);

    home.sql("DROP TRIGGER stop_sweep; DROP TRIGGER stop_commit");
    let _coordinator = home.coordinator();
    wait_until(|| home.count_rows("hidden_points") == 0);
    assert_eq!(home.count_rows("points"), 2510);
    assert_eq!(home.visible_state(), before);
}

#[test]
fn an_edit_and_a_review_wait_for_each_other() {
    let home = home_with_walk();
    home.night("walk.toml");
    let database = home.path(DATABASE);

    let review = ReviewLock::try_share(&database).unwrap().unwrap();
    let mut edit = home.start("series delete walk --yes");
    edit.wait_for_log("waits for any import or review");
    assert_eq!(home.count_rows("all_points"), 2);
    drop(review);
    edit.end().success();

    let edit = ReviewLock::try_take(&database).unwrap().unwrap();
    let run = home.start(TRACK_WALK);
    home.poll("status", |run| run["run"] == 2 && run["state"] == "done");
    home.sql("UPDATE runs SET project = 'renamed'");
    assert_eq!(home.count_rows("all_points"), 0);
    drop(edit);
    run.end().success();
    assert_eq!(home.count_rows("all_points WHERE project = 'renamed'"), 2);
}

#[test]
fn a_submitter_takes_out_only_its_own() {
    let home = home_with_walk().with(
        "a.csv",
        "time,benchmark,target,time_ns\n2025-01-01,a,gpu:x,1",
    );
    let coordinator = home.coordinator();
    home.token("first", "submitter");
    home.token("second", "submitter");
    home.token("boss", "admin");
    let options = "--emulate a100 --token-file boss";
    let _agent = home.agent(&coordinator.url, "only", options);
    home.succeed("import a.csv --token-file first");
    for _ in 0..2 {
        home.succeed("submit walk.toml --track --wait --token-file first");
    }

    for edit in ["imports undo 1", "runs forget 1"] {
        for option in ["", "--dry-run"] {
            home.run(&format!("{edit} {option} --token-file second"))
                .expect(1, "is from `first`; only that token or an admin");
        }
        home.succeed(&format!("{edit} --token-file first"));
    }
    home.succeed("runs forget 2 --token-file boss");
    assert_eq!(home.count_rows("all_points"), 0);
}
