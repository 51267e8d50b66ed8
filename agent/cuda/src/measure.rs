//! Decides how many samples to take. It warms up until the samples are steady, stops once they are
//! precise, and starts again if they were disturbed.

use std::time::{Duration, Instant};

use warpfleet_model::Timing;

use crate::driver::Result;
use crate::estimate::Estimate;
use crate::monitor::Reading;
use crate::sampler::Batch;

const MAX_ATTEMPTS: usize = 3;
/// A batch lasts about this long, so that measuring the clock after it costs little in comparison.
const BATCH_NS: f64 = 3e6;
/// A long queue adds up to a microsecond to each sample on an H100 (docs/performance.md). The queue's depth
/// is therefore the kernel's time divided by this constant, which keeps that error near 0.1%.
const NS_PER_QUEUED_SAMPLE: f64 = 50e3;
const MIN_SAMPLES_PER_BATCH: usize = 4;
/// Flushing L2 and recording the events add roughly this much to each sample.
const SAMPLE_OVERHEAD_NS: f64 = 40e3;
/// A confidence interval needs at least this many samples.
const MIN_SAMPLES_FOR_INTERVAL: usize = 2;
/// An interval from fewer samples than this is itself too uncertain to stop on.
const MIN_SAMPLES_FOR_PRECISION: usize = 12;
const MAX_SAMPLES: usize = 10_000;
/// The warm-up ends when two batches in a row agree within this fraction.
const WARM_UP_TOLERANCE: f64 = 0.01;
/// The clock may fall by this fraction without disturbing a measurement.
const CLOCK_TOLERANCE: f64 = 0.02;

/// A GPU with a workload on it. The tests replace it with a fake.
pub trait SampleSource {
    /// Takes `count` samples, with up to `queue_depth` of them queued at once. If `reading` is given,
    /// it receives the card's state while the samples run.
    fn batch(
        &mut self,
        count: usize,
        queue_depth: usize,
        reading: Option<&mut Reading>,
    ) -> Result<Batch>;
    /// Tells whether another process is running kernels on the GPU.
    fn is_gpu_shared(&mut self) -> Result<bool>;
    fn max_clock_mhz(&self) -> f64;
    fn now(&self) -> Instant;
}

#[derive(Debug)]
pub struct Measured {
    pub samples_ns: Vec<f64>,
    pub estimate: Estimate,
    pub clock_mhz: f64,
    pub reading: Reading,
    /// Why the last attempt cannot be trusted, if it cannot.
    pub disturbance: Option<String>,
    pub attempts: usize,
}

/// Times the source's workload. `first_run` is roughly how long one run took, and is used only to
/// size the first batch.
pub fn measure(
    source: &mut impl SampleSource,
    timing: Timing,
    first_run: Duration,
) -> Result<Measured> {
    let mut expected_ns = first_run.as_nanos() as f64;
    let mut attempt_number = 1;
    loop {
        let measured = Attempt::start(source, timing, expected_ns).run(attempt_number)?;
        if measured.disturbance.is_none() || attempt_number == MAX_ATTEMPTS {
            return Ok(measured);
        }
        expected_ns = measured.estimate.time_ns;
        attempt_number += 1;
    }
}

/// One attempt at a measurement, from the warm-up to the last sample.
struct Attempt<'a, S> {
    source: &'a mut S,
    timing: Timing,
    started: Instant,
    /// The latest estimate of the workload's time.
    expected_ns: f64,
    samples_ns: Vec<f64>,
    /// The SM clock after each of the batches in `samples_ns`.
    clocks_mhz: Vec<f64>,
    is_warmed_up: bool,
    was_host_late: bool,
}

impl<'a, S: SampleSource> Attempt<'a, S> {
    fn start(source: &'a mut S, timing: Timing, expected_ns: f64) -> Self {
        Self {
            started: source.now(),
            source,
            timing,
            expected_ns,
            samples_ns: Vec::new(),
            clocks_mhz: Vec::new(),
            is_warmed_up: false,
            was_host_late: false,
        }
    }

    fn run(mut self, attempt_number: usize) -> Result<Measured> {
        // The first batch queues one sample at a time. The expected time may still be far too long,
        // because the first run includes loading the kernel.
        let mut reading = Reading::default();
        let count = self.next_batch_size();
        let first_batch = self.source.batch(count, 1, Some(&mut reading))?;

        // Probing for another process takes time, so it is skipped if NVML says that there is none.
        let may_be_shared = reading.other_processes != Some(0);
        let was_shared_at_start = may_be_shared && self.source.is_gpu_shared()?;

        let mut estimate = self.add(first_batch);
        while !self.is_finished(estimate) {
            let count = self.next_batch_size();
            let queue_depth = ((self.expected_ns / NS_PER_QUEUED_SAMPLE) as usize).max(1);
            let batch = self.source.batch(count, queue_depth, None)?;
            if !self.is_warmed_up {
                self.continue_warm_up(&batch);
            }
            estimate = self.add(batch);
        }

        let was_shared = was_shared_at_start || (may_be_shared && self.source.is_gpu_shared()?);
        let disturbance = if was_shared {
            Some("another process was using the GPU".into())
        } else if self.was_host_late {
            Some("the host could not queue the samples in time".into())
        } else {
            clock_disturbance(&self.clocks_mhz, &reading, self.source.max_clock_mhz())
        };

        Ok(Measured {
            samples_ns: self.samples_ns,
            estimate,
            // The interquartile mean suits clocks as well as it does times.
            clock_mhz: Estimate::of(&self.clocks_mhz).time_ns,
            reading,
            disturbance,
            attempts: attempt_number,
        })
    }

