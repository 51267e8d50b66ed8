//! Tests of nvbench's CSV, whose later benchmarks have their axes among the summaries.

use insta::assert_snapshot;

use crate::output::rows;
use crate::{check, import};

pub const TWO_BENCHMARKS: &str = "\
Benchmark,Device,Device Name,T,Elements (pow2),Elements,Skipped,Count,Samples,CPU Time (sec),Noise,GPU Time (sec),Noise,Samples,Batch GPU (sec),Block,Size (bytes)
copy,0,Tesla T4,F32,2^4,16,No,16,900,2.1e-05,0.3,1.25e-05,0.02,5000,1e-05,,
copy,0,Tesla T4,F64,2^4,16,Yes,,,,,,,,,,
scan,0,Tesla T4,,,,No,,900,3e-05,0.3,2e-05,0.02,5000,1e-05,128,64
scan,0,Tesla T4,,,,No,,900,4e-05,0.3,3e-05,0.02,5000,1e-05,256,64
";

/// The benchmark `scan` follows one without axes, so its own columns come last.
fn after_another(columns: &str, rows: &[&str]) -> String {
    let gaps = ",".repeat(columns.split(',').count());
    let mut file = format!(
        "Benchmark,Device,Device Name,Skipped,GPU Time (sec),{columns}\ncopy,0,T4,No,1e-9{gaps}\n"
    );
    for row in rows {
        file += &format!("scan,0,T4,{row}\n");
    }
    file
}

fn series_of_scan(file: &str, flags: &str) -> String {
    let imported = import(file, flags);
    let series = imported
        .lines()
        .filter(|line| line.starts_with("scan") || line.starts_with("error"));
    let names: Vec<&str> = series
        .filter_map(|line| line.split(" on gpu:").next())
        .collect();
    names.join("; ")
}

#[test]
fn each_row_gives_the_record_that_the_json_would() {
    let imported = import(TWO_BENCHMARKS, "");
    assert_snapshot!(imported, @r#"
    copy T="F32" Elements=16 on gpu:tesla-t4 by nvbench: 12500 ns [device: 0] [statistic: mean]
    scan Block=128 on gpu:tesla-t4 by nvbench: 20000 ns [device: 0] [statistic: mean]
    scan Block=256 on gpu:tesla-t4 by nvbench: 30000 ns [device: 0] [statistic: mean]
    note: 1 state left out: skipped by nvbench
    "#);

    let json = r#"{"devices": [{"id": 0, "name": "Tesla T4"}], "benchmarks": [{"name": "copy", "states": [{"device": 0,
        "axis_values": [{"name": "T", "value": "F32"}, {"name": "Elements", "value": "16"}],
        "summaries": [{"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": "1.25e-05"}]}]}]}]}"#;
    check(json, "", imported.lines().next().unwrap());
}

#[test]
fn a_later_benchmarks_axes_are_found_where_the_file_shows_them() {
    for (columns, states, series) in [
        ("Op", vec!["No,2e-9,max"], r#"scan Op="max""#),
        ("N (pow2),N", vec!["No,2e-9,2^3,8"], "scan N=8"),
        ("N,Count", vec!["No,2e-9,8,64", "Yes,,16,"], "scan N=8"),
        (
            "M,N",
            vec!["No,2e-9,1,8", "No,2e-9,1,16"],
            "scan M=1 N=8; scan M=1 N=16",
        ),
    ] {
        assert_eq!(series_of_scan(&after_another(columns, &states), ""), series);
    }
}

#[test]
fn a_column_that_may_be_a_summary_is_not_guessed() {
    let file = after_another("N,Count", &["No,2e-9,8,64", "No,2e-9,16,256"]);
    assert_snapshot!(import(&file, ""), @"error: line 1: the column 'Count' may be an axis or a summary; name the file's axes with --axes, or use nvbench's --json");
    assert_snapshot!(rows(&file), @"error: line 1: the column 'Count' may be an axis or a summary; have nvbench write --json");
    assert_eq!(series_of_scan(&file, "--axes=N"), "scan N=8; scan N=16");
    assert_eq!(
        series_of_scan(&file, "--axes=N,Count"),
        "scan N=8 Count=64; scan N=16 Count=256"
    );
}

#[test]
fn a_summary_that_a_further_benchmark_shares_does_not_become_an_axis() {
    let file = after_another("Count,Op", &["No,2e-9,64,"])
        + "sort,0,T4,No,3e-9,1,min\nsort,0,T4,No,3e-9,2,max\n";
    assert!(import(&file, "").contains("'Count' may be an axis or a summary"));
    assert_eq!(series_of_scan(&file, "--axes=Op"), "scan");
}

#[test]
fn states_are_not_merged_when_the_first_benchmarks_rows_were_deleted() {
    let lines: Vec<&str> = TWO_BENCHMARKS
        .lines()
        .filter(|line| !line.starts_with("copy"))
        .collect();
    let file = lines.join("\n");
    assert!(import(&file, "").contains("'Block' may be an axis or a summary"));
    assert_eq!(
        series_of_scan(&file, "--axes=Block"),
        "scan Block=128; scan Block=256"
    );
}

#[test]
fn the_place_of_a_column_decides_and_not_its_name() {
    let axis_called_samples =
        "Benchmark,Device Name,Samples,Skipped,Samples,Batch GPU (sec)\nscan,T4,8,No,100,1e-9";
    assert_eq!(series_of_scan(axis_called_samples, ""), "scan Samples=8");

    assert_snapshot!(
        import("Benchmark,Device Name,GPU Time (sec),Skipped,N\nscan,T4,1e-9,No,8", ""),
        @"error: line 1: the columns were reordered, and only nvbench's own order shows which are axes"
    );
}

#[test]
fn batch_and_cpu_times_count_only_for_states_that_were_not_run_cold() {
    let file = "\
Benchmark,Device,Device Name,Skipped,Samples,CPU Time (sec),GPU Time (sec),Samples,Batch GPU (sec),Samples,CPU Time (sec)
throttled,0,T4,No,0,,,100,1e-9,,
batch,0,T4,No,,,,100,2e-9,,
host,,,No,,,,,,100,3e-9
";
    assert_snapshot!(import(file, "--target=host:lab"), @"
    batch on gpu:t4 by nvbench-batch: 2 ns [device: 0] [statistic: mean]
    host on host:lab by nvbench-cpu: 3 ns [statistic: mean]
    note: 1 state left out: throttled, or without a time
    note: 1 result kept the file's own target, not --target
    ");
}

#[test]
fn a_comma_in_a_value_and_a_row_that_is_cut_short_are_refused() {
    assert_snapshot!(import(TWO_BENCHMARKS.replace("F32", "pair<A,B>"), ""), @"error: line 2: the header has 17 columns, but this row has 18; nvbench does not quote a name or a value with a comma, so use its --json");
    let cut_short = import(&TWO_BENCHMARKS[..TWO_BENCHMARKS.len() - 25], "");
    assert!(
        cut_short.starts_with("error: line 5: the header has 17 columns"),
        "{cut_short}"
    );
}

#[test]
fn a_spreadsheets_separators_change_nothing() {
    let saved = TWO_BENCHMARKS.replace(',', ";").replace('.', ",");
    check(saved, "", &import(TWO_BENCHMARKS, ""));
}
