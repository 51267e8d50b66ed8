//! An import's steps, with readers and other writers between them.

use warpfleet_proto::v1;

use super::*;
use crate::store::changes::{self, SeriesState};
use crate::store::{browse_series, history_pages, in_memory, points};

fn point(benchmark: &str, day: i64, time_ns: f64) -> ImportedPoint {
    ImportedPoint {
        project: String::new(),
        benchmark: benchmark.into(),
        axes_json: "{}".into(),
        target: "gpu:a100".into(),
        method: "cold".into(),
        date: Date::At(Timestamp::from_second(86_400 * day).unwrap()),
        time_ns,
        source: String::new(),
        is_disturbed: false,
        commit: None,
        labels: Default::default(),
    }
}

fn days(benchmark: &str, days: std::ops::Range<i64>) -> impl Iterator<Item = ImportedPoint> {
    days.map(move |day| point(benchmark, day, 100.0))
}

/// Does all but finish.
fn write(connection: &Connection, points: impl IntoIterator<Item = ImportedPoint>) -> Plan {
    let mut import = StagedImport::default();
    points
        .into_iter()
        .for_each(|point| import.push(point).unwrap());
    let mut plan = Plan::new(connection, import, Timestamp::now()).unwrap();
    while plan.write_piece(connection).unwrap() {}
    plan
}

/// Returns how many points were new.
fn import(connection: &Connection, points: impl IntoIterator<Item = ImportedPoint>) -> usize {
    let plan = write(connection, points);
    plan.finish(connection).unwrap();
    plan.point_count()
}

fn discard(connection: &Connection) {
    while discard_piece(connection).unwrap() {}
}

fn count(connection: &Connection, table: &str) -> u32 {
    connection
        .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| {
            row.get(0)
        })
        .unwrap()
}

/// The number of points that each reader finds in the first series.
fn points_seen(connection: &Connection) -> [usize; 6] {
    let history = history_pages::history(connection, &Default::default(), None, |series| {
        series.id == 1
    })
    .unwrap();
    [
        points::latest(connection, 1, u32::MAX).unwrap().len(),
        points::readings(connection, 1).unwrap().len(),
        browse_series::entries(connection, 1, "", u32::MAX)
            .unwrap()
            .len(),
        browse_series::outline(connection, 1, "", u32::MAX)
            .unwrap()
            .len(),
        history_pages::points(connection, 1, 0).unwrap().len(),
        history.parts[0].points.len(),
    ]
}

/// The number of series that each reader finds.
fn series_seen(connection: &Connection) -> [usize; 4] {
    [
        history_pages::series(connection, &Default::default(), |_| true)
            .unwrap()
            .series
            .len(),
        browse_series::benchmarks(connection).unwrap().len(),
        ["old", "new"]
            .iter()
            .flat_map(|name| browse_series::of_benchmark(connection, None, name).unwrap())
            .count(),
        [1, 2]
            .iter()
            .filter_map(|&id| browse_series::find(connection, id).unwrap())
            .count(),
    ]
}

#[test]
fn no_reader_sees_an_import_until_it_is_finished() {
    let connection = &in_memory();
    import(connection, days("old", 0..5));
    let plan = write(connection, days("old", 5..8).chain(days("new", 0..2)));
    assert_eq!(count(connection, "points"), 10);
    assert_eq!(count(connection, "all_points"), 5);
    assert_eq!(points_seen(connection), [5; 6]);
    assert_eq!(series_seen(connection), [1; 4]);

    plan.finish(connection).unwrap();
    assert_eq!(count(connection, "all_points"), 10);
    assert_eq!(points_seen(connection), [8; 6]);
    assert_eq!(series_seen(connection), [2; 4]);
}