    fn elapsed(&self) -> Duration {
        self.source.now() - self.started
    }

    fn next_batch_size(&self) -> usize {
        let ns_per_sample = self.expected_ns + SAMPLE_OVERHEAD_NS;
        let taken = self.samples_ns.len();

        // Batches grow, so that the samples are sorted only a logarithmic number of times.
        let wanted = ((BATCH_NS / ns_per_sample) as usize)
            .max(MIN_SAMPLES_PER_BATCH)
            .max(taken / 2);

        let remaining_ns = self.timing.budget.saturating_sub(self.elapsed()).as_nanos() as f64;
        let affordable = (remaining_ns / ns_per_sample) as usize;
        wanted
            .min(affordable)
            .min(MAX_SAMPLES - taken)
            .max(MIN_SAMPLES_FOR_INTERVAL)
    }

    /// Ends the warm-up if the new batch agrees with the previous one, and otherwise discards the
    /// previous one.
    fn continue_warm_up(&mut self, batch: &Batch) {
        let previous = Estimate::of(&self.samples_ns);
        let current = Estimate::of(&batch.samples_ns);

        // A small batch's interval is so wide that it would excuse any difference.
        let is_small_batch = batch.samples_ns.len() < 2 * MIN_SAMPLES_PER_BATCH;
        let noise_ns = if is_small_batch {
            0.0
        } else {
            current.interval_ns
        };
        let tolerance_ns = WARM_UP_TOLERANCE * current.time_ns + noise_ns;
        let is_steady = (previous.time_ns - current.time_ns).abs() <= tolerance_ns;

        // A kernel that never settles still gets half of its budget for samples.
        if is_steady || self.elapsed() > self.timing.budget / 2 {
            self.is_warmed_up = true;
        } else {
            self.samples_ns.clear();
            self.clocks_mhz.clear();
        }
    }

    /// Keeps the batch's samples, and returns the estimate from all samples that are kept.
    fn add(&mut self, batch: Batch) -> Estimate {
        self.samples_ns.extend(batch.samples_ns);
        self.clocks_mhz.push(batch.clock_mhz);
        self.was_host_late |= batch.was_host_late;

        let estimate = Estimate::of(&self.samples_ns);
        self.expected_ns = estimate.time_ns;
        estimate
    }

    fn is_finished(&self, estimate: Estimate) -> bool {
        let taken = self.samples_ns.len();
        let is_precise = self.is_warmed_up
            && taken >= MIN_SAMPLES_FOR_PRECISION
            && estimate.meets(self.timing.precision);
        let is_budget_spent = self.elapsed() >= self.timing.budget || taken >= MAX_SAMPLES;
        is_precise || (is_budget_spent && taken >= MIN_SAMPLES_FOR_INTERVAL)
    }
}

