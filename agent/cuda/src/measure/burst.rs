//! Samples a kernel in one short burst: until the samples are steady and precise, or the budget is spent.

use std::time::Duration;

use warpfleet_model::Timing;

use super::SampleSource;
use super::samples::{MAX_SAMPLES, MIN_SAMPLES_FOR_INTERVAL, Samples};
use crate::driver::Result;
use crate::estimate::Estimate;
use crate::sampler::BatchSize;

/// Even the steadiest kernel is sampled for this long, which costs little beside the rest of a cell.
const LEAST_SAMPLING_NS: f64 = 2.5e6;
const MIN_SAMPLES: usize = 3;
/// A short kernel's samples are cheap, so for this long sampling aims at twice the precision that was asked for.
const CHEAP_SAMPLING: Duration = Duration::from_millis(4);
/// An interval from fewer samples than this is itself too uncertain to stop on.
const MIN_SAMPLES_TO_TRUST_INTERVAL: usize = 12;
/// The warm-up has ended when the two halves of the samples agree within this fraction.
const WARM_UP_TOLERANCE: f64 = 0.01;

pub fn sample(source: &mut impl SampleSource, timing: Timing, samples: &mut Samples) -> Result<()> {
    let started = source.now();
    samples.take(source, next_batch(samples, timing.budget))?;
    samples.look_for_other_process(source)?;

    let mut is_warmed_up = false;
    let mut is_first_batch = true;
    loop {
        let elapsed = source.now() - started;
        if elapsed >= timing.budget || samples.count() >= MAX_SAMPLES {
            break;
        }

        if samples.count() >= least_count(samples) {
            // A kernel that never settles still gets half of its budget for samples.
            is_warmed_up = is_warmed_up || is_steady(samples) || elapsed > timing.budget / 2;
            if !is_warmed_up {
                samples.drop_earlier_half();
            } else if is_precise(samples, aim(timing.precision, elapsed)) {
                break;
            }
        }
        samples.take(source, next_batch(samples, timing.budget - elapsed))?;
        is_first_batch = false;
    }

    if is_first_batch {
        return Ok(());
    }
    samples.look_for_other_process(source)
}

fn aim(precision: f64, elapsed: Duration) -> f64 {
    if elapsed < CHEAP_SAMPLING {
        precision / 2.0
    } else {
        precision
    }
}

fn least_count(samples: &Samples) -> usize {
    let in_least_time = LEAST_SAMPLING_NS / samples.cost_of_sample_ns();
    (in_least_time as usize).max(MIN_SAMPLES)
}

fn next_batch(samples: &Samples, remaining: Duration) -> BatchSize {
    let taken = samples.count();
    let wanted = match least_count(samples).checked_sub(taken) {
        // Batches grow, so that the samples are sorted only a logarithmic number of times.
        None | Some(0) => taken / 2,
        Some(lacking) => lacking,
    };

    let affordable = (remaining.as_nanos() as f64 / samples.cost_of_sample_ns()) as usize;
    let count = wanted.min(affordable).min(MAX_SAMPLES - taken);
    BatchSize {
        samples: count.max(MIN_SAMPLES_FOR_INTERVAL),
        untimed_runs_before_each: 0,
    }
}

fn is_steady(samples: &Samples) -> bool {
    let (earlier_ns, later_ns) = samples.launches_ns().split_at(samples.count() / 2);
    let earlier = Estimate::of(earlier_ns);
    let later = Estimate::of(later_ns);

    // The interval of a few samples is so wide that it would excuse any difference.
    let noise_ns = if samples.count() < MIN_SAMPLES_TO_TRUST_INTERVAL {
        0.0
    } else {
        later.interval_ns
    };
    (earlier.time_ns - later.time_ns).abs() <= WARM_UP_TOLERANCE * later.time_ns + noise_ns
}

/// A few samples are enough only if every one of them is within the precision.
fn is_precise(samples: &Samples, precision: f64) -> bool {
    if !samples.estimate().meets(precision) {
        return false;
    }
    let typical_ns = samples.expected_ns();
    let mut launches_ns = samples.launches_ns().iter();
    samples.count() >= MIN_SAMPLES_TO_TRUST_INTERVAL
        || launches_ns.all(|launch_ns| (launch_ns - typical_ns).abs() <= precision * typical_ns)
}
