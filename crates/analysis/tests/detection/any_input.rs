//! Times and sources that no benchmark should give.

use fastrand::Rng;
use warpfleet_analysis::{Noise, Point, changes, level, offsets};

use crate::series::{describe, plateaus};

const ODD: [f64; 9] = [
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

fn arbitrary(rng: &mut Rng) -> Vec<Point> {
    let [odd, jumps, handovers, noise] =
        [(); 4].map(|()| [0.0, 1e-9, 0.02, 0.2, 1.0][rng.usize(..5)]);
    let (cards, longest) = (
        [2, 5, u32::MAX][rng.usize(..3)],
        [8, 30, 150][rng.usize(..3)],
    );
    let (mut level, mut source) = (1000.0, 0);
    let length = rng.usize(..longest);
    let next = |_| {
        if rng.f64() < jumps {
            level = if rng.f64() < odd {
                ODD[rng.usize(5..9)]
            } else {
                level * (0.8 + 0.45 * rng.f64())
            };
        }
        if rng.f64() < handovers {
            source = rng.u32(..cards);
        }
        let time_ns = if rng.f64() < odd {
            ODD[rng.usize(..9)]
        } else {
            level * (1.0 + noise * rng.f64())
        };
        Point { time_ns, source }
    };
    (0..length).map(next).collect()
}

#[test]
fn every_answer_is_finite_and_in_order() {
    let is_time = |time_ns: f64| time_ns.is_finite() && time_ns > 0.0;
    for seed in 0..4000 {
        let mut rng = Rng::with_seed(seed);
        let points = arbitrary(&mut rng);
        let threshold = [0.01, 0.0, -1.0, f64::NAN][rng.usize(..4)];
        for noise in [Noise::Measured, Noise::None] {
            let found = changes(&points, noise, threshold);
            assert!(found.is_sorted_by(|a, b| a.index < b.index), "seed {seed}");
            let mut times = found.iter().flat_map(|change| {
                [
                    change.before_ns,
                    change.after_ns,
                    points[change.index].time_ns,
                ]
            });
            assert!(times.all(is_time), "seed {seed}: {found:?}");
        }
        let found = level(&points, rng.usize(..=points.len()), 0);
        assert!(
            found.is_none_or(|level| is_time(level.time_ns) && level.spread.is_finite()),
            "seed {seed}: {found:?}"
        );
        assert!(
            offsets(&points)
                .iter()
                .all(|&(_, offset)| offset.is_finite() && offset >= 1.0),
            "seed {seed}"
        );
    }
}

#[test]
fn unusable_times_are_passed_over_and_still_counted() {
    let points = plateaus(&[
        (f64::NAN, 2),
        (100.0, 10),
        (0.0, 3),
        (-5.0, 3),
        (f64::INFINITY, 2),
        (110.0, 10),
    ]);
    for noise in [Noise::Measured, Noise::None] {
        assert_eq!(describe(&changes(&points, noise, 0.01)), "20: +10.0%");
    }
}
