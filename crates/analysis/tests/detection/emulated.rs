//! Series without noise, whose sources are the emulator's versions.

use warpfleet_analysis::{Noise, Point, changes};

use crate::series::{describe, exact};

#[track_caller]
fn check(results: &[(f64, u32)], expected: &str) {
    let points: Vec<Point> = results
        .iter()
        .map(|&(time_ns, source)| Point { time_ns, source })
        .collect();
    assert_eq!(describe(&changes(&points, Noise::None, 0.01)), expected);
}

#[test]
fn one_result_is_enough() {
    check(&[(1000.0, 0)], "");
    check(&[(1000.0, 0), (1010.0, 0)], "1: +1.0%");
    check(&[(1000.0, 0), (1009.0, 0)], "");
    check(
        &[(1000.0, 0), (2000.0, 0), (1000.0, 0)],
        "1: +100.0%, 2: -50.0%",
    );
}

#[test]
fn a_new_version_is_no_change() {
    check(
        &[
            (1000.0, 0),
            (1500.0, 1),
            (1500.0, 1),
            (1000.0, 0),
            (1500.0, 1),
        ],
        "",
    );
    check(&[(1000.0, 0), (1500.0, 1), (1650.0, 1)], "2: +10.0%");
}

#[test]
fn a_step_that_two_versions_show_is_listed_once() {
    check(
        &[
            (1000.0, 0),
            (1500.0, 1),
            (1100.0, 0),
            (1650.0, 1),
            (1100.0, 0),
        ],
        "2: +10.0%",
    );
}

#[test]
fn small_moves_add_up_to_one_drift() {
    let points = exact((0..=20).map(|at| 1000.0 + 3.0 * f64::from(at)));
    assert_eq!(
        describe(&changes(&points, Noise::None, 0.01)),
        "4: drift +6.0%"
    );
    assert_eq!(describe(&changes(&points, Noise::None, 0.1)), "");
}

#[test]
fn small_moves_that_cancel_are_no_drift() {
    check(
        &[
            (1000.0, 0),
            (1006.0, 0),
            (1000.0, 0),
            (1006.0, 0),
            (1000.0, 0),
            (994.0, 0),
        ],
        "",
    );
}
