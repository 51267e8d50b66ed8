//! Tests the steps that come with a new card or a new emulator.

use insta::assert_snapshot;
use warpfleet_analysis::{Noise, Point, steps_at_new_sources};

use crate::assertions::describe;

/// Each part of the series has its source, its time and its length.
fn listed(parts: &[(u32, f64, usize)], noise: Noise) -> String {
    let mut points = Vec::new();
    for &(source, time_ns, length) in parts {
        points.extend(vec![Point { time_ns, source }; length]);
    }
    describe(&steps_at_new_sources(&points, noise, 0.05))
}

#[test]
fn a_new_card_has_a_step_if_that_is_large_and_lasts() {
    assert_snapshot!(listed(&[(0, 1000.0, 30), (1, 1100.0, 30)], Noise::Measured), @"30: +10.0%");
    assert_snapshot!(listed(&[(0, 1000.0, 30), (1, 1030.0, 30)], Noise::Measured), @"");
    assert_snapshot!(listed(&[(0, 1000.0, 30), (1, 1100.0, 2), (0, 1000.0, 9)], Noise::Measured), @"");
}

#[test]
fn a_new_emulator_has_a_step_at_its_first_result_alone() {
    let parts = [
        (0, 1000.0, 1),
        (1, 1500.0, 1),
        (0, 1000.0, 1),
        (1, 1500.0, 1),
    ];
    assert_snapshot!(listed(&parts, Noise::None), @"1: +50.0%");
    assert_snapshot!(listed(&[], Noise::None), @"");
}
