//! Hands a stored series to the change detection of `warpfleet-analysis`.

use warpfleet_analysis::{self as analysis, Noise, noise_between_runs, noise_of_programs};
use warpfleet_model::SeriesIdentity;
use warpfleet_store::points::Reading;
use warpfleet_store::series::StoredSeries;

/// Gives disturbed readings a time of NaN, which makes the analysis pass over them.
pub fn usable_values(readings: Vec<Reading>) -> Vec<analysis::Point> {
    // On a GPU that is always shared, disturbed results are all there is.
    let disturbed = readings
        .iter()
        .filter(|reading| reading.is_disturbed)
        .count();
    let keeps_disturbed = 2 * disturbed > readings.len();
    readings
        .into_iter()
        .map(|reading| analysis::Point {
            time_ns: if reading.is_disturbed && !keeps_disturbed {
                f64::NAN
            } else {
                reading.time_ns
            },
            source: reading.source,
        })
        .collect()
}

pub fn find_changes(series: &StoredSeries, values: &[analysis::Point]) -> Vec<analysis::Change> {
    let noise = if series.identity.is_emulated() {
        Noise::None
    } else {
        Noise::Measured
    };
    analysis::changes(values, noise, series.threshold)
}

/// The relative standard deviation between runs that is usual for the series' method and kind of target.
pub fn usual_noise(series: &SeriesIdentity, time_ns: f64) -> f64 {
    if series.method.is_kernel_timing() && !series.is_on_host() {
        noise_between_runs(time_ns)
    } else {
        noise_of_programs(time_ns, series.is_on_host())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percent_of_noise(target: &str, method: &str) -> String {
        let series = SeriesIdentity {
            project: String::new(),
            benchmark: String::new(),
            axes: Default::default(),
            target: target.into(),
            method: method.into(),
        };
        format!("{:.1}", 100.0 * usual_noise(&series, 1e9))
    }

    #[test]
    fn a_programs_own_timing_is_trusted_less_than_a_kernels() {
        assert_eq!(percent_of_noise("gpu:a", "warm"), "0.3");
        assert_eq!(percent_of_noise("gpu:a", "nvbench"), "0.6");
        assert_eq!(percent_of_noise("host:a", "cold"), "6.0");
    }
}
