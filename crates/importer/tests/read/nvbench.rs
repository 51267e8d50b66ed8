//! Tests of nvbench's JSON, in schema 1 and from before it.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::output::rows;
use crate::{check, import};

const MEAN: &str = "nv/cold/time/gpu/mean";
const MEDIAN: &str = "nv/cold/time/gpu/median";
const BATCH: &str = "nv/batch/time/gpu/mean";

/// State N is on line N + 1.
fn file(states: &[Value]) -> String {
    let devices = json!([
        {"id": 0, "name": "NVIDIA A100-SXM4-80GB"}, {"id": 3, "name": "Tesla T4"}, {"id": 4, "name": "Tesla T4"}
    ]);
    let meta = json!({"version": {"json": {"major": 1}}});
    let states = states
        .iter()
        .map(Value::to_string)
        .collect::<Vec<_>>()
        .join(",\n");
    format!(
        "{{\"meta\": {meta}, \"devices\": {devices}, \"benchmarks\": [{{\"name\": \"copy\", \"states\": [\n{states}]}}]}}"
    )
}

/// `axes` holds values by name, and `seconds` holds the summaries' values by tag.
fn state(device: i64, axes: &[(&str, &str)], seconds: &[(&str, &str)]) -> Value {
    let axes: Vec<_> = axes
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect();
    let summaries: Vec<_> = seconds
        .iter()
        .map(|(tag, value)| json!({"tag": tag, "data": [{"name": "value", "value": value}]}))
        .collect();
    json!({"device": device, "axis_values": axes, "summaries": summaries, "is_skipped": false})
}

#[test]
fn each_state_and_device_gives_a_record() {
    let axes = [
        ("T", "F32"),
        ("Elements", "18446744073709551615"),
        ("Ratio", "0.10000000000000001"),
    ];
    let states = [
        state(0, &axes, &[(MEAN, "1.1e-06")]),
        state(3, &[], &[(MEAN, "2")]),
        state(4, &[], &[(MEAN, "3")]),
    ];
    let imported = import(file(&states), "");
    assert_snapshot!(imported, @r#"
    copy T="F32" Elements=18446744073709551615 Ratio=0.1 on gpu:a100-sxm4-80gb by nvbench: 1100 ns [device: 0] [statistic: mean]
    copy on gpu:tesla-t4 by nvbench: 2000000000 ns [device: 3] [statistic: mean]
    copy on gpu:tesla-t4 by nvbench: 3000000000 ns [device: 4] [statistic: mean]
    "#);
}

#[test]
fn flags_give_the_time_and_commit_but_not_the_gpu() {
    let imported = import(
        file(&[state(3, &[], &[(MEAN, "5e-9")])]),
        "--time=2026-03-02T02:00Z --commit=abc --target=gpu:h100",
    );
    assert_snapshot!(imported, @"
    copy on gpu:tesla-t4 by nvbench: 5 ns at 2026-03-02T02:00:00Z @abc [device: 3] [statistic: mean]
    note: 1 result kept the file's own target, not --target
    ");
}

#[test]
fn the_cold_gpu_time_comes_first() {
    for (seconds, method, statistic) in [
        ([(MEAN, "6e-9"), (MEDIAN, "5e-9")], "nvbench", "median"),
        ([(MEDIAN, "inf"), (MEAN, "5e-9")], "nvbench", "mean"),
        ([(BATCH, "4e-9"), (MEAN, "5e-9")], "nvbench", "mean"),
        (
            [("nv/cold/time/cpu/mean", "9e-9"), (MEAN, "5e-9")],
            "nvbench",
            "mean",
        ),
        (
            [("nv/batch/sample_size", "100"), (BATCH, "5e-9")],
            "nvbench-batch",
            "mean",
        ),
    ] {
        let expected =
            format!("copy on gpu:tesla-t4 by {method}: 5 ns [device: 3] [statistic: {statistic}]");
        check(file(&[state(3, &[], &seconds)]), "", &expected);
    }
}

#[test]
fn a_cpu_only_state_has_no_device_whatever_id_it_carries() {
    for stray_id in [-1, 0, 32_764] {
        let file = file(&[state(
            stray_id,
            &[],
            &[("nv/cpu_only/time/cpu/mean", "5e-9")],
        )]);
        check(
            &file,
            "--target=host:lab",
            "copy on host:lab by nvbench-cpu: 5 ns [statistic: mean]",
        );

        for flags in ["", "--target=GPU:T4"] {
            let refusal = "error: the file holds no results (1 state left out: CPU-only, which needs --target host:NAME)";
            check(&file, flags, refusal);
        }
    }
}

#[test]
fn a_skipped_cpu_only_state_keeps_its_method() {
    let file = r#"{"devices": [], "benchmarks": [
        {"name": "sort", "devices": null, "states": [{"device": 32764, "is_skipped": true}]}]}"#;
    assert_snapshot!(rows(file), @"sort {} nvbench-cpu skipped_by_program: the program skipped it");
}

