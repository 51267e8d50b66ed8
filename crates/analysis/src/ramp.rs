//! Fits a ramp to values by least squares. A ramp is flat, then a straight slope, then flat again.

use crate::robust::mean;

/// The two ends of the slope are optimised in turn, and have settled after this many iterations.
const ITERATIONS: usize = 4;

pub struct Ramp {
    /// The level before the slope.
    pub before: f64,
    /// The level after the slope.
    pub after: f64,
    /// How many points the slope takes.
    pub length: usize,
    /// The sum of squares that the ramp explains.
    pub explained_squares: f64,
}

impl Ramp {
    /// Fits the best ramp whose slope starts before `first_step` and ends at `last_step` or later.
    pub fn fit(values: &[f64], first_step: usize, last_step: usize) -> Self {
        let regression = Regression::new(values);
        let mut start = 0;
        let mut end = values.len() - 1;

        for _ in 0..ITERATIONS {
            let starts = 0..first_step;
            start = best_of(starts, |start| regression.ramp(start, end)).unwrap_or(start);
            let ends = last_step..values.len();
            end = best_of(ends, |end| regression.ramp(start, end)).unwrap_or(end);
        }
        regression.ramp(start, end)
    }

    /// Fits one straight line through two or more values.
    pub fn line(values: &[f64]) -> Self {
        Regression::new(values).ramp(0, values.len() - 1)
    }
}

/// Returns the candidate whose ramp explains the most. The last candidate wins a tie.
fn best_of(candidates: impl Iterator<Item = usize>, ramp: impl Fn(usize) -> Ramp) -> Option<usize> {
    let mut best = None;
    let mut most_explained = 0.0;

    for candidate in candidates {
        let explained = ramp(candidate).explained_squares;
        if best.is_none() || explained.total_cmp(&most_explained).is_ge() {
            best = Some(candidate);
            most_explained = explained;
        }
    }
    best
}

/// Sums over the centred values up to and including some index.
#[derive(Clone, Copy, Default)]
struct PrefixSums {
    values: f64,
    values_times_index: f64,
}

/// Fits any ramp to the same values in constant time.
struct Regression {
    mean: f64,
    prefix_sums: Vec<PrefixSums>,
}

impl Regression {
    fn new(values: &[f64]) -> Self {
        let mean = mean(values);

        let mut sums = PrefixSums::default();
        let mut prefix_sums = Vec::with_capacity(values.len());
        for (index, value) in values.iter().enumerate() {
            let centred = value - mean;
            sums.values += centred;
            sums.values_times_index += centred * index as f64;
            prefix_sums.push(sums);
        }
        Self { mean, prefix_sums }
    }

    /// Regresses the values y on an x that is 0 up to `start`, rises evenly, and is 1 from `end` on.
    fn ramp(&self, start: usize, end: usize) -> Ramp {
        let count = self.prefix_sums.len() as f64;
        let length = (end - start) as f64;
        let points_after = count - 1.0 - end as f64;
        let sum_x = (length + 1.0) / 2.0 + points_after;
        let sum_xx = (length + 1.0) * (2.0 * length + 1.0) / (6.0 * length) + points_after;

        let at_start = self.prefix_sums[start];
        let at_end = self.prefix_sums[end];
        let slope_y = at_end.values - at_start.values;
        let slope_y_times_index = at_end.values_times_index - at_start.values_times_index;
        let slope_xy = (slope_y_times_index - start as f64 * slope_y) / length;
        // The centred values sum to zero, so those after the slope sum to `-at_end.values`.
        let sum_xy = slope_xy - at_end.values;

        let rise = sum_xy / (sum_xx - sum_x * sum_x / count);
        let before = self.mean - rise * sum_x / count;
        Ramp {
            before,
            after: before + rise,
            length: end - start,
            explained_squares: rise * sum_xy,
        }
    }
}
