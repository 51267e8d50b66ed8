//! Reduces samples to one time and its confidence interval.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The interquartile mean. It ignores outliers as a median does, but it can resolve less than
    /// one step of the timer.
    pub time_ns: f64,
    /// Half the width of the 95% confidence interval. It is infinite with fewer than two samples.
    pub interval_ns: f64,
}

impl Estimate {
    /// The interval is Tukey and McLaughlin's (1963), from the variance of the winsorised samples.
    pub fn of(samples_ns: &[f64]) -> Self {
        let mut sorted = samples_ns.to_vec();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        let middle_half = &sorted[count / 4..count - count / 4];

        let &[low, .., high] = middle_half else {
            return Self {
                time_ns: middle_half.first().copied().unwrap_or_default(),
                interval_ns: f64::INFINITY,
            };
        };

        let winsorised = sorted.iter().map(|sample| sample.clamp(low, high));
        let winsorised_mean = winsorised.clone().sum::<f64>() / count as f64;
        let sum_of_squares: f64 = winsorised
            .map(|sample| (sample - winsorised_mean).powi(2))
            .sum();

        let kept = middle_half.len() as f64;
        let standard_error = (sum_of_squares / (kept * (kept - 1.0))).sqrt();
        Self {
            time_ns: middle_half.iter().sum::<f64>() / kept,
            interval_ns: standard_error * t_quantile(middle_half.len() - 1),
        }
    }

    /// Tells whether the interval reaches no further than `precision` times the time, each way.
    pub fn meets(self, precision: f64) -> bool {
        self.interval_ns <= precision * self.time_ns
    }
}

/// Returns the 97.5% quantile of Student's t distribution.
fn t_quantile(degrees_of_freedom: usize) -> f64 {
    // The Cornish-Fisher expansion (Abramowitz and Stegun, 26.7.5) is a polynomial in 1 / degrees of
    // freedom, and is accurate from 3 degrees on. The highest power comes first.
    const COEFFICIENTS: [f64; 5] = [1.5895, 2.5558, 2.8225, 2.3723, 1.96];

    match degrees_of_freedom {
        0 | 1 => 12.706,
        2 => 4.303,
        _ => {
            let mut quantile = 0.0;
            for coefficient in COEFFICIENTS {
                quantile = quantile / degrees_of_freedom as f64 + coefficient;
            }
            quantile
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn outliers_move_neither_the_time_nor_its_interval() {
        let clean = Estimate::of(&[7.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0]);
        assert_eq!(clean.time_ns, 11.5);

        let with_outliers = Estimate::of(&[1e9, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 0.0]);
        assert_eq!(with_outliers, clean);
    }

    #[test]
    fn the_quantiles_are_those_of_the_tables() {
        for (degrees, expected) in [(3, 3.182), (5, 2.571), (10, 2.228), (100, 1.984)] {
            assert!((t_quantile(degrees) - expected).abs() < 0.005, "{degrees}");
        }
    }

    /// The sum of twelve uniform values is close to a standard normal one.
    fn normal(rng: &mut Rng) -> f64 {
        (0..12).map(|_| rng.f64() - 0.5).sum()
    }

    #[test]
    fn the_interval_covers_the_truth_19_times_in_20() {
        const TRUE_NS: f64 = 100.0;

        let mut rng = Rng::with_seed(1);
        for count in [12, 64] {
            let mut covered = 0;
            for _ in 0..4000 {
                let samples: Vec<f64> = (0..count).map(|_| TRUE_NS + normal(&mut rng)).collect();
                let estimate = Estimate::of(&samples);
                if (estimate.time_ns - TRUE_NS).abs() <= estimate.interval_ns {
                    covered += 1;
                }
            }
            assert!(
                (3720..3880).contains(&covered),
                "{covered} of 4000 with {count} samples"
            );
        }
    }
}
