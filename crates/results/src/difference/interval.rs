//! How far apart two times are, with a confidence interval.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::statistics::Statistics;
use warpfleet_model::BeforeAfter;

/// The chance that any of a comparison's intervals misses the truth. Each interval gets an equal part
/// of it (Bonferroni's correction).
const RISK: f64 = 0.05;
/// One in this many rounds is left out at either end, since that is where spikes are.
const ROUNDS_PER_TRIMMED_ROUND: usize = 5;

/// A change in time. `low` and `high` bound its confidence interval, as shares of the time before. They
/// are equal if both times are emulated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub times_ns: BeforeAfter<f64>,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    /// The change as a share of the time before.
    pub fn change(&self) -> f64 {
        self.times_ns.relative_change()
    }

    /// Half the width of the confidence interval.
    pub fn margin(&self) -> f64 {
        (self.high - self.low) / 2.0
    }

    /// Estimates from one result on each side, whose relative standard deviations are `noise`.
    ///
    /// `intervals` says how many confidence intervals must hold simultaneously.
    pub fn of_results(
        times_ns: BeforeAfter<f64>,
        noise: BeforeAfter<f64>,
        intervals: usize,
    ) -> Self {
        let standard_error = noise.before.hypot(noise.after);
        let critical_value = Normal::standard().inverse_cdf(quantile(intervals));
        Self::new(times_ns, critical_value * standard_error)
    }

    /// Estimates from interleaved rounds, by Yuen's interval for the trimmed mean of their log ratios.
    ///
    /// Whatever affects both sides in a round cancels in its ratio. Returns `None` for fewer than two rounds.
    pub fn of_rounds(rounds_ns: &[BeforeAfter<f64>], intervals: usize) -> Option<Self> {
        let rounds = rounds_ns.len();
        let trimmed = rounds / ROUNDS_PER_TRIMMED_ROUND;
        let kept = (rounds - 2 * trimmed) as f64;
        let students = StudentsT::new(0.0, 1.0, kept - 1.0).ok()?;

        let times_before = rounds_ns.iter().map(|round| round.before);
        let ratios = rounds_ns.iter().map(|round| round.after / round.before);
        let log_times_before = trimmed_logs(times_before, trimmed);
        let log_ratios = trimmed_logs(ratios, trimmed);

        // Winsorizing replaces each trimmed value by the nearest one that was kept.
        let mut winsorized = vec![*log_ratios.first()?; trimmed];
        winsorized.extend(&log_ratios);
        winsorized.resize(rounds, *log_ratios.last()?);
        let sum_of_squares = winsorized.variance() * (rounds - 1) as f64;
        let standard_error = (sum_of_squares / (kept * (kept - 1.0))).sqrt();

        let log_before = log_times_before.mean();
        let times_ns = BeforeAfter {
            before: log_before.exp(),
            after: (log_before + log_ratios.mean()).exp(),
        };
        let critical_value = students.inverse_cdf(quantile(intervals));
        Some(Self::new(times_ns, critical_value * standard_error))
    }

    fn new(times_ns: BeforeAfter<f64>, log_margin: f64) -> Self {
        let ratio = times_ns.after / times_ns.before;
        Self {
            times_ns,
            low: ratio * (-log_margin).exp() - 1.0,
            high: ratio * log_margin.exp() - 1.0,
        }
    }
}

/// The sorted logarithms of the values, without the `trimmed` lowest and the `trimmed` highest.
fn trimmed_logs(values: impl Iterator<Item = f64>, trimmed: usize) -> Vec<f64> {
    let mut logs: Vec<f64> = values.map(f64::ln).collect();
    logs.sort_by(f64::total_cmp);
    logs[trimmed..logs.len() - trimmed].to_vec()
}

/// The quantile at the upper end of each of this many two-sided intervals.
fn quantile(intervals: usize) -> f64 {
    1.0 - RISK / 2.0 / intervals.max(1) as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both(before: f64, after: f64) -> BeforeAfter<f64> {
        BeforeAfter { before, after }
    }

    fn bounds_in_percent(estimate: Estimate) -> [f64; 2] {
        [estimate.low, estimate.high].map(|bound| (bound * 1e4).round() / 100.0)
    }

    #[test]
    fn an_interval_widens_with_the_number_of_cells_and_is_a_point_for_emulated_times() {
        let times_ns = both(1e9, 1.015e9);
        let deviation = warpfleet_analysis::noise_between_runs(1e9);
        let noise = both(deviation, deviation);

        // These margins are 1.96 and 4.06 standard errors of 0.424%.
        let alone = Estimate::of_results(times_ns, noise, 1);
        let among_many = Estimate::of_results(times_ns, noise, 1000);
        assert_eq!(bounds_in_percent(alone), [0.66, 2.35]);
        assert_eq!(bounds_in_percent(among_many), [-0.23, 3.26]);

        let emulated = Estimate::of_results(both(100.0, 101.0), both(0.0, 0.0), 1000);
        assert_eq!(bounds_in_percent(emulated), [1.0, 1.0]);
    }

    #[test]
    fn what_a_round_does_to_both_sides_cancels() {
        let rounds = [both(100.0, 102.1), both(120.0, 122.4), both(90.0, 91.71)];

        // This margin is 4.30 standard errors of 0.057%.
        let estimate = Estimate::of_rounds(&rounds, 1).unwrap();
        assert_eq!(bounds_in_percent(estimate), [1.75, 2.25]);
        assert_eq!(Estimate::of_rounds(&rounds[..1], 1), None);
    }

    #[test]
    fn spikes_on_either_side_change_nothing() {
        let mut rounds = [both(100.0, 109.0); 10];
        rounds[1].before = 160.0;
        rounds[4].before = 130.0;
        rounds[5].after = 200.0;

        let estimate = Estimate::of_rounds(&rounds, 50).unwrap();
        assert_eq!(bounds_in_percent(estimate), [9.0, 9.0]);
        assert_eq!(estimate.times_ns.map(f64::round), both(100.0, 109.0));
    }
}
