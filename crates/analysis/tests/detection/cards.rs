//! Tests series that several cards of one model measured.

use fastrand::Rng;
use warpfleet_analysis::{Point, offsets};

use crate::assertions::{check, check_steps, detect, only_drift, size};
use crate::noise::{NOISE_KINDS, NoiseKind};
use crate::series::{BASE_NS, Step, drift, flat, noisy, set_sources, steps};

/// Says which card measures the point at each index.
type Schedule = fn(usize) -> u32;

const ALTERNATING: Schedule = |index| index as u32 % 2;
const AT_RANDOM: Schedule = |index| Rng::with_seed(index as u64).u32(0..2);
const LONG_STRETCHES: Schedule = |index| index as u32 / 40 % 2;
const MOVED_FOR_GOOD: Schedule = |index| if index < 100 { 0 } else { 1 };
const JUST_MOVED: Schedule = |index| if index < 196 { 0 } else { 1 };
const ONE_CARD: Schedule = |_| 0;

/// Generates series of 200 points in which card 1 is 2% slower than card 0.
fn on_two_cards(
    kind: NoiseKind,
    std_dev: f64,
    schedule: Schedule,
    shape: impl Fn(usize) -> f64,
) -> Vec<Vec<Point>> {
    let mut all = noisy(kind, std_dev, 200, |index| {
        let card_factor = if schedule(index) == 1 { 1.02 } else { 1.0 };
        shape(index) * card_factor
    });
    set_sources(&mut all, schedule);
    all
}

#[test]
fn moving_between_two_unequal_cards_is_no_change() {
    for schedule in [
        ALTERNATING,
        AT_RANDOM,
        LONG_STRETCHES,
        MOVED_FOR_GOOD,
        JUST_MOVED,
    ] {
        for kind in NOISE_KINDS {
            check_steps(&on_two_cards(kind, 0.01, schedule, flat), &[]);
        }

        // With little noise, not a single series may be wrong.
        for std_dev in [0.0, 0.002] {
            for points in on_two_cards(NoiseKind::Normal, std_dev, schedule, flat) {
                assert_eq!(detect(&points), []);
            }
        }
    }
}

#[test]
fn an_outlier_at_a_handover_is_no_change() {
    for outlier in [98, 99, 100, 101] {
        let all = on_two_cards(NoiseKind::Normal, 0.005, MOVED_FOR_GOOD, |index| {
            if index == outlier { 1.05 } else { 1.0 }
        });
        check_steps(&all, &[]);
    }
}

#[test]
fn a_step_on_both_cards_is_one_change() {
    for schedule in [ALTERNATING, AT_RANDOM, LONG_STRETCHES, MOVED_FOR_GOOD] {
        for start in [60, 197] {
            let expected = [Step::new(start, 0.03)];
            let all = on_two_cards(NoiseKind::Normal, 0.003, schedule, steps(&expected));
            check_steps(&all, &expected);
        }
    }
}

#[test]
fn a_drift_on_both_cards_is_reported() {
    for schedule in [ALTERNATING, AT_RANDOM] {
        let all = on_two_cards(NoiseKind::Normal, 0.005, schedule, drift(0.05));
        check(&all, |found| only_drift(found).is_some());
    }

    // With long stretches, steps at the handovers and other offsets fit about as well as a drift.
    let all = on_two_cards(NoiseKind::Normal, 0.005, LONG_STRETCHES, drift(0.05));
    check(&all, |found| {
        let total_size: f64 = found.iter().map(size).sum();
        (0.03..0.06).contains(&total_size)
    });
}

#[test]
fn a_change_has_the_times_of_its_own_card() {
    let on_slow_card = [Step::new(61, 0.5)];
    let all = on_two_cards(NoiseKind::Normal, 0.0, ALTERNATING, steps(&on_slow_card));

    let found = detect(&all[0]);
    assert_eq!(found.len(), 1, "{found:?}");
    assert_eq!(found[0].before_ns.round(), 10_200.0);
    assert_eq!(found[0].after_ns.round(), 15_300.0);
}

#[test]
fn a_jump_too_large_for_a_new_card_is_a_change() {
    let expected = [Step::new(100, 0.3)];
    for kind in [NoiseKind::Normal, NoiseKind::Correlated] {
        let all = on_two_cards(kind, 0.002, MOVED_FOR_GOOD, steps(&expected));
        check_steps(&all, &expected);
    }
}

#[test]
fn one_card_that_slows_is_a_change() {
    for (std_dev, start) in [(0.0, 101), (0.002, 101), (0.002, 191), (0.01, 101)] {
        let all = on_two_cards(NoiseKind::Normal, std_dev, ALTERNATING, |index| {
            let is_slowed = index >= start && ALTERNATING(index) == 1;
            if is_slowed { 1.1 } else { 1.0 }
        });
        check(&all, |found| match found {
            [change] => size(change) > 0.04 && change.index.abs_diff(start) <= 5,
            _ => false,
        });
    }
}

#[test]
fn a_step_shows_when_every_run_rents_another_card() {
    let expected = [Step::new(100, 0.05)];
    let mut all = noisy(NoiseKind::Normal, 0.007, 200, steps(&expected));
    set_sources(&mut all, |index| index as u32);
    check_steps(&all, &expected);
}

#[test]
fn cards_that_take_turns_are_compared_across_a_step() {
    let large_step = [Step::new(100, 0.3)];
    for schedule in [ALTERNATING, AT_RANDOM, LONG_STRETCHES] {
        for points in on_two_cards(NoiseKind::Normal, 0.005, schedule, steps(&large_step)) {
            let found = offsets(&points);
            let [(0, fast_card), (1, slow_card)] = found[..] else {
                panic!("{found:?}")
            };
            assert_eq!(fast_card, 1.0);
            assert!((slow_card - 1.02).abs() < 0.004, "{slow_card}");
        }
    }
}

#[test]
fn cards_that_never_took_turns_are_not_compared() {
    for schedule in [MOVED_FOR_GOOD, ONE_CARD] {
        let all = on_two_cards(NoiseKind::Normal, 0.002, schedule, flat);
        assert_eq!(offsets(&all[0]), []);
    }
}

#[test]
fn cards_with_few_results_are_not_compared() {
    let points = [0, 1, 0, 1].map(|source| Point {
        time_ns: BASE_NS,
        source,
    });
    assert_eq!(offsets(&points), []);
}
