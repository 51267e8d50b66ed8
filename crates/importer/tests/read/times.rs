//! Tests of the spellings of dates, clocks and zones.

use insta::assert_snapshot;

use crate::{check, import};

/// The zone is given as a POSIX rule, so that the tests need no zone database.
const PARIS: &str = "--time-zone=CET-1CEST,M3.5.0,M10.5.0/3";

fn history(times: &[&str]) -> String {
    let mut file = String::from("time;benchmark;target;time_ns\n");
    for time in times {
        file += &format!("{time};a;gpu:t4;5\n");
    }
    file
}

fn record_at(time: &str) -> String {
    format!("a on gpu:t4 by cold: 5 ns at {time}\n")
}

#[test]
fn a_stated_zone_wins() {
    for time in [
        "2026-03-14T13:30:00Z",
        "2026-03-14t13:30z",
        "2026-03-14 19:00:00+05:30",
        "2026-03-14 08:30:00 -0500",
        "2026-03-14 13:30:00 UTC",
        "2026-03-14 15:30 GMT+2",
        "Sat, 14 Mar 2026 13:30:00 GMT",
        "Sat Mar 14 14:30:00 CET 2026",
        "Sat Mar 14 02:30:00 PM CET 2026",
        "Sat 14 Mar 2026 02:30:00 PM CET",
        "Sat Mar 14 16:30:00 +03 2026",
        "2026-03-14 14:30:00 +0100 CET",
        "2026-03-14 19:00 UTC+5:30",
        "Sat Mar 14 15:30:00 2026 +0200",
        "Sat Mar 14 2026 15:30:00 GMT+0200 (Eastern European Time)",
    ] {
        check(history(&[time]), PARIS, &record_at("2026-03-14T13:30:00Z"));
    }
}

#[test]
fn other_times_are_in_the_users_zone() {
    for time in [
        "2026-03-14 14:30",
        "2026-03-14T14:30:00.000",
        "2026/3/14 14:30",
        "14.03.2026 14:30:00",
        "14/03/2026, 14:30",
        "3/14/2026 2:30 PM",
        "March 14th, 2026 at 2:30\u{202f}p.m.",
        "14-MAR-2026 14:30",
        "Saturday, 14 March 2026 14:30:00,000",
        "2026年3月14日 14:30",
        "202603141430",
    ] {
        check(history(&[time]), PARIS, &record_at("2026-03-14T13:30:00Z"));
    }
    check(
        history(&["3/14/2026 12:05 AM"]),
        PARIS,
        &record_at("2026-03-13T23:05:00Z"),
    );
    check(
        history(&["3/14/2026 12:05 PM"]),
        PARIS,
        &record_at("2026-03-14T11:05:00Z"),
    );
}

#[test]
fn every_english_month_name_is_read() {
    let months =
        "January February March April May June July August September October November December";
    for (index, month) in months.split(' ').enumerate() {
        let expected = record_at(&format!("2026-{:02}-14T13:30:00Z", index + 1));
        for name in [month, &month[..3]] {
            // This is how `date` writes the time in Britain.
            check(
                history(&[&format!("Sat 14 {name} 13:30:00 GMT 2026")]),
                "",
                &expected,
            );
        }
    }
    check(
        history(&["14 Sept 2026 13:30Z"]),
        "",
        &record_at("2026-09-14T13:30:00Z"),
    );
}

#[test]
fn assumptions_are_noted() {
    for (time, flags, expected, note) in [
        (
            "2026-03-14",
            "",
            "2026-03-14T00:00:00Z",
            "time without a zone read as UTC; --time-zone names another",
        ),
        (
            "1773495000",
            PARIS,
            "2026-03-14T13:30:00Z",
            "time read as Unix time",
        ),
        (
            "1773495000250",
            PARIS,
            "2026-03-14T13:30:00.25Z",
            "time read as Unix time",
        ),
        (
            "46095,604167",
            PARIS,
            "2026-03-14T13:30:00Z",
            "time read as a spreadsheet's day number (1900 date system)",
        ),
        (
            "14-Mar-26 14:30",
            PARIS,
            "2026-03-14T13:30:00Z",
            "date read as ending in a two-digit year",
        ),
        (
            "2026-10-25 02:30",
            PARIS,
            "2026-10-25T00:30:00Z",
            "time in the hour of a clock change read with the offset from before it",
        ),
    ] {
        check(
            history(&[time]),
            flags,
            &format!("{}note: 1 {note}", record_at(expected)),
        );
    }
}

#[test]
fn the_order_of_day_and_month_comes_from_any_row_or_the_flag() {
    let march = record_at("2026-03-02T01:00:00Z");
    let february = record_at("2026-02-03T01:00:00Z");
    let later = record_at("2026-03-14T01:00:00Z");
    let unclear = "02/03/2026 01:00Z";

    check(
        history(&[unclear, "14/03/2026 01:00Z"]),
        "",
        &format!("{march}{later}"),
    );
    check(
        history(&[unclear, "03/14/2026 01:00Z"]),
        "",
        &format!("{february}{later}"),
    );
    check(history(&[unclear]), "--date-order=dmy", &march);
    check(history(&[unclear]), "--date-order=MDY", &february);
    check(
        history(&["03/03/2026 01:00Z"]),
        "",
        &record_at("2026-03-03T01:00:00Z"),
    );

    let imported = import(history(&["14/03/2026", "03/15/2026"]), "");
    assert_snapshot!(
        imported,
        @"error: line 3: '03/15/2026' and '14/03/2026' on line 2 differ in their order of day and month; make them agree"
    );
}

#[test]
fn an_unclear_time_is_refused() {
    let unreadable = "is not a date; write it like 2026-03-02T02:00:00Z";
    for (time, flags, problem) in [
        (
            "02/03/2026",
            "",
            "could have the day or the month first; pass --date-order dmy or mdy",
        ),
        (
            "14/03/2026",
            "--date-order=mdy",
            "is not in the calendar when the month comes first (--date-order)",
        ),
        ("2026-02-30", "", "is not in the calendar"),
        ("13/13/2026", "", "is not in the calendar"),
        ("1899-12-30", "", "is not between 1990 and 2100"),
        (
            "1.77E+09",
            "",
            "has lost digits to scientific notation; format the column as a date or a whole number",
        ),
        (
            "2026-03-14 14:30 CST",
            PARIS,
            "abbreviates its zone; pass the --time-zone that it stands for, such as Europe/Paris",
        ),
        ("2026-03-14 25:00", "", unreadable),
        ("3/14/2026 14:30 AM", "", unreadable),
        ("2026-03-14 14:30 (Pacific Time)", "", unreadable),
        ("14 Janvier 2026", "", unreadable),
        ("1/2/3", "", unreadable),
        ("14.03.2026 14:3", "", unreadable),
        ("14:30", "", unreadable),
        ("7", "", unreadable),
        ("Total", "", unreadable),
    ] {
        check(
            history(&[time]),
            flags,
            &format!("error: line 2: the time '{time}' {problem}"),
        );
    }
}
