//! Runs the detector on the tests' series, and checks what it finds.

use warpfleet_analysis::{Change, Noise, Point, changes};

use crate::series::Step;

/// Finds the changes of at least 1% in a measured series.
pub fn detect(points: &[Point]) -> Vec<Change> {
    changes(points, Noise::Measured, 0.01)
}

pub fn size(change: &Change) -> f64 {
    change.after_ns / change.before_ns - 1.0
}

/// Formats changes as in `12: +5.0%, 40: drift -2.0%`.
pub fn describe(changes: &[Change]) -> String {
    let mut descriptions = Vec::new();
    for change in changes {
        let kind = if change.is_drift { "drift " } else { "" };
        let percent = 100.0 * size(change);
        descriptions.push(format!("{}: {kind}{percent:+.1}%", change.index));
    }
    descriptions.join(", ")
}

/// Asserts that the changes are right in nine of ten series. The rest may be wrong, because noise
/// now and then looks like a change.
#[track_caller]
pub fn check(all: &[Vec<Point>], is_right: impl Fn(&[Change]) -> bool) {
    let mut wrong = Vec::new();
    for points in all {
        let found = detect(points);
        if !is_right(&found) {
            wrong.push(describe(&found));
        }
    }

    assert!(
        wrong.len() * 10 <= all.len(),
        "{} of {} series are wrong: {wrong:#?}",
        wrong.len(),
        all.len()
    );
}

/// Checks that these steps are found, and no other change.
#[track_caller]
pub fn check_steps(all: &[Vec<Point>], expected: &[Step]) {
    check(all, |found| {
        found.len() == expected.len()
            && found
                .iter()
                .zip(expected)
                .all(|(change, step)| is_close_to(change, step))
    });
}

/// Allows an error of 3 points in the index, and of a third in the size.
fn is_close_to(change: &Change, step: &Step) -> bool {
    let size_error = size(change) / step.size - 1.0;
    !change.is_drift && change.index.abs_diff(step.start) <= 3 && size_error.abs() < 1.0 / 3.0
}

/// Returns the only change, provided that it is a drift.
pub fn only_drift(changes: &[Change]) -> Option<&Change> {
    match changes {
        [change] if change.is_drift => Some(change),
        _ => None,
    }
}
