//! Runs a small part of the benchmark, and checks its figures against limits.

use fastrand::Rng;

use crate::noise::{NOISE_KINDS, NoiseKind};
use crate::score::{Dataset, warpfleet};

const DATASET: Dataset = Dataset {
    seed: 3,
    count: 300,
};

#[test]
fn false_alarms_are_rare_in_each_noise() {
    for kind in NOISE_KINDS {
        let alarms = DATASET.false_alarms(kind, &mut warpfleet);
        assert!(alarms <= 0.25, "{kind:?}: {alarms}");
    }
}

#[test]
fn false_alarms_stay_rare_when_rerun_after_each_point() {
    let dataset = Dataset {
        count: 40,
        ..DATASET
    };
    for kind in NOISE_KINDS {
        let alarms = dataset.false_alarms_when_rerun(kind, &mut warpfleet);
        assert!(alarms <= 1.0, "{kind:?}: {alarms}");
    }
}

#[test]
fn small_steps_are_placed() {
    let placed = NOISE_KINDS.map(|kind| DATASET.small_steps_placed(kind, &mut warpfleet));
    let mean_percent = placed.iter().sum::<f64>() / placed.len() as f64;
    assert!(mean_percent >= 95.0, "{placed:?}");
    assert!(placed.iter().all(|&percent| percent >= 87.0), "{placed:?}");
}

#[test]
fn large_steps_are_found_by_their_third_point() {
    for kind in NOISE_KINDS {
        let required_percent = match kind {
            NoiseKind::Normal => 95.0,
            _ => 80.0,
        };
        let percent = DATASET.large_steps_found_early(kind, &mut warpfleet);
        assert!(percent >= required_percent, "{kind:?}: {percent}");
    }
}

fn long_sample(kind: NoiseKind) -> Vec<f64> {
    kind.sample(&mut Rng::with_seed(1), 200_000)
}

/// The values must have a mean of zero.
fn autocovariance(values: &[f64], lag: usize) -> f64 {
    let products = values.iter().zip(&values[lag..]).map(|(a, b)| a * b);
    products.sum::<f64>() / values.len() as f64
}

fn fraction(values: &[f64], condition: impl Fn(f64) -> bool) -> f64 {
    let count = values.iter().filter(|&&value| condition(value)).count();
    count as f64 / values.len() as f64
}

#[test]
fn the_noises_have_their_variance_and_autocorrelation() {
    for (kind, autocorrelation) in [
        (NoiseKind::Normal, 0.0),
        (NoiseKind::Bimodal, 0.0),
        (NoiseKind::Correlated, 0.5),
    ] {
        let values = long_sample(kind);
        let variance = autocovariance(&values, 0);
        let covariance = autocovariance(&values, 1);
        assert!((variance - 1.0).abs() < 0.02, "{kind:?}");
        assert!((covariance - autocorrelation).abs() < 0.02, "{kind:?}");
    }
}

#[test]
fn bimodal_noise_is_rarely_near_zero() {
    let values = long_sample(NoiseKind::Bimodal);
    assert!(fraction(&values, |value| value.abs() < 0.3) < 0.03);
}

#[test]
fn heavy_tailed_noise_has_its_tails() {
    let values = long_sample(NoiseKind::HeavyTails);

    // Of t(3), 5% lies below -2.353. That holds for the 98% of points that are not outliers.
    let lower_tail = fraction(&values, |value| value < -2.353 / 3f64.sqrt());
    assert!((lower_tail - 0.98 * 0.05).abs() < 0.002);

    // The outliers are 2% of the points, and t(3) adds 0.1% that far out.
    let upper_tail = fraction(&values, |value| value > 5.5);
    assert!((upper_tail - 0.021).abs() < 0.002);
}
