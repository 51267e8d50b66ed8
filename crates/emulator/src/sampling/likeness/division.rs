//! Finds when a quotient of a linear value is linear too, and otherwise the period after which it would be.

use super::reach::Reach;
use super::variation::{Range, Slopes};
use crate::sampling::shape::Period;

const MAX_PERIOD: u32 = 4096;
/// The compiler divides by a constant through a multiplication that is slightly too large. So a period is whole if
/// what is left over, along the whole axis, is at most this share of the divisor.
const NEGLIGIBLE_SHARE: i128 = 1024;

/// The slopes of a value divided by `divisor` and rounded down. `values` are its lanes in the executed block. The
/// reach may shrink along an axis that is one period long.
pub fn quotient_slopes(
    values: impl Iterator<Item = i128>,
    slopes: [i128; 3],
    divisor: i128,
    reach: &mut Reach,
) -> Option<Slopes> {
    let mut whole = [0; 3];
    let mut left_over = [0; 3];
    for axis in 0..3 {
        let rest = nearest_remainder(slopes[axis], divisor);
        whole[axis] = i64::try_from((slopes[axis] - rest) / divisor).ok()?;
        left_over[axis] = i64::try_from(rest).ok()?;
    }
    if left_over == [0; 3] {
        return Some(whole);
    }

    // What is left over must carry no lane across a multiple of the divisor.
    let mut room = Range::new(-divisor, divisor);
    for remainder in values.map(|value| value.rem_euclid(divisor)) {
        room = Range::new(
            room.low.max(-remainder),
            room.high.min(divisor - 1 - remainder),
        );
    }
    if room.holds(reach.drift(left_over)) {
        return Some(whole);
    }
    reach.look_for_period(|sizes| period(left_over, divisor, sizes));

    let is_period = reach.is_period;
    let along = |wanted: bool| -> Slopes {
        std::array::from_fn(|axis| {
            if is_period[axis] == wanted {
                left_over[axis]
            } else {
                0
            }
        })
    };
    let over_periods = reach.drift(along(false));
    if !room.holds(over_periods) {
        return None;
    }
    reach.limit_drift(
        along(true),
        Range::new(room.low - over_periods.low, room.high - over_periods.high),
    );
    Some(whole)
}

/// The distance of `value` from the nearest multiple of `divisor`, with its sign.
fn nearest_remainder(value: i128, divisor: i128) -> i128 {
    let remainder = value.rem_euclid(divisor);
    if 2 * remainder > divisor {
        remainder - divisor
    } else {
        remainder
    }
}

fn period(slopes: Slopes, divisor: i128, sizes: [u32; 3]) -> Option<Period> {
    (0..3).find_map(|axis| {
        let is_whole = |&steps: &u32| {
            let rest = nearest_remainder(i128::from(slopes[axis]) * i128::from(steps), divisor);
            rest.abs() * i128::from(sizes[axis] / steps) * NEGLIGIBLE_SHARE <= divisor
        };
        let steps = (1..=MAX_PERIOD.min(sizes[axis] / 2)).find(is_whole)?;
        (steps > 1).then_some(Period { axis, steps })
    })
}