#[test]
fn a_benchmark_called_base_is_named_after_its_program() {
    let unnamed = file(&[state(3, &[], &[(MEAN, "5e-9")])]).replace("copy", "base");
    let named = unnamed.replace(
        r#""meta": {"#,
        r#""meta": {"argv": ["job-17/bin/bench.sum", "-d", "3"], "#,
    );

    assert_snapshot!(import(&named, ""), @"
    bench.sum/base on gpu:tesla-t4 by nvbench: 5 ns [device: 3] [executable: job-17/bin/bench.sum] [statistic: mean]
    note: 1 state of 'base' got the program's file name as a prefix, since many programs use that name
    ");
    assert_snapshot!(import(&named, "--prefix="), @"base on gpu:tesla-t4 by nvbench: 5 ns [device: 3] [executable: job-17/bin/bench.sum] [statistic: mean]");
    assert_snapshot!(import(&unnamed, ""), @"error: line 2: benchmark 'base', state 1: many programs call their benchmark 'base', and the file does not say which wrote it; pass the program's file name as --prefix");
    assert_snapshot!(import(&unnamed, "--prefix=bench.sum"), @"bench.sum/base on gpu:tesla-t4 by nvbench: 5 ns [device: 3] [statistic: mean]");
    assert_snapshot!(rows(&named), @"base {} nvbench 5");
}

#[test]
fn skipped_and_throttled_states_are_left_out() {
    let imported = import(
        file(&[
            json!({"device": 3, "axis_values": null, "summaries": null, "is_skipped": true, "skip_reason": "Too big"}),
            state(3, &[], &[("nv/cold/sample_size", "0"), (BATCH, "4e-9")]),
            state(3, &[], &[(MEAN, "inf")]),
            state(3, &[], &[(MEAN, "5e-9")]),
        ]),
        "",
    );
    assert_snapshot!(imported, @"
    copy on gpu:tesla-t4 by nvbench: 5 ns [device: 3] [statistic: mean]
    note: 1 state left out: skipped by nvbench
    note: 2 states left out: throttled, or without a time
    ");
}

#[test]
fn repeated_states_give_their_median() {
    let repeats = [("4", "9e-9"), ("4.0", "1e-9"), ("4", "2e-9")];
    let imported = import(
        file(&repeats.map(|(n, seconds)| state(3, &[("n", n)], &[(MEAN, seconds)]))),
        "",
    );
    assert_snapshot!(imported, @"
    copy n=4 on gpu:tesla-t4 by nvbench: 2 ns [device: 3] [statistic: mean]
    note: 2 states repeated an earlier one; the median of the repeats is kept
    ");
}

#[test]
fn a_file_from_2021_has_maps_and_no_tags() {
    let imported = import(
        r#"{"devices": [{"id": 0, "name": "Tesla T4"}], "benchmarks": [{"name": "copy", "axes": null, "states": {
            "Device=0 n=2^4": {"device": 0, "axis_values": {"n": {"type": "int64", "value": 16}}, "summaries": {
                "Average CPU Time (Cold)": {"value": {"type": "float64", "value": "9e-9"}},
                "Average GPU Time (Cold)": {"hint": {"value": "duration"}, "value": {"value": "5e-9"}},
                "Average GPU Time (Batch)": {"value": {"type": "float64", "value": "4e-9"}}}}}}]}"#,
        "",
    );
    assert_snapshot!(
        imported,
        @"copy n=16 on gpu:tesla-t4 by nvbench: 5 ns [device: 0] [statistic: mean]"
    );
}

#[test]
fn a_bad_state_is_named() {
    for (bad, problem) in [
        (
            state(9, &[], &[(MEAN, "1")]),
            "device 9 is not among the file's devices",
        ),
        (
            state(0, &[], &[(MEAN, "-1")]),
            "nv/cold/time/gpu/mean: the time '-1' is negative",
        ),
        (
            state(0, &[], &[(MEAN, "1 ms")]),
            "nv/cold/time/gpu/mean: '1 ms' is not a number",
        ),
        (
            state(0, &[("n", "1"), ("n", "2")], &[(MEAN, "1")]),
            "the axis 'n' is there twice",
        ),
        (json!(7), "invalid type: integer `7`, expected a state"),
    ] {
        let file = file(&[state(3, &[], &[(MEAN, "1")]), bad]);
        check(
            file,
            "",
            &format!("error: line 3: benchmark 'copy', state 2: {problem}"),
        );
    }
}

#[test]
fn a_newer_schema_or_unclear_devices_are_refused() {
    let file = file(&[state(3, &[], &[(MEAN, "1")])]);
    let newer = file.replace("\"major\":1", "\"major\":2");

    let imported = import(newer, "");
    assert_snapshot!(
        imported,
        @"error: line 1: nvbench's schema 2 is newer than 1, the last known"
    );

    let imported = import(file.replace("\"id\":4", "\"id\":3"), "");
    assert_snapshot!(imported, @"error: line 1: two devices have the id 3");
}

#[test]
fn a_file_without_devices_needs_a_target_and_a_single_device() {
    let on_first = state(0, &[], &[(MEAN, "3.5e-06")]);
    let on_second = state(1, &[], &[(MEAN, "9e-06")]);
    let one = json!({"benchmarks": [{"name": "noop", "states": [on_first]}]}).to_string();
    let two =
        json!({"benchmarks": [{"name": "noop", "states": [on_first, on_second]}]}).to_string();

    assert_snapshot!(
        import(&one, "--target=gpu:t4"),
        @"noop on gpu:t4 by nvbench: 3500 ns [device: 0] [statistic: mean]"
    );
    let refusal = import(&one, "");
    assert!(
        refusal.contains("where this ran; pass --target"),
        "{refusal}"
    );
    let refusal = import(&two, "--target=gpu:t4");
    assert!(refusal.contains("states of several devices"), "{refusal}");
}
