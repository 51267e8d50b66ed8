//! Tests of a history CSV as people type it and spreadsheets save it.

use insta::assert_snapshot;

use crate::{check, import};

const CLEAN: &str = "time,benchmark,target,time_ns,axis.n\n\
                     2026-03-02T02:00:00Z,größe,gpu:t4,1234.5,1024\n\
                     2026-03-03T02:00:00Z,größe,gpu:t4,98000,0.5\n";
const RECORDS: &str = "größe n=1024 on gpu:t4 by cold: 1234.5 ns at 2026-03-02T02:00:00Z\n\
                       größe n=0.5 on gpu:t4 by cold: 98000 ns at 2026-03-03T02:00:00Z";

fn with_each_line(change: impl Fn(&str) -> String) -> String {
    CLEAN.lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn layout_does_not_matter() {
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    for file in [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,,\n  \n"),
        CLEAN.replace('\n', "\n# checked\n"),
        CLEAN.replace('\n', &format!("\n{header}\n")),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " ,\u{a0}"),
        CLEAN.replace("1024", "=\"1024\""),
        format!("sep=^\n{}", CLEAN.replace(',', "^")),
        format!("TIME,Benchmark, Target ,Time (ns),Axis.n\n{rows}"),
        format!("{header}\n{}", rows.replace('\n', ",\n")),
        format!(",{header}\n{}", rows.replace("2026", "7,2026")),
        with_each_line(|line| format!("{line},,")),
        with_each_line(|line| format!("\"{}\"", line.replace(',', "\",\""))),
        with_each_line(|line| format!("\"{}\"", line.replace(',', "\", \""))),
        with_each_line(|line| line.rsplit(',').collect::<Vec<_>>().join(",")),
    ] {
        check(file, "", RECORDS);
    }
}

#[test]
fn what_was_passed_over_or_restyled_is_noted() {
    let titled = format!("Nightly \"times, March\n\nTeam: kernels,,,\n{CLEAN}");
    check(
        titled,
        "",
        &format!("{RECORDS}\nnote: 2 lines above the header left out"),
    );
    let capitals = CLEAN.replace("axis.n", "AXIS.N");
    check(
        capitals,
        "",
        &format!("{RECORDS}\nnote: 1 axis name put in lower case, since 'axis.' was not"),
    );
    let scientific = CLEAN.replace("98000", "9.80E+04");
    let note = "note: 1 number in short scientific notation, which a spreadsheet may have rounded";
    check(scientific, "", &format!("{RECORDS}\n{note}"));
}

#[test]
fn a_byte_order_mark_tells_the_encoding() {
    let marked = format!("\u{feff}{CLEAN}");
    check(&marked, "", RECORDS);

    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let utf_16: Vec<u8> = marked.encode_utf16().flat_map(to_bytes).collect();
        check(utf_16, "", RECORDS);
    }

    let latin_1: Vec<_> = CLEAN.chars().map(|character| character as u8).collect();

    let imported = import(latin_1, "");
    assert_snapshot!(
        imported,
        @r#"error: line 2: this is not UTF-8 text; save the file as UTF-8 ("CSV UTF-8")"#
    );
}

/// Gives `CLEAN` with semicolons, and with other spellings of its numbers in the file's order.
fn with_numbers(numbers: [&str; 4]) -> String {
    let clean_numbers = ["1234.5", "1024", "98000", "0.5"];
    let mut file = CLEAN.replace(',', ";");
    for (old, new) in clean_numbers.into_iter().zip(numbers) {
        file = file.replace(old, new);
    }
    file
}

#[test]
fn one_clear_number_settles_the_others() {
    for numbers in [
        ["1234,5", "1024", "98000", "0,5"],
        ["1.234,50", "1.024", "98.000", "0,500"],
        ["1,234.50", "1,024", "98,000", "0.500"],
        ["1\u{202f}234,5", "1\u{202f}024", "98\u{202f}000", "0,5"],
        ["1'234.5", "1'024", "98'000", ".5"],
        ["1.234,5 ns", "1024", "98.000 ns", "0,5"],
    ] {
        check(with_numbers(numbers), "", RECORDS);
    }
}

#[test]
fn an_ambiguous_number_asks_for_the_decimal_mark() {
    let file = "time;benchmark;target;time_ns\n2026-03-02T02:00Z;a;gpu:t4;1.234";
    let imported = import(file, "");
    assert_snapshot!(
        imported,
        @"error: line 2: the time_ns '1.234' depends on the decimal mark; pass --decimal . or --decimal ,"
    );

    let imported = import(file, "--decimal=.");
    assert_snapshot!(imported, @"a on gpu:t4 by cold: 1.234 ns at 2026-03-02T02:00:00Z");

    let imported = import(file, "--decimal=,");
    assert_snapshot!(imported, @"a on gpu:t4 by cold: 1234 ns at 2026-03-02T02:00:00Z");

    let imported = import(file.replace(';', ","), "");
    assert_snapshot!(imported, @"a on gpu:t4 by cold: 1.234 ns at 2026-03-02T02:00:00Z");
}

#[test]
fn an_ambiguous_axis_value_is_refused() {
    let imported = import(with_numbers(["1234", "1024", "98000", "0,5"]), "");
    assert_snapshot!(
        imported,
        @"error: line 3: the value '0,5' of axis 'n' depends on the decimal mark; pass --decimal . or --decimal ,"
    );
    let file = with_numbers(["1234.5", "1,024", "98000", "0.5"]);

    let imported = import(&file, "");
    assert_snapshot!(
        imported,
        @"error: line 2: the value '1,024' of axis 'n' may hold a thousands separator; pass --decimal . if it does, or else write it another way"
    );
    check(&file, "--decimal=.", RECORDS);
}

#[test]
fn decimal_marks_must_agree() {
    let imported = import(with_numbers(["1234.5", "1024", "98000,5", "0.5"]), "");
    assert_snapshot!(
        imported,
        @"error: line 3: '98000,5' and '1234.5' on line 2 differ in their decimal mark; make them agree"
    );

    let imported = import(CLEAN, "--decimal=,");
    assert_snapshot!(
        imported,
        @"error: line 2: the time_ns '1234.5' is not a number with ',' as the decimal mark (--decimal)"
    );
}
