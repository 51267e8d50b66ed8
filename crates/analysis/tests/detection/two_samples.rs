//! Tests the comparison of two revisions that were measured in turn.

use fastrand::Rng;
use warpfleet_analysis::{Difference, Sample, Spread};

use crate::noise::NoiseKind;

const KNOWN: Spread = Spread {
    std_dev: 0.01,
    degrees_of_freedom: 60.0,
};

fn difference(before: &[f64], after: &[f64], known: Spread) -> Difference {
    Difference::between(
        &Sample::new(before).expect("the sample has times"),
        &Sample::new(after).expect("the sample has times"),
        known,
    )
}

fn noisy_times(rng: &mut Rng, count: usize) -> Vec<f64> {
    let noise = NoiseKind::Normal.sample(rng, count);
    noise
        .iter()
        .map(|value| 1000.0 * (0.01 * value).exp())
        .collect()
}

#[test]
fn equal_revisions_lie_two_sigmas_apart_no_more_often_than_a_normal_variable_does() {
    let mut rng = Rng::with_seed(1);
    for rounds in [3, 6, 24] {
        let mut beyond = 0;
        for _ in 0..20_000 {
            let before = noisy_times(&mut rng, rounds);
            let after = noisy_times(&mut rng, rounds);
            beyond += usize::from(difference(&before, &after, KNOWN).sigmas_above(0.0) > 2.0);
        }
        // A normal variable gives 455.
        assert!(
            (250..520).contains(&beyond),
            "{beyond} with {rounds} rounds"
        );
    }
}

#[test]
fn two_outliers_in_three_rounds_prove_nothing() {
    let found = difference(&[1000.0, 1001.0, 999.0], &[1300.0, 1000.0, 1300.0], KNOWN);
    assert!(found.sigmas_above(0.0) < 3.0, "{found:?}");
}

#[test]
fn times_without_noise_are_kept_exactly_and_leave_no_doubt() {
    assert_eq!(Sample::new(&[125_000.0; 3]).unwrap().time_ns(), 125_000.0);
    assert!(Sample::new(&[]).is_none());

    let found = difference(&[100.0], &[101.0], Spread::default());
    assert_eq!(found.sigmas_above(0.0), f64::INFINITY);
    assert_eq!(found.sigmas_below(0.02), f64::INFINITY);
    assert_eq!(
        difference(&[100.0], &[100.0], Spread::default()).sigmas_above(0.0),
        0.0
    );
}
