//! Tests of files in no known format, and of options that do not fit a file's format.

use insta::assert_snapshot;

use crate::output::rows;
use crate::{check, import};

const KNOWN_FORMATS: &str = "is in an unknown format. Warpfleet reads the JSON and CSV of nvbench and Google \
    Benchmark, the JSON of pytest-benchmark, Bencher and github-action-benchmark, the CSV of Triton's \
    perf_report and Nsight Compute, and a CSV with the columns benchmark, time_ns";

#[test]
fn other_json_is_named_as_unknown() {
    for file in [
        "{}",
        "[]",
        r#"{"results": [{"command": "ls", "mean": 0.1}]}"#,
        r#"[{"benchmark": "a", "primaryMetric": {"score": 1}}]"#,
        r#"{"benchmarks": [{"metadata": {"name": "a"}, "runs": []}]}"#,
    ] {
        check(
            file,
            "",
            &format!("error: this JSON {KNOWN_FORMATS}, time, target"),
        );
    }
}

#[test]
fn other_text_is_named_as_unknown() {
    let expected =
        format!("error: this text, which starts with 'Segmentation fault', {KNOWN_FORMATS}, time");
    check("Segmentation fault\n", "--target=gpu:t4", &expected);

    let other_table = import("date,kernel,Time (ms)\n2026-03-02,a,5", "--target=gpu:t4");
    assert!(other_table.contains(KNOWN_FORMATS), "{other_table}");
}

#[test]
fn a_program_is_told_that_json_must_stand_alone() {
    assert_eq!(
        rows("Using device 0\n{\"benchmarks\": []}"),
        format!(
            "error: this text, which starts with 'Using device 0', {KNOWN_FORMATS}. JSON must stand alone in its file"
        )
    );
}

#[test]
fn a_log_line_in_brackets_is_not_json() {
    assert_snapshot!(rows("[INFO] ready\nsize,Add (ms)\nbenchmark,time_ns\na,5"), @"a {} program 5");
}

#[test]
fn an_option_of_another_format_is_refused() {
    for (flag, problem) in [
        ("--unit=us", "--unit is for Triton's CSV"),
        ("--axes=n", "--axes is for Triton's and nvbench's CSV"),
        ("--branch=main", "--branch is for Bencher's JSON"),
        (
            "--settings-axis=",
            "--settings-axis is for Google Benchmark's results",
        ),
    ] {
        check(
            "benchmark,time_ns\na,5",
            flag,
            &format!("error: {problem}, and this is a history CSV"),
        );
    }
}
