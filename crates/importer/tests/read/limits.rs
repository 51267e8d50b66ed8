//! Input past a limit of docs/import.md is refused, and the message names the limit.

use insta::assert_snapshot;
use warpfleet_importer::MAX_FILE_BYTES;

use crate::{check, import};

const FLAGS: &str = "--time=2026-03-02T02:00Z --target=gpu:t4";

#[test]
fn the_size_of_a_file_is_limited() {
    let imported = import(vec![0; MAX_FILE_BYTES + 1], "");
    assert_snapshot!(imported, @"error: the file is larger than 256 MiB; split it");
}

#[test]
fn the_length_of_a_row_is_limited() {
    for row in [",".repeat(2 << 20), format!("\"{}", "é\n".repeat(1 << 20))] {
        check(
            format!("benchmark,time_ns\na,5\n{row}\nb,5"),
            FLAGS,
            "error: line 3: the row is longer than 1048576 bytes, or a quote is not closed",
        );
    }
}

#[test]
fn the_length_of_a_name_is_limited() {
    let longest = "a".repeat(1024);
    let record = format!("{longest} on gpu:t4 by cold: 5 ns at 2026-03-02T02:00:00Z");
    check(format!("benchmark,time_ns\n{longest},5"), FLAGS, &record);

    let start = "a".repeat(80);
    let error =
        format!("error: line 2: the benchmark's name '{start}...' is longer than 1024 bytes");
    check(format!("benchmark,time_ns\n{longest}a,5"), FLAGS, &error);
}

#[test]
fn axes_labels_and_columns_are_limited() {
    for (prefix, count, problem) in [
        ("axis.n", 65, "line 2: there are more than 64 axes"),
        ("label", 129, "line 2: there are more than 128 labels"),
        ("label", 1023, "line 1: there are more than 1024 columns"),
    ] {
        let names: String = (0..count)
            .map(|index| format!(",{prefix}{index}"))
            .collect();
        check(
            format!("benchmark,time_ns{names}\na,5{}", ",1".repeat(count)),
            FLAGS,
            &format!("error: {problem}"),
        );
    }
}

#[test]
fn json_nesting_and_lists_are_limited() {
    let imported = import(format!("{{\"a\":\n{}", "[".repeat(100_000)), "");
    assert_snapshot!(imported, @"error: line 2: the JSON is nested more than 64 deep");

    let imported = import(
        format!(
            "{{\"context\": {{}}, \"benchmarks\": [{}0]}}",
            "0,".repeat(1_000_000)
        ),
        "",
    );
    assert_snapshot!(imported, @"error: line 1: bad JSON: there are more than 1000000 entries");
}
