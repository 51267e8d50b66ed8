//! Steps and spikes on one card.

use fastrand::Rng;
use warpfleet_analysis::{Noise, changes};

use crate::noise::{KINDS, Kind};
use crate::series::{check, check_steps, describe, measured, noisy, step};

#[test]
fn one_or_two_wild_results_are_no_change() {
    for spike in [0..1, 0..2, 50..51, 50..52, 98..100, 99..100] {
        for factor in [0.5, 1.1, 100.0] {
            check_steps(
                &noisy(Kind::Normal, 0.01, 100, |at| {
                    if spike.contains(&at) { factor } else { 1.0 }
                }),
                &[],
            );
        }
    }
}

#[test]
fn a_step_and_its_revert_are_two_changes() {
    check_steps(
        &noisy(Kind::Normal, 0.01, 100, |at| {
            step(at, 50, 0.25) * step(at, 54, -0.2)
        }),
        &[(50, 0.25), (54, -0.2)],
    );
}

#[test]
fn a_big_step_does_not_hide_the_next() {
    for kind in KINDS {
        for (start, size) in [(70, 0.08), (120, -0.04), (195, 0.08)] {
            let all = noisy(kind, 0.01, 200, |at| {
                step(at, 60, 1.0) * step(at, start, size)
            });
            check_steps(&all, &[(60, 1.0), (start, size)]);
        }
    }
}

#[test]
fn steps_that_all_go_one_way_stay_steps() {
    let expected: Vec<_> = (1..10).map(|stair| (20 * stair, 0.05)).collect();
    check_steps(
        &noisy(Kind::Normal, 0.01, 200, |at| 1.05f64.powi(at as i32 / 20)),
        &expected,
    );
}

#[test]
fn every_step_of_a_long_series_is_found() {
    let points = noisy(Kind::Normal, 0.01, 10_000, |at| {
        if at / 50 % 2 == 0 { 1.0 } else { 1.1 }
    })
    .swap_remove(0);
    let found: Vec<usize> = measured(&points)
        .iter()
        .map(|change| change.index)
        .collect();
    assert_eq!(found, (50..10_000).step_by(50).collect::<Vec<_>>());
}

#[test]
fn more_noise_is_no_change() {
    let mut all = noisy(Kind::Normal, 0.002, 200, |_| 1.0);
    let mut rng = Rng::with_seed(1);
    all.iter_mut()
        .flat_map(|points| &mut points[150..])
        .for_each(|point| point.time_ns *= 0.96 + 0.08 * rng.f64());
    check_steps(&all, &[]);
}

#[test]
fn the_threshold_decides_which_steps_are_listed() {
    let shape = |at| step(at, 50, 0.005) * step(at, 100, -0.03) * step(at, 150, 0.1);
    let points = noisy(Kind::Normal, 0.0005, 200, shape).swap_remove(0);
    let listed = |threshold| describe(&changes(&points, Noise::Measured, threshold));
    assert_eq!(listed(0.002), "50: +0.5%, 100: -3.0%, 150: +10.0%");
    assert_eq!(listed(0.01), "100: -3.0%, 150: +10.0%");
    assert_eq!(listed(0.05), "150: +10.0%");
    assert_eq!(listed(0.2), "");
}

#[test]
fn short_series_raise_few_false_alarms() {
    for kind in KINDS {
        let all: Vec<_> = (5..=30)
            .flat_map(|length| noisy(kind, 0.01, length, |_| 1.0))
            .collect();
        let alarms: usize = all.iter().map(|points| measured(points).len()).sum();
        assert!(
            alarms * 100 <= all.len(),
            "{kind:?}: {alarms} in {} series",
            all.len()
        );
    }
}

#[test]
fn short_series_show_clear_steps() {
    for (length, size) in [(6, 0.1), (8, 0.05), (12, 0.03), (30, 0.02)] {
        check_steps(
            &noisy(Kind::Normal, 0.002, length, |at| step(at, length - 3, size)),
            &[(length - 3, size)],
        );
    }
    check(
        &noisy(Kind::Normal, 0.002, 5, |at| step(at, 3, 1.0)),
        |found| found.is_empty(),
    );
}
