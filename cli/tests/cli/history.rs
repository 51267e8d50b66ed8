//! `import`, `history` and `changes`.

use std::ops::Range;

use serde_json::{Value, json};

use crate::harness::*;

/// A CSV with one row a day and a little noise. Day 0 is 1 January 2020.
fn daily_rows(days: Range<i64>, cell: &str, level_ns: impl Fn(i64) -> f64) -> String {
    let mut csv = String::from("time,benchmark,target,axis.blocks,time_ns\n");
    for day in days {
        let date = jiff::Timestamp::from_second(1_577_836_800 + 86_400 * day).unwrap();
        let noise = 0.004 * (fastrand::Rng::with_seed(day as u64).f64() - 0.5);
        let time_ns = level_ns(day) * (1.0 + noise);
        csv += &format!("{date},{cell},{time_ns}\n");
    }
    csv
}

/// For each imported file, how many rows were added and how many were already known.
fn import_counts(home: &Home, files: &str) -> Value {
    let imported = home.json(&format!("import {files}"));
    pick(&imported["imports"], &["added", "already_known"])
}

#[test]
fn an_imported_step_is_listed_once_and_raises_no_alert() {
    let level_ns = |day| if day < 31 { 1000.0 } else { 1052.0 };
    let home = Home::new()
        .with(
            "old.csv",
            &daily_rows(0..60, "gather,gpu:a100,4.0", level_ns),
        )
        .with(
            "more.csv",
            &daily_rows(50..70, "gather,gpu:a100,4", level_ns),
        );

    let counts = import_counts(&home, "old.csv old.csv more.csv");
    assert_eq!(counts, json!([[60, 0], [0, 60], [10, 10]]));

    let changes = &home.json("changes")["changes"];
    assert_eq!(
        pick(changes, &["benchmark", "axes", "target", "at"]),
        json!([["gather", {"blocks": 4}, "gpu:a100", "2020-02-01T00:00:00Z"]])
    );
    assert!((number(&changes[0]["before_ns"]) - 1000.0).abs() < 1.0);
    assert!((number(&changes[0]["after_ns"]) - 1052.0).abs() < 1.0);

    let matching = home.run("changes gath* --target gpu:* --axis blocks=4");
    assert_says(matching.stdout, "+5.2%");
    let not_matching = home.run("changes --axis blocks=5");
    assert_says(not_matching.stdout, "No series match");
    assert_eq!(home.json("alerts --all"), json!({"alerts": []}));
}

#[test]
fn a_bad_file_changes_nothing_and_its_row_is_named() {
    let good = daily_rows(0..3, "gather,gpu:a100,4", |_| 1000.0);
    let bad = format!("{good}2021-01-01,gather,gpu:a100,4,fast\n");
    let home = Home::new().with("good.csv", &good).with("bad.csv", &bad);

    home.run("import good.csv bad.csv")
        .expect(2, "bad.csv: line 5");
    home.run("import good.csv --time soon").expect(2, "--time");

    assert_eq!(home.json("history"), json!({"history": []}));
}

#[test]
fn equal_rows_of_one_file_all_count_and_a_file_without_a_date_is_known_again() {
    let rows = "time,benchmark,target,time_ns\n2020-01-01,a,gpu:a100,5\n2020-01-01,a,gpu:a100,5\n";
    let undated = r#"{"benchmarks": [{"name": "copy/8", "real_time": 2.5, "time_unit": "us"}]}"#;
    let home = Home::new()
        .with("rows.csv", rows)
        .with("undated.json", undated);
    let import = "import rows.csv undated.json --target gpu:a100 --commit abc";

    let first = &home.json(import)["imports"];
    assert_eq!(pick(first, &["added"]), json!([[2], [1]]));
    let second = &home.json(import)["imports"];
    assert_eq!(pick(second, &["added"]), json!([[0], [0]]));

    let history = &home.json("history copy")["history"];
    assert_eq!(
        pick(history, &["time_ns", "commit"]),
        json!([[2500.0, "abc"]])
    );
}

