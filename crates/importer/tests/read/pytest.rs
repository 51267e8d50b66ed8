//! Tests of pytest-benchmark's JSON.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::output::rows;
use crate::{check, import};

const TARGET: &str = "--target=gpu:t4";

pub const SAVED_RUN: &str = r#"{"machine_info": {"node": "lab"},
    "commit_info": {"id": "abc", "branch": "main", "dirty": true},
    "benchmarks": [{"fullname": "test_k.py::test_sum[8-dtype0]", "param": "8-dtype0", "group": "reduce",
        "params": {"n": 8, "dtype": "UNSERIALIZABLE[torch.float16]"}, "stats": {"median": 4.5e-05, "mean": 1}}],
    "datetime": "2026-03-02T02:00:00.123456"}"#;

fn test_with(id: &str, params: Value) -> Value {
    json!({"fullname": format!("t[{id}]"), "param": id, "params": params, "stats": {"median": 5e-9}})
}

#[test]
fn each_test_gives_its_median_and_its_date_is_in_utc() {
    assert_snapshot!(import(SAVED_RUN, "--time-zone=EST5"), @r#"test_k.py::test_sum n=8 dtype="torch.float16" on host:lab by pytest-benchmark: 45000 ns at 2026-03-02T02:00:00.123456Z @abc [branch: main] [dirty: true] [group: reduce] [host: lab] [statistic: median]"#);
    assert_snapshot!(rows(SAVED_RUN), @r#"test_k.py::test_sum {"n":8,"dtype":"torch.float16"} pytest-benchmark 45000"#);
}

#[test]
fn a_folder_without_a_repository_has_no_commit() {
    let imported = import(
        SAVED_RUN.replace("abc", "unversioned"),
        "--target=gpu:t4 --commit=def",
    );
    assert_snapshot!(imported, @r#"test_k.py::test_sum n=8 dtype="torch.float16" on gpu:t4 by pytest-benchmark: 45000 ns at 2026-03-02T02:00:00.123456Z @def [group: reduce] [host: lab] [statistic: median]"#);
}

#[test]
fn a_parameter_that_changes_from_run_to_run_gives_way_to_the_id() {
    for (parameter, axes) in [
        (json!([32, 8]), r#"p="[32, 8]""#),
        (json!({"b": null, "a": true}), r#"p="{a: true, b: None}""#),
        (
            json!("UNSERIALIZABLE[<function relu at 0x7f3a>]"),
            r#"param="relu""#,
        ),
        (
            json!(["UNSERIALIZABLE[tensor([0.51, 0.27])]"]),
            r#"param="relu""#,
        ),
        (json!("x".repeat(5000)), r#"param="relu""#),
    ] {
        let file = json!({"benchmarks": [test_with("relu", json!({"p": parameter}))]});
        check(
            file.to_string(),
            TARGET,
            &format!("t {axes} on gpu:t4 by pytest-benchmark: 5 ns [statistic: median]"),
        );
    }
}

#[test]
fn two_tests_that_look_alike_are_not_merged() {
    let params = json!({"layer": "UNSERIALIZABLE[Layer()]"});
    let file =
        json!({"benchmarks": [test_with("layer0", params.clone()), test_with("layer1", params)]});
    assert_snapshot!(import(file.to_string(), TARGET), @"error: line 1: test 't[layer1]': its parameters look the same as those of 't[layer0]'; add one that tells them apart");
}

#[test]
fn a_test_without_a_median_is_named() {
    assert_snapshot!(import(SAVED_RUN.replace("median", "middle"), ""), @"error: line 4: benchmark 1: missing field `median`");
    assert_snapshot!(import(SAVED_RUN.replace("4.5e-05", "NaN"), ""), @"error: the file holds no results (1 test left out: the time is zero, infinite or NaN)");
}
