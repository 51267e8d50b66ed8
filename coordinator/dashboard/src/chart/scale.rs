//! A chart's axis: its range, its ticks and their labels.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use warpfleet_wording::rounded;

/// An axis has about this many ticks at most.
pub(super) const MAX_TICKS: usize = 7;

#[derive(Clone)]
pub struct Scale {
    pub(super) range: Range<f64>,
    pub(super) ticks: Vec<Tick>,
}

#[derive(Clone)]
pub(super) struct Tick {
    pub position: f64,
    pub label: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Nanoseconds,
    Factor,
    Plain,
}

/// A multiple of a unit, such as the millisecond.
#[derive(Clone, Copy)]
struct Multiple {
    suffix: &'static str,
    size: f64,
}

const fn multiple(suffix: &'static str, size: f64) -> Multiple {
    Multiple { suffix, size }
}

const TIME_MULTIPLES: [Multiple; 3] = [
    multiple(" s", 1e9),
    multiple(" ms", 1e6),
    multiple(" µs", 1e3),
];
const PLAIN_MULTIPLES: [Multiple; 3] = [multiple("G", 1e9), multiple("M", 1e6), multiple("k", 1e3)];

impl Unit {
    /// The multiple in which labels near `value` are written.
    fn multiple_for(self, value: f64) -> Multiple {
        match self {
            // A tick at one whole unit may fall just short of it through rounding.
            Self::Nanoseconds => TIME_MULTIPLES
                .into_iter()
                .find(|multiple| value >= multiple.size * 0.9999)
                .unwrap_or(multiple(" ns", 1.0)),
            Self::Factor => multiple("×", 1.0),
            Self::Plain => PLAIN_MULTIPLES
                .into_iter()
                .find(|multiple| value >= 10.0 * multiple.size)
                .unwrap_or(multiple("", 1.0)),
        }
    }
}

impl Scale {
    pub fn linear(values: Range<f64>, unit: Unit) -> Self {
        let least_padding = (values.end.abs() * 0.005).max(1e-9);
        let mut range = padded(values, 0.08, least_padding);
        range.start = range.start.max(0.0);

        let positions = RangedCoordf64::from(range.clone()).key_points(MAX_TICKS);
        let Multiple { suffix, size } = unit.multiple_for(range.end);
        let step = match positions[..] {
            [first, second, ..] => (second - first) / size,
            _ => 1.0,
        };
        // The labels get just enough decimals to differ from each other.
        let decimals = (-step.log10() - 1e-6).ceil().clamp(0.0, 9.0) as usize;

        let mut ticks = Vec::new();
        for position in positions {
            let label = format!("{:.decimals$}{suffix}", position / size);
            ticks.push(Tick { position, label });
        }
        Self { range, ticks }
    }

    /// Positions on this scale are logarithms to the base 10.
    pub fn logarithmic(values: Range<f64>, unit: Unit) -> Self {
        let range = padded(values.start.log10()..values.end.log10(), 0.06, 0.002);
        let decades = range.end - range.start;

        let mut ticks = if decades < 0.8 {
            // So short a range has too few round values, and borrows the ticks of a linear scale.
            Self::linear(values, unit).ticks
        } else if decades < 3.0 {
            ticks_in_each_decade(&range, &[1.0, 2.0, 5.0], unit)
        } else {
            ticks_in_each_decade(&range, &[1.0], unit)
        };
        for tick in &mut ticks {
            tick.position = tick.position.log10();
        }
        ticks.retain(|tick| range.contains(&tick.position));
        Self { range, ticks }
    }

    /// The labels stand at the positions 0, 1, 2 and so on.
    pub fn of_labels(labels: impl IntoIterator<Item = String>) -> Self {
        let mut ticks = Vec::new();
        for (index, label) in labels.into_iter().enumerate() {
            ticks.push(Tick {
                position: index as f64,
                label,
            });
        }
        Self {
            range: -0.4..ticks.len() as f64 - 0.6,
            ticks,
        }
    }

    /// Keeps every nth tick, so that the labels fit side by side on an axis that is `characters`
    /// wide.
    pub fn thinned(&self, characters: usize) -> Self {
        let mut stride = 1;
        while !self.labels_fit(stride, characters) {
            stride += 1;
        }
        Self {
            range: self.range.clone(),
            ticks: self.ticks.iter().step_by(stride).cloned().collect(),
        }
    }

    fn labels_fit(&self, stride: usize, characters: usize) -> bool {
        let length = self.range.end - self.range.start;
        let kept = self.ticks.iter().step_by(stride);
        kept.clone().zip(kept.skip(1)).all(|(left, right)| {
            let room = (right.position - left.position) / length * characters as f64;
            let label_characters = left.label.chars().count() + right.label.chars().count();
            // Half of each label lies between the two ticks, and one space parts them.
            label_characters as f64 / 2.0 + 1.0 <= room
        })
    }
}

/// Widens a range at both ends by a share of its length, but by no less than `least`.
pub(super) fn padded(range: Range<f64>, share: f64, least: f64) -> Range<f64> {
    let padding = ((range.end - range.start) * share).max(least);
    range.start - padding..range.end + padding
}

/// A tick for each of the factors times each power of ten in `exponents`. A tick's position is its
/// plain value, not yet its logarithm.
fn ticks_in_each_decade(exponents: &Range<f64>, factors: &[f64], unit: Unit) -> Vec<Tick> {
    let mut ticks = Vec::new();
    for exponent in exponents.start.floor() as i32..=exponents.end as i32 {
        for factor in factors {
            let position = factor * 10f64.powi(exponent);
            let Multiple { suffix, size } = unit.multiple_for(position);
            let digits = rounded(position / size);
            let label = format!("{}{suffix}", without_trailing_decimal_zeros(&digits));
            ticks.push(Tick { position, label });
        }
    }
    ticks
}

fn without_trailing_decimal_zeros(number: &str) -> &str {
    if number.contains('.') {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range.clone()).map(value, pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        // Plotters also asks where to draw light grid lines, of which we want none.
        if hint.weight().allow_light_points() {
            return Vec::new();
        }
        self.ticks.iter().map(|tick| tick.position).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.position == *value);
        tick.map(|tick| tick.label.clone()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use super::*;

    fn labels(scale: Scale) -> String {
        let labels: Vec<String> = scale.ticks.into_iter().map(|tick| tick.label).collect();
        labels.join(", ")
    }

    #[test]
    fn labels_have_a_unit_and_enough_digits_to_differ() {
        assert_snapshot!(
            labels(Scale::linear(100_000.0..100_300.0, Unit::Nanoseconds)),
            @"99.6 µs, 99.8 µs, 100.0 µs, 100.2 µs, 100.4 µs, 100.6 µs, 100.8 µs"
        );
        assert_snapshot!(
            labels(Scale::linear(0.0..2.5e6, Unit::Nanoseconds)),
            @"0.0 ms, 0.5 ms, 1.0 ms, 1.5 ms, 2.0 ms, 2.5 ms"
        );
        assert_snapshot!(
            labels(Scale::logarithmic(5e4..6e7, Unit::Nanoseconds)),
            @"100 µs, 1 ms, 10 ms"
        );
        assert_snapshot!(
            labels(Scale::logarithmic(1.0..30.0, Unit::Factor)),
            @"1×, 2×, 5×, 10×, 20×"
        );
    }
}
