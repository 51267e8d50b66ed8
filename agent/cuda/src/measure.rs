//! When to trust samples: warming up until they are steady, stopping once they are precise, repeating if disturbed.

use std::time::{Duration, Instant};

use warpfleet_model::Timing;

use crate::driver::Result;
use crate::estimate::Estimate;
use crate::monitor::Reading;
use crate::sampler::Batch;

const ATTEMPTS: usize = 3;
/// Enough that counting the clock after a batch costs little beside it.
const BATCH_NS: f64 = 3e6;
/// A long queue adds up to a microsecond to each sample on an H100 (docs/performance.md). One queued sample for each so
/// much of a kernel's time keeps that near 0.1%.
const NS_PER_QUEUED_SAMPLE: f64 = 50e3;
const FEWEST_PER_BATCH: usize = 4;
/// Roughly what clearing L2 and the events add to each sample.
const SAMPLE_OVERHEAD_NS: f64 = 40e3;
/// An interval from fewer is itself too uncertain to stop on.
const FEWEST_SAMPLES: usize = 12;
const MOST_SAMPLES: usize = 10_000;
/// Two batches in a row that agree within this end the warm-up.
const STEADY: f64 = 0.01;
const CLOCK_TOLERANCE: f64 = 0.02;

/// A GPU with a workload on it.
pub trait Source {
    /// Queues `depth` samples for each wait. With `reading`, also reads the card's state meanwhile.
    fn batch(&mut self, count: usize, depth: usize, reading: Option<&mut Reading>)
    -> Result<Batch>;
    fn is_gpu_shared(&mut self) -> Result<bool>;
    fn highest_clock_mhz(&self) -> f64;
    fn now(&self) -> Instant;
}

#[derive(Debug)]
pub struct Measured {
    pub samples_ns: Vec<f64>,
    pub estimate: Estimate,
    pub clock_mhz: f64,
    pub reading: Reading,
    pub disturbance: Option<String>,
    pub attempts: usize,
}

/// `first_run` is about how long one run took. It only sizes the first batch.
pub fn measure(source: &mut impl Source, timing: Timing, first_run: Duration) -> Result<Measured> {
    let mut measured = attempt(source, timing, first_run.as_nanos() as f64)?;
    while measured.disturbance.is_some() && measured.attempts < ATTEMPTS {
        measured = Measured {
            attempts: measured.attempts + 1,
            ..attempt(source, timing, measured.estimate.time_ns)?
        };
    }
    Ok(measured)
}

fn attempt(source: &mut impl Source, timing: Timing, mut time_ns: f64) -> Result<Measured> {
    let started = source.now();
    let (mut samples_ns, mut clocks_mhz, mut reading) =
        (Vec::new(), Vec::new(), Reading::default());
    let (mut is_steady, mut was_host_late, mut was_shared) = (false, false, false);
    for index in 0.. {
        let each_ns = time_ns + SAMPLE_OVERHEAD_NS;
        let left_ns = timing
            .budget
            .saturating_sub(source.now() - started)
            .as_nanos() as f64;
        // Batches grow, so that the samples are sorted only a logarithmic number of times.
        let wanted = ((BATCH_NS / each_ns) as usize)
            .max(FEWEST_PER_BATCH)
            .max(samples_ns.len() / 2);
        let count = wanted
            .min((left_ns / each_ns) as usize)
            .min(MOST_SAMPLES - samples_ns.len())
            .max(2);
        // The first run's time may be far too long, since it includes loading the kernel.
        let depth = if index == 0 {
            1
        } else {
            ((time_ns / NS_PER_QUEUED_SAMPLE) as usize).max(1)
        };
        let batch = source.batch(count, depth, (index == 0).then_some(&mut reading))?;
        if index == 0 && reading.other_processes != Some(0) {
            was_shared = source.is_gpu_shared()?;
        }

        if !is_steady && !samples_ns.is_empty() {
            let (before, after) = (Estimate::of(&samples_ns), Estimate::of(&batch.samples_ns));
            let noise_ns = if count < 2 * FEWEST_PER_BATCH {
                0.0
            } else {
                after.interval_ns
            };
            // A kernel that never settles gets half of its budget for its samples all the same.
            let is_late = source.now() - started > timing.budget / 2;
            is_steady = is_late
                || (before.time_ns - after.time_ns).abs() <= STEADY * after.time_ns + noise_ns;
            if !is_steady {
                samples_ns.clear();
                clocks_mhz.clear();
            }
        }
        samples_ns.extend(batch.samples_ns);
        clocks_mhz.push(batch.clock_mhz);
        was_host_late |= batch.was_host_late;

        let estimate = Estimate::of(&samples_ns);
        time_ns = estimate.time_ns;
        let is_precise =
            is_steady && samples_ns.len() >= FEWEST_SAMPLES && estimate.meets(timing.precision);
        let is_spent = source.now() - started >= timing.budget || samples_ns.len() >= MOST_SAMPLES;
        if is_precise || (is_spent && samples_ns.len() >= 2) {
            break;
        }
    }
    was_shared = was_shared || (reading.other_processes != Some(0) && source.is_gpu_shared()?);
    let disturbance = match () {
        () if was_shared => Some("another process was using the GPU".into()),
        () if was_host_late => Some("the host could not queue the samples in time".into()),
        () => clock_disturbance(&clocks_mhz, &reading, source.highest_clock_mhz()),
    };
    let clock_mhz = Estimate::of(&clocks_mhz).time_ns;
    Ok(Measured {
        estimate: Estimate::of(&samples_ns),
        samples_ns,
        clock_mhz,
        reading,
        disturbance,
        attempts: 1,
    })
}

