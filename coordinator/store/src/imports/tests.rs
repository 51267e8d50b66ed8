//! Runs an import's steps, with readers and other writers between them.

use std::ops::Range;

use jiff::Timestamp;
use warpfleet_model::{BeforeAfter, Change, UtcTime};

use super::*;
use crate::changes::{self, SeriesState};
use crate::history_pages::{self, HistoryCursor, HistoryPage, SeriesQuery};
use crate::{browse, in_memory, now, points};

const FIRST: SeriesId = SeriesId(1);
const SECOND: SeriesId = SeriesId(2);
const PAGE_BYTES: usize = 1 << 20;

fn start_of(day: i64) -> UtcTime {
    Timestamp::from_second(86_400 * day).unwrap().into()
}

fn point(benchmark: &str, day: i64, time_ns: f64) -> ImportedPoint {
    ImportedPoint {
        project: String::new(),
        benchmark: benchmark.into(),
        axes_json: "{}".into(),
        target: "gpu:a100".into(),
        method: "cold".into(),
        date: Date::At(start_of(day)),
        time_ns,
        source: String::new(),
        is_disturbed: false,
        commit: None,
        labels: Default::default(),
    }
}

fn days(benchmark: &str, days: Range<i64>) -> impl Iterator<Item = ImportedPoint> {
    days.map(move |day| point(benchmark, day, 100.0))
}

/// Writes an import, but does not finish it.
fn write(connection: &Connection, points: impl IntoIterator<Item = ImportedPoint>) -> Plan {
    let mut import = StagedImport::default();
    for point in points {
        import.push(point).unwrap();
    }
    let mut plan = Plan::new(connection, import, now()).unwrap();
    while plan.write_piece(connection).unwrap() {}
    plan
}

/// Returns how many points were new.
fn import(connection: &Connection, points: impl IntoIterator<Item = ImportedPoint>) -> usize {
    let plan = write(connection, points);
    plan.finish(connection).unwrap();
    plan.point_count()
}

fn count(connection: &Connection, table: &str) -> u32 {
    let query = format!("SELECT count(*) FROM {table}");
    connection.query_row(&query, [], |row| row.get(0)).unwrap()
}

fn history(connection: &Connection, cursor: Option<HistoryCursor>) -> HistoryPage {
    let query = SeriesQuery::default();
    history_pages::history(connection, &query, cursor, PAGE_BYTES, |_| true).unwrap()
}

#[track_caller]
fn assert_every_reader_sees_points(connection: &Connection, expected: usize) {
    let latest = points::latest(connection, FIRST, u32::MAX).unwrap();
    assert_eq!(latest.len(), expected);
    let readings = points::readings(connection, FIRST).unwrap();
    assert_eq!(readings.points.len(), expected);
    let entries = browse::series::entries(connection, FIRST, None, u32::MAX).unwrap();
    assert_eq!(entries.len(), expected);
    let outline = browse::series::outline(connection, FIRST, None, u32::MAX).unwrap();
    assert_eq!(outline.len(), expected);
    let page = history_pages::points(connection, FIRST, 0).unwrap();
    assert_eq!(page.len(), expected);
    assert_eq!(history(connection, None).parts[0].points.len(), expected);
}

#[track_caller]
fn assert_every_reader_sees_series(connection: &Connection, expected: usize) {
    let query = SeriesQuery::default();
    let page = history_pages::series(connection, &query, PAGE_BYTES, |_| true).unwrap();
    assert_eq!(page.series.len(), expected);

    let benchmarks = browse::series::benchmarks(connection).unwrap();
    assert_eq!(benchmarks.len(), expected);

    let mut by_name = Vec::new();
    for name in ["old", "new"] {
        by_name.extend(browse::series::of_benchmark(connection, None, name).unwrap());
    }
    assert_eq!(by_name.len(), expected);

    let mut by_id = Vec::new();
    for id in [FIRST, SECOND] {
        by_id.extend(browse::series::find(connection, id).unwrap());
    }
    assert_eq!(by_id.len(), expected);
}

#[test]
fn no_reader_sees_an_import_until_it_is_finished() {
    let connection = &in_memory();
    import(connection, days("old", 0..5));
    let plan = write(connection, days("old", 5..8).chain(days("new", 0..2)));
    assert_eq!(count(connection, "points"), 10);
    assert_eq!(count(connection, "all_points"), 5);
    assert_every_reader_sees_points(connection, 5);
    assert_every_reader_sees_series(connection, 1);

    plan.finish(connection).unwrap();
    assert_eq!(count(connection, "all_points"), 10);
    assert_every_reader_sees_points(connection, 8);
    assert_every_reader_sees_series(connection, 2);
}

