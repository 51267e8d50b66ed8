//! Tests of Bencher's Metric Format, its reports and its answers to perf queries.

use insta::assert_snapshot;

use crate::output::rows;
use crate::{check, import};

pub const REPORT: &str = r#"{"branch": {"name": "main", "head": {"version": {"number": 4, "hash": "abc"}}},
    "testbed": {"name": "lab"}, "start_time": "2026-03-02T02:00:00Z", "results": [
    [{"benchmark": {"name": "sort"}, "measures": [
        {"measure": {"slug": "latency", "units": "nanoseconds (ns)"}, "metric": {"value": 100.0}},
        {"measure": {"slug": "throughput", "units": "operations / second (ops/s)"}, "metric": {"value": 7.0}}]}],
    [{"benchmark": {"name": "sort"}, "measures": [
        {"measure": {"slug": "latency", "units": "nanoseconds (ns)"}, "metric": {"value": 110.0}}]}]]}"#;

pub const PERF: &str = r#"{"project": {"name": "p"}, "results": [{"branch": {"name": "main"}, "testbed": {"name": "lab"},
    "benchmark": {"name": "sort"}, "measure": {"slug": "latency", "units": "nanoseconds (ns)"}, "metrics": [
    {"start_time": "2026-03-02T02:00:00Z", "version": {"hash": "abc"}, "metric": {"value": 100.0}},
    {"start_time": "2026-03-02T02:00:00Z", "version": {"hash": "abc"}, "metric": {"value": 110.0}},
    {"start_time": "2026-03-03T02:00:00Z", "version": {"hash": null}, "metric": {"value": 200.0}}]}]}"#;

#[test]
fn the_metric_format_gives_only_the_measures_whose_unit_is_known() {
    let file = r#"{"sort": {"throughput": {"value": 7}, "Latency": {"value": 88.5, "lower_value": 80}},
                   "crate": {"build-time": {"value": 1.5}, "gpu-time": {"value": 3}}}"#;
    assert_snapshot!(import(file, "--target=gpu:t4"), @r#"
    sort on gpu:t4 by bencher: 88.5 ns
    crate measure="build-time" on gpu:t4 by bencher: 1500000000 ns
    note: 2 metrics left out: the measure has no unit of time
    "#);
    assert_snapshot!(rows(file), @r#"
    sort {} bencher 88.5
    crate {"measure":"build-time"} bencher 1500000000
    "#);
}

#[test]
fn a_first_metric_without_a_number_fails_alone() {
    let file = r#"{"a": {"latency": {"value": NaN}}, "b": {"latency": {"value": 5}}}"#;
    assert_eq!(
        rows(file),
        "b {} bencher 5\na {} bencher program_failed: the program has no time for it"
    );
}

#[test]
fn a_report_and_a_perf_query_give_the_same_record() {
    let from_report = import(REPORT, "");
    assert_snapshot!(from_report, @"
    sort on host:lab by bencher: 105 ns at 2026-03-02T02:00:00Z @abc [branch: main] [testbed: lab]
    note: 1 metric left out: the measure has no unit of time
    note: 1 metric of a later iteration; the median of a report's iterations is kept
    ");
    check(format!("[{REPORT}]"), "", &from_report);

    let from_perf = import(PERF, "");
    assert_snapshot!(from_perf, @"
    sort on host:lab by bencher: 105 ns at 2026-03-02T02:00:00Z @abc [branch: main] [testbed: lab]
    sort on host:lab by bencher: 200 ns at 2026-03-03T02:00:00Z [branch: main] [testbed: lab]
    note: 1 metric of a later iteration; the median of a report's iterations is kept
    ");
    assert_eq!(from_perf.lines().next(), from_report.lines().next());
}

#[test]
fn a_measure_is_read_in_its_own_unit() {
    let in_milliseconds = import(PERF.replace("nanoseconds (ns)", "milliseconds"), "");
    assert!(
        in_milliseconds.contains(": 105000000 ns"),
        "{in_milliseconds}"
    );
    assert_snapshot!(import(PERF.replace("nanoseconds (ns)", "Measure (units)"), ""), @"error: the file holds no results (3 metrics left out: the measure has no unit of time)");
}

#[test]
fn two_branches_or_machines_never_share_a_series() {
    let branches = format!(
        "[{},\n{REPORT}]",
        REPORT.replace("main", "faster").replace("100.0", "1.0")
    );
    assert_snapshot!(import(&branches, ""), @"error: line 8: the file has the branches 'faster' and 'main'; choose one with --branch");
    check(&branches, "--branch=main", &import(REPORT, ""));
    assert_snapshot!(import(&branches, "--branch=mian"), @"error: no result is of the branch that --branch names; the file has 'main'");

    let testbeds = format!("[{},\n{REPORT}]", REPORT.replace("lab", "ci"));
    assert_snapshot!(import(&testbeds, "--target=gpu:t4"), @"error: line 8: the testbeds 'ci' and 'lab' cannot share one target; export each by itself");
    assert!(import(&testbeds, "").starts_with("sort on host:ci"));
}

#[test]
fn a_list_of_reports_without_results_says_how_to_get_them() {
    assert_snapshot!(import(format!("[{}]", REPORT.replace("results", "counts")), ""), @"error: line 1: this report has no results; list the reports with --expand");
}

#[test]
fn a_history_is_not_a_programs_output() {
    assert_snapshot!(rows(PERF), @"error: it is a history, with results of 'sort' from several runs; write this run's alone");
}
