//! Tests steps and outliers on one card.

use fastrand::Rng;
use insta::assert_snapshot;
use warpfleet_analysis::{Noise, changes};

use crate::assertions::{check, check_steps, describe, detect};
use crate::noise::{NOISE_KINDS, NoiseKind};
use crate::series::{Step, flat, noisy, steps};

#[test]
fn one_or_two_outliers_are_no_change() {
    for outliers in [0..1, 0..2, 50..51, 50..52, 98..100, 99..100] {
        for factor in [0.5, 1.1, 100.0] {
            let all = noisy(NoiseKind::Normal, 0.01, 100, |index| {
                if outliers.contains(&index) {
                    factor
                } else {
                    1.0
                }
            });
            check_steps(&all, &[]);
        }
    }
}

#[test]
fn a_step_and_its_revert_are_two_changes() {
    let expected = [Step::new(50, 0.25), Step::new(54, -0.2)];
    let all = noisy(NoiseKind::Normal, 0.01, 100, steps(&expected));
    check_steps(&all, &expected);
}

#[test]
fn a_big_step_does_not_hide_the_next() {
    let big_step = Step::new(60, 1.0);
    for kind in NOISE_KINDS {
        for next_step in [
            Step::new(70, 0.08),
            Step::new(120, -0.04),
            Step::new(195, 0.08),
        ] {
            let expected = [big_step, next_step];
            let all = noisy(kind, 0.01, 200, steps(&expected));
            check_steps(&all, &expected);
        }
    }
}

#[test]
fn steps_that_all_go_one_way_stay_steps() {
    let expected: Vec<Step> = (1..10).map(|number| Step::new(20 * number, 0.05)).collect();
    let all = noisy(NoiseKind::Normal, 0.01, 200, steps(&expected));
    check_steps(&all, &expected);
}

#[test]
fn every_step_of_a_long_series_is_found() {
    let all = noisy(NoiseKind::Normal, 0.01, 10_000, |index| {
        if index / 50 % 2 == 0 { 1.0 } else { 1.1 }
    });

    let found: Vec<usize> = detect(&all[0]).iter().map(|change| change.index).collect();
    let expected: Vec<usize> = (50..10_000).step_by(50).collect();
    assert_eq!(found, expected);
}

#[test]
fn more_noise_is_no_change() {
    let mut all = noisy(NoiseKind::Normal, 0.002, 200, flat);
    let mut rng = Rng::with_seed(1);
    for points in &mut all {
        for point in &mut points[150..] {
            point.time_ns *= 0.96 + 0.08 * rng.f64();
        }
    }
    check_steps(&all, &[]);
}

#[test]
fn the_threshold_decides_which_steps_are_listed() {
    let true_steps = [
        Step::new(50, 0.005),
        Step::new(100, -0.03),
        Step::new(150, 0.1),
    ];
    let all = noisy(NoiseKind::Normal, 0.0005, 200, steps(&true_steps));
    let listed = |threshold| describe(&changes(&all[0], Noise::Measured, threshold));

    assert_snapshot!(listed(0.002), @"50: +0.5%, 100: -3.0%, 150: +10.0%");
    assert_snapshot!(listed(0.01), @"100: -3.0%, 150: +10.0%");
    assert_snapshot!(listed(0.05), @"150: +10.0%");
    assert_snapshot!(listed(0.2), @"");
}

#[test]
fn short_series_raise_few_false_alarms() {
    for kind in NOISE_KINDS {
        let mut all = Vec::new();
        for length in 5..=30 {
            all.extend(noisy(kind, 0.01, length, flat));
        }

        let alarms: usize = all.iter().map(|points| detect(points).len()).sum();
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
        let expected = [Step::new(length - 3, size)];
        let all = noisy(NoiseKind::Normal, 0.002, length, steps(&expected));
        check_steps(&all, &expected);
    }
}

#[test]
fn five_results_are_too_few_for_any_step() {
    let all = noisy(NoiseKind::Normal, 0.002, 5, steps(&[Step::new(3, 1.0)]));
    check(&all, |found| found.is_empty());
}
