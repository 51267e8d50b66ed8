//! Tests times and sources that no benchmark should give.

use fastrand::Rng;
use warpfleet_analysis::{Levels, Noise, Point, changes, offsets};

use crate::assertions::describe;
use crate::series::plateau;

const EXTREME_TIMES: [f64; 9] = [
    f64::NAN,
    f64::INFINITY,
    f64::NEG_INFINITY,
    -1.0,
    0.0,
    5e-324,
    1e-300,
    1e300,
    f64::MAX,
];
const USABLE_EXTREME_TIMES: [f64; 4] = [5e-324, 1e-300, 1e300, f64::MAX];
const RATES: [f64; 5] = [0.0, 1e-9, 0.02, 0.2, 1.0];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn arbitrary_series(rng: &mut Rng) -> Vec<Point> {
    let extreme_rate = pick(rng, &RATES);
    let step_rate = pick(rng, &RATES);
    let handover_rate = pick(rng, &RATES);
    let noise = pick(rng, &RATES);
    let card_count = pick(rng, &[2, 5, u32::MAX]);
    let max_length = pick(rng, &[8, 30, 150]);

    let mut points = Vec::new();
    let mut level_ns = 1000.0;
    let mut source = 0;
    for _ in 0..rng.usize(..max_length) {
        if rng.f64() < step_rate {
            level_ns = if rng.f64() < extreme_rate {
                pick(rng, &USABLE_EXTREME_TIMES)
            } else {
                level_ns * (0.8 + 0.45 * rng.f64())
            };
        }
        if rng.f64() < handover_rate {
            source = rng.u32(..card_count);
        }

        let time_ns = if rng.f64() < extreme_rate {
            pick(rng, &EXTREME_TIMES)
        } else {
            level_ns * (1.0 + noise * rng.f64())
        };
        points.push(Point { time_ns, source });
    }
    points
}

fn is_usable(time_ns: f64) -> bool {
    time_ns.is_finite() && time_ns > 0.0
}

#[test]
fn every_answer_is_finite_and_in_order() {
    for seed in 0..4000 {
        let mut rng = Rng::with_seed(seed);
        let points = arbitrary_series(&mut rng);
        let threshold = pick(&mut rng, &[0.01, 0.0, -1.0, f64::NAN]);

        for noise in [Noise::Measured, Noise::None] {
            let found = changes(&points, noise, threshold);
            assert!(found.is_sorted_by(|a, b| a.index < b.index), "seed {seed}");
            for change in found {
                let times_ns = [
                    change.before_ns,
                    change.after_ns,
                    points[change.index].time_ns,
                ];
                assert!(
                    times_ns.into_iter().all(is_usable),
                    "seed {seed}: {change:?}"
                );
            }
        }

        let since = rng.usize(..=points.len());
        if let Some(found) = Levels::new(&points, since).map(|levels| levels.of(0)) {
            assert!(is_usable(found.time_ns), "seed {seed}: {found:?}");
            assert!(found.spread.is_finite(), "seed {seed}: {found:?}");
        }

        for (_source, offset) in offsets(&points) {
            assert!(offset.is_finite() && offset >= 1.0, "seed {seed}");
        }
    }
}

#[test]
fn unusable_times_are_skipped_and_still_counted() {
    let points = [
        plateau(f64::NAN, 2),
        plateau(100.0, 10),
        plateau(0.0, 3),
        plateau(-5.0, 3),
        plateau(f64::INFINITY, 2),
        plateau(110.0, 10),
    ]
    .concat();

    for noise in [Noise::Measured, Noise::None] {
        assert_eq!(describe(&changes(&points, noise, 0.01)), "20: +10.0%");
    }
}
