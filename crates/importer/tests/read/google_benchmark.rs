//! Tests of Google Benchmark's JSON, from old and new versions.

use insta::assert_snapshot;

use crate::{check, import};

const TARGET: &str = "--target=gpu:t4";

/// Row N is on line N + 1.
fn file(rows: &[String]) -> String {
    format!("{{\"benchmarks\": [\n{}\n]}}", rows.join(",\n"))
}

fn row(name: &str, time_ns: &str) -> String {
    row_with(name, time_ns, r#""iterations": 10"#)
}

fn row_with(name: &str, time_ns: &str, fields: &str) -> String {
    format!(
        r#"{{"name": "{name}", "real_time": {time_ns}, "cpu_time": 999, "time_unit": "ns", {fields}}}"#
    )
}

fn aggregate(run: &str, name: &str, time_ns: &str) -> String {
    let fields =
        format!(r#""run_name": "{run}", "run_type": "aggregate", "aggregate_name": "{name}""#);
    row_with(&format!("{run}_{name}"), time_ns, &fields)
}

#[test]
fn the_context_gives_time_host_commit_and_labels() {
    let file = r#"{
        "context": {"date": "2026-03-02T03:00:00+01:00", "host_name": "lab", "num_cpus": 8, "git_sha": "abc", "CUDA": "13"},
        "benchmarks": [{"name": "copy", "real_time": 5, "time_unit": "ns", "label": "hot", "bytes_per_second": 1e9}]
    }"#;
    let rest = "by google-benchmark: 5 ns at 2026-03-02T02:00:00Z @abc [cuda: 13] [host: lab] [label: hot] [statistic: mean]";
    check(file, "", &format!("copy on host:lab {rest}"));
    check(file, TARGET, &format!("copy on gpu:t4 {rest}"));
}

#[test]
fn an_old_file_has_no_zone_and_no_host() {
    let file = r#"{"context": {"date": "2018-06-01 15:55:20"},
                   "benchmarks": [{"name": "copy", "real_time": 5, "time_unit": "ns"}]}"#;
    let imported = import(file, "--target=gpu:t4 --time-zone=EST5 --commit=abc");
    assert_snapshot!(
        imported,
        @"copy on gpu:t4 by google-benchmark: 5 ns at 2018-06-01T20:55:20Z @abc [statistic: mean]"
    );

    let imported = import(file, "");
    assert_snapshot!(
        imported,
        @"error: line 2: benchmark 1 'copy': the file does not say where this ran; pass --target, such as gpu:a100-sxm4-80gb or host:NAME"
    );
}

#[test]
fn units_become_nanoseconds_without_rounding() {
    for (unit, time_ns) in [
        ("ns", "1.1"),
        ("us", "1100"),
        ("ms", "1100000"),
        ("s", "1100000000"),
    ] {
        check(
            file(&[row("a", "1.1").replace("\"ns\"", &format!("\"{unit}\""))]),
            TARGET,
            &format!("a on gpu:t4 by google-benchmark: {time_ns} ns [statistic: mean]"),
        );
    }
}

#[test]
fn a_name_holds_the_axes() {
    for (name, cell, settings) in [
        ("copy/8/-1", "copy arg0=8 arg1=-1", ""),
        ("copy/size:16/threads:2", "copy size=16 threads=2", ""),
        ("copy/threads:4/threads:2", "copy threads=4 arg1=2", ""),
        (
            "copy/8/iterations:10/repeats:1/threads:1",
            "copy arg0=8 threads=1",
            "[settings: iterations:10/repeats:1] ",
        ),
        ("copy/iterations:10/8", "copy iterations=10 arg1=8", ""),
        (
            "Fixture/copy/8/iterations:100",
            "Fixture/copy arg0=8 iterations=100",
            "",
        ),
        (
            "copy<8/2, std::byte>/std::vector/4",
            "copy<8/2, std::byte>/std::vector arg0=4",
            "",
        ),
        (
            "copy/8/min_time:0.100/manual_time",
            "copy arg0=8",
            "[settings: min_time:0.100/manual_time] ",
        ),
        ("reduce_mean", "reduce_mean", ""),
    ] {
        let expected =
            format!("{cell} on gpu:t4 by google-benchmark: 5 ns {settings}[statistic: mean]");
        check(file(&[row(name, "5")]), TARGET, &expected);
    }
}

