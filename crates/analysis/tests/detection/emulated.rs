//! Tests series without noise, whose sources are the emulator's versions.

use insta::assert_snapshot;
use warpfleet_analysis::{Noise, Point, changes};

use crate::assertions::describe;
use crate::series::exact;

fn v0(time_ns: f64) -> Point {
    Point { time_ns, source: 0 }
}

fn v1(time_ns: f64) -> Point {
    Point { time_ns, source: 1 }
}

fn listed(points: &[Point]) -> String {
    describe(&changes(points, Noise::None, 0.01))
}

#[test]
fn one_result_is_enough() {
    assert_snapshot!(listed(&exact([1000.0])), @"");
    assert_snapshot!(listed(&exact([1000.0, 1010.0])), @"1: +1.0%");
    assert_snapshot!(listed(&exact([1000.0, 1009.0])), @"");
    assert_snapshot!(listed(&exact([1000.0, 2000.0, 1000.0])), @"1: +100.0%, 2: -50.0%");
}

#[test]
fn a_new_version_is_no_change() {
    let unchanged = [v0(1000.0), v1(1500.0), v1(1500.0), v0(1000.0), v1(1500.0)];
    assert_snapshot!(listed(&unchanged), @"");

    let changed_later = [v0(1000.0), v1(1500.0), v1(1650.0)];
    assert_snapshot!(listed(&changed_later), @"2: +10.0%");
}

#[test]
fn a_step_that_two_versions_show_is_listed_once() {
    let points = [v0(1000.0), v1(1500.0), v0(1100.0), v1(1650.0), v0(1100.0)];
    assert_snapshot!(listed(&points), @"2: +10.0%");
}

#[test]
fn small_moves_add_up_to_one_drift() {
    let points = exact((0..=20).map(|index| 1000.0 + 3.0 * f64::from(index)));
    assert_snapshot!(listed(&points), @"4: drift +6.0%");
    assert_eq!(changes(&points, Noise::None, 0.1), []);
}

#[test]
fn small_moves_that_cancel_are_no_drift() {
    let points = exact([1000.0, 1006.0, 1000.0, 1006.0, 1000.0, 994.0]);
    assert_snapshot!(listed(&points), @"");
}
