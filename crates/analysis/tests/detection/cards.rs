//! Series that several cards of one model measured.

use fastrand::Rng;
use warpfleet_analysis::{Point, offsets};

use crate::noise::{KINDS, Kind};
use crate::series::{BASE_NS, check, check_steps, measured, noisy, size, step};

/// Which card measures each point.
type Rota = fn(usize) -> u32;

const ALTERNATING: Rota = |at| at as u32 % 2;
const AT_RANDOM: Rota = |at| Rng::with_seed(at as u64).u32(0..2);
const LONG_STRETCHES: Rota = |at| at as u32 / 40 % 2;
const MOVED_FOR_GOOD: Rota = |at| u32::from(at >= 100);
const JUST_MOVED: Rota = |at| u32::from(at >= 196);

/// Series of 200 points in which card 1 is 2% slower than card 0.
fn on_two_cards(
    kind: Kind,
    deviation: f64,
    rota: Rota,
    shape: impl Fn(usize) -> f64,
) -> Vec<Vec<Point>> {
    let mut all = noisy(kind, deviation, 200, |at| {
        shape(at) * (1.0 + 0.02 * f64::from(rota(at)))
    });
    all.iter_mut()
        .flat_map(|points| points.iter_mut().enumerate())
        .for_each(|(at, point)| point.source = rota(at));
    all
}

#[test]
fn moving_between_two_unequal_cards_is_no_change() {
    for rota in [
        ALTERNATING,
        AT_RANDOM,
        LONG_STRETCHES,
        MOVED_FOR_GOOD,
        JUST_MOVED,
    ] {
        for kind in KINDS {
            check_steps(&on_two_cards(kind, 0.01, rota, |_| 1.0), &[]);
        }
        for deviation in [0.0, 0.002] {
            assert!(
                on_two_cards(Kind::Normal, deviation, rota, |_| 1.0)
                    .iter()
                    .all(|points| measured(points).is_empty())
            );
        }
    }
}

#[test]
fn a_spike_at_a_handover_is_no_change() {
    for spike in [98, 99, 100, 101] {
        check_steps(
            &on_two_cards(Kind::Normal, 0.005, MOVED_FOR_GOOD, |at| {
                if at == spike { 1.05 } else { 1.0 }
            }),
            &[],
        );
    }
}

#[test]
fn a_step_on_both_cards_is_one_change() {
    for rota in [ALTERNATING, AT_RANDOM, LONG_STRETCHES, MOVED_FOR_GOOD] {
        for start in [60, 197] {
            check_steps(
                &on_two_cards(Kind::Normal, 0.003, rota, |at| step(at, start, 0.03)),
                &[(start, 0.03)],
            );
        }
    }
}

#[test]
fn a_drift_on_both_cards_is_reported() {
    let drifting = |rota| {
        on_two_cards(Kind::Normal, 0.005, rota, |at| {
            1.0 + 0.05 * at as f64 / 200.0
        })
    };
    for rota in [ALTERNATING, AT_RANDOM] {
        check(
            &drifting(rota),
            |found| matches!(found, [drift] if drift.is_drift),
        );
    }
    // Here steps at the handovers, with other offsets, fit about as well.
    check(&drifting(LONG_STRETCHES), |found| {
        (0.03..0.06).contains(&found.iter().map(size).sum())
    });
}

#[test]
fn a_change_has_the_times_of_its_own_card() {
    let found = measured(&on_two_cards(Kind::Normal, 0.0, ALTERNATING, |at| step(at, 61, 0.5))[0]);
    assert_eq!(
        found
            .iter()
            .map(|change| (change.before_ns.round(), change.after_ns.round()))
            .collect::<Vec<_>>(),
        [(10_200.0, 15_300.0)]
    );
}

#[test]
fn a_jump_too_large_for_a_new_card_is_a_change() {
    for kind in [Kind::Normal, Kind::Correlated] {
        check_steps(
            &on_two_cards(kind, 0.002, MOVED_FOR_GOOD, |at| step(at, 100, 0.3)),
            &[(100, 0.3)],
        );
    }
}

#[test]
fn one_card_that_slows_is_a_change() {
    for (deviation, start) in [(0.0, 101), (0.002, 101), (0.002, 191), (0.01, 101)] {
        let all = on_two_cards(Kind::Normal, deviation, ALTERNATING, |at| {
            step(at, start, 0.1 * (at % 2) as f64)
        });
        check(
            &all,
            |found| matches!(found, [change] if size(change) > 0.04 && change.index.abs_diff(start) <= 5),
        );
    }
}

#[test]
fn a_step_shows_when_every_run_rents_another_card() {
    let mut all = noisy(Kind::Normal, 0.007, 200, |at| step(at, 100, 0.05));
    all.iter_mut()
        .flat_map(|points| points.iter_mut().zip(0..))
        .for_each(|(point, source)| point.source = source);
    check_steps(&all, &[(100, 0.05)]);
}

#[test]
fn cards_that_take_turns_are_compared_across_a_step() {
    for rota in [ALTERNATING, AT_RANDOM, LONG_STRETCHES] {
        for points in on_two_cards(Kind::Normal, 0.005, rota, |at| step(at, 100, 0.3)) {
            let found = offsets(&points);
            assert!(
                matches!(found[..], [(0, 1.0), (1, slower)] if (slower - 1.02).abs() < 0.004),
                "{found:?}"
            );
        }
    }
}

#[test]
fn cards_that_never_took_turns_are_not_compared() {
    for rota in [MOVED_FOR_GOOD, |_| 0] {
        assert_eq!(
            offsets(&on_two_cards(Kind::Normal, 0.002, rota, |_| 1.0)[0]),
            []
        );
    }
    assert_eq!(
        offsets(&[0, 1, 0, 1].map(|source| Point {
            time_ns: BASE_NS,
            source
        })),
        []
    );
}
