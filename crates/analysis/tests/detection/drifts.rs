//! Tests slow moves in measured series.

use crate::assertions::{check, detect, only_drift, size};
use crate::noise::{NOISE_KINDS, NoiseKind};
use crate::series::{Step, drift, noisy};

#[track_caller]
fn check_whole_drift(std_dev: f64, total_size: f64) {
    let all = noisy(NoiseKind::Normal, std_dev, 200, drift(total_size));
    check(&all, |found| {
        only_drift(found).is_some_and(|change| (size(change) / total_size - 1.0).abs() < 0.2)
    });
}

#[test]
fn a_drift_is_one_change_of_its_whole_size() {
    check_whole_drift(0.01, 0.08);
    check_whole_drift(0.01, 0.2);
    check_whole_drift(0.01, -0.2);
    check_whole_drift(0.002, 0.02);
    check_whole_drift(0.001, 0.05);
    check_whole_drift(0.0, 0.05);
}

#[test]
fn a_drift_is_never_lost_in_any_noise() {
    for kind in NOISE_KINDS {
        for total_size in [0.05, 0.2, 1.0] {
            for points in noisy(kind, 0.01, 200, drift(total_size)) {
                let found = detect(&points);
                let listed_log: f64 = found.iter().map(|change| size(change).ln_1p()).sum();
                assert!(
                    listed_log > total_size.ln_1p() / 3.0,
                    "{kind:?}: {listed_log} of {total_size}"
                );
            }
        }
    }
}

#[test]
fn a_drift_between_two_levels_is_placed_where_it_began() {
    let all = noisy(NoiseKind::Normal, 0.002, 300, |index| {
        let points_drifted = index.clamp(100, 200) - 100;
        1.0 + 0.0005 * points_drifted as f64
    });

    check(&all, |found| {
        let Some(change) = only_drift(found) else {
            return false;
        };
        (98..125).contains(&change.index) && (size(change) - 0.05).abs() < 0.005
    });
}

#[test]
fn a_drift_does_not_hide_a_step() {
    let drift_factor_at = drift(0.05);
    let step = Step::new(150, 0.1);
    let all = noisy(NoiseKind::Normal, 0.005, 200, |index| {
        drift_factor_at(index) * step.factor_at(index)
    });

    check(&all, |found| {
        let has_step = found
            .iter()
            .any(|change| change.index == 150 && !change.is_drift);
        found[0].is_drift && has_step
    });
}

#[test]
fn a_drift_under_the_threshold_is_not_listed() {
    let all = noisy(NoiseKind::Normal, 0.0005, 200, drift(0.008));
    check(&all, |found| found.is_empty());
}