#[test]
fn a_discarded_import_leaves_nothing_and_the_one_before_it_is_still_analysed() {
    let connection = &in_memory();
    import(connection, days("old", 0..5));
    let undated = ImportedPoint {
        date: Date::OfFile(vec![1]),
        ..point("new", 0, 1.0)
    };
    write(
        connection,
        days("old", 3..2 * PIECE_POINTS as i64 + 5).chain([undated]),
    );
    discard(connection);
    assert_eq!(
        ["points", "series", "undated_files"].map(|table| count(connection, table)),
        [5, 1, 0]
    );
    assert_eq!(changes::unanalysed(connection, true).unwrap(), [1]);
    assert_eq!(import(connection, days("old", 3..9)), 4);
    assert_eq!(count(connection, "all_points"), 9);
}

#[test]
fn equal_rows_are_counted_across_pieces_and_told_apart_by_commit() {
    let connection = &in_memory();
    let equal = |count| (0..count).map(|_| point("old", 1, 100.0));
    let at_commit = |commit: &str| ImportedPoint {
        commit: Some(commit.into()),
        ..point("old", 1, 100.0)
    };
    assert_eq!(
        import(connection, equal(PIECE_POINTS + 1).chain([at_commit("a")])),
        PIECE_POINTS + 2
    );
    assert_eq!(import(connection, equal(PIECE_POINTS + 3)), 2);
    assert_eq!(import(connection, [at_commit("b"), at_commit("a")]), 1);
}

#[test]
fn a_date_is_known_again_to_the_millisecond_even_before_1970() {
    let connection = &in_memory();
    let dated = |at: &str| ImportedPoint {
        date: Date::At(at.parse().unwrap()),
        ..point("old", 0, 1.0)
    };
    assert_eq!(import(connection, [dated("1969-12-31T23:59:59.9996Z")]), 1);
    assert_eq!(
        points::latest(connection, 1, 1).unwrap()[0].at,
        "1969-12-31T23:59:59.999Z"
    );
    assert_eq!(import(connection, [dated("1969-12-31T23:59:59.9991Z")]), 0);
}

#[test]
fn a_series_is_analysed_again_if_its_changes_were_found_without_an_import_s_points() {
    let connection = &in_memory();
    let state = || SeriesState::read(connection, 1).unwrap().unwrap();
    let is_due = || changes::unanalysed(connection, true).unwrap() == [1];
    import(connection, days("old", 0..5));
    changes::store_whole(connection, state(), &[]).unwrap();
    assert!(!is_due());

    let before = state();
    let plan = write(connection, days("old", 5..8));
    let while_hidden = state();
    plan.finish(connection).unwrap();
    for stale in [before, while_hidden] {
        changes::store_whole(connection, stale, &[]).unwrap();
        assert!(is_due());
    }
    for stale in [before, while_hidden] {
        changes::store_whole(connection, state(), &[]).unwrap();
        assert!(!is_due());
        changes::store_revised(connection, stale, &[]).unwrap();
        assert!(is_due());
    }
}

#[test]
fn a_listing_of_several_pages_has_each_point_and_change_once_and_no_later_import() {
    let connection = &in_memory();
    // Three points share each date, so that pages end within an instant.
    let long = |benchmark| {
        (0..300).map(move |number| ImportedPoint {
            source: "x".repeat(10_000),
            ..point(benchmark, number / 3, 1.0 + number as f64)
        })
    };
    import(connection, long("old").chain(long("new")));
    let stored = Vec::from_iter((0..100).map(|day| v1::Change {
        at: at_text(86_400_000 * day).unwrap(),
        ..Default::default()
    }));
    changes::store_whole(
        connection,
        SeriesState::read(connection, 1).unwrap().unwrap(),
        &stored,
    )
    .unwrap();

    let next_page =
        |cursor| history_pages::history(connection, &Default::default(), cursor, |_| true).unwrap();
    let mut page = next_page(None);
    import(connection, days("old", 200..210).chain(days("newer", 0..1)));
    let mut parts = page.parts;
    while page.next.is_some() {
        page = next_page(page.next);
        parts.append(&mut page.parts);
    }
    assert!(parts.len() > 4);
    let times = parts
        .iter()
        .flat_map(|part| &part.points)
        .map(|point| point.time_ns as u32);
    assert!(times.eq((1..=300).chain(1..=300)));
    assert!(
        parts
            .into_iter()
            .flat_map(|part| part.series.unwrap().changes)
            .eq(stored)
    );
}
