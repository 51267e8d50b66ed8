//! Tests of a program's output, in which rows without a time count too.

use insta::assert_snapshot;
use warpfleet_importer::{Row, read_output};

/// Gives a line for each row, or one line for the error.
pub fn rows(text: &str) -> String {
    match read_output(text.as_bytes()) {
        Ok(rows) => rows.iter().map(describe).collect::<Vec<_>>().join("\n"),
        Err(error) => format!("error: {error}"),
    }
}

fn describe(row: &Row) -> String {
    let outcome = match &row.time_ns {
        Ok(time_ns) => time_ns.to_string(),
        Err(reason) => format!("{}: {reason}", reason.code),
    };
    format!(
        "{} {} {} {outcome}",
        row.name,
        row.axes.to_json(),
        row.method
    )
}

#[test]
fn a_csv_needs_no_time_or_target_and_its_repeats_give_their_median() {
    let text = "warming up\n\
                benchmark,time_ns,status,reason\n\
                c,,skipped,too large\n\
                a,1.234,,\n\
                b,1,,\n\
                b,2,,\n\
                b,9,,\n\
                d,5,,\n\
                d,,failed,";
    assert_snapshot!(rows(text), @r"
    a {} program 1.234
    b {} program 2
    d {} program program_failed: the program has no time for it
    c {} program skipped_by_program: the program says: too large
    ");
}

#[test]
fn rows_of_two_targets_are_not_mixed() {
    let text = "benchmark,target,time_ns\na,gpu:a100,1\na,gpu:h100,2";
    assert_snapshot!(rows(text), @"error: it has rows for both 'gpu:a100' and 'gpu:h100'");
}

#[test]
fn what_a_tool_could_not_time_is_a_row_with_its_reason() {
    let google = r#"{"benchmarks": [{"name": "copy/n:8", "error_occurred": true, "error_message": "no memory"}]}"#;
    assert_snapshot!(rows(google), @r#"copy {"n":8} google-benchmark program_failed: the program says: no memory"#);

    let nvbench = r#"{"devices": [], "benchmarks": [{"name": "base", "states": [
        {"is_skipped": true, "skip_reason": "too small", "axis_values": [{"name": "n", "value": "1"}]},
        {"is_skipped": true, "skip_reason": "Unexpected error: bad_alloc", "axis_values": [{"name": "n", "value": "2"}]}
    ]}]}"#;
    assert_snapshot!(rows(nvbench), @r#"
    base {"n":1} nvbench skipped_by_program: the program says: too small
    base {"n":2} nvbench program_failed: the program says: Unexpected error: bad_alloc
    "#);
}

#[test]
fn rows_that_a_plain_column_tells_apart_are_not_taken_for_repeats() {
    assert_snapshot!(
        rows("benchmark,n,rep,time_ns\na,1,1,100\na,1,2,100\nb,2,1,100\na,1024,1,90000"),
        @"error: the rows of 'a' have the same axes but differ in 'n'; make that an axis (in a CSV, axis.NAME), or number them in a column `rep` if they are repeats"
    );
    assert_snapshot!(rows("benchmark,gflops,Trial,time_ns\na,2,1,100\na,1,2,200\nb,2,1,5"), @r"
    a {} program 150
    b {} program 5
    ");
}

#[test]
fn a_row_fails_alone_however_it_says_so() {
    assert_snapshot!(rows("benchmark,time_ns,status\nok,5,PASS\na,5,error\nb,5,FAIL\nc,0,\nd,nan,\ne,,"), @r"
    ok {} program 5
    a {} program program_failed: the program has no time for it
    b {} program program_failed: the program has no time for it
    c {} program program_failed: the program has no time for it
    d {} program program_failed: the program has no time for it
    e {} program program_failed: the program has no time for it
    ");
    assert_snapshot!(
        rows("benchmark,time_ns,status\na,5,mismatch"),
        @"a {} program program_failed: its status 'mismatch' is none of ok, skipped and failed"
    );
}

#[test]
fn the_time_of_day_is_not_read() {
    assert_snapshot!(rows("benchmark,time,time_ns\na,0.005,5"), @"a {} program 5");

    let google = r#"{"context": {"date": "Sun Dec 27 05:50:13 CET 2026"},
        "benchmarks": [{"name": "a", "real_time": 5, "cpu_time": 5, "time_unit": "ns"}]}"#;
    assert_snapshot!(rows(google), @"a {} google-benchmark 5");
}
