//! Whatever a matrix had and no longer has is news.

use serde_json::{Value, json};

use crate::harness::*;

const BOTH: &str =
    "name = 'nightly'\n[[benchmark]]\nuse = 'walk.toml'\n[[benchmark]]\nuse = 'other.toml'";
const NIGHT: &str = "run nightly.toml --target emulated:a100 --track";

fn states(home: &Home) -> Value {
    pick(&home.json("alerts --all")["alerts"], &["kind", "state"])
}

#[test]
fn a_dropped_benchmark_is_told_of_and_takes_its_alerts_along_until_it_returns() {
    let home = home_with_walk()
        .with(
            "other.toml",
            &WALK
                .replace("walk.ptx", "other.ptx")
                .replacen("walk", "other", 1),
        )
        .with("other.ptx", PADDED)
        .with("nightly.toml", BOTH);
    home.succeed(NIGHT);
    home.succeed(TRACK_WALK);
    home.remove_padding();
    home.run(NIGHT).expect(0, "Alert 1 (open)");

    home.write(
        "nightly.toml",
        &BOTH.replace("[[benchmark]]\nuse = 'walk.toml'\n", ""),
    );
    home.run(NIGHT)
        .expect(
            0,
            "(one of 2 cells on 1 target). The matrix nightly no longer has it.",
        )
        .expect(0, "slower on emulated:a100, and is no longer run");
    assert_eq!(home.succeed(NIGHT).stderr, "");
    assert_eq!(
        states(&home),
        json!([["missing", "open"], ["regression", "dismissed"]])
    );

    home.write("nightly.toml", BOTH);
    home.succeed(NIGHT);
    assert_eq!(
        states(&home),
        json!([["missing", "recovered"], ["regression", "open"]])
    );
}

#[test]
fn a_run_that_is_narrowed_on_purpose_lacks_nothing() {
    let home = home_with_walk();
    home.succeed(TRACK_WALK);
    home.succeed(&format!("{TRACK_WALK} --axis blocks=200"));
    home.succeed("run walk.toml --target emulated:gtx-480 --track");
    assert_eq!(states(&home), json!([]));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_vanished_row_is_told_of_and_keeps_its_alerts_until_that_is_accepted() {
    let home = Home::new();
    home.write_program("echo a,1,1000,ok; echo b,1,1000,ok");
    home.succeed(&track_program());
    home.write_program("echo a,1,1000,ok; echo b,1,3000,ok");
    home.run(&track_program()).expect(0, "Cause: the code");

    // A program that fails as a whole has lost no row.
    home.write_program("exit 1");
    home.run(&track_program()).expect(1, "newly fails");

    home.write_program("echo a,1,1000,ok");
    home.run(&track_program()).expect(
        0,
        "p/b size=1 has no result on host:box. Its program no longer reports it.",
    );
    assert_eq!(
        states(&home),
        json!([
            ["missing", "open"],
            ["failing", "recovered"],
            ["regression", "open"]
        ])
    );

    home.json("alerts accept 3");
    assert_eq!(home.json("alerts")["alerts"], json!([]));
}

#[test]
fn two_matrices_of_one_name_do_not_miss_each_others_benchmarks() {
    let other = WALK.replacen("walk", "other", 1);
    let home = home_with_walk().with("other.toml", &other);
    for benchmark in ["walk", "other", "walk", "other", "walk"] {
        home.write(
            "nightly.toml",
            &format!("name = 'nightly'\n[[benchmark]]\nuse = '{benchmark}.toml'"),
        );
        home.succeed(NIGHT);
    }
    assert_eq!(states(&home), json!([]));
}
