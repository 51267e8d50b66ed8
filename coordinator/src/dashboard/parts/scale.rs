//! A chart's axis: its range, its ticks and their labels.

use std::ops::Range;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use warpfleet_matrix::number::rounded;

use super::words;

const TICKS: usize = 7;

#[derive(Clone)]
pub struct Scale {
    pub range: Range<f64>,
    pub ticks: Vec<(f64, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Nanoseconds,
    Factor,
    Plain,
}

/// The largest unit that `time_ns` has one of.
fn time_unit(time_ns: f64) -> (&'static str, f64) {
    [(" s", 1e9), (" ms", 1e6), (" µs", 1e3)]
        .into_iter()
        .find(|&(_, unit_ns)| time_ns >= unit_ns * 0.9999)
        .unwrap_or((" ns", 1.0))
}

impl Unit {
    fn around(self, value: f64) -> (&'static str, f64) {
        match self {
            Self::Nanoseconds => time_unit(value),
            Self::Factor => ("×", 1.0),
            Self::Plain => [("G", 1e9), ("M", 1e6), ("k", 1e3)]
                .into_iter()
                .find(|&(_, size)| value >= 10.0 * size)
                .unwrap_or(("", 1.0)),
        }
    }
}

fn padded(range: Range<f64>, share: f64, least: f64) -> Range<f64> {
    let padding = ((range.end - range.start) * share).max(least);
    range.start - padding..range.end + padding
}

impl Scale {
    pub fn linear(values: Range<f64>, unit: Unit) -> Self {
        let mut range = padded(values.clone(), 0.08, (values.end.abs() * 0.005).max(1e-9));
        range.start = range.start.max(0.0);
        let (ticks, (suffix, size)) = (
            RangedCoordf64::from(range.clone()).key_points(TICKS),
            unit.around(range.end),
        );
        let step = ticks
            .windows(2)
            .next()
            .map_or(size, |pair| pair[1] - pair[0])
            / size;
        let decimals = (-step.log10() - 1e-6).ceil().clamp(0.0, 9.0) as usize;
        Self {
            range,
            ticks: ticks
                .into_iter()
                .map(|tick| (tick, format!("{:.decimals$}{suffix}", tick / size)))
                .collect(),
        }
    }

    /// Positions are logarithms to the base 10.
    pub fn logarithmic(values: Range<f64>, unit: Unit) -> Self {
        let range = padded(values.start.log10()..values.end.log10(), 0.06, 0.002);
        let steps: &[f64] = match range.end - range.start {
            ..0.8 => {
                let ticks = Self::linear(values, unit)
                    .ticks
                    .into_iter()
                    .map(|(tick, label)| (tick.log10(), label));
                return Self {
                    ticks: ticks.filter(|(tick, _)| range.contains(tick)).collect(),
                    range,
                };
            }
            ..3.0 => &[1.0, 2.0, 5.0],
            _ => &[1.0],
        };
        let decades = (range.start.floor() as i32..=range.end as i32)
            .flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        let tick = |value: f64| {
            let (suffix, size) = unit.around(value);
            let digits = rounded(value / size);
            let digits = if digits.contains('.') {
                digits.trim_end_matches('0').trim_end_matches('.')
            } else {
                &digits
            };
            (value.log10(), format!("{digits}{suffix}"))
        };
        Self {
            ticks: decades
                .map(tick)
                .filter(|(tick, _)| range.contains(tick))
                .collect(),
            range,
        }
    }

    /// At 0, 1, 2 and so on.
    pub fn of_labels(labels: impl IntoIterator<Item = String>) -> Self {
        let ticks: Vec<_> = (0..).map(f64::from).zip(labels).collect();
        Self {
            range: -0.4..ticks.len() as f64 - 0.6,
            ticks,
        }
    }

