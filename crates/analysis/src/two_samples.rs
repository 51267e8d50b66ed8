//! Compares two revisions that were measured in turn.
//!
//! This is Yuen's test on trimmed means (Biometrika 61, 1974), applied to the logarithms of the times. The
//! samples are few, so their variance is pooled with what is known of the series.

use crate::log_scale::from_log;
use crate::robust::mean;

/// One value in this many is trimmed from each end of a sample.
const TRIMMED_ONE_IN: usize = 6;
/// For normal noise, Yuen's variance is that of one result times the share of kept values to about this power.
const SHRINKAGE_EXPONENT: f64 = 0.6;
/// Pooling never lowers the samples' own standard deviation by more than this factor, so that a noisy hour is
/// not judged by quiet nights.
const LEAST_SHARE_OF_OWN_SPREAD: f64 = 0.8;

/// What is known of the relative standard deviation of one result.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    pub std_dev: f64,
    pub degrees_of_freedom: f64,
}

/// The times of one revision.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// The trimmed geometric mean.
    time_ns: f64,
    /// How many values are left after trimming.
    kept: f64,
    /// The sum of the squared deviations of the winsorised values.
    sum_of_squares: f64,
    count: f64,
}

impl Sample {
    /// Returns `None` if there are no times. All must be finite and positive.
    pub fn new(times_ns: &[f64]) -> Option<Self> {
        // Equal times come out exactly as they are if the logarithms are taken relative to one of them.
        let unit_ns = *times_ns.first()?;
        let mut values: Vec<f64> = times_ns
            .iter()
            .map(|time| time.ln() - unit_ns.ln())
            .collect();
        values.sort_by(f64::total_cmp);
        let trimmed = values.len() / TRIMMED_ONE_IN;
        let kept = &values[trimmed..values.len() - trimmed];
        let lowest = *kept.first()?;
        let highest = *kept.last()?;

        let winsorised: Vec<f64> = values
            .iter()
            .map(|value| value.max(lowest).min(highest))
            .collect();
        let centre = mean(&winsorised);
        Some(Self {
            time_ns: unit_ns * from_log(mean(kept)),
            kept: kept.len() as f64,
            sum_of_squares: winsorised
                .iter()
                .map(|value| (value - centre).powi(2))
                .sum(),
            count: values.len() as f64,
        })
    }

    pub fn time_ns(&self) -> f64 {
        self.time_ns
    }

    /// The relative standard deviation of one time. It is 0 for a single time.
    pub fn std_dev(&self) -> f64 {
        (self.sum_of_squares / (self.kept - 1.0).max(1.0)).sqrt()
    }
}

/// How much slower one revision is than another.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    /// The logarithm of the ratio of the two times.
    pub size: f64,
    pub standard_error: f64,
    /// The relative standard deviation of one result, from the samples and the series together.
    pub std_dev: f64,
    degrees_of_freedom: f64,
}

impl Difference {
    pub fn between(before: &Sample, after: &Sample, known: Spread) -> Self {
        let own_degrees = before.kept + after.kept - 2.0;
        let own_squares = before.sum_of_squares + after.sum_of_squares;
        let own_variance = own_squares / own_degrees.max(1.0);

        let kept_share = (before.kept + after.kept) / (before.count + after.count);
        let shrinkage = kept_share.powf(SHRINKAGE_EXPONENT);
        let known_variance = known.std_dev.powi(2) * shrinkage;

        let degrees_of_freedom = (own_degrees + known.degrees_of_freedom).max(1.0);
        let pooled = (own_squares + known.degrees_of_freedom * known_variance) / degrees_of_freedom;
        let variance = pooled.max(own_variance * LEAST_SHARE_OF_OWN_SPREAD.powi(2));
        Self {
            size: after.time_ns.ln() - before.time_ns.ln(),
            standard_error: (variance * (1.0 / before.kept + 1.0 / after.kept)).sqrt(),
            std_dev: (variance / shrinkage).sqrt(),
            degrees_of_freedom,
        }
    }

    /// The same difference, less another that is known with this standard error.
    pub fn minus(self, size: f64, standard_error: f64) -> Self {
        Self {
            size: self.size - size,
            standard_error: self.standard_error.hypot(standard_error),
            ..self
        }
    }

    /// How sure it is that the true size is above `bound`, in standard deviations of a normal distribution. The
    /// result is negative if the size is below `bound`, and infinite if there is no noise.
    ///
    /// Student's t is converted as in Wallace, "Bounds on normal approximations to Student's and the chi-square
    /// distributions" (Annals of Mathematical Statistics 30, 1959).
    pub fn sigmas_above(&self, bound: f64) -> f64 {
        let distance = self.size - bound;
        if distance == 0.0 {
            return 0.0;
        }
        let t = distance / self.standard_error;
        let degrees = self.degrees_of_freedom;
        ((degrees - 0.5) * (t * t / degrees).ln_1p())
            .sqrt()
            .copysign(distance)
    }

    pub fn sigmas_below(&self, bound: f64) -> f64 {
        -self.sigmas_above(bound)
    }
}
