//! Taking runs out of the history.

use serde_json::json;

use crate::harness::*;

/// Run 1 is good, and run 2 has raised alert 1.
fn home_with_alert() -> Home {
    let home = home_with_walk();
    home.night("walk.toml");
    home.remove_padding();
    assert_says(home.night("walk.toml"), "Alert 1");
    home
}

impl Home {
    fn last_tracked_run(&self) -> i64 {
        self.query("SELECT max(id) FROM runs WHERE tracked")
    }
}

#[test]
fn a_forgotten_run_takes_its_alert_along_and_makes_no_later_run_older() {
    let home = home_with_alert();
    insta::assert_snapshot!(home.edit("runs forget 2"), @r"
    id  benchmark  axes        target         method  points  outcome
     1  walk       blocks=200  emulated:a100  cold         1  shortened
     2  walk       blocks=400  emulated:a100  cold         1  shortened

    This takes out 2 points of 2 series, and 1 run, whose results stay.

    Alert 1 is dismissed.
    ");
    assert_eq!(home.listed("history", &["run"]), json!([[1], [1]]));
    assert_eq!(home.change_percents(), [0; 0]);
    home.run("compare 1 2").expect_status(3);
    home.run("runs forget 2")
        .expect(1, "took the run out of the history");

    let alert = home.json("alerts show 1");
    assert_eq!(alert["state"], "dismissed");
    assert_says(&alert["summary"], "Withdrawn: walk blocks=");
    let event = items(&alert["events"]).last().unwrap();
    assert_eq!(event["note"], "Run 2 was taken out of the history.");
    assert_says(&event["author"], "user:");
    home.run("bisect 1").expect(2, "withdrawn");

    assert_eq!(
        home.query::<i64>("SELECT newest_run FROM tracked_branches"),
        1
    );
    assert_eq!(home.count_rows("commits WHERE first_run NOT NULL"), 1);
    home.git("reset --hard HEAD~");
    home.succeed(TRACK_WALK);
    assert_eq!(home.count_rows("all_points"), 4);
    assert_eq!(home.alert_states(), json!([["regression", "dismissed"]]));
}

#[test]
fn a_slowdown_that_is_real_is_found_again() {
    let home = home_with_alert();
    home.edit("runs forget 2");
    assert_says(home.night("walk.toml"), "Alert 2");
}

#[test]
fn a_recovery_stands_only_if_another_run_shows_it() {
    let home = home_with_alert();
    home.restore_padding();
    home.night("walk.toml");
    let first_fix = home.last_tracked_run();
    home.night("walk.toml");
    let second_fix = home.last_tracked_run();

    assert_lacks(home.edit(&format!("runs forget {first_fix}")), "Alert");
    assert_eq!(home.alert_states(), json!([["regression", "recovered"]]));
    let report = home.edit(&format!("runs forget {second_fix}"));
    assert_says(report, "Alert 1 is reopened.");
    assert_eq!(home.alert_states(), json!([["regression", "open"]]));

    home.night("walk.toml");
    assert_eq!(home.alert_states(), json!([["regression", "recovered"]]));
}

#[test]
fn a_forgotten_run_no_longer_decides_which_cells_are_expected() {
    let home = home_with_alert();
    home.write("walk.toml", &WALK.replace("200, 400", "100"));
    home.night("walk.toml");
    assert_eq!(
        home.alert_states(),
        json!([["missing", "open"], ["regression", "dismissed"]])
    );

    home.edit(&format!("runs forget {}", home.last_tracked_run()));
    assert_eq!(
        home.alert_states(),
        json!([["missing", "dismissed"], ["regression", "open"]])
    );
    assert_eq!(home.listed("series", &["id"]), json!([[1], [2]]));

    home.write("walk.toml", &WALK.replace("200, 400", "200"));
    home.night("walk.toml");
    let missing = &home.json("alerts")["alerts"][0];
    assert_eq!(pick(&missing["cells"], &["series"]), json!([[2]]));
}

#[test]
fn a_forgotten_first_run_no_longer_chooses_the_branch() {
    let home = home_with_walk();
    home.commit();
    home.git("switch --create experiment");
    home.night("walk.toml");
    home.succeed("run walk.toml --target emulated:a100");
    home.run("runs forget 2").expect(1, "is not tracked");
    home.run("runs forget 3").expect(2, "there is no run 3");

    home.edit("runs forget 1");
    assert_eq!(home.json("projects"), json!({"projects": []}));
}
