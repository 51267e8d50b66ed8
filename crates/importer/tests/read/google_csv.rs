//! Tests of Google Benchmark's CSV, which marks an aggregate only by the end of its name.

use insta::assert_snapshot;

use crate::output::rows;
use crate::{check, import};

const TARGET: &str = "--target=gpu:t4";
const HEADER: &str = "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,error_occurred,error_message";

pub const WITH_CONTEXT: &str = r#"2026-03-02T03:00:00+01:00
Running ./bench
Run on (8 X 3000 MHz CPU s)
CPU Caches:
  L1 Data 32 KiB (x4)
Load Average: 0.10, 0.20, 0.30
git_sha: abc
name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,error_occurred,error_message,"label"
"copy<a, b>/size:16/manual_time",100,1.25e+03,9,us,,,"hot",,,7
"broken",,,,,,,,true,"no memory"
"too_large",,,,,,,,false,"needs 80 GB"
"#;

#[test]
fn a_row_and_the_context_give_the_record_that_the_json_would() {
    let imported = import(WITH_CONTEXT, TARGET);
    assert_snapshot!(imported, @"
    copy<a, b> size=16 on gpu:t4 by google-benchmark: 1250000 ns at 2026-03-02T02:00:00Z @abc [executable: ./bench] [label: hot] [settings: manual_time] [statistic: mean]
    note: 2 rows left out: failed or skipped
    ");

    let json = r#"{"context": {"date": "2026-03-02T03:00:00+01:00", "executable": "./bench", "git_sha": "abc"},
        "benchmarks": [{"name": "copy<a, b>/size:16/manual_time", "real_time": 1250, "time_unit": "us", "label": "hot"}]}"#;
    check(json, TARGET, imported.lines().next().unwrap());
}

#[test]
fn a_program_reports_its_failed_and_skipped_rows() {
    assert_snapshot!(rows(WITH_CONTEXT), @r#"
    copy<a, b> {"size":16} google-benchmark 1250000
    broken {} google-benchmark program_failed: the program says: no memory
    too_large {} google-benchmark skipped_by_program: the program says: needs 80 GB
    "#);
}

#[test]
fn aggregates_and_fits_give_no_records() {
    let file = format!(
        "{HEADER}
sort,100,10,1,ns,,,,,
sort,100,90,1,ns,,,,,
sort,100,20,1,ns,,,,,
sort_mean,3,40,1,ns,,,,,
sort_median,3,20,1,ns,,,,,
sort_stddev,3,43,1,ns,,,,,
sort_cv,3,1.08,1,,,,,,
sort_max,3,90,1,ns,,,,,
sort_BigO,,2.5,1,NlgN,,,,,
sort_RMS,,0.1,1,,,,,,"
    );
    assert_snapshot!(import(file, TARGET), @"
    sort on gpu:t4 by google-benchmark: 20 ns [statistic: median]
    note: 2 rows left out: BigO or RMS
    note: 1 benchmark had repetitions; their median is kept
    ");
}

#[test]
fn benchmarks_that_are_named_like_aggregates_keep_their_series() {
    let file = format!("{HEADER}\nreduce_mean,700,5,1,ns,,,,,\nreduce_stddev,300,9,1,ns,,,,,");
    assert_snapshot!(import(file, TARGET), @"
    reduce_mean on gpu:t4 by google-benchmark: 5 ns [statistic: mean]
    reduce_stddev on gpu:t4 by google-benchmark: 9 ns [statistic: mean]
    ");
}

#[test]
fn a_bad_row_is_named() {
    for (row, problem) in [
        (
            "b,10,5,5,h,,,,,",
            "benchmark 'b': the time_unit 'h' is not ns, us, ms or s",
        ),
        ("b,10,fast,5,ns,,,,,", "the time 'fast' is not a number"),
        ("b,10,5", "this row lacks some of the header's columns"),
    ] {
        check(
            format!("{HEADER}\na,10,5,5,ns,,,,,\n{row}"),
            TARGET,
            &format!("error: line 3: {problem}"),
        );
    }
}
