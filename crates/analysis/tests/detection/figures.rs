//! A quick share of the benchmark, held to its aims.

use crate::noise::{KINDS, Kind};
use crate::score::{Sample, warpfleet};

const SAMPLE: Sample = Sample {
    seed: 3,
    count: 300,
};

#[test]
fn false_alarms_are_rare_in_each_noise() {
    for kind in KINDS {
        let alarms = SAMPLE.false_alarms(kind, &mut warpfleet);
        assert!(alarms <= 0.25, "{kind:?}: {alarms}");
    }
}

#[test]
fn false_alarms_stay_rare_when_rerun_after_each_point() {
    for kind in KINDS {
        let alarms = Sample {
            count: 40,
            ..SAMPLE
        }
        .false_alarms_when_rerun(kind, &mut warpfleet);
        assert!(alarms <= 1.0, "{kind:?}: {alarms}");
    }
}

#[test]
fn small_steps_are_placed() {
    let placed = KINDS.map(|kind| SAMPLE.small_steps_placed(kind, &mut warpfleet));
    assert!(placed.iter().sum::<f64>() / 4.0 >= 95.0, "{placed:?}");
    assert!(placed.iter().all(|&percent| percent >= 87.0), "{placed:?}");
}

#[test]
fn large_steps_are_found_by_their_third_point() {
    for kind in KINDS {
        let found = SAMPLE.large_steps_found_early(kind, &mut warpfleet);
        assert!(
            found
                >= if matches!(kind, Kind::Normal) {
                    95.0
                } else {
                    80.0
                },
            "{kind:?}: {found}"
        );
    }
}

#[test]
fn the_noises_are_as_defined() {
    let sample = |kind: Kind| kind.sample(&mut fastrand::Rng::with_seed(1), 200_000);
    let mean_product = |values: &[f64], lag: usize| {
        values
            .iter()
            .zip(&values[lag..])
            .map(|(a, b)| a * b)
            .sum::<f64>()
            / values.len() as f64
    };
    let share = |kind: Kind, counts: fn(f64) -> bool| {
        let values = sample(kind);
        values.iter().filter(|&&value| counts(value)).count() as f64 / values.len() as f64
    };
    for (kind, correlation) in [
        (Kind::Normal, 0.0),
        (Kind::Bimodal, 0.0),
        (Kind::Correlated, 0.5),
    ] {
        let values = sample(kind);
        assert!((mean_product(&values, 0) - 1.0).abs() < 0.02, "{kind:?}");
        assert!(
            (mean_product(&values, 1) - correlation).abs() < 0.02,
            "{kind:?}"
        );
    }
    assert!(share(Kind::Bimodal, |value| value.abs() < 0.3) < 0.03);
    // Of t(3), 5% lies below -2.353. The spikes are 2%, and t(3) adds 0.1% that far out.
    assert!(
        (share(Kind::HeavyTails, |value| value < -2.353 / 3f64.sqrt()) - 0.98 * 0.05).abs() < 0.002
    );
    assert!((share(Kind::HeavyTails, |value| value > 5.5) - 0.021).abs() < 0.002);
}
