//! Measured series with little or no noise, as imports and coarse timers give.

use crate::noise::KINDS;
use crate::series::{BASE_NS, check_steps, describe, measured, noisy, plateaus, step};

#[track_caller]
fn check(levels: &[(f64, usize)], expected: &str) {
    assert_eq!(describe(&measured(&plateaus(levels))), expected);
}

#[test]
fn constant_times_show_their_steps_and_not_their_spikes() {
    check(&[(500.0, 100)], "");
    check(&[(500.0, 20), (510.0, 70), (505.0, 10)], "20: +2.0%");
    check(&[(500.0, 20), (505.0, 3)], "20: +1.0%");
    check(&[(500.0, 3), (510.0, 3)], "3: +2.0%");
    check(&[(500.0, 20), (510.0, 2)], "");
    check(
        &[
            (500.0, 20),
            (1500.0, 1),
            (500.0, 20),
            (1500.0, 2),
            (500.0, 20),
            (510.0, 5),
        ],
        "63: +2.0%",
    );
}

#[test]
fn flicker_between_ticks_is_no_change_and_hides_none() {
    // A tick of 32 ns is 0.3% of the longer time and 1.6% of the shorter. Each is tried on, near and between ticks.
    for (deviation, times_ns) in [
        (0.001, [9984.0, 9992.0, 10_000.0]),
        (0.003, [2016.0, 2024.0, 2032.0]),
    ] {
        for (kind, time_ns) in KINDS
            .into_iter()
            .flat_map(|kind| times_ns.map(|time_ns| (kind, time_ns)))
        {
            let in_ticks = |size: f64| {
                let mut all = noisy(kind, deviation, 200, |at| {
                    time_ns / BASE_NS * step(at, 100, size)
                });
                all.iter_mut()
                    .flatten()
                    .for_each(|point| point.time_ns = (point.time_ns / 32.0).round() * 32.0);
                all
            };
            check_steps(&in_ticks(0.0), &[]);
            check_steps(&in_ticks(0.05), &[(100, 0.05)]);
        }
    }
}
