//! Whatever the bytes, `read` keeps the promises of its records or gives a message that is safe to print.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestCaseResult;
use warpfleet_importer::parse_time;

use crate::{
    bencher, github_action, google_csv, nsight_compute, nvbench_csv, options, pytest, read, triton,
};

const FILES: [&str; 13] = [
    bencher::PERF,
    bencher::REPORT,
    github_action::SCRIPT,
    google_csv::WITH_CONTEXT,
    nsight_compute::DETAILS,
    nsight_compute::RAW,
    nvbench_csv::TWO_BENCHMARKS,
    pytest::SAVED_RUN,
    triton::SOFTMAX,
    "time,benchmark,target,time_ns,axis.n\n2026-03-02T02:00:00Z,é,gpu:t4,1000.5,4\n1773495000,b,gpu:t4,7,\"1,5\"\n",
    "sep=;\r\nTitle\r\ntime;benchmark;time_ns;axis.n\r\n14.03.2026 2:30 PM +01:00;a;1.234,5;1.024\r\n46095,5;a;7;\r\n",
    r#"{"context": {"date": "2018-06-01 15:55:20"}, "benchmarks": [{"name": "a<1>/n:8/manual_time", "real_time": 5,
        "time_unit": "us", "rate": NaN}, {"name": "a/8_mean", "real_time": 5e3, "time_unit": "s"}]}"#,
    r#"{"devices": [{"id": 0, "name": "T4"}], "benchmarks": [{"name": "a", "states": [{"device": 0,
        "axis_values": [{"name": "n", "value": "4"}],
        "summaries": [{"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": "1e-6"}]}]}]}]}"#,
];
const FLAGS: [&str; 2] = [
    "--target=gpu:t4",
    "--target=gpu:t4 --decimal=, --date-order=mdy --time-zone=EST5",
];
/// A pattern for the text that is spliced into a file to damage it.
const PIECE: &str =
    r#"[-+.,:;/_'"\\{}\[\]<>eé年0-9 \r\n\x00\x1b\u{feff}]{0,4}|null|NaN|e308|9{20}"#;

fn check_promises(file: &[u8], flags: &str) -> TestCaseResult {
    match read(file, &options(flags)) {
        Ok(imported) => {
            prop_assert!(!imported.records.is_empty());
            for record in imported.records {
                prop_assert!(record.time_ns.is_finite() && record.time_ns > 0.0);
                prop_assert!(
                    !record.benchmark.is_empty() && !record.benchmark.contains(char::is_control)
                );
            }
        }
        Err(error) => {
            prop_assert!(!error.message.contains(char::is_control), "{:?}", error);
            if let Some(line) = error.line {
                prop_assert!((1..=file.len() + 1).contains(&line), "{:?}", error);
            }
        }
    }
    Ok(())
}

/// A JSON file that ends early is refused. A CSV may give the rows before the cut, and never a panic.
#[test]
fn files_that_are_cut_short_keep_the_promises() {
    for file in FILES {
        let file = file.trim_end().as_bytes();
        for length in 0..file.len() {
            check_promises(&file[..length], FLAGS[0]).unwrap();
            if file.ends_with(b"}") {
                assert!(read(&file[..length], &options(FLAGS[0])).is_err());
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_keep_the_promises(file: Vec<u8>) {
        check_promises(&file, "")?;
    }

    #[test]
    fn damaged_files_keep_the_promises(
        file in select(&FILES),
        flags in select(&FLAGS),
        edits in prop::collection::vec((any::<Index>(), 0..4usize, PIECE), 1..4),
    ) {
        let mut file = file.as_bytes().to_vec();
        for (at, removed, piece) in edits {
            let start = at.index(file.len() - removed);
            file.splice(start..start + removed, piece.bytes());
        }
        check_promises(&file, flags)?;
    }

    #[test]
    fn a_time_reads_back_as_itself(text in "([0-9]{1,14}|[-+.,:/ TZé]|mar|pm|2026|03|14:30){1,9}") {
        if let Ok(time) = parse_time(&text, &options(FLAGS[1])) {
            prop_assert_eq!(parse_time(&time.to_string(), &options("")), Ok(time));
        }
    }
}
