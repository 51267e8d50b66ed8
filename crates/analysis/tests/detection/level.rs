//! Tests the prediction of a series' next result.

use fastrand::Rng;
use warpfleet_analysis::{Level, Levels, Point};

use crate::noise::NoiseKind;
use crate::series::{BASE_NS, Step, exact, noisy, plateau};

fn level(points: &[Point], since: usize, source: u32) -> Option<Level> {
    Some(Levels::new(points, since)?.of(source))
}

#[test]
fn the_level_is_that_since_the_step_without_outliers() {
    let step = Step::new(150, 0.5);
    let all = noisy(NoiseKind::Normal, 0.01, 200, |index| {
        let outlier_factor = if index == 180 { 10.0 } else { 1.0 };
        step.factor_at(index) * outlier_factor
    });

    for points in all {
        let found = level(&points, 150, 0).unwrap();
        let relative_error = found.time_ns / BASE_NS / 1.5 - 1.0;
        assert!(relative_error.abs() < 0.006, "{found:?}");
        assert!((0.008..0.012).contains(&found.spread), "{found:?}");
        assert!((46..50).contains(&found.points), "{found:?}");
        assert!(found.knows_source);
    }
}

#[test]
fn each_card_has_its_level_even_before_it_meets_the_step() {
    let mut points = [
        plateau(1000.0, 10),
        plateau(1020.0, 10),
        plateau(1000.0, 10),
        plateau(2000.0, 10),
    ]
    .concat();
    for point in &mut points[10..20] {
        point.source = 7;
    }

    let usual_card = level(&points, 30, 0).unwrap();
    assert_eq!(usual_card.time_ns.round(), 2000.0);
    assert!(usual_card.knows_source);

    let slower_card = level(&points, 30, 7).unwrap();
    assert_eq!(slower_card.time_ns.round(), 2040.0);
    assert!(slower_card.knows_source);

    let unknown_card = level(&points, 30, 9).unwrap();
    assert_eq!(unknown_card.time_ns.round(), 2000.0);
    assert!(!unknown_card.knows_source);
}

#[test]
fn one_result_has_no_spread_and_none_has_no_level() {
    let points = exact([1.0, f64::NAN]);
    let expected = Level {
        time_ns: 1.0,
        spread: 0.0,
        short_term_spread: 0.0,
        points: 1,
        relative_variance: 1.0,
        knows_source: true,
    };
    assert_eq!(level(&points, 0, 0), Some(expected));
    assert_eq!(level(&points, 1, 0), None);
    assert_eq!(level(&[], 0, 0), None);
}

/// Generates a step from 1000 to 1080 ns at index 5, measured by two equal cards. Bit `n` of
/// `schedule` is the card of point `n`.
fn step_on_equal_cards(rng: &mut Rng, length: usize, schedule: u32) -> Vec<Point> {
    let mut points = Vec::new();
    for index in 0..length {
        let level_ns = if index < 5 { 1000.0 } else { 1080.0 };
        let noise = 0.001 * (2.0 * rng.f64() - 1.0);
        points.push(Point {
            time_ns: level_ns * (1.0 + noise),
            source: (schedule >> index) & 1,
        });
    }
    points
}

#[test]
fn a_confirmed_step_is_not_taken_for_an_offset_however_equal_cards_took_turns() {
    let mut rng = Rng::with_seed(1);
    for length in 6..=10 {
        for schedule in 0..1u32 << length {
            let points = step_on_equal_cards(&mut rng, length, schedule);
            for source in [0, 1] {
                let found = level(&points, 5, source).unwrap();
                assert!(
                    (found.time_ns - 1080.0).abs() < 5.0,
                    "{source} after {schedule:0length$b}: {found:?}"
                );
            }
        }
    }
}
