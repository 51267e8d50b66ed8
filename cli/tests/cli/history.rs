//! `import`, `history` and `changes`.

use serde_json::json;

use crate::pretend_gpu::{WALK, home_with_walk};
use crate::*;

/// One row a day from 1 January 2020, with a little noise.
fn days(range: std::ops::Range<i64>, cell: &str, time_ns: impl Fn(i64) -> f64) -> String {
    let row = |day: i64| {
        let at = jiff::Timestamp::from_second(1_577_836_800 + 86_400 * day).unwrap();
        format!(
            "{at},{cell},{}\n",
            time_ns(day) * (1.0 + 0.004 * (fastrand::Rng::with_seed(day as u64).f64() - 0.5))
        )
    };
    format!(
        "time,benchmark,target,axis.blocks,time_ns\n{}",
        String::from_iter(range.map(row))
    )
}

#[test]
fn an_imported_step_is_listed_once_and_raises_no_alert() {
    let file = days(0..60, "gather,gpu:a100,4.0", |day| {
        if day < 31 { 1000.0 } else { 1052.0 }
    });
    let home = Home::new()
        .with("old.csv", &file)
        .with("more.csv", &days(50..70, "gather,gpu:a100,4", |_| 1052.0));
    let counts = |files| {
        pick(
            &home.json(&format!("import {files}"))["imports"],
            &["added", "already_known"],
        )
    };
    assert_eq!(
        counts("old.csv old.csv more.csv"),
        json!([[60, 0], [0, 60], [10, 10]])
    );
    let changes = &home.json("changes")["changes"];
    let fields = ["benchmark", "axes", "target", "at"];
    assert_eq!(
        pick(changes, &fields),
        json!([["gather", {"blocks": 4}, "gpu:a100", "2020-02-01T00:00:00Z"]])
    );
    assert!((changes[0]["before_ns"].as_f64().unwrap() - 1000.0).abs() < 1.0);
    assert!((changes[0]["after_ns"].as_f64().unwrap() - 1052.0).abs() < 1.0);
    assert_says(
        home.run("changes gath* --target gpu:* --axis blocks=4")
            .stdout,
        "+5.2%",
    );
    assert_says(
        home.run("changes --axis blocks=5").stdout,
        "No series match",
    );
    assert_eq!(home.json("alerts --all"), json!({"alerts": []}));
}

#[test]
fn a_bad_file_changes_nothing_and_its_row_is_named() {
    let good = days(0..3, "gather,gpu:a100,4", |_| 1000.0);
    let home = Home::new().with("good.csv", &good).with(
        "bad.csv",
        &format!("{good}2021-01-01,gather,gpu:a100,4,fast\n"),
    );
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
    for added in [[2, 1], [0, 0]] {
        let imports = home.json("import rows.csv undated.json --target gpu:a100 --commit abc");
        assert_eq!(
            pick(&imports["imports"], &["added"]),
            json!(added.map(|count| [count]))
        );
    }
    assert_eq!(
        pick(
            &home.json("history copy")["history"],
            &["time_ns", "commit"]
        ),
        json!([[2500.0, "abc"]])
    );
}

#[test]
fn an_export_holds_no_formula_and_imports_into_the_same_series() {
    let rows = "time,benchmark,target,time_ns,axis.mode,note,project\n2020-01-01,=SUM(1),gpu:a100,5.25,@x,+cmd,team\n";
    let home = home_with_walk().with("rows.csv", rows);
    home.json("import rows.csv");
    home.json("run walk.toml --target emulated:a100 --track");
    let export = home.run("history --format csv").expect(0, "").stdout;
    ["'=SUM(1)", "'@x", "'+cmd"]
        .iter()
        .for_each(|quoted| assert_says(&export, quoted));
    home.write("export.csv", &export);
    assert_eq!(
        pick(
            &home.json("import export.csv")["imports"],
            &["added", "already_known"]
        ),
        json!([[0, 3]])
    );

    let elsewhere = Home::new().with("export.csv", &export);
    elsewhere.json("import export.csv");
    let fields = [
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
        pick(&elsewhere.json("history")["history"], &fields),
        pick(&home.json("history")["history"], &fields)
    );
}

#[test]
fn a_new_axis_continues_the_series_that_lacked_it() {
    let (home, night) = (
        home_with_walk(),
        "run walk.toml --target emulated:a100 --axis blocks=200 --track",
    );
    home.json(night);
    home.write(
        "walk.toml",
        &format!("earlier_axes = {{ tile = 32 }}\n{WALK}tile = [16, 32]\n"),
    );
    home.json(night);
    home.write("old.csv", &days(0..1, "walk,emulated:a100,200", |_| 1000.0));
    home.json("import old.csv");
    home.json(night);
    let runs = |tile| {
        pick(
            &home.json(&format!("history --axis tile={tile}"))["history"],
            &["run"],
        )
    };
    assert_eq!(
        (runs(32), runs(16)),
        (json!([[null], [1], [2], [3]]), json!([[2], [3]]))
    );
    assert_eq!(home.json("compare 1 2")["compared"], 1);
}

#[test]
fn old_changes_outlive_the_window_that_a_review_looks_at() {
    let level = |day| {
        [(100, 1.1), (690, 1.2), (700, 1.1), (1400, 0.9)]
            .iter()
            .filter(|step| day >= step.0)
            .map(|step| step.1)
            .product::<f64>()
    };
    let home = home_with_walk().with(
        "old.csv",
        &days(0..1500, "walk,gpu:real,200", |day| 76_530.0 * level(day)),
    );
    home.json("import old.csv");
    let before = pick(&home.json("changes")["changes"], &["at"]);
    assert_eq!(before.as_array().unwrap().len(), 4);
    let (_coordinator, url) = home.coordinator(ANY_PORT, "");
    let _card = pretend_gpu::PretendGpu::start(&url, "Real", 1);
    assert_eq!(
        home.run("submit walk.toml --axis blocks=200 --track --wait")
            .expect(0, "")
            .stderr,
        ""
    );
    assert_eq!(pick(&home.json("changes")["changes"], &["at"]), before);
    assert_eq!(
        home.json("history")["history"].as_array().unwrap().len(),
        1501
    );
}

#[test]
fn rows_of_one_day_are_read_upwards_in_a_file_that_starts_with_the_newest() {
    let row = |number: u32| {
        format!(
            "2020-01-{:02},a,gpu:a100,{},c{number}\n",
            1 + number / 4,
            if number < 22 { 100 } else { 120 }
        )
    };
    let home = Home::new().with(
        "days.csv",
        &format!(
            "time,benchmark,target,time_ns,commit\n{}",
            String::from_iter((0..40).rev().map(row))
        ),
    );
    home.json("import days.csv");
    assert_eq!(
        pick(
            &home.json("changes")["changes"],
            &["commit_before", "commit_after"]
        ),
        json!([["c21", "c22"]])
    );

    // As an import leaves it that is killed after its commit.
    home.sql("DELETE FROM changes; UPDATE series SET unanalysed = 1");
    assert_eq!(home.json("changes")["changes"][0]["commit_after"], "c22");
}
