//! Renaming, merging and deleting series.

use serde_json::json;

use super::rows;
use crate::harness::*;

#[test]
fn a_renamed_series_goes_on_with_its_alert() {
    let home = home_with_walk();
    home.night("walk.toml");
    home.remove_padding();
    let culprit = home.commit();
    home.night("walk.toml");

    home.run("series rename walk --to-method warm")
        .expect(2, "a time with a cold cache");
    let report = home.edit("series rename walk --to stroll --rename-axis blocks=n");
    insta::assert_snapshot!(report, @r"
    id  benchmark  axes        target         method  points  outcome
     1  walk       blocks=200  emulated:a100  cold         2  renamed to stroll n=200
     2  walk       blocks=400  emulated:a100  cold         2  renamed to stroll n=400

    This moves 4 points of 2 series.

    Benchmark files, schedules and imports that still use an old name will start
    that series anew. Change the files, and upload their schedules again.
    ");
    assert_says(&home.json("alerts show 1")["summary"], "stroll n=");
    home.succeed("bisect 1");
    assert_eq!(home.json("alerts show 1")["bisected_commit"], culprit);

    let renamed = WALK.replace("name = \"walk\"", "name = \"stroll\"");
    home.write("walk.toml", &renamed.replace("blocks", "n"));
    home.restore_padding();
    home.night("walk.toml");
    assert_eq!(home.listed("series", &["id"]), json!([[1], [2]]));
    assert_eq!(home.alert_states(), json!([["regression", "recovered"]]));
}

#[test]
fn a_merge_ends_the_alert_about_a_name_that_went_missing() {
    let home = home_with_walk().with("night.toml", "[[benchmark]]\nuse = 'walk.toml'");
    home.night("night.toml");
    home.write("walk.toml", &WALK.replace("blocks", "n"));
    home.night("night.toml");
    assert_eq!(home.alert_states(), json!([["missing", "open"]]));

    home.run("series rename walk --rename-axis blocks=n")
        .expect(2, "`warpfleet series merge` makes them one");
    let report = home.edit("series merge walk --rename-axis blocks=n --yes");
    insta::assert_snapshot!(report, @r"
    id  benchmark  axes        target         method  points  outcome
     1  walk       blocks=200  emulated:a100  cold         1  merged into 3 (walk n=200)
     2  walk       blocks=400  emulated:a100  cold         1  merged into 4 (walk n=400)

    This moves 2 points of 2 series.

    Alert 1 closes as recovered.

    Benchmark files, schedules and imports that still use an old name will start
    that series anew. Change the files, and upload their schedules again.
    ");
    assert_eq!(
        home.listed("history", &["run"]),
        json!([[1], [2], [1], [2]])
    );
    assert_eq!(home.count_rows("results WHERE series_id IN (3, 4)"), 4);

    home.remove_padding();
    home.night("night.toml");
    assert_eq!(
        home.alert_states(),
        json!([["regression", "open"], ["missing", "recovered"]])
    );
}

#[test]
fn merged_points_are_kept_once_and_still_belong_to_their_import() {
    let home = Home::new();
    home.import_rows(&rows("a,gpu:h100", 0..1500, 1000.0), "");
    home.import_rows(&rows("b,gpu:h100", 1400..2500, 1000.0), "");
    home.import_rows(&rows("c,gpu:h100", 2500..2600, 1500.0), "");

    home.edit("series merge a b c --to all --yes");
    assert_eq!(
        home.listed("series", &["id", "benchmark"]),
        json!([[1, "all"]])
    );
    assert_eq!(home.count_rows("all_points"), 2600);
    assert_eq!(home.change_percents(), [50]);

    home.edit("imports undo 3");
    assert_eq!(home.count_rows("all_points"), 2500);
    assert_eq!(home.change_percents(), [0; 0]);
}

#[test]
fn a_programs_rows_keep_their_own_names() {
    let home = Home::new();
    let history = rows("old/sort,gpu:h100", 0..1, 1.0) + &rows("old/scan,gpu:h100", 0..1, 1.0);
    home.import_rows(&history, "");

    home.edit("series rename old --to new");
    home.edit("series rename new/scan --to scan --to-target gpu:h100-pcie --to-method warm --set-axis n=4");
    assert_eq!(
        home.listed("series", &["benchmark", "axes", "target"]),
        json!([["new/sort", {}, "gpu:h100"], ["scan", {"n": 4}, "gpu:h100-pcie"]])
    );
    home.edit("series rename --method warm --drop-axis n");
    assert_eq!(home.listed("series", &["axes"]), json!([[{}], [{}]]));
}

#[test]
fn a_deleted_series_closes_its_alert_for_the_webhooks_and_its_id_is_not_used_again() {
    let home = home_with_walk();
    let receiver = WebhookReceiver::answering(200);
    let coordinator = home.coordinator_with(&receiver.option());
    let _agent = home.agent(&coordinator.url, "only", "--emulate a100");
    home.assert_no_alert_after(1, "walk.toml");
    home.remove_padding();
    home.only_alert_after(1, "walk.toml");
    assert_eq!(receiver.next_answered(200)["event"], "raised");

    let unconfirmed = home.run("series delete --id 2").expect(2, "add --yes");
    assert_eq!(unconfirmed.stdout, home.edit("series delete --id 2 --yes"));
    assert_eq!(receiver.next_answered(200)["event"], "updated");
    home.edit("series delete walk --yes");
    assert_eq!(
        fields(&receiver.next_answered(200), &["event", "note"]),
        json!(["dismissed", "Series that it named were deleted."])
    );
    assert_eq!(results(&home.json("results 1")).len(), 2);

    home.assert_no_alert_after(1, "walk.toml");
    assert_eq!(home.listed("series", &["id"]), json!([[3], [4]]));
}

#[test]
fn what_is_unclear_or_cannot_be_compared_is_refused() {
    let home = Home::new();
    let mut history = String::from("time,benchmark,target,method,project,axis.x,axis.y,time_ns\n");
    for series in [
        "a,gpu:h100,cold,p,1,2",
        "a,emulated:h100,cold,p,1,2",
        "a,gpu:h100,warm,p,2,1",
        "a,host:one,cold,p,1,2",
        "delete,gpu:h100,cold,q,1,2",
    ] {
        history += &format!("2025-01-01,{series},100\n");
    }
    home.write("history.csv", &history);
    home.succeed("import history.csv");
    assert_eq!(items(&home.json("history delete")["history"]).len(), 1);
    let before = home.visible_state();

    let mut messages = String::new();
    for arguments in [
        "merge --id 2 --into 1 --yes",
        "merge --id 3 --into 1 --yes",
        "merge --id 4 --into 1 --yes",
        "merge --id 5 --into 1 --yes",
        "merge --id 1 --into 9 --yes",
        "rename --id 2 --to-target gpu:a100",
        "rename a",
        "rename a --to a",
        "rename a --rename-axis x=y",
        "rename a --rename-axis z=x",
        "rename a --set-axis x",
        "delete --yes",
        "delete * --yes",
        "delete b --yes",
        "delete --id 1,9 --yes",
    ] {
        let refused = home.run(&format!("series {arguments}")).expect_status(2);
        messages += &format!("$ {arguments}\n{}", refused.stderr);
    }
    insta::assert_snapshot!(messages, @r"
    $ merge --id 2 --into 1 --yes
    error: series 2 (a x=1 y=2 on emulated:h100, cold) cannot become a x=1 y=2 on gpu:h100, cold: an emulated time cannot be compared with a measured one
    $ merge --id 3 --into 1 --yes
    error: series 3 (a x=2 y=1 on gpu:h100, warm) cannot become a x=1 y=2 on gpu:h100, cold: a time with a cold cache cannot be compared with one with a warm cache
    $ merge --id 4 --into 1 --yes
    error: series 4 (a x=1 y=2 on host:one, cold) cannot become a x=1 y=2 on gpu:h100, cold: a GPU's time cannot be compared with a host's
    $ merge --id 5 --into 1 --yes
    error: series 5 and 1 are of different projects; `warpfleet projects merge` joins projects
    $ merge --id 1 --into 9 --yes
    error: there is no series 9; `warpfleet series` lists them
    $ rename --id 2 --to-target gpu:a100
    error: series 2 (a x=1 y=2 on emulated:h100, cold) cannot become a x=1 y=2 on gpu:a100, cold: an emulated time cannot be compared with a measured one
    $ rename a
    error: say what changes, with --to, --to-target, --to-method, --rename-axis, --set-axis or --drop-axis
    $ rename a --to a
    error: these series already have those names
    $ rename a --rename-axis x=y
    error: a x=1 y=2 on gpu:h100, cold would have two axes `y`
    $ rename a --rename-axis z=x
    error: unknown axis `z`
      known: x, y
    $ rename a --set-axis x
    error: write NAME=VALUE, not `x`
    $ delete --yes
    error: select the series by benchmark, --id, --target, --axis, --method or --project; '*' selects all
    $ delete * --yes
    error: series of several projects match; choose one with --project: 'p', 'q'
    $ delete b --yes
    error: no series match; `warpfleet series` lists them
    $ delete --id 1,9 --yes
    error: there is no series 9; `warpfleet series` lists them
    ");
    assert_eq!(home.visible_state(), before);
}
