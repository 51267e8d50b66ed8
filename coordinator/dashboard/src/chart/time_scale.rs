//! An axis of times, whose ticks fall on whole months, days, hours or minutes in the server's time
//! zone.

use std::ops::Range;

use jiff::civil::DateTime;
use jiff::{Span, Timestamp, ToSpan};

use super::scale::{MAX_TICKS, Scale, Tick, padded};
use crate::html::values::local_time;

const SECONDS_PER_MINUTE: f64 = 60.0;
const SECONDS_PER_DAY: f64 = 86_400.0;
const SECONDS_PER_MONTH: f64 = 2.6e6;

impl Scale {
    /// Positions on this scale are seconds since 1970.
    pub fn of_times(seconds: Range<f64>) -> Self {
        let range = padded(seconds, 0.03, 2.0);
        let start = local_time(Timestamp::from_second(range.start as i64).unwrap_or_default());
        let spacing = Spacing::new(start.datetime(), range.end - range.start);

        let mut ticks = Vec::new();
        for civil_time in spacing.origin.series(spacing.step) {
            let Ok(time) = civil_time.to_zoned_datetime(start.time_zone().clone()) else {
                continue;
            };
            let position = time.timestamp().as_second() as f64;
            if position > range.end {
                break;
            }
            if range.contains(&position) {
                let label = time.strftime(spacing.label_format).to_string();
                ticks.push(Tick { position, label });
            }
        }
        Self { range, ticks }
    }
}

/// Where the ticks fall.
struct Spacing {
    /// A round time at or before the start of the axis, from which the steps are counted.
    origin: DateTime,
    step: Span,
    label_format: &'static str,
}

impl Spacing {
    fn new(start: DateTime, length_s: f64) -> Self {
        let midnight = start.date().at(0, 0, 0, 0);

        if let Some(seconds) = smallest_step(length_s, &[1, 5, 15, 30]) {
            // Starting at the last whole five minutes saves stepping through the day second by
            // second.
            let since_midnight_s = start.duration_since(midnight).as_secs() / 300 * 300;
            return Self {
                origin: midnight.saturating_add(since_midnight_s.seconds()),
                step: seconds.seconds(),
                label_format: "%T",
            };
        }
        if let Some(minutes) =
            smallest_step(length_s / SECONDS_PER_MINUTE, &[1, 5, 15, 60, 180, 360])
        {
            return Self {
                origin: midnight,
                step: minutes.minutes(),
                label_format: "%R",
            };
        }
        if let Some(days) = smallest_step(length_s / SECONDS_PER_DAY, &[1, 2, 7, 14]) {
            return Self {
                origin: midnight,
                step: days.days(),
                label_format: "%b %-d",
            };
        }

        let months = smallest_step(
            length_s / SECONDS_PER_MONTH,
            &[1, 2, 3, 6, 12, 24, 60, 120, 240, 600],
        );
        Self {
            origin: start.date().first_of_month().at(0, 0, 0, 0),
            step: months.unwrap_or(12_000).months(),
            label_format: "%b %Y",
        }
    }
}

/// The first of `steps` that gives at most `MAX_TICKS` intervals along `length`. Both are in the
/// same unit.
fn smallest_step(length: f64, steps: &[i64]) -> Option<i64> {
    steps
        .iter()
        .copied()
        .find(|&step| length / step as f64 <= MAX_TICKS as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_span_of_time_has_a_few_ticks() {
        for seconds in [0.0, 40.0, 3e3, 9e4, 2e6, 3.2e7, 3e9] {
            let count = Scale::of_times(1.7e9..1.7e9 + seconds).ticks.len();
            assert!((1..=MAX_TICKS + 1).contains(&count), "{seconds}: {count}");
        }
    }
}
