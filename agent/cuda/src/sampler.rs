//! Takes batches of timing samples with pairs of CUDA events.
//!
//! Samples are queued behind the `hold` kernel, which blocks the stream until the host releases it.
//! So no sample includes the time that the host takes to launch a kernel.

use std::time::Duration;

use warpfleet_model::{Cache, Device};

use crate::driver::{Allocation, Event, Function, LaunchConfig, Result, Span, Stream};
use crate::kernel::{self, Kernel};
use crate::signals::Signals;
use crate::support::{Support, u64_argument};
use crate::wait::{OWN_WORK_LIMIT, spin_for, wait_for_event, wait_until_idle};

/// A blocked stream accepts about a thousand commands before it blocks the host too.
const MAX_QUEUED_COMMANDS: usize = 400;
/// Besides its kernels and refills, a sample has an L2 flush and two events.
const OTHER_COMMANDS_PER_SAMPLE: usize = 3;
/// Samples rotate through this many pairs of events, so that no time depends on where one pair lies
/// in memory.
const EVENT_ROTATION: usize = 64;
/// About this much time passes between the release of the stream and the start of a sample.
const SAMPLE_START_DELAY_NS: f64 = 32e3;
/// The `hold` kernel ends by itself if the host has not released it after this long.
const HOLD_TIMEOUT: Duration = Duration::from_secs(1);
const CLOCK_PROBE_DURATION: Duration = Duration::from_micros(30);
/// This is longer than the time slices in which processes share a GPU.
const SHARING_PROBE_DURATION: Duration = Duration::from_millis(6);
/// The `probe` kernel reads the GPU's timer in a loop. A longer gap than this between two readings means
/// that another process had a time slice.
const MIN_FOREIGN_SLICE_NS: u64 = 50_000;

/// The work of one sample.
pub struct Workload<'a> {
    pub kernels: &'a [Kernel],
    pub refills: Vec<Refill>,
    pub cache: Cache,
    /// How long one run of the kernels may take.
    pub time_limit: Duration,
}

/// A buffer that is restored before each sample.
pub struct Refill {
    pub fresh_copy: Span,
    pub buffer: Span,
}

impl Workload<'_> {
    fn max_queue_depth(&self) -> usize {
        let commands_per_sample =
            self.kernels.len() + self.refills.len() + OTHER_COMMANDS_PER_SAMPLE;
        MAX_QUEUED_COMMANDS / commands_per_sample
    }
}

pub struct Batch {
    pub samples_ns: Vec<f64>,
    /// The SM clock, as counted on the GPU just after the samples.
    pub clock_mhz: f64,
    /// Whether the stream started before the host had queued everything.
    pub was_host_late: bool,
}

struct EventPair {
    start: Event,
    stop: Event,
}

pub struct Sampler {
    stream: Stream,
    hold_kernel: Function,
    probe_kernel: Function,
    signals: Signals,
    /// This buffer is as large as L2, so writing it evicts everything else.
    flush_buffer: Allocation,
    events: Vec<EventPair>,
}

impl Sampler {
    pub fn new(stream: Stream, support: &Support, device: &Device) -> Result<Self> {
        let sampler = Self {
            stream,
            hold_kernel: support.module.function("hold")?,
            probe_kernel: support.module.function("probe")?,
            signals: Signals::new()?,
            flush_buffer: Allocation::new(device.l2_bytes as usize)?,
            events: Vec::new(),
        };

        // The driver loads a kernel when it first runs, and cannot do so while the stream is blocked.
        sampler.queue_l2_flush()?;
        sampler.queue_probe(Duration::ZERO)?;
        Ok(sampler)
    }

