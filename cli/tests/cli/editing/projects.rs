//! Renaming, merging and deleting projects, and choosing their branches.

use serde_json::json;

use super::rows;
use crate::harness::*;

const COUNTS: [&str; 4] = ["project", "series", "schedules", "open_alerts"];

fn matrix_of(project: &str) -> String {
    format!("name = 'night'\nproject = '{project}'\n[[benchmark]]\nuse = 'walk.toml'")
}

impl Home {
    fn upload_schedule(&self, project: &str) {
        self.write("night.toml", &matrix_of(project));
        self.commit();
        self.succeed("schedule add night.toml --cron @yearly");
    }
}

#[test]
fn a_renamed_project_keeps_all_it_has_and_a_deleted_one_keeps_its_results() {
    let home = home_with_walk();
    let coordinator = home.coordinator();
    let _agent = home.agent(&coordinator.url, "only", "--emulate a100");
    home.upload_schedule("old");
    home.succeed("schedule trigger night --wait");
    home.remove_padding();
    home.upload_schedule("old");
    home.succeed("schedule trigger night --wait");

    insta::assert_snapshot!(home.edit("projects rename old new"), @r#"
    id  project  benchmark  axes        target         method  points  outcome
     1  old      walk       blocks=200  emulated:a100  cold         2  renamed to project 'new'
     2  old      walk       blocks=400  emulated:a100  cold         2  renamed to project 'new'

    This moves 4 points of 2 series, and 2 runs. The schedule night moves too.

    Matrices and imports that still use the project 'old' will start it anew. Set
    `project = "new"` in them before their next run or upload.
    "#);
    home.succeed("schedule trigger night --wait");
    assert_eq!(home.listed("projects", &COUNTS), json!([["new", 2, 1, 1]]));
    assert_eq!(home.count_rows("all_points WHERE project = 'new'"), 6);
    for table in [
        "runs",
        "alerts",
        "commits",
        "expected_series",
        "schedule_blobs",
    ] {
        let query = format!("SELECT group_concat(DISTINCT project) FROM {table}");
        assert_eq!(home.query::<String>(&query), "new", "{table}");
    }

    let result_count = home.count_rows("all_results");
    insta::assert_snapshot!(home.edit("projects delete new --yes"), @r"
    id  project  benchmark  axes        target         method  points  outcome
     1  new      walk       blocks=200  emulated:a100  cold         3  deleted
     2  new      walk       blocks=400  emulated:a100  cold         3  deleted

    This takes out 6 points of 2 series, and 3 runs, whose results stay. The
    schedule night is removed.

    Alert 1 is dismissed.
    ");
    assert_eq!(home.listed("projects", &COUNTS), json!([]));
    assert_eq!(home.alert_states(), json!([["regression", "dismissed"]]));
    assert_eq!(home.count_rows("all_results"), result_count);
    assert_eq!(home.count_rows("runs WHERE tracking = 'removed'"), 3);
}

#[test]
fn merged_projects_have_one_history() {
    let home = home_with_walk().with("night.toml", &matrix_of("a"));
    home.night("night.toml");
    home.import_rows(&rows("only,gpu:h100", 0..3, 1.0), "--project a");
    home.write("night.toml", &matrix_of("b"));
    home.night("night.toml");

    home.run("projects rename a b").expect(2, "projects merge");
    home.run("projects merge a --into c")
        .expect(2, "unknown project `c`");
    home.run("projects merge a --into a")
        .expect(2, "into itself");
    home.succeed("projects set-branch release --project a");
    home.run("projects merge a --into b --yes")
        .expect(1, "'a' tracks the branch release and 'b' tracks main");
    home.succeed("projects set-branch main --project a");

    home.edit("projects merge a --into b --yes");
    assert_eq!(home.listed("projects", &COUNTS), json!([["b", 3, 0, 0]]));
    assert_eq!(home.count_rows("all_points"), 7);
    home.remove_padding();
    assert_says(home.night("night.toml"), "Alert 1");
}

#[test]
fn a_chosen_branch_counts_from_then_on() {
    let home = home_with_walk();
    home.night("walk.toml");
    home.git("switch --create release");
    assert_says(
        on_one_line(&home.night("walk.toml")),
        "projects set-branch release",
    );

    insta::assert_snapshot!(home.succeed("projects set-branch release").stdout, @r"
    project  tracked branch  series  schedules  open alerts
    ''       release              2          0            0
    ");
    home.night("walk.toml");
    assert_eq!(
        home.listed("history", &["run"]),
        json!([[1], [3], [1], [3]])
    );

    home.run("projects set-branch main --project other")
        .expect(0, "has no series or schedules yet");
    home.run("projects set-branch main")
        .expect(2, "choose a project with --project: '', 'other'");
}
