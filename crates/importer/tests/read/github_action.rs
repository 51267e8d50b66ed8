//! Tests of github-action-benchmark's history, and of its list of custom results.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::output::rows;
use crate::{check, import};

const TARGET: &str = "--target=gpu:t4";

pub const SCRIPT: &str = r#"window.BENCHMARK_DATA = {"lastUpdate": 1, "repoUrl": "", "entries": {
    "Benchmark": [
        {"commit": {"id": "abc"}, "date": 1772416800000, "tool": "cargo", "benches": [{"name": "sort", "value": 135, "unit": "ns/iter"}]},
        {"commit": {"id": "def"}, "date": 1772503200000, "tool": "cargo", "benches": [{"name": "sort", "value": 1.1, "unit": "us/iter"}]}],
    "On Arm": [
        {"commit": {"id": "abc"}, "date": 1772416800000, "tool": "cargo", "benches": [{"name": "sort", "value": "900", "unit": "ns/iter"}]}]}}"#;

fn run_of(tool: &str, benches: Value) -> String {
    json!({"repoUrl": "", "entries": {"Benchmark": [{"tool": tool, "benches": benches}]}})
        .to_string()
}

#[test]
fn each_suite_has_its_own_series_in_the_script_and_in_the_json() {
    let imported = import(SCRIPT, TARGET);
    assert_snapshot!(imported, @"
    sort on gpu:t4 by github-action-benchmark: 135 ns at 2026-03-02T02:00:00Z @abc [tool: cargo]
    sort on gpu:t4 by github-action-benchmark: 1100 ns at 2026-03-03T02:00:00Z @def [tool: cargo]
    On Arm/sort on gpu:t4 by github-action-benchmark: 900 ns at 2026-03-02T02:00:00Z @abc [tool: cargo]
    ");
    check(
        SCRIPT.replace("window.BENCHMARK_DATA = ", ""),
        TARGET,
        &imported,
    );
    check(format!("{SCRIPT};\n"), TARGET, &imported);
    assert_snapshot!(import(SCRIPT, ""), @"error: line 3: suite 'Benchmark': the file does not say where this ran; pass --target, such as gpu:a100-sxm4-80gb or host:NAME");
}

#[test]
fn a_rate_becomes_a_time_only_where_it_is_the_reciprocal_of_one() {
    let pytest = run_of(
        "pytest",
        json!([{"name": "t", "value": 2000, "unit": "iter/sec"}]),
    );
    assert_snapshot!(import(pytest, TARGET), @"t on gpu:t4 by github-action-benchmark: 500000 ns [tool: pytest]");

    for (tool, unit) in [
        ("jmh", "ops/s"),
        ("customBiggerIsBetter", "iter/sec"),
        ("customBiggerIsBetter", "s"),
        ("customSmallerIsBetter", "MB"),
        ("go", "allocs/op"),
    ] {
        check(
            run_of(tool, json!([{"name": "t", "value": 2000, "unit": unit}])),
            TARGET,
            "error: the file holds no results (1 result left out: bigger is better, or the unit is none of time)",
        );
    }
}

#[test]
fn google_benchmarks_rows_join_the_series_of_its_json() {
    let benches = json!([
        {"name": "copy/8/manual_time_mean", "value": 7, "unit": "us/iter", "extra": "iterations: 3\ncpu: 1 us"},
        {"name": "copy/8/manual_time_median", "value": 5, "unit": "us/iter", "extra": "iterations: 3\ncpu: 1 us"},
        {"name": "copy/8/manual_time_stddev", "value": 1, "unit": "us/iter", "extra": "iterations: 3\ncpu: 1 us"},
        {"name": "copy_RMS", "unit": "undefined/iter", "extra": "iterations: undefined"},
    ]);
    assert_snapshot!(import(run_of("googlecpp", benches), TARGET), @"
    copy arg0=8 on gpu:t4 by google-benchmark: 5000 ns [settings: manual_time] [statistic: median]
    note: 1 row left out: BigO or RMS
    ");
}

#[test]
fn only_go_repeats_a_benchmark_under_one_name() {
    let benches = json!([{"name": "a", "value": 2, "unit": "ns/op"}, {"name": "a", "value": 400, "unit": "ns/op"}]);
    assert_snapshot!(import(run_of("go", benches.clone()), TARGET), @"
    a on gpu:t4 by github-action-benchmark: 201 ns [tool: go]
    note: 1 result repeated an earlier one; the median of the repeats is kept
    ");
    assert_snapshot!(import(run_of("catch2", benches), TARGET), @"error: the file holds no results (2 results left out: another of the same run has the same name)");
}

#[test]
fn a_program_may_write_the_list_of_custom_results() {
    let list = r#"[{"name": "load", "unit": "Milliseconds", "value": 2.5}, {"name": "size", "unit": "Megabytes", "value": 9},
                   {"name": "store", "unit": "ms", "value": null}]"#;
    assert_snapshot!(rows(list), @"
    load {} github-action-benchmark 2500000
    store {} github-action-benchmark program_failed: the program has no time for it
    ");
}
