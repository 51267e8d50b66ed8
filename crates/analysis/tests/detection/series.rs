//! Makes series from a shape and noise, and checks what is found in them.

use fastrand::Rng;
use warpfleet_analysis::{Change, Noise, Point, changes};

use crate::noise::Kind;

pub const BASE_NS: f64 = 10_000.0;

/// Fifty series on card 0. `shape` gives each point's true time over `BASE_NS`.
pub fn noisy(
    kind: Kind,
    deviation: f64,
    length: usize,
    shape: impl Fn(usize) -> f64,
) -> Vec<Vec<Point>> {
    let mut rng = Rng::with_seed(11);
    let point = |(at, noise): (usize, f64)| Point {
        time_ns: BASE_NS * shape(at) * (1.0 + deviation * noise),
        source: 0,
    };
    (0..50)
        .map(|_| {
            kind.sample(&mut rng, length)
                .into_iter()
                .enumerate()
                .map(point)
                .collect()
        })
        .collect()
}

pub fn exact(times_ns: impl IntoIterator<Item = f64>) -> Vec<Point> {
    times_ns
        .into_iter()
        .map(|time_ns| Point { time_ns, source: 0 })
        .collect()
}

/// Each time as often as its count says.
pub fn plateaus(levels: &[(f64, usize)]) -> Vec<Point> {
    exact(
        levels
            .iter()
            .flat_map(|&(time_ns, count)| std::iter::repeat_n(time_ns, count)),
    )
}

/// The factor at `at` of a step of `size` that begins at `start`.
pub fn step(at: usize, start: usize, size: f64) -> f64 {
    if at < start { 1.0 } else { 1.0 + size }
}

pub fn size(change: &Change) -> f64 {
    change.after_ns / change.before_ns - 1.0
}

pub fn measured(points: &[Point]) -> Vec<Change> {
    changes(points, Noise::Measured, 0.01)
}

/// As in `12: +5.0%, 40: drift -2.0%`.
pub fn describe(changes: &[Change]) -> String {
    let describe = |change: &Change| {
        format!(
            "{}: {}{:+.1}%",
            change.index,
            if change.is_drift { "drift " } else { "" },
            100.0 * size(change)
        )
    };
    changes.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// Noise now and then looks like a change, so one series in ten may come out wrong.
#[track_caller]
pub fn check(all: &[Vec<Point>], is_right: impl Fn(&[Change]) -> bool) {
    let found = all.iter().map(|points| measured(points));
    let wrong: Vec<String> = found
        .filter(|found| !is_right(found))
        .map(|found| describe(&found))
        .collect();
    assert!(
        wrong.len() * 10 <= all.len(),
        "{} of {} series are wrong: {wrong:#?}",
        wrong.len(),
        all.len()
    );
}

/// These steps and no other change, each within 3 points of its place and a third of its size.
#[track_caller]
pub fn check_steps(all: &[Vec<Point>], expected: &[(usize, f64)]) {
    let matches = |(change, &(index, wanted)): (&Change, &(usize, f64))| {
        !change.is_drift
            && change.index.abs_diff(index) <= 3
            && (size(change) / wanted - 1.0).abs() < 1.0 / 3.0
    };
    check(all, |found| {
        found.len() == expected.len() && found.iter().zip(expected).all(matches)
    });
}