#[test]
fn an_export_holds_no_formula_and_imports_into_the_same_series() {
    let rows = "time,benchmark,target,time_ns,axis.mode,note,project\n\
                2020-01-01,=SUM(1),gpu:a100,5.25,@x,+cmd,team\n";
    let home = home_with_walk().with("rows.csv", rows);
    home.json("import rows.csv");
    home.json(TRACK_WALK);

    let export = home.succeed("history --format csv").stdout;
    for quoted in ["'=SUM(1)", "'@x", "'+cmd"] {
        assert_says(&export, quoted);
    }

    home.write("export.csv", &export);
    assert_eq!(import_counts(&home, "export.csv"), json!([[0, 3]]));

    let elsewhere = Home::new().with("export.csv", &export);
    elsewhere.json("import export.csv");
    let names = [
        "project",
        "benchmark",
        "axes",
        "target",
        "method",
        "time",
        "time_ns",
        "source",
        "labels",
    ];
    assert_eq!(
        pick(&elsewhere.json("history")["history"], &names),
        pick(&home.json("history")["history"], &names)
    );
}

fn runs_with_tile(home: &Home, tile: u32) -> Value {
    let listed = home.json(&format!("history --axis tile={tile}"));
    pick(&listed["history"], &["run"])
}

#[test]
fn a_new_axis_continues_the_series_that_lacked_it() {
    let home = home_with_walk();
    let night = "run walk.toml --target emulated:a100 --axis blocks=200 --track";
    home.json(night);

    let with_new_axis = format!("earlier_axes = {{ tile = 32 }}\n{WALK}tile = [16, 32]\n");
    home.write("walk.toml", &with_new_axis);
    home.json(night);
    let old_rows = daily_rows(0..1, "walk,emulated:a100,200", |_| 1000.0);
    home.write("old.csv", &old_rows);
    home.json("import old.csv");
    home.json(night);

    assert_eq!(runs_with_tile(&home, 32), json!([[null], [1], [2], [3]]));
    assert_eq!(runs_with_tile(&home, 16), json!([[2], [3]]));
    assert_eq!(home.json("compare 1 2")["compared"], 1);
}

/// A level that changes four times in 1,500 days, and ends at what the pretend GPU measures.
fn level_with_four_steps(day: i64) -> f64 {
    let factor = match day {
        ..100 => 1.0,
        100..690 => 1.1,
        690..700 => 1.1 * 1.2,
        700..1400 => 1.1 * 1.2 * 1.1,
        1400.. => 1.1 * 1.2 * 1.1 * 0.9,
    };
    76_530.0 * factor
}

#[test]
fn old_changes_outlive_the_window_that_a_review_looks_at() {
    let rows = daily_rows(0..1500, "walk,gpu:real,200", level_with_four_steps);
    let home = home_with_walk().with("old.csv", &rows);
    home.json("import old.csv");
    let dates_before = pick(&home.json("changes")["changes"], &["at"]);
    assert_eq!(items(&dates_before).len(), 4);

    let coordinator = home.coordinator();
    let _card = PretendGpu::start(&coordinator.url, "Real", 1);
    let night = home.succeed("submit walk.toml --axis blocks=200 --track --wait");

    assert_eq!(night.stderr, "");
    let dates_after = pick(&home.json("changes")["changes"], &["at"]);
    assert_eq!(dates_after, dates_before);
    assert_eq!(items(&home.json("history")["history"]).len(), 1501);
}

#[test]
fn rows_of_one_day_are_read_upwards_in_a_file_that_starts_with_the_newest() {
    let mut csv = String::from("time,benchmark,target,time_ns,commit\n");
    for commit in (0..40).rev() {
        let day = 1 + commit / 4;
        let time_ns = if commit < 22 { 100 } else { 120 };
        csv += &format!("2020-01-{day:02},a,gpu:a100,{time_ns},c{commit}\n");
    }
    let home = Home::new().with("days.csv", &csv);

    home.json("import days.csv");
    let changes = &home.json("changes")["changes"];
    assert_eq!(
        pick(changes, &["commit_before", "commit_after"]),
        json!([["c21", "c22"]])
    );

    // An import that is killed right after its commit leaves the database in this state.
    home.sql("DELETE FROM changes; UPDATE series SET unanalysed = 1");
    assert_eq!(home.json("changes")["changes"][0]["commit_after"], "c22");
}
