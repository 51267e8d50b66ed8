//! A program's output, in which rows without a time count too.
#![allow(clippy::unwrap_used)]

use warpfleet_importer::read_output;

fn rows(text: &str) -> Vec<String> {
    let row = |row: warpfleet_importer::Row| {
        let time = row.time_ns.map_or_else(
            |reason| format!("{}: {reason}", reason.code),
            |time_ns| time_ns.to_string(),
        );
        format!(
            "{} {} {} {time}",
            row.name,
            serde_json::Value::from(row.axes),
            row.method
        )
    };
    read_output(text.as_bytes())
        .unwrap()
        .into_iter()
        .map(row)
        .collect()
}

#[test]
fn a_csv_needs_no_time_or_target_and_its_repeats_give_their_median() {
    let text = "warming up\nbenchmark,time_ns,status,reason\nc,,skipped,too large\na,1.234,,\nb,1,,\nb,2,,\nb,9,,\nd,5,,\nd,,failed,";
    let expected = [
        "a {} program 1.234",
        "b {} program 2",
        "d {} program program_failed: the program has no time for it",
        "c {} program skipped_by_program: the program says: too large",
    ];
    assert_eq!(rows(text), expected);
}

#[test]
fn rows_of_two_targets_are_not_mixed() {
    let error = read_output(b"benchmark,target,time_ns\na,gpu:a100,1\na,gpu:h100,2").unwrap_err();
    assert_eq!(
        error.to_string(),
        "it has rows for both 'gpu:a100' and 'gpu:h100'"
    );
}

#[test]
fn what_a_tool_could_not_time_is_a_row_with_its_reason() {
    let google = r#"{"benchmarks": [{"name": "copy/n:8", "error_occurred": true, "error_message": "no memory"}]}"#;
    assert_eq!(
        rows(google),
        [r#"copy {"n":8} google-benchmark program_failed: the program says: no memory"#]
    );
    let state = |n, reason| {
        format!(
            r#"{{"is_skipped": true, "skip_reason": "{reason}", "axis_values": [{{"name": "n", "value": "{n}"}}]}}"#
        )
    };
    let states = [
        state(1, "too small"),
        state(2, "Unexpected error: bad_alloc"),
    ]
    .join(",");
    let expected = [
        r#"base {"n":1} nvbench skipped_by_program: the program says: too small"#,
        r#"base {"n":2} nvbench program_failed: the program says: Unexpected error: bad_alloc"#,
    ];
    assert_eq!(
        rows(&format!(
            r#"{{"devices": [], "benchmarks": [{{"name": "base", "states": [{states}]}}]}}"#
        )),
        expected
    );
}

#[test]
fn other_text_is_told_only_the_columns_that_a_program_needs() {
    let error = read_output(b"Using device 0\n{}").unwrap_err().to_string();
    assert!(
        error.ends_with("with the columns benchmark, time_ns; it starts with 'Using device 0'"),
        "{error}"
    );
    let error = read_output(b"Using device 0\n{\"benchmarks\": []}")
        .unwrap_err()
        .to_string();
    assert!(
        error.ends_with("JSON must stand alone, as in an `output` file"),
        "{error}"
    );
}

#[test]
fn rows_that_a_plain_column_tells_apart_are_not_taken_for_repeats() {
    let error =
        read_output(b"benchmark,n,rep,time_ns\na,1,1,100\na,1,2,100\nb,2,1,100\na,1024,1,90000")
            .unwrap_err()
            .to_string();
    assert!(
        error.starts_with("the rows of 'a' have the same axes but differ in 'n'"),
        "{error}"
    );
    assert_eq!(
        rows("benchmark,gflops,Trial,time_ns\na,2,1,100\na,1,2,200\nb,2,1,5"),
        ["a {} program 150", "b {} program 5"]
    );
}

#[test]
fn a_row_fails_alone_however_it_says_so() {
    let found = rows("benchmark,time_ns,status\nok,5,PASS\na,5,error\nb,5,FAIL\nc,0,\nd,nan,\ne,,");
    let failed = ["a", "b", "c", "d", "e"]
        .map(|name| format!("{name} {{}} program program_failed: the program has no time for it"));
    assert_eq!(
        (&found[0][..], &found[1..]),
        ("ok {} program 5", &failed[..])
    );
    let unknown =
        "a {} program program_failed: its status 'mismatch' is none of ok, skipped and failed";
    assert_eq!(rows("benchmark,time_ns,status\na,5,mismatch"), [unknown]);
}

#[test]
fn the_time_of_day_is_not_read() {
    assert_eq!(
        rows("benchmark,time,time_ns\na,0.005,5"),
        ["a {} program 5"]
    );
    let google = r#"{"context": {"date": "Sun Dec 27 05:50:13 CET 2026"},
        "benchmarks": [{"name": "a", "real_time": 5, "cpu_time": 5, "time_unit": "ns"}]}"#;
    assert_eq!(rows(google), ["a {} google-benchmark 5"]);
}
