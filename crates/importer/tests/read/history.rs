//! Tests of what the columns of a history CSV mean, and of which rows are refused.

use insta::assert_snapshot;

use crate::{check, import};

#[test]
fn columns_become_axes_and_labels() {
    let imported = import(
        "time,benchmark,target,time_ns,axis.n,axis.T,commit,Driver Version\n\
         2026-03-02T02:00:00Z,gather,gpu:a100,1000.5,4.0,float,0012345,550.54\n\
         2026-03-03T02:00:00Z,scan,emulated:h100,2e3,,,,\n",
        "",
    );
    assert_snapshot!(imported, @r#"
    gather n=4 T="float" on gpu:a100 by cold: 1000.5 ns at 2026-03-02T02:00:00Z @0012345 [driver_version: 550.54]
    scan on emulated:h100 by cold: 2000 ns at 2026-03-03T02:00:00Z
    "#);
}

#[test]
fn an_exported_history_keeps_its_series() {
    let imported = import(
        "time,benchmark,target,time_ns,project,method,commit,source,run,axis.tile,axis.flag,axis.shift,axis.scale\n\
         2026-03-02T02:00:00Z,'=sum,gpu:a100,812.345,'@team,warm,9fceb02,schedule,7,\"128,128\",'-O3,-2,1.125\n",
        "",
    );
    assert_snapshot!(
        imported,
        @r#"=sum tile="128,128" flag="-O3" shift=-2 scale=1.125 on gpu:a100 by warm: 812.345 ns at 2026-03-02T02:00:00Z @9fceb02 [project: @team] [run: 7] [source: schedule]"#
    );
}

#[test]
fn skipped_and_failed_rows_are_left_out() {
    let imported = import(
        "time,benchmark,target,status,time_ns\n\
         2026-03-02T02:00:00Z,a,gpu:a100,ok,5\n\
         ,b,gpu:a100,skipped,\n\
         2026-03-02T02:00:00Z,c,gpu:a100,FAILED,7\n",
        "",
    );
    assert_snapshot!(imported, @"
    a on gpu:a100 by cold: 5 ns at 2026-03-02T02:00:00Z [status: ok]
    note: 2 rows left out: skipped or failed
    ");
}

#[test]
fn flags_fill_gaps_and_never_override() {
    let flags = "--time=2026-01-05T00:00Z --target=GPU:H100 --commit=abc";
    let imported = import("benchmark,time_ns\na,5", flags);
    assert_snapshot!(imported, @"a on gpu:h100 by cold: 5 ns at 2026-01-05T00:00:00Z @abc");

    let imported = import(
        "time,benchmark,target,time_ns,commit\n,a,,5,\n2026-03-02T02:00Z,a,gpu:a100,6,def",
        flags,
    );
    assert_snapshot!(imported, @"
    a on gpu:h100 by cold: 5 ns at 2026-01-05T00:00:00Z @abc
    a on gpu:a100 by cold: 6 ns at 2026-03-02T02:00:00Z @def
    note: 1 row with an empty time got --time
    note: 1 row with an empty target got --target
    note: 1 result kept the file's own time, not --time
    note: 1 result kept the file's own target, not --target
    note: 1 result kept the file's own commit, not --commit
    ");
}

#[test]
fn bad_flags_are_named() {
    let imported = import("benchmark,time_ns\na,5", "--decimal=;");
    assert_snapshot!(imported, @"error: --decimal takes '.' or ','");

    let imported = import("benchmark,time_ns\na,5", "--target=gpu:*");
    assert_snapshot!(
        imported,
        @"error: --target: the target 'gpu:*' is a pattern; name the one that was measured"
    );
}

#[test]
fn targets_and_methods_are_spelled_as_agents_spell_them() {
    let imported = import(
        "benchmark,target,method,time_ns\n\
         a,GPU: NVIDIA A100-SXM4-80GB,Cold,5\n\
         a,Emulated:H100,WARM,5\n\
         a,Host:Build-1,,5\n\
         a,A100,,5",
        "--time=2026-01-05T00:00Z",
    );
    assert_snapshot!(imported, @"
    a on gpu:a100-sxm4-80gb by cold: 5 ns at 2026-01-05T00:00:00Z
    a on emulated:h100 by warm: 5 ns at 2026-01-05T00:00:00Z
    a on host:Build-1 by cold: 5 ns at 2026-01-05T00:00:00Z
    a on A100 by cold: 5 ns at 2026-01-05T00:00:00Z
    note: 1 result had a target without gpu:, emulated: or host:, whose series no run continues
    ");
}

#[test]
fn rows_that_may_be_in_the_wrong_series_get_a_note() {
    let imported = import(
        "benchmark,time_ns,axis_n\nscan,5,1\nscan,6,2\nScan,7,1",
        "--time=2026-01-05T00:00Z --target=gpu:t4",
    );
    assert_snapshot!(imported, @"
    scan on gpu:t4 by cold: 5 ns at 2026-01-05T00:00:00Z [axis_n: 1]
    scan on gpu:t4 by cold: 6 ns at 2026-01-05T00:00:00Z [axis_n: 2]
    Scan on gpu:t4 by cold: 7 ns at 2026-01-05T00:00:00Z [axis_n: 1]
    note: 1 column starting with 'axis' read as a label; an axis is axis.NAME
    note: 1 row had the series and time of an earlier one; if a label tells them apart, name its column axis.NAME
    note: 1 row named an earlier benchmark in another letter case, which makes another series
    ");
}

#[test]
fn a_bad_header_names_the_column() {
    for (header, problem) in [
        (
            "time,benchmark,target,time_us",
            "the header has no column 'time_ns', for the time in nanoseconds",
        ),
        (
            "time,name,target,time_ns",
            "the header has no column 'benchmark'",
        ),
        (
            "date,benchmark,target,time_ns",
            "the header has no column 'time'; add it or pass --time",
        ),
        (
            "time,benchmark,time_ns",
            "the header has no column 'target'; add it or pass --target",
        ),
        (
            "time,benchmark,target,time_ns,Time",
            "column 5 has the name of an earlier one; rename or remove it",
        ),
        (
            "time,benchmark,target,time_ns,axis.",
            "the name of column 5 is empty",
        ),
    ] {
        check(
            format!("Title\n{header}\n"),
            "",
            &format!("error: line 2: {problem}"),
        );
    }
}

#[test]
fn one_bad_row_fails_the_file_and_is_named() {
    for (row, problem) in [
        (
            "2026-03-03,a,gpu:t4,fast,",
            "the time_ns 'fast' is not a number of nanoseconds",
        ),
        (
            "2026-03-03,a,gpu:t4,5 ms,",
            "the time_ns '5 ms' is not a number of nanoseconds",
        ),
        (
            "2026-03-03,a,gpu:t4,-5,",
            "the time_ns '-5' must be finite and above zero",
        ),
        (
            ",a,gpu:t4,5,",
            "the time is empty; fill it in or pass --time",
        ),
        ("2026-03-03,,gpu:t4,5,", "the benchmark's name is empty"),
        (
            "2026-03-03,a,,5,",
            "the target is empty; fill it in or pass --target",
        ),
        (
            "2026-03-03,a,gpu:,5,",
            "the target 'gpu:' names no model or host",
        ),
        (
            "2026-03-03,\u{1b}[2J,gpu:t4,5,",
            r"the benchmark's name '\u{1b}[2J' holds a control character",
        ),
        (
            "2026-03-03,a,gpu:t4,5",
            "the header has 5 columns, but this row has 4",
        ),
        (
            "2026-03-03,a,gpu:t4,5,\"open",
            "a quote opens here and is not closed within the row",
        ),
        (
            "2026-03-03,a,gpu:t4,1,234,",
            "this row has more cells than the header; if its time_ns holds a comma, put quotes around it",
        ),
        (
            "2026-03-03,a,gpu:t4,1,234,x",
            "'x' is in column 6, which has no name; name it, or put quotes around a value that holds ','",
        ),
    ] {
        let file = format!(
            "time,benchmark,target,time_ns,remark\n2026-03-02,a,gpu:t4,5,\"two\nlines\"\n\n{row}\n2026-03-04,a,gpu:t4,5,\n"
        );
        for line_end in ["\n", "\r\n", "\r"] {
            check(
                file.replace('\n', line_end),
                "",
                &format!("error: line 5: {problem}"),
            );
        }
    }
}

#[test]
fn two_stray_quotes_do_not_swallow_the_rows_between_them() {
    let imported = import(
        "time,benchmark,target,time_ns,remark\n2026-03-02,a,gpu:t4,5,\"x\n2026-03-03,a,gpu:t4,6,y\"\n",
        "",
    );
    assert_snapshot!(
        imported,
        @"error: line 2: a quote opens here and is not closed within the row"
    );
}

#[test]
fn a_file_without_results_is_refused() {
    let imported = import(" \n", "");
    assert_snapshot!(imported, @"error: the file is empty");

    let imported = import("time,benchmark,target,time_ns\n", "");
    assert_snapshot!(imported, @"error: the file holds no results");
}

#[test]
fn a_row_without_a_time_is_left_out() {
    for time_ns in ["", "NaN", "nan", "inf", "1e999", "0", "0.0", "0,0"] {
        let file = format!(
            "time;benchmark;target;time_ns\n\
             2026-03-02T00:00:00Z;a;gpu:t4;1200\n\
             2026-03-03T00:00:00Z;a;gpu:t4;{time_ns}"
        );
        let expected = "a on gpu:t4 by cold: 1200 ns at 2026-03-02T00:00:00Z\n\
                        note: 1 row left out: time_ns is empty, zero, infinite or NaN";
        check(file, "", expected);
    }
}