    /// Positions are seconds since 1970. Ticks fall on whole months, days, hours or minutes where the server is.
    pub fn of_times(seconds: Range<f64>) -> Self {
        let range = padded(seconds, 0.03, 2.0);
        let (length, start) = (
            range.end - range.start,
            words::local(Timestamp::from_second(range.start as i64).unwrap_or_default()),
        );
        let whole = |unit: f64, sizes: &[i64]| {
            sizes
                .iter()
                .copied()
                .find(|&size| length / unit / size as f64 <= TICKS as f64)
        };
        let (first, step, format): (Date, _, _) = match (
            whole(1.0, &[1, 5, 15, 30]),
            whole(60.0, &[1, 5, 15, 60, 180, 360]),
            whole(86_400.0, &[1, 2, 7, 14]),
        ) {
            (Some(seconds), ..) => (start.date(), seconds.seconds(), "%T"),
            (_, Some(minutes), _) => (start.date(), minutes.minutes(), "%R"),
            (.., Some(days)) => (start.date(), days.days(), "%b %-d"),
            _ => (
                start.date().first_of_month(),
                whole(2.6e6, &[1, 2, 3, 6, 12, 24, 60, 120, 240, 600])
                    .unwrap_or(12_000)
                    .months(),
                "%b %Y",
            ),
        };
        let passed =
            (start.datetime().duration_since(first.into()).as_secs() / 300 * 300).seconds();
        let first =
            first
                .at(0, 0, 0, 0)
                .saturating_add(if format == "%T" { passed } else { 0.seconds() });
        let times = first
            .series(step)
            .filter_map(|time| time.to_zoned_datetime(start.time_zone().clone()).ok());
        let ticks = times.map(|time| {
            (
                time.timestamp().as_second() as f64,
                time.strftime(format).to_string(),
            )
        });
        Self {
            ticks: ticks
                .take_while(|(tick, _)| *tick <= range.end)
                .filter(|(tick, _)| range.contains(tick))
                .collect(),
            range,
        }
    }

    /// With as many labels as fit side by side.
    pub fn thinned(&self, characters: usize) -> Self {
        let step = |stride: usize| self.ticks.iter().step_by(stride);
        let fits = |&stride: &usize| {
            step(stride)
                .zip(step(stride).skip(1))
                .all(|((left, first), (right, second))| {
                    let room =
                        (right - left) / (self.range.end - self.range.start) * characters as f64;
                    (first.chars().count() + second.chars().count()) as f64 / 2.0 + 1.0 <= room
                })
        };
        Self {
            range: self.range.clone(),
            ticks: step((1..).find(fits).unwrap_or(1)).cloned().collect(),
        }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range.clone()).map(value, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks
            .iter()
            .map(|&(tick, _)| tick)
            .filter(|_| !hint.weight().allow_light_points())
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks
            .iter()
            .find(|(tick, _)| tick == value)
            .map(|(_, label)| label.clone())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: Scale) -> String {
        Vec::from_iter(scale.ticks.into_iter().map(|(_, label)| label)).join(", ")
    }

    #[test]
    fn labels_have_a_unit_and_enough_digits_to_differ() {
        assert_eq!(
            labels(Scale::linear(100_000.0..100_300.0, Unit::Nanoseconds)),
            "99.6 µs, 99.8 µs, 100.0 µs, 100.2 µs, 100.4 µs, 100.6 µs, 100.8 µs"
        );
        assert_eq!(
            labels(Scale::linear(0.0..2.5e6, Unit::Nanoseconds)),
            "0.0 ms, 0.5 ms, 1.0 ms, 1.5 ms, 2.0 ms, 2.5 ms"
        );
        assert_eq!(
            labels(Scale::logarithmic(5e4..6e7, Unit::Nanoseconds)),
            "100 µs, 1 ms, 10 ms"
        );
        assert_eq!(
            labels(Scale::logarithmic(1.0..30.0, Unit::Factor)),
            "1×, 2×, 5×, 10×, 20×"
        );
    }

    #[test]
    fn any_span_of_time_has_a_few_ticks() {
        for seconds in [0.0, 40.0, 3e3, 9e4, 2e6, 3.2e7, 3e9] {
            let count = Scale::of_times(1.7e9..1.7e9 + seconds).ticks.len();
            assert!((1..=TICKS + 1).contains(&count), "{seconds}: {count}");
        }
    }
}