#[test]
fn a_discarded_import_leaves_nothing_and_the_one_before_it_is_still_analysed() {
    let connection = &in_memory();
    import(connection, days("old", 0..5));
    let several_pieces = days("old", 3..2 * PIECE_POINTS as i64 + 5);
    let undated = ImportedPoint {
        date: Date::OfFile(vec![1]),
        ..point("new", 0, 1.0)
    };
    write(connection, several_pieces.chain([undated]));

    while discard_piece(connection).unwrap() {}
    assert_eq!(count(connection, "points"), 5);
    assert_eq!(count(connection, "series"), 1);
    assert_eq!(count(connection, "undated_files"), 0);
    assert!(is_first_due(connection));

    assert_eq!(import(connection, days("old", 3..9)), 4);
    assert_eq!(count(connection, "all_points"), 9);
}

fn equal_points(count: usize) -> impl Iterator<Item = ImportedPoint> {
    (0..count).map(|_| point("old", 1, 100.0))
}

fn at_commit(commit: &str) -> ImportedPoint {
    ImportedPoint {
        commit: Some(commit.into()),
        ..point("old", 1, 100.0)
    }
}

#[test]
fn equal_rows_are_counted_across_pieces_and_told_apart_by_commit() {
    let connection = &in_memory();
    let first_file = equal_points(PIECE_POINTS + 1).chain([at_commit("a")]);
    assert_eq!(import(connection, first_file), PIECE_POINTS + 2);
    assert_eq!(import(connection, equal_points(PIECE_POINTS + 3)), 2);
    assert_eq!(import(connection, [at_commit("b"), at_commit("a")]), 1);
}

fn dated(at: &str) -> ImportedPoint {
    ImportedPoint {
        date: Date::At(at.parse().unwrap()),
        ..point("old", 0, 1.0)
    }
}

#[test]
fn a_date_is_known_again_to_the_millisecond_even_before_1970() {
    let connection = &in_memory();
    assert_eq!(import(connection, [dated("1969-12-31T23:59:59.9996Z")]), 1);
    let stored = points::latest(connection, FIRST, 1).unwrap();
    assert_eq!(stored[0].at.to_string(), "1969-12-31T23:59:59.999Z");
    assert_eq!(import(connection, [dated("1969-12-31T23:59:59.9991Z")]), 0);
}

fn state_of_first(connection: &Connection) -> SeriesState {
    SeriesState::read(connection, FIRST).unwrap().unwrap()
}

fn is_first_due(connection: &Connection) -> bool {
    changes::unanalysed(connection, true).unwrap() == [FIRST]
}

#[test]
fn a_series_is_analysed_again_if_its_changes_were_found_without_an_import_s_points() {
    let connection = &in_memory();
    import(connection, days("old", 0..5));
    changes::store_whole(connection, state_of_first(connection), &[]).unwrap();
    assert!(!is_first_due(connection));

    let before = state_of_first(connection);
    let plan = write(connection, days("old", 5..8));
    let while_hidden = state_of_first(connection);
    plan.finish(connection).unwrap();

    for stale in [before, while_hidden] {
        changes::store_whole(connection, stale, &[]).unwrap();
        assert!(is_first_due(connection));
    }
    for stale in [before, while_hidden] {
        changes::store_whole(connection, state_of_first(connection), &[]).unwrap();
        assert!(!is_first_due(connection));
        changes::store_revised(connection, stale, &[]).unwrap();
        assert!(is_first_due(connection));
    }
}

/// The times count from 1 to 300. Three points share each date, so that pages end within an
/// instant.
fn large_points(benchmark: &str) -> impl Iterator<Item = ImportedPoint> {
    (0..300).map(move |number| ImportedPoint {
        source: "x".repeat(10_000),
        ..point(benchmark, number / 3, 1.0 + number as f64)
    })
}

fn change_on(day: i64) -> Change {
    Change {
        at: start_of(day),
        times_ns: BeforeAfter::default(),
        is_drift: false,
        commits: BeforeAfter::default(),
        coincides_with: None,
        cause: None,
        alert: None,
    }
}

#[test]
fn a_listing_of_several_pages_has_each_point_and_change_once_and_no_later_import() {
    let connection = &in_memory();
    import(connection, large_points("old").chain(large_points("new")));
    let stored_changes: Vec<Change> = (0..100).map(change_on).collect();
    let positioned = stored_changes.iter().map(|change| changes::StoredChange {
        position: change.at,
        change: change.clone(),
    });
    changes::store_whole(
        connection,
        state_of_first(connection),
        &Vec::from_iter(positioned),
    )
    .unwrap();

    let mut page = history(connection, None);
    import(connection, days("old", 200..210).chain(days("newer", 0..1)));
    let mut parts = page.parts;
    while page.next.is_some() {
        page = history(connection, page.next);
        parts.append(&mut page.parts);
    }
    assert!(parts.len() > 4);

    let mut listed_times = Vec::new();
    let mut listed_changes = Vec::new();
    for part in parts {
        listed_times.extend(part.points.iter().map(|point| point.time_ns as u32));
        listed_changes.extend(part.series.changes);
    }
    assert_eq!(listed_times, Vec::from_iter((1..=300).chain(1..=300)));
    assert_eq!(listed_changes, stored_changes);
}