/// A clock that is low but steady, with no throttling, is its owner's choice.
fn clock_disturbance(clocks_mhz: &[f64], reading: &Reading, highest_mhz: f64) -> Option<String> {
    let (lowest, highest) = clocks_mhz
        .iter()
        .fold((f64::MAX, 0.0), |(low, high), &clock| {
            (clock.min(low), clock.max(high))
        });
    match reading.throttle_reasons.as_deref() {
        Some(reasons @ [_, ..]) if lowest < highest_mhz * (1.0 - CLOCK_TOLERANCE) => Some(format!(
            "the GPU was throttled to {lowest:.0} MHz ({})",
            reasons.join(", ")
        )),
        _ if lowest < highest * (1.0 - CLOCK_TOLERANCE) => Some(format!(
            "the clock moved between {lowest:.0} and {highest:.0} MHz"
        )),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives `time_ns(sample number)`, on a clock that only its samples advance.
    struct Scripted {
        time_ns: fn(usize) -> f64,
        taken: usize,
        deepest: usize,
        now: Instant,
        clock_mhz: f64,
        reading: Reading,
        shared_probes: usize,
    }

    impl Source for Scripted {
        fn batch(
            &mut self,
            count: usize,
            depth: usize,
            reading: Option<&mut Reading>,
        ) -> Result<Batch> {
            let samples_ns: Vec<_> = (self.taken..self.taken + count).map(self.time_ns).collect();
            self.deepest = self.deepest.max(depth);
            self.taken += count;
            self.now += Duration::from_nanos(samples_ns.iter().sum::<f64>() as u64);
            reading
                .into_iter()
                .for_each(|reading| *reading = self.reading.clone());
            Ok(Batch {
                samples_ns,
                clock_mhz: self.clock_mhz,
                was_host_late: false,
            })
        }

        fn is_gpu_shared(&mut self) -> Result<bool> {
            Ok(self
                .shared_probes
                .checked_sub(1)
                .map(|left| self.shared_probes = left)
                .is_some())
        }

        fn highest_clock_mhz(&self) -> f64 {
            2000.0
        }

        fn now(&self) -> Instant {
            self.now
        }
    }

    fn scripted(time_ns: fn(usize) -> f64) -> Scripted {
        let reading = Reading::default();
        Scripted {
            time_ns,
            taken: 0,
            deepest: 0,
            now: Instant::now(),
            clock_mhz: 2000.0,
            reading,
            shared_probes: 0,
        }
    }

    fn run(time_ns: fn(usize) -> f64, change: impl FnOnce(&mut Scripted)) -> Measured {
        let mut source = scripted(time_ns);
        change(&mut source);
        measure(
            &mut source,
            Timing::default(),
            Duration::from_nanos(time_ns(0) as u64),
        )
        .unwrap()
    }

    #[test]
    fn a_steady_kernel_needs_few_samples() {
        let measured = run(|_| 1e6, |_| ());
        assert_eq!(
            (
                measured.estimate.time_ns,
                measured.samples_ns.len(),
                measured.attempts
            ),
            (1e6, 12, 1)
        );
    }

    #[test]
    fn only_long_kernels_get_a_deep_queue_however_slow_their_first_run() {
        let depths = [(|_| 9e3) as fn(_) -> _, |_| 2e5, |_| 3e6].map(|time_ns| {
            let mut source = scripted(time_ns);
            measure(&mut source, Timing::default(), Duration::from_millis(20)).unwrap();
            source.deepest
        });
        assert_eq!(depths, [1, 4, 60]);
    }

    #[test]
    fn samples_from_the_warm_up_are_dropped() {
        let measured = run(
            |sample| 1e6 * (1.0 + 0.05 * 20usize.saturating_sub(sample) as f64),
            |_| (),
        );
        assert!(
            measured.samples_ns.iter().all(|&sample| sample == 1e6),
            "{measured:?}"
        );
    }

    #[test]
    fn noise_gets_more_samples_until_the_precision_or_the_budget_is_reached() {
        let noisy = run(|sample| 1e5 + (sample * 7919 % 101) as f64 * 100.0, |_| ());
        assert!(
            noisy.estimate.meets(0.005) && (100..2000).contains(&noisy.samples_ns.len()),
            "{:?}",
            noisy.estimate
        );
        let hopeless = run(|sample| 1e7 + (sample * 7919 % 101) as f64 * 1e5, |_| ());
        assert!(!hopeless.estimate.meets(0.005) && hopeless.samples_ns.iter().sum::<f64>() < 1.1e9);
    }

    #[test]
    fn a_kernel_longer_than_the_budget_runs_twice() {
        assert_eq!(run(|_| 5e9, |_| ()).samples_ns, [5e9; 2]);
    }

    #[test]
    fn a_disturbed_measurement_is_repeated_and_marked_only_if_it_stays_so() {
        let passing = run(|_| 1e6, |source| source.shared_probes = 1);
        assert_eq!((passing.attempts, passing.disturbance), (2, None));
        let lasting = run(|_| 1e6, |source| source.shared_probes = 99);
        assert_eq!(
            (lasting.attempts, lasting.disturbance.unwrap().as_str()),
            (3, "another process was using the GPU")
        );
    }

    #[test]
    fn a_low_clock_is_a_disturbance_only_when_throttled() {
        assert_eq!(
            run(|_| 1e6, |source| source.clock_mhz = 1400.0).disturbance,
            None
        );
        let throttled = run(
            |_| 1e6,
            |source| {
                (source.clock_mhz, source.reading.throttle_reasons) =
                    (1400.0, Some(vec!["power cap"]))
            },
        );
        assert_eq!(
            throttled.disturbance.unwrap(),
            "the GPU was throttled to 1400 MHz (power cap)"
        );
    }
}
