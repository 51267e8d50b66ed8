//! From samples to one time and its uncertainty.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The mean of the middle half: it ignores outliers as a median does, but resolves less than the timer's step.
    pub time_ns: f64,
    /// Half the width of the 95% confidence interval.
    pub interval_ns: f64,
}

impl Estimate {
    /// The interval is Tukey and McLaughlin's (1963), from the variance of the winsorised samples. It takes two samples.
    pub fn of(samples_ns: &[f64]) -> Self {
        let mut sorted = samples_ns.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (count, trimmed) = (sorted.len(), sorted.len() / 4);
        let middle = &sorted[trimmed..count - trimmed];
        let (&[low, .., high], kept) = (middle, middle.len() as f64) else {
            return Self {
                time_ns: middle.first().copied().unwrap_or_default(),
                interval_ns: f64::INFINITY,
            };
        };
        let winsorised = || sorted.iter().map(|sample| sample.clamp(low, high));
        let centre = winsorised().sum::<f64>() / count as f64;
        let squares: f64 = winsorised().map(|sample| (sample - centre).powi(2)).sum();
        let error = (squares / (kept * (kept - 1.0))).sqrt();
        Self {
            time_ns: middle.iter().sum::<f64>() / kept,
            interval_ns: error * students_t(middle.len() - 1),
        }
    }

    pub fn meets(self, precision: f64) -> bool {
        self.interval_ns <= precision * self.time_ns
    }
}

/// The 97.5% quantile, by the Cornish-Fisher expansion (Abramowitz and Stegun, 26.7.5), which is good from 3 degrees on.
fn students_t(degrees: usize) -> f64 {
    match degrees {
        ..=1 => 12.706,
        2 => 4.303,
        _ => [1.5895, 2.5558, 2.8225, 2.3723, 1.96]
            .into_iter()
            .fold(0.0, |sum, term| sum / degrees as f64 + term),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outliers_move_neither_the_time_nor_its_interval() {
        let calm = Estimate::of(&[7.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0]);
        assert_eq!(calm.time_ns, 11.5);
        assert_eq!(
            Estimate::of(&[1e9, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 0.0]),
            calm
        );
    }

    #[test]
    fn the_quantiles_are_those_of_the_tables() {
        for (degrees, expected) in [(3, 3.182), (5, 2.571), (10, 2.228), (100, 1.984)] {
            assert!((students_t(degrees) - expected).abs() < 0.005, "{degrees}");
        }
    }

    #[test]
    fn the_interval_covers_the_truth_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut bell = || 100.0 + (0..12).map(|_| random.f64() - 0.5).sum::<f64>();
        for count in [12, 64] {
            let estimates =
                (0..4000).map(|_| Estimate::of(&(0..count).map(|_| bell()).collect::<Vec<_>>()));
            let covered = estimates
                .filter(|estimate| (estimate.time_ns - 100.0).abs() <= estimate.interval_ns)
                .count();
            assert!(
                (3720..3880).contains(&covered),
                "{covered} of 4000 with {count} samples"
            );
        }
    }
}