    /// Takes `count` samples in rounds, with up to `queue_depth` samples queued in each round.
    /// `while_running` is called once, while the GPU works on the first round.
    pub fn batch(
        &mut self,
        workload: &Workload<'_>,
        count: usize,
        queue_depth: usize,
        while_running: impl FnOnce(),
    ) -> Result<Batch> {
        let queue_depth = queue_depth
            .min(workload.max_queue_depth())
            .min(count)
            .max(1);
        while self.events.len() < queue_depth + EVENT_ROTATION {
            let start = Event::new()?;
            let stop = Event::new()?;
            self.events.push(EventPair { start, stop });
        }
        self.signals.clear_timeout();

        let mut samples_ns: Vec<f64> = Vec::with_capacity(count);
        let mut while_running = Some(while_running);
        while samples_ns.len() < count {
            let remaining = count - samples_ns.len();
            let first_pair = samples_ns.len() % EVENT_ROTATION;
            let events = &self.events[first_pair..first_pair + queue_depth.min(remaining)];
            let is_last_round = remaining <= queue_depth;

            // The stream must be released even if queueing fails.
            self.signals.block();
            let queued = self.queue_round(workload, events, is_last_round);
            self.signals.release();
            queued?;

            if let Some(work) = while_running.take() {
                work();
            }

            // Querying an event reads memory that the GPU is about to write, which shifts short times
            // by some 0.1 µs. So polling starts only when the round should be over.
            if let Some(latest_ns) = samples_ns.last() {
                let round_ns = (latest_ns + SAMPLE_START_DELAY_NS) * events.len() as f64;
                spin_for(Duration::from_nanos(round_ns as u64));
            }

            for EventPair { start, stop } in events {
                wait_for_event(start, OWN_WORK_LIMIT)?;
                wait_for_event(stop, workload.time_limit)?;
                samples_ns.push(stop.nanoseconds_since(start)?);
            }
        }

        wait_until_idle(self.stream, OWN_WORK_LIMIT)?;
        let report = self.signals.read();
        Ok(Batch {
            samples_ns,
            clock_mhz: 1e3 * report.cycles as f64 / report.elapsed_ns.max(1) as f64,
            was_host_late: report.has_timed_out,
        })
    }

    /// Tells whether another process is taking turns on the GPU. A process that merely has the GPU
    /// open does no harm, and does not count.
    pub fn is_gpu_shared(&self) -> Result<bool> {
        self.queue_probe(SHARING_PROBE_DURATION)?;
        wait_until_idle(self.stream, OWN_WORK_LIMIT)?;
        Ok(self.signals.read().longest_gap_ns > MIN_FOREIGN_SLICE_NS)
    }

    /// Queues the `hold` kernel, and behind it one sample for each pair of events.
    fn queue_round(
        &self,
        workload: &Workload<'_>,
        events: &[EventPair],
        is_last_round: bool,
    ) -> Result<()> {
        self.queue_signalling_kernel(&self.hold_kernel, HOLD_TIMEOUT)?;

        for EventPair { start, stop } in events {
            for refill in &workload.refills {
                self.stream.copy(refill.fresh_copy, refill.buffer)?;
            }
            if workload.cache == Cache::Cold {
                self.queue_l2_flush()?;
            }

            self.stream.record(start)?;
            kernel::queue(workload.kernels, self.stream)?;
            self.stream.record(stop)?;
        }

        if is_last_round {
            self.queue_probe(CLOCK_PROBE_DURATION)?;
        }
        Ok(())
    }

    fn queue_l2_flush(&self) -> Result<()> {
        self.stream.set_bytes(self.flush_buffer.span(), 0)
    }

    fn queue_probe(&self, duration: Duration) -> Result<()> {
        self.queue_signalling_kernel(&self.probe_kernel, duration)
    }

    /// Launches `hold` or `probe`, which have the same parameters, with a single thread.
    fn queue_signalling_kernel(&self, kernel: &Function, duration: Duration) -> Result<()> {
        let arguments = [
            u64_argument(self.signals.device_address()),
            u64_argument(duration.as_nanos() as u64),
        ];
        self.stream
            .launch(kernel, LaunchConfig::linear(1, 1), &arguments)
    }
}
