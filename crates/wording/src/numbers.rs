//! Counts, times and shares, rounded for people to read.

use std::time::Duration;

/// A value of at least this share of a unit rounds up to 1.00 of that unit, so it is shown in that unit.
const ROUNDS_UP_FROM: f64 = 0.9995;
/// Smaller counts are written in full.
const LEAST_ABBREVIATED_COUNT: f64 = 1e5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    pub symbol: &'static str,
    /// How many of the base unit, such as nanoseconds, make one of this unit.
    pub size: f64,
}

const fn unit(symbol: &'static str, size: f64) -> Unit {
    Unit { symbol, size }
}

const COUNT_UNITS: [Unit; 4] = [
    unit("T", 1e12),
    unit("G", 1e9),
    unit("M", 1e6),
    unit("k", 1e3),
];
const TIME_UNITS: [Unit; 3] = [unit("s", 1e9), unit("ms", 1e6), unit("µs", 1e3)];
const NANOSECOND: Unit = unit("ns", 1.0);

/// Rounds to three significant digits, but keeps every digit of the whole part.
pub fn rounded(value: f64) -> String {
    // The exponent is taken after rounding, since 9.996 becomes 10.0.
    let scientific = format!("{value:.2e}");
    let exponent: i32 = match scientific.split_once('e') {
        Some((_, exponent)) => exponent.parse().unwrap_or(0),
        None => 0,
    };
    let decimals = (2 - exponent).clamp(0, 9) as usize;
    format!("{value:.decimals$}")
}

/// Writes a small whole number in full, and a large one with a suffix, as in `993k`.
pub fn count(value: f64) -> String {
    if value >= LEAST_ABBREVIATED_COUNT
        && let Some(unit) = largest_unit_within(value, &COUNT_UNITS)
    {
        return rounded(value / unit.size) + unit.symbol;
    }
    if value.fract() == 0.0 {
        format!("{value:.0}")
    } else {
        rounded(value)
    }
}

fn largest_unit_within(value: f64, units: &[Unit]) -> Option<Unit> {
    units
        .iter()
        .copied()
        .find(|unit| value >= unit.size * ROUNDS_UP_FROM)
}

/// The unit for a table or a chart whose shortest time is `shortest_ns`.
pub fn time_unit(shortest_ns: f64) -> Unit {
    TIME_UNITS
        .into_iter()
        .find(|unit| shortest_ns >= unit.size / 10.0)
        .unwrap_or(NANOSECOND)
}

/// Writes a time with its unit, as in `52.7 µs`.
pub fn duration(time_ns: f64) -> String {
    let unit = largest_unit_within(time_ns, &TIME_UNITS).unwrap_or(NANOSECOND);
    format!("{} {}", rounded(time_ns / unit.size), unit.symbol)
}

/// Writes the size of a share without its sign, as in `3.1%` or `56%`.
pub fn percent(share: f64) -> String {
    let percent = 100.0 * share.abs();
    let decimals = if percent < 9.95 { 1 } else { 0 };
    format!("{percent:.decimals$}%")
}

/// Writes a share with its sign, unless it rounds to zero.
pub fn signed_percent(share: f64) -> String {
    let size = percent(share);
    if size == "0.0%" {
        return size;
    }
    let sign = if share < 0.0 { '-' } else { '+' };
    format!("{sign}{size}")
}

/// Shortens a whole commit hash to ten digits. Any other name of a commit stays as it is.
pub fn short_commit(commit: &str) -> &str {
    let is_hash = commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash { &commit[..10] } else { commit }
}

/// Writes an age in its largest unit, as in `3 days`.
pub fn age(elapsed: Duration) -> String {
    let minutes = (elapsed.as_secs() / 60) as usize;
    let hours = minutes / 60;
    let days = hours / 24;
    if days > 0 {
        counted(days, "day")
    } else if hours > 0 {
        counted(hours, "hour")
    } else {
        counted(minutes, "minute")
    }
}

/// Writes a count with a noun whose plural ends in "s".
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_counted_after_rounding() {
        assert_eq!(
            [0.012345, 0.9996, 9.996, 81.234, 12345.6, 0.0].map(rounded),
            ["0.0123", "1.00", "10.0", "81.2", "12346", "0.00"]
        );
        assert_eq!(
            [0.0, 25.6, 99_999.0, 992_992.0, 999_600.0, 4.2e9].map(count),
            ["0", "25.6", "99999", "993k", "1.00M", "4.20G"]
        );
        assert_eq!(
            [999.0, 999.9999, 1e6].map(duration),
            ["999 ns", "1.00 µs", "1.00 ms"]
        );
        assert_eq!(
            [0.0312, 0.0996, -0.56, -0.0004].map(signed_percent),
            ["+3.1%", "+10%", "-56%", "0.0%"]
        );
    }
}
