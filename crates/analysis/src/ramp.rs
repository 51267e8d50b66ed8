//! Fits a ramp to values by least squares: flat, then a straight line, then flat again.

use crate::robust::mean;

/// The two knees are moved in turn, and have settled after this many turns.
const TURNS: usize = 4;

pub struct Ramp {
    pub before: f64,
    pub after: f64,
    /// How many points the slope takes.
    pub length: usize,
    /// The sum of squares that the ramp explains.
    pub explained: f64,
}

impl Ramp {
    /// The best ramp that starts before `first_cut` and ends at `last_cut` or later.
    pub fn fit(values: &[f64], first_cut: usize, last_cut: usize) -> Self {
        let sums = Sums::new(values);
        let (mut start, mut end) = (0, values.len() - 1);
        let best = |knees: &mut dyn Iterator<Item = (usize, usize)>| {
            let scored = knees.map(|(start, end)| (sums.ramp(start, end).explained, (start, end)));
            scored
                .max_by(|a, b| a.0.total_cmp(&b.0))
                .map(|(_, knees)| knees)
        };
        for _ in 0..TURNS {
            (start, end) =
                best(&mut (0..first_cut).map(|start| (start, end))).unwrap_or((start, end));
            (start, end) =
                best(&mut (last_cut..values.len()).map(|end| (start, end))).unwrap_or((start, end));
        }
        sums.ramp(start, end)
    }

    /// One straight line through two or more values.
    pub fn line(values: &[f64]) -> Self {
        Sums::new(values).ramp(0, values.len() - 1)
    }
}

/// Running sums, from which any ramp is fitted in constant time.
struct Sums {
    mean: f64,
    /// Of the centred values, and of them times their index, up to and including each index.
    running: Vec<(f64, f64)>,
}

impl Sums {
    fn new(values: &[f64]) -> Self {
        let mean = mean(values);
        let (mut plain, mut by_index) = (0.0, 0.0);
        let add = |(index, value): (usize, &f64)| {
            plain += value - mean;
            by_index += (value - mean) * index as f64;
            (plain, by_index)
        };
        Self {
            mean,
            running: values.iter().enumerate().map(add).collect(),
        }
    }

    /// The regression on x, which is 0 up to `start`, rises evenly, and is 1 from `end`.
    fn ramp(&self, start: usize, end: usize) -> Ramp {
        let (count, length) = (self.running.len() as f64, (end - start) as f64);
        let beyond = count - 1.0 - end as f64;
        let sum_x = (length + 1.0) / 2.0 + beyond;
        let sum_xx = (length + 1.0) * (2.0 * length + 1.0) / (6.0 * length) + beyond;
        let (from, to) = (self.running[start], self.running[end]);
        // Centred values sum to zero, so those beyond the end sum to `-to.0`.
        let sum_xy = (to.1 - from.1 - start as f64 * (to.0 - from.0)) / length - to.0;
        let rise = sum_xy / (sum_xx - sum_x * sum_x / count);
        let before = self.mean - rise * sum_x / count;
        Ramp {
            before,
            after: before + rise,
            length: end - start,
            explained: rise * sum_xy,
        }
    }
}
