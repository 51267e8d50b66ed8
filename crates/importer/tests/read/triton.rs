//! Tests of the CSV of Triton's `perf_report`, whose numbers may be anything.

use insta::assert_snapshot;

use crate::output::rows;
use crate::{check, import};

const FLAGS: &str = "--target=gpu:t4 --file-stem=softmax";

pub const SOFTMAX: &str = "\
N,dtype,Triton (FP16) (Time (ms)),Torch (Time (ms))
4096.000000,half,0.004787,
8192.000000,half,0.037806,0.050000
";
const OLD: &str = "M,N,Triton (FP16),Torch\n64.0,128.0,0.125,0.3\n";

#[test]
fn each_cell_gives_a_record_in_the_unit_of_the_ylabel() {
    assert_snapshot!(import(SOFTMAX, FLAGS), @r#"
    softmax/Triton (FP16) N=4096 dtype="half" on gpu:t4 by triton: 4787 ns
    softmax/Triton (FP16) N=8192 dtype="half" on gpu:t4 by triton: 37806 ns
    softmax/Torch N=8192 dtype="half" on gpu:t4 by triton: 50000 ns
    note: 2 columns got the file's name as a prefix; --prefix gives another
    note: 1 cell left out: empty, zero, infinite or NaN
    "#);
    assert_snapshot!(rows(SOFTMAX), @r#"
    Triton (FP16) {"N":4096,"dtype":"half"} triton 4787
    Triton (FP16) {"N":8192,"dtype":"half"} triton 37806
    Torch {"N":8192,"dtype":"half"} triton 50000
    Torch {"N":4096,"dtype":"half"} triton program_failed: the program has no time for it
    "#);
}

#[test]
fn a_prefix_takes_the_place_of_the_files_name() {
    let imported = import(
        "N,Torch (us)\n8,1.25",
        &format!("{FLAGS} --prefix=add --unit=ms"),
    );
    assert_snapshot!(imported, @"
    add/Torch N=8 on gpu:t4 by triton: 1250 ns
    note: 1 column kept the file's own unit, not --unit
    ");
}

#[test]
fn rates_are_refused_whatever_the_options_say() {
    for ylabel in ["GB/s", "TFLOPS", "speedup"] {
        let expected = format!(
            "error: line 1: the column 'Torch ({ylabel})' holds no times; \
             have the benchmark return the milliseconds of do_bench, with ylabel=\"ms\""
        );
        for flags in ["", "--unit=ms", "--unit=ms --axes=N"] {
            check(format!("N,Torch ({ylabel})\n8,900.5"), flags, &expected);
        }
    }
}

#[test]
fn a_missing_unit_is_not_guessed() {
    let file = "N,Torch ()\n8,1.25";
    assert_snapshot!(import(file, FLAGS), @"error: line 1: the column 'Torch ()' has no unit, and may hold a rate such as GB/s; if it holds times, pass their --unit, such as ms");
    assert_snapshot!(rows(file), @r#"error: line 1: the column 'Torch ()' has no unit of time; give one as ylabel, such as "ms""#);
    assert_snapshot!(import(file, "--target=gpu:t4 --unit=us"), @"Torch N=8 on gpu:t4 by triton: 1250 ns");
}

#[test]
fn an_old_file_needs_its_axes_and_its_unit() {
    for flags in ["", "--unit=ms"] {
        let refusal = import(OLD, flags);
        assert!(
            refusal.ends_with("pass its x_names as --axes and the unit of its times as --unit"),
            "{refusal}"
        );
    }
    assert!(rows(OLD).contains("end each of `line_names` in its unit"));
    assert!(import(OLD, "--axes=M,N").contains("pass their --unit"));
    assert!(
        import(OLD, "--axes=M,K --unit=ms")
            .ends_with("No line has all the columns of --axes, and one more")
    );

    assert_snapshot!(import(OLD, "--target=gpu:t4 --axes=M,N --unit=ms"), @"
    Triton (FP16) M=64 N=128 on gpu:t4 by triton: 125000 ns
    Torch M=64 N=128 on gpu:t4 by triton: 300000 ns
    note: 1 time had fewer than three digits; raise Triton's save_precision
    ");
}

#[test]
fn a_spreadsheets_separators_change_nothing() {
    check(
        SOFTMAX.replace(',', ";").replace('.', ","),
        FLAGS,
        &import(SOFTMAX, FLAGS),
    );
    assert_snapshot!(import("N;Torch (ms)\n8;1.234", FLAGS), @"error: line 2: the time '1.234' depends on the decimal mark; pass --decimal . or --decimal ,");
}

#[test]
fn a_bad_table_is_refused() {
    assert_snapshot!(
        import("M,Torch\n8,1\n8,90", "--target=gpu:t4 --axes=M --unit=ms"),
        @"error: line 3: an earlier row has the same axes; add the column that tells them apart to --axes"
    );
    assert_snapshot!(import("N,A (ms),A (ms)\n8,1,2", FLAGS), @"error: line 1: two columns are called 'A'");
    assert_snapshot!(import("N,A (ms),B (ms)\n8,1", FLAGS), @"error: line 2: the header has 3 columns, but this row has 2");
}
