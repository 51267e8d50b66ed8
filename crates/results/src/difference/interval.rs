//! How far apart two times are, and how far that can be trusted.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::statistics::Statistics;

/// The chance that any of a comparison's intervals misses the truth. Each cell gets an equal part (Bonferroni).
const RISK: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// Before and after.
    pub times_ns: [f64; 2],
    /// The bounds of the change. Equal where both times are emulated.
    pub interval: [f64; 2],
}

impl Estimate {
    /// As a share of the time before.
    pub fn change(&self) -> f64 {
        self.times_ns[1] / self.times_ns[0] - 1.0
    }

    fn new(times_ns: [f64; 2], log_margin: f64) -> Self {
        Self {
            times_ns,
            interval: [-log_margin, log_margin]
                .map(|margin| times_ns[1] / times_ns[0] * margin.exp() - 1.0),
        }
    }

    /// From one result of each with its relative deviation, as one of `cells` measured pairs.
    pub fn of_results(times_ns: [f64; 2], [before, after]: [f64; 2], cells: usize) -> Self {
        Self::new(
            times_ns,
            Normal::standard().inverse_cdf(quantile(cells)) * before.hypot(after),
        )
    }

    /// Yuen's interval for the trimmed mean of the rounds' ratios: what both shared in a round cancels, and the
    /// highest and lowest fifths, where spikes are, do not count. `None` for fewer than two rounds.
    pub fn of_rounds(rounds_ns: &[[f64; 2]], cells: usize) -> Option<Self> {
        let (trimmed, count) = (rounds_ns.len() / 5, rounds_ns.len());
        let kept = (count - 2 * trimmed) as f64;
        let students = StudentsT::new(0.0, 1.0, kept - 1.0).ok()?;
        let middle = |of: fn(&[f64; 2]) -> f64| {
            let mut logs: Vec<_> = rounds_ns.iter().map(|round| of(round).ln()).collect();
            logs.sort_by(f64::total_cmp);
            logs[trimmed..count - trimmed].to_vec()
        };
        let (befores, ratios) = (
            middle(|round| round[0]),
            middle(|round| round[1] / round[0]),
        );
        let winsorized = [
            &ratios[..1].repeat(trimmed),
            &ratios,
            &ratios[ratios.len() - 1..].repeat(trimmed),
        ]
        .map(Vec::as_slice)
        .concat();
        let error = (winsorized.variance() * (count - 1) as f64 / (kept * (kept - 1.0))).sqrt();
        let before = befores.mean();
        Some(Self::new(
            [before, before + ratios.mean()].map(f64::exp),
            students.inverse_cdf(quantile(cells)) * error,
        ))
    }
}

fn quantile(cells: usize) -> f64 {
    1.0 - RISK / 2.0 / cells.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percent(estimate: Estimate) -> [f64; 2] {
        estimate.interval.map(|bound| (bound * 1e4).round() / 100.0)
    }

    #[test]
    fn an_interval_widens_with_the_number_of_cells_and_is_a_point_for_emulated_times() {
        let (times_ns, noise) = (
            [1e9, 1.015e9],
            [warpfleet_analysis::noise_between_runs(1e9); 2],
        );
        // 1.96 and 4.06 standard errors of 0.424%.
        assert_eq!(
            percent(Estimate::of_results(times_ns, noise, 1)),
            [0.66, 2.35]
        );
        assert_eq!(
            percent(Estimate::of_results(times_ns, noise, 1000)),
            [-0.23, 3.26]
        );
        assert_eq!(
            percent(Estimate::of_results([100.0, 101.0], [0.0; 2], 1000)),
            [1.0, 1.0]
        );
    }

    #[test]
    fn what_a_round_does_to_both_sides_cancels() {
        let rounds = [[100.0, 102.1], [120.0, 122.4], [90.0, 91.71]];
        // 4.30 standard errors of 0.057%.
        assert_eq!(
            percent(Estimate::of_rounds(&rounds, 1).unwrap()),
            [1.75, 2.25]
        );
        assert_eq!(Estimate::of_rounds(&rounds[..1], 1), None);
    }

    #[test]
    fn spikes_on_either_side_change_nothing() {
        let mut rounds = [[100.0, 109.0]; 10];
        (rounds[1][0], rounds[4][0], rounds[5][1]) = (160.0, 130.0, 200.0);
        let estimate = Estimate::of_rounds(&rounds, 50).unwrap();
        assert_eq!(
            (percent(estimate), estimate.times_ns.map(f64::round)),
            ([9.0, 9.0], [100.0, 109.0])
        );
    }
}