/// Reports a clock that was throttled or that moved. A clock that is low but steady, without throttling,
/// was presumably set by the card's owner, and so is no disturbance.
fn clock_disturbance(clocks_mhz: &[f64], reading: &Reading, max_clock_mhz: f64) -> Option<String> {
    let lowest = clocks_mhz.iter().copied().fold(f64::MAX, f64::min);
    let highest = clocks_mhz.iter().copied().fold(0.0, f64::max);

    let throttle_reasons = reading.throttle_reasons.as_deref().unwrap_or_default();
    if !throttle_reasons.is_empty() && lowest < max_clock_mhz * (1.0 - CLOCK_TOLERANCE) {
        let reasons = throttle_reasons.join(", ");
        return Some(format!(
            "the GPU was throttled to {lowest:.0} MHz ({reasons})"
        ));
    }
    if lowest < highest * (1.0 - CLOCK_TOLERANCE) {
        return Some(format!(
            "the clock moved between {lowest:.0} and {highest:.0} MHz"
        ));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A GPU whose times follow a formula. Time passes only while it takes samples.
    struct FakeGpu {
        /// Gives the time of the sample with each number.
        time_ns: fn(usize) -> f64,
        samples_taken: usize,
        max_queue_depth: usize,
        now: Instant,
        clock_mhz: f64,
        reading: Reading,
        /// How many more probes will find another process.
        shared_probes: usize,
    }

    impl FakeGpu {
        fn new(time_ns: fn(usize) -> f64) -> Self {
            Self {
                time_ns,
                samples_taken: 0,
                max_queue_depth: 0,
                now: Instant::now(),
                clock_mhz: 2000.0,
                reading: Reading::default(),
                shared_probes: 0,
            }
        }

        fn measure(mut self) -> Measured {
            let first_run = Duration::from_nanos((self.time_ns)(0) as u64);
            measure(&mut self, Timing::default(), first_run).unwrap()
        }
    }

    impl SampleSource for FakeGpu {
        fn batch(
            &mut self,
            count: usize,
            queue_depth: usize,
            reading: Option<&mut Reading>,
        ) -> Result<Batch> {
            let numbers = self.samples_taken..self.samples_taken + count;
            let samples_ns: Vec<f64> = numbers.map(self.time_ns).collect();

            self.max_queue_depth = self.max_queue_depth.max(queue_depth);
            self.samples_taken += count;
            self.now += Duration::from_nanos(samples_ns.iter().sum::<f64>() as u64);
            if let Some(reading) = reading {
                *reading = self.reading.clone();
            }

            Ok(Batch {
                samples_ns,
                clock_mhz: self.clock_mhz,
                was_host_late: false,
            })
        }

        fn is_gpu_shared(&mut self) -> Result<bool> {
            let is_shared = self.shared_probes > 0;
            self.shared_probes = self.shared_probes.saturating_sub(1);
            Ok(is_shared)
        }

        fn max_clock_mhz(&self) -> f64 {
            2000.0
        }

        fn now(&self) -> Instant {
            self.now
        }
    }

    fn steady_gpu() -> FakeGpu {
        FakeGpu::new(|_| 1e6)
    }

    /// Returns a value from 0 to 100 that looks random.
    fn scatter(sample: usize) -> f64 {
        (sample * 7919 % 101) as f64
    }

    fn queue_depth_after_slow_first_run(time_ns: fn(usize) -> f64) -> usize {
        let mut gpu = FakeGpu::new(time_ns);
        measure(&mut gpu, Timing::default(), Duration::from_millis(20)).unwrap();
        gpu.max_queue_depth
    }

    #[test]
    fn a_steady_kernel_needs_few_samples() {
        let measured = steady_gpu().measure();
        assert_eq!(measured.estimate.time_ns, 1e6);
        assert_eq!(measured.samples_ns.len(), 12);
        assert_eq!(measured.attempts, 1);
    }

    #[test]
    fn only_long_kernels_get_a_deep_queue_however_slow_their_first_run() {
        assert_eq!(queue_depth_after_slow_first_run(|_| 9e3), 1);
        assert_eq!(queue_depth_after_slow_first_run(|_| 2e5), 4);
        assert_eq!(queue_depth_after_slow_first_run(|_| 3e6), 60);
    }

    #[test]
    fn samples_from_the_warm_up_are_dropped() {
        let gpu = FakeGpu::new(|sample| {
            let samples_until_warm = 20usize.saturating_sub(sample);
            1e6 * (1.0 + 0.05 * samples_until_warm as f64)
        });
        let measured = gpu.measure();
        assert!(
            measured.samples_ns.iter().all(|&sample| sample == 1e6),
            "{measured:?}"
        );
    }

    #[test]
    fn noise_gets_more_samples_until_the_precision_is_reached() {
        let measured = FakeGpu::new(|sample| 1e5 + scatter(sample) * 100.0).measure();
        assert!(measured.estimate.meets(0.005), "{:?}", measured.estimate);
        assert!((100..2000).contains(&measured.samples_ns.len()));
    }

    #[test]
    fn the_budget_ends_sampling_that_cannot_reach_the_precision() {
        let measured = FakeGpu::new(|sample| 1e7 + scatter(sample) * 1e5).measure();
        assert!(!measured.estimate.meets(0.005));
        assert!(measured.samples_ns.iter().sum::<f64>() < 1.1e9);
    }

    #[test]
    fn a_kernel_longer_than_the_budget_runs_twice() {
        assert_eq!(FakeGpu::new(|_| 5e9).measure().samples_ns, [5e9; 2]);
    }

    #[test]
    fn a_disturbed_measurement_is_repeated() {
        let mut gpu = steady_gpu();
        gpu.shared_probes = 1;

        let measured = gpu.measure();
        assert_eq!(measured.attempts, 2);
        assert_eq!(measured.disturbance, None);
    }

    #[test]
    fn a_measurement_that_stays_disturbed_is_marked() {
        let mut gpu = steady_gpu();
        gpu.shared_probes = 99;

        let measured = gpu.measure();
        assert_eq!(measured.attempts, 3);
        assert_eq!(
            measured.disturbance.unwrap(),
            "another process was using the GPU"
        );
    }

    #[test]
    fn a_low_clock_is_a_disturbance_only_when_throttled() {
        let mut locked = steady_gpu();
        locked.clock_mhz = 1400.0;
        assert_eq!(locked.measure().disturbance, None);

        let mut throttled = steady_gpu();
        throttled.clock_mhz = 1400.0;
        throttled.reading.throttle_reasons = Some(vec!["power cap"]);
        assert_eq!(
            throttled.measure().disturbance.unwrap(),
            "the GPU was throttled to 1400 MHz (power cap)"
        );
    }
}