#[test]
fn a_names_series_does_not_depend_on_another_timer_of_its_benchmark() {
    let both = file(&[row("a", "9"), row("a/manual_time", "5")]);
    assert_snapshot!(import(&both, TARGET), @"error: line 3: benchmark 2 'a/manual_time': 'a' differs from it only in its timer or settings; give each its own name, or pass --settings-axis");

    let flags = "--target=gpu:t4 --settings-axis=";
    let alone = import(file(&[row("a/manual_time", "5")]), flags);
    assert_snapshot!(alone, @r#"a settings="manual_time" on gpu:t4 by google-benchmark: 5 ns [settings: manual_time] [statistic: mean]"#);
    check(
        both,
        flags,
        &format!("a on gpu:t4 by google-benchmark: 9 ns [statistic: mean]\n{alone}"),
    );
}

#[test]
fn a_fixed_count_of_iterations_is_no_axis() {
    let rows = [
        row_with("a/iterations:50", "5", r#""iterations": 50"#),
        row_with("b/iterations:50/threads:4", "5", r#""iterations": 200"#),
        aggregate("c/iterations:50", "median", "5"),
    ];
    assert_snapshot!(import(file(&rows), TARGET), @"
    a on gpu:t4 by google-benchmark: 5 ns [settings: iterations:50] [statistic: mean]
    b threads=4 on gpu:t4 by google-benchmark: 5 ns [settings: iterations:50] [statistic: mean]
    c on gpu:t4 by google-benchmark: 5 ns [settings: iterations:50] [statistic: median]
    ");
}

#[test]
fn an_argument_called_iterations_stays_an_axis_even_where_it_equals_the_count() {
    let rows = [
        row("spin/iterations:10", "5"),
        row("spin/iterations:1000", "500"),
    ];
    assert_snapshot!(import(file(&rows), TARGET), @"
    spin iterations=10 on gpu:t4 by google-benchmark: 5 ns [statistic: mean]
    spin iterations=1000 on gpu:t4 by google-benchmark: 500 ns [statistic: mean]
    ");

    let medians = ["spin/iterations:10", "spin/iterations:1000"]
        .map(|name| aggregate(name, "median", "5").replace('{', r#"{"family_index": 0, "#));
    assert_snapshot!(import(file(&medians), TARGET), @"
    spin iterations=10 on gpu:t4 by google-benchmark: 5 ns [statistic: median]
    spin iterations=1000 on gpu:t4 by google-benchmark: 5 ns [statistic: median]
    ");
}

#[test]
fn repetitions_give_their_median_and_aggregates_give_no_record() {
    let repetitions = ["10", "100", "20", "30"].map(|time_ns| row("a", time_ns));
    let new = [
        aggregate("a", "mean", "40"),
        aggregate("a", "max", "100"),
        aggregate("a", "cv", "NaN"),
    ];
    let old = [
        row("a_mean", "40"),
        row("a_median", "25"),
        row("a_stddev", "41"),
    ];
    for aggregates in [new, old] {
        check(
            file(&[repetitions.as_slice(), &aggregates].concat()),
            TARGET,
            "a on gpu:t4 by google-benchmark: 25 ns [statistic: median]\n\
             note: 1 benchmark had repetitions; their median is kept",
        );
    }
}

#[test]
fn aggregates_alone_give_the_median_or_else_the_mean() {
    let imported = import(
        file(&[
            aggregate("a", "mean", "40"),
            aggregate("a", "median", "25"),
            row("b/8_mean", "7"),
            row("b/8_stddev", "1"),
            row("c/8_stddev", "1"),
        ]),
        TARGET,
    );
    assert_snapshot!(imported, @"
    a on gpu:t4 by google-benchmark: 25 ns [statistic: median]
    b arg0=8 on gpu:t4 by google-benchmark: 7 ns [statistic: mean]
    note: 1 benchmark left out: only aggregates, with no median or mean
    ");
}

#[test]
fn rows_without_a_measurement_are_left_out() {
    let unmeasured = [
        row_with("b", "3", r#""error_occurred": true, "error_message": "out of memory""#),
        row_with("c", "3", r#""skipped": true"#),
        row("d", "NaN"),
        row("e", "-Infinity"),
        row("f", "0"),
        r#"{"name": "a_BigO", "run_type": "aggregate", "aggregate_name": "BigO", "real_coefficient": 2}"#.into(),
        r#"{"name": "a_RMS", "rms": 0.1}"#.into(),
    ];
    let notes = [
        "2 rows left out: failed or skipped",
        "3 rows left out: the time is zero, infinite or NaN",
        "2 rows left out: BigO or RMS",
    ];
    check(
        file(&unmeasured),
        TARGET,
        &format!("error: the file holds no results ({})", notes.join("; ")),
    );
    let measured = [row_with(
        r#"NaN \"inf\""#,
        "5",
        r#""rate": Infinity, "ratio": -nan"#,
    )];
    check(
        file(&[measured.as_slice(), &unmeasured].concat()),
        TARGET,
        &format!(
            "NaN \"inf\" on gpu:t4 by google-benchmark: 5 ns [statistic: mean]\nnote: {}",
            notes.join("\nnote: ")
        ),
    );
}

#[test]
fn a_bad_row_is_named() {
    for (bad, problem) in [
        (
            row("b", "-1"),
            "benchmark 2 'b': the real_time -1.0 is negative",
        ),
        (
            row("b", "\"fast\""),
            "benchmark 2 'b': invalid type: string \"fast\", expected f64",
        ),
        (
            row("b", "1").replace("\"ns\"", "\"h\""),
            "benchmark 2 'b': the time_unit 'h' is not ns, us, ms or s",
        ),
        (
            r#"{"name": "b", "real_time": 1}"#.into(),
            "benchmark 2 'b': it has no time_unit",
        ),
        (
            r#"{"name": "b", "time_unit": "ns"}"#.into(),
            "benchmark 2 'b': it has no real_time",
        ),
        ("{}".into(), "benchmark 2: missing field `name`"),
        ("{,}".into(), "bad JSON: key must be a string"),
    ] {
        check(
            file(&[row("a", "5"), bad]),
            TARGET,
            &format!("error: line 3: {problem}"),
        );
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let imported = import("{\"benchmarks\": [\n{", "");
    assert_snapshot!(
        imported,
        @"error: line 2: bad JSON: EOF while parsing an object; the file is cut short"
    );
}

#[test]
fn a_counter_may_have_the_name_of_any_field() {
    let names = "name family_index run_name run_type aggregate_name real_time time_unit label states \
                 skipped skip_message error_occurred error_message";
    for name in names.split(' ') {
        for value in ["1.2e+01", "NaN"] {
            let fields = format!(r#""{name}": {value}, "label": "hot""#);
            let expected = "a on gpu:t4 by google-benchmark: 5 ns [label: hot] [statistic: mean]";
            check(file(&[row_with("a", "5", &fields)]), TARGET, expected);
        }
    }
}

#[test]
fn two_benchmarks_of_one_name_are_no_repetitions() {
    let first = row_with("scan", "2", r#""family_index": 0"#);
    let second = row_with("scan", "400", r#""family_index": 1"#);
    assert_snapshot!(
        import(file(&[first.clone(), second]), TARGET),
        @"error: line 3: benchmark 2 'scan': benchmark 1 has the same name but another family_index; give each its own name"
    );

    let repetition = row_with("scan", "4", r#""family_index": 0"#);
    let imported = import(file(&[first, repetition]), TARGET);
    assert!(imported.contains(": 3 ns"), "{imported}");
}

#[test]
fn two_benchmarks_of_one_name_are_refused_in_an_old_file_too() {
    let run_once = vec![row("scan", "2"), row("scan", "400")];
    let mut repeated = Vec::new();
    for time_ns in ["2", "400"] {
        for name in ["scan", "scan", "scan_mean", "scan_stddev"] {
            repeated.push(row(name, time_ns));
        }
    }
    for rows in [run_once, repeated] {
        check(
            file(&rows),
            TARGET,
            "error: line 2: benchmark 1 'scan': several benchmarks seem to have this name, \
             since its rows do not have exactly one mean; give each its own name",
        );
    }
}
