//! Tests measured series with little or no noise, as imports and coarse timers give them.

use insta::assert_snapshot;
use warpfleet_analysis::Point;

use crate::assertions::{check_steps, describe, detect};
use crate::noise::{NOISE_KINDS, NoiseKind};
use crate::series::{BASE_NS, Step, noisy, plateau};

const RESOLUTION_NS: f64 = 32.0;

fn listed(plateaus: &[Vec<Point>]) -> String {
    describe(&detect(&plateaus.concat()))
}

#[test]
fn constant_times_show_their_steps_and_not_their_outliers() {
    assert_snapshot!(listed(&[plateau(500.0, 100)]), @"");
    assert_snapshot!(listed(&[plateau(500.0, 20), plateau(505.0, 3)]), @"20: +1.0%");
    assert_snapshot!(listed(&[plateau(500.0, 3), plateau(510.0, 3)]), @"3: +2.0%");
    assert_snapshot!(listed(&[plateau(500.0, 20), plateau(510.0, 2)]), @"");

    let large_and_small_step = [plateau(500.0, 20), plateau(510.0, 70), plateau(505.0, 10)];
    assert_snapshot!(listed(&large_and_small_step), @"20: +2.0%");

    let outliers_and_step = [
        plateau(500.0, 20),
        plateau(1500.0, 1),
        plateau(500.0, 20),
        plateau(1500.0, 2),
        plateau(500.0, 20),
        plateau(510.0, 5),
    ];
    assert_snapshot!(listed(&outliers_and_step), @"63: +2.0%");
}

/// Generates series that start at `time_ns`, and rounds them to the timer's resolution.
fn rounded(kind: NoiseKind, std_dev: f64, time_ns: f64, step: Step) -> Vec<Vec<Point>> {
    let mut all = noisy(kind, std_dev, 200, |index| {
        time_ns / BASE_NS * step.factor_at(index)
    });
    for point in all.iter_mut().flatten() {
        point.time_ns = (point.time_ns / RESOLUTION_NS).round() * RESOLUTION_NS;
    }
    all
}

#[test]
fn rounding_noise_is_no_change_and_hides_none() {
    let no_step = Step::new(100, 0.0);
    let step = Step::new(100, 0.05);

    // The resolution is 0.3% of the longer times and 1.6% of the shorter ones. The three times of
    // each row lie on a tick of the timer, near one, and halfway between two.
    for (std_dev, times_ns) in [
        (0.001, [9984.0, 9992.0, 10_000.0]),
        (0.003, [2016.0, 2024.0, 2032.0]),
    ] {
        for kind in NOISE_KINDS {
            for time_ns in times_ns {
                check_steps(&rounded(kind, std_dev, time_ns, no_step), &[]);
                check_steps(&rounded(kind, std_dev, time_ns, step), &[step]);
            }
        }
    }
}
