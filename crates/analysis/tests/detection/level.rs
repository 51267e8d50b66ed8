//! What the next result should be.

use warpfleet_analysis::{Level, Point, level};

use crate::noise::Kind;
use crate::series::{BASE_NS, noisy, plateaus, step};

#[test]
fn the_level_is_that_since_the_step_without_spikes() {
    for points in noisy(Kind::Normal, 0.01, 200, |at| {
        step(at, 150, 0.5) * if at == 180 { 10.0 } else { 1.0 }
    }) {
        let found = level(&points, 150, 0).unwrap();
        assert!(
            (found.time_ns / BASE_NS / 1.5 - 1.0).abs() < 0.006,
            "{found:?}"
        );
        assert!((0.008..0.012).contains(&found.spread), "{found:?}");
        assert_eq!((found.points, found.knows_source), (50, true));
    }
}

#[test]
fn each_card_has_its_level_even_before_it_meets_the_step() {
    let mut points = plateaus(&[(1000.0, 10), (1020.0, 10), (1000.0, 10), (2000.0, 10)]);
    points[10..20].iter_mut().for_each(|point| point.source = 7);
    let level_of = |source| {
        level(&points, 30, source).map(|found| (found.time_ns.round(), found.knows_source))
    };
    assert_eq!(
        [0, 7, 9].map(level_of),
        [
            Some((2000.0, true)),
            Some((2040.0, true)),
            Some((2000.0, false))
        ]
    );
}

#[test]
fn one_result_has_no_spread_and_none_has_no_level() {
    let points = plateaus(&[(1.0, 1), (f64::NAN, 1)]);
    assert_eq!(
        level(&points, 0, 0),
        Some(Level {
            time_ns: 1.0,
            spread: 0.0,
            points: 1,
            knows_source: true
        })
    );
    assert_eq!(level(&points, 1, 0), None);
    assert_eq!(level(&[], 0, 0), None);
}

#[test]
fn a_confirmed_step_is_not_taken_for_an_offset_however_equal_cards_took_turns() {
    let mut random = fastrand::Rng::with_seed(1);
    for length in 6..=10 {
        for turns in 0..1u32 << length {
            let point = |night: u32| Point {
                time_ns: if night < 5 { 1000.0 } else { 1080.0 }
                    * (1.0 + 0.001 * (2.0 * random.f64() - 1.0)),
                source: turns >> night & 1,
            };
            let points = Vec::from_iter((0..length).map(point));
            for source in [0, 1] {
                let found = level(&points, 5, source).unwrap();
                assert!(
                    (found.time_ns - 1080.0).abs() < 5.0,
                    "{source} after {turns:0width$b}: {found:?}",
                    width = length as usize
                );
            }
        }
    }
}
