//! Units of time, and what a free text such as a plot's label says about its unit.

use std::str::FromStr;

use crate::error::quoted;
use crate::limits;

/// Words that show a rate, a size or a ratio, whatever else the label holds.
const OTHER_QUANTITIES: [&str; 23] = [
    "throughput",
    "bandwidth",
    "speedup",
    "ratio",
    "percent",
    "memory",
    "ops",
    "tops",
    "fps",
    "hz",
    "cycles",
    "b",
    "byte",
    "bytes",
    "kb",
    "mb",
    "gb",
    "tb",
    "kib",
    "mib",
    "gib",
    "gbps",
    "tbps",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
}

impl TimeUnit {
    /// Returns `None` for zero, infinity and NaN, which tools write when they had no samples.
    pub(crate) fn to_nanoseconds(self, time: f64) -> Option<f64> {
        let power_of_ten = match self {
            Self::Nanoseconds => 0,
            Self::Microseconds => 3,
            Self::Milliseconds => 6,
            Self::Seconds => 9,
        };
        // This moves the decimal point, since multiplying would turn 1.1 µs into 1100.0000000000002 ns.
        let time_ns = format!("{time}e{power_of_ten}").parse().ok()?;
        limits::is_valid_time(time_ns).then_some(time_ns)
    }
}

impl FromStr for TimeUnit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The micro sign and the Greek letter mu look alike.
        let word = text.to_lowercase().replace(['\u{b5}', '\u{3bc}'], "u");
        let scale = ["seconds", "second", "secs", "sec", "s"]
            .iter()
            .find_map(|ending| word.strip_suffix(ending));
        match scale {
            Some("n" | "nano") => Ok(Self::Nanoseconds),
            Some("u" | "micro") => Ok(Self::Microseconds),
            Some("m" | "milli") => Ok(Self::Milliseconds),
            Some("") => Ok(Self::Seconds),
            _ => Err(format!("{} is not ns, us, ms or s", quoted(text))),
        }
    }
}

/// What a label says that its numbers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    Time(TimeUnit),
    /// A rate, a size or a ratio, such as GB/s.
    Other,
    Unclear,
}

impl Quantity {
    /// Reads labels such as "ms", "Latency (us)", "ns/iter" and "GB/s".
    pub fn of(label: &str) -> Self {
        let label = label.to_lowercase().replace(" per ", "/");
        let (numerator, denominator) = label.split_once('/').unwrap_or((&label, ""));

        let is_rate = units_in(denominator).next().is_some();
        let names_other =
            words(numerator).any(|word| word.contains("flop") || OTHER_QUANTITIES.contains(&word));
        if is_rate || names_other || label.contains('%') {
            return Self::Other;
        }

        // A number or a logarithm may scale the unit, as in "10 ms" and "s^-1".
        let is_scaled = words(numerator)
            .any(|word| word.starts_with(char::is_numeric) || word.starts_with("log"));
        let mut units = units_in(numerator);
        match units.next() {
            Some(unit) if !is_scaled && units.all(|other| other == unit) => Self::Time(unit),
            _ => Self::Unclear,
        }
    }
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

fn units_in(text: &str) -> impl Iterator<Item = TimeUnit> {
    words(text).filter_map(|word| word.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_with_one_unit_of_time_gives_it() {
        for (label, unit) in [
            ("ms", TimeUnit::Milliseconds),
            ("time_ms", TimeUnit::Milliseconds),
            ("P50 latency [\u{b5}s]", TimeUnit::Microseconds),
            ("usecond", TimeUnit::Microseconds),
            ("nanoseconds (ns)", TimeUnit::Nanoseconds),
            ("ns/op\t 16 B/op", TimeUnit::Nanoseconds),
            ("Seconds per step", TimeUnit::Seconds),
        ] {
            assert_eq!(Quantity::of(label), Quantity::Time(unit), "{label}");
        }
    }

    #[test]
    fn rates_and_sizes_are_no_times() {
        for label in [
            "GB/s",
            "TFLOPS",
            "tokens per second",
            "ops/ms",
            "GB s^-1",
            "B/op",
            "% of ms",
        ] {
            assert_eq!(Quantity::of(label), Quantity::Other, "{label}");
        }
    }

    #[test]
    fn other_labels_settle_nothing() {
        for label in ["", "time", "FP16", "10 ms", "log(ms)", "ms or us", "items"] {
            assert_eq!(Quantity::of(label), Quantity::Unclear, "{label}");
        }
    }
}
