//! Slow moves in measured series.

use crate::noise::{KINDS, Kind};
use crate::series::{check, measured, noisy, size, step};

#[test]
fn a_drift_is_one_change_of_its_whole_size() {
    for (deviation, total) in [
        (0.01, 0.08),
        (0.01, 0.2),
        (0.01, -0.2),
        (0.002, 0.02),
        (0.001, 0.05),
        (0.0, 0.05),
    ] {
        let all = noisy(Kind::Normal, deviation, 200, |at| {
            1.0 + total * at as f64 / 200.0
        });
        check(
            &all,
            |found| matches!(found, [drift] if drift.is_drift && (size(drift) / total - 1.0).abs() < 0.2),
        );
    }
}

#[test]
fn a_drift_is_never_lost_in_any_noise() {
    for kind in KINDS {
        for total in [0.05, 0.2, 1.0] {
            for points in noisy(kind, 0.01, 200, |at| 1.0 + total * at as f64 / 200.0) {
                let listed: f64 = measured(&points)
                    .iter()
                    .map(|change| size(change).ln_1p())
                    .sum();
                assert!(
                    listed > total.ln_1p() / 3.0,
                    "{kind:?}: {listed} of {total}"
                );
            }
        }
    }
}

#[test]
fn a_drift_between_two_levels_is_placed_where_it_began() {
    let all = noisy(Kind::Normal, 0.002, 300, |at| {
        1.0 + 0.0005 * (at.clamp(100, 200) - 100) as f64
    });
    check(
        &all,
        |found| matches!(found, [drift] if drift.is_drift && (98..125).contains(&drift.index) && (size(drift) - 0.05).abs() < 0.005),
    );
}

#[test]
fn a_drift_does_not_hide_a_step() {
    let all = noisy(Kind::Normal, 0.005, 200, |at| {
        (1.0 + 0.05 * at as f64 / 200.0) * step(at, 150, 0.1)
    });
    check(&all, |found| {
        found[0].is_drift
            && found
                .iter()
                .any(|change| change.index == 150 && !change.is_drift)
    });
}

#[test]
fn a_drift_under_the_threshold_is_not_listed() {
    check(
        &noisy(Kind::Normal, 0.0005, 200, |at| {
            1.0 + 0.008 * at as f64 / 200.0
        }),
        |found| found.is_empty(),
    );
}
