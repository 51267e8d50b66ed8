//! Takes timing samples with CUDA events.
//!
//! Each sample is queued behind the `hold` kernel, which blocks the stream until the host releases it. So no
//! sample includes the time that the host takes to launch a kernel. Nothing but the events and the timed
//! kernels waits behind `hold`, because a longer queue adds up to a microsecond on an H100.
//!
//! The events add some microseconds to whatever is launched between them. An empty kernel is timed in turn
//! with the samples and in the same way, which gives that overhead.

use std::cell::Cell;
use std::time::Duration;

use warpfleet_model::{Cache, Device};

use crate::driver::{Context, Event, Function, LaunchConfig, Result, Span, Stream};
use crate::kernel::{self, Kernel};
use crate::l2::L2Clearer;
use crate::signals::{Report, Signals};
use crate::support::{Support, u64_argument};
use crate::wait::{OWN_WORK_LIMIT, wait_for_event, wait_until_idle};

/// Samples rotate through this many streams. On an H100, each of the driver's channels shifts all times by some
/// tens of nanoseconds of its own, which differ from process to process.
pub const STREAM_ROTATION: usize = 4;
/// Samples rotate through this many pairs of events, so that no time depends on where one pair lies
/// in memory.
const EVENT_ROTATION: usize = 64;
/// CUPTI gives the empty kernel 860 ns on an H100 at 1,980 MHz. The driver has no way to measure this, since
/// it cannot tell a kernel's start and end from the rest of its launch.
const EMPTY_KERNEL_CYCLES: f64 = 1700.0;
/// The GPU fetches the commands behind the `hold` kernel in this time.
const LEAST_HOLD: Duration = Duration::from_micros(8);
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

/// A buffer that is restored before each run of the kernels.
pub struct Refill {
    pub fresh_copy: Span,
    pub buffer: Span,
}

#[derive(Clone, Copy)]
pub struct BatchSize {
    pub samples: usize,
    /// These runs keep the GPU under load.
    pub untimed_runs_before_each: usize,
}

pub struct Batch {
    /// The times between two events with the kernels between them.
    pub launches_ns: Vec<f64>,
    /// What the events added to the empty kernel just before each of those launches.
    pub overheads_ns: Vec<f64>,
    /// The SM clock, as counted on the GPU just after the samples.
    pub clock_mhz: f64,
    /// Whether the stream started before the host had queued everything.
    pub was_host_late: bool,
}

struct EventPair {
    start: Event,
    stop: Event,
}

impl EventPair {
    /// Returns the time between the events. What lies between them may take as long as `limit`.
    fn wait(&self, limit: Duration) -> Result<f64> {
        wait_for_event(&self.start, OWN_WORK_LIMIT)?;
        wait_for_event(&self.stop, limit)?;
        self.stop.nanoseconds_since(&self.start)
    }
}

pub struct Sampler {
    /// The first stream is the session's own. A sample ends before the next begins, so the streams never overlap.
    streams: Vec<Stream>,
    next_stream: Cell<usize>,
    hold_kernel: Function,
    empty_kernel: Function,
    probe_kernel: Function,
    l2_clearer: L2Clearer,
    signals: Signals,
    events: Vec<EventPair>,
}

impl Sampler {
    pub fn new(
        context: &Context,
        stream: Stream,
        support: &Support,
        device: &Device,
    ) -> Result<Self> {
        let mut streams = vec![stream];
        for _ in 1..STREAM_ROTATION {
            streams.push(Stream::new(context)?);
        }
        let mut events = Vec::new();
        for _ in 0..EVENT_ROTATION {
            let start = Event::new()?;
            let stop = Event::new()?;
            events.push(EventPair { start, stop });
        }
        let sampler = Self {
            streams,
            next_stream: Cell::new(0),
            hold_kernel: support.module.function("hold")?,
            empty_kernel: support.module.function("empty")?,
            probe_kernel: support.module.function("probe")?,
            l2_clearer: L2Clearer::new(stream, support, device)?,
            signals: Signals::new()?,
            events,
        };

        // The driver loads a kernel when it first runs, and cannot do so while the stream is blocked.
        sampler.queue_empty_kernel(stream)?;
        Ok(sampler)
    }

    /// `while_running` is called once, while the GPU works on the first sample.
    pub fn batch(
        &self,
        workload: &Workload<'_>,
        size: BatchSize,
        while_running: impl FnOnce(),
    ) -> Result<Batch> {
        self.signals.clear_timeout();
        let mut launches_ns = Vec::with_capacity(size.samples);
        let mut empty_launches_ns = Vec::with_capacity(size.samples);
        let mut while_running = Some(while_running);

        for number in 0..size.samples {
            let events = &self.events[number % EVENT_ROTATION];
            let stream = self.take_stream();
            self.shift_launch_slots(number, stream)?;
            self.queue_cache_state(workload.cache, stream)?;
            self.queue_timed(events, stream, || self.queue_empty_kernel(stream))?;
            empty_launches_ns.push(events.wait(OWN_WORK_LIMIT)?);

            self.queue_preparation(workload, size.untimed_runs_before_each, stream)?;
            self.queue_timed(events, stream, || kernel::queue(workload.kernels, stream))?;
            if let Some(work) = while_running.take() {
                work();
            }
            launches_ns.push(events.wait(workload.time_limit)?);
        }

        let report = self.probe(CLOCK_PROBE_DURATION)?;
        let empty_kernel_ns = 1e3 * EMPTY_KERNEL_CYCLES / report.clock_mhz();
        let overheads_ns = empty_launches_ns
            .iter()
            .map(|launch_ns| (launch_ns - empty_kernel_ns).max(0.0))
            .collect();
        Ok(Batch {
            launches_ns,
            overheads_ns,
            clock_mhz: report.clock_mhz(),
            was_host_late: report.has_timed_out,
        })
    }

    /// Lets a single thread count the SM's cycles for this long, and returns the clock in MHz.
    pub fn idle(&self, duration: Duration) -> Result<f64> {
        Ok(self.probe(duration)?.clock_mhz())
    }

    /// Tells whether another process is taking turns on the GPU. A process that merely has the GPU
    /// open does no harm, and does not count.
    pub fn is_gpu_shared(&self) -> Result<bool> {
        Ok(self.probe(SHARING_PROBE_DURATION)?.longest_gap_ns > MIN_FOREIGN_SLICE_NS)
    }

    pub fn becomes_idle_within(&self, limit: Duration) -> bool {
        let mut streams = self.streams.iter();
        streams.all(|&stream| wait_until_idle(stream, limit).is_ok())
    }

    fn take_stream(&self) -> Stream {
        let index = self.next_stream.get();
        self.next_stream.set((index + 1) % STREAM_ROTATION);
        self.streams[index]
    }

    /// Successive launches use successive slots of a ring in the driver, and some slots take 0.2 µs longer
    /// than others. An extra launch now and then, in an order that never repeats, keeps the empty kernel and
    /// the timed one from each falling on slots of their own.
    fn shift_launch_slots(&self, sample_number: usize, stream: Stream) -> Result<()> {
        if sample_number.count_ones().is_multiple_of(2) {
            return Ok(());
        }
        self.queue_empty_kernel(stream)
    }

    /// Queues all that comes before a sample.
    fn queue_preparation(
        &self,
        workload: &Workload<'_>,
        untimed_runs: usize,
        stream: Stream,
    ) -> Result<()> {
        for _ in 0..untimed_runs {
            queue_refills(workload, stream)?;
            kernel::queue(workload.kernels, stream)?;
        }

        queue_refills(workload, stream)?;
        self.queue_cache_state(workload.cache, stream)
    }

    /// The overhead depends a little on this, so the empty kernel gets it too.
    fn queue_cache_state(&self, cache: Cache, stream: Stream) -> Result<()> {
        match cache {
            Cache::Cold => self.l2_clearer.queue(stream),
            Cache::Warm => Ok(()),
        }
    }

    /// Puts what `queue_work` queues between the events, behind the `hold` kernel, and then lets it run.
    fn queue_timed(
        &self,
        events: &EventPair,
        stream: Stream,
        queue_work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.signals.block();
        let queued = self
            .queue_hold(stream)
            .and_then(|()| stream.record(&events.start))
            .and_then(|()| queue_work())
            .and_then(|()| stream.record(&events.stop));
        // The stream must be released even if queueing has failed.
        self.signals.release();
        queued
    }

    fn probe(&self, duration: Duration) -> Result<Report> {
        let stream = self.streams[0];
        let arguments = [self.signals.device_address(), duration.as_nanos() as u64];
        queue_single_thread(&self.probe_kernel, &arguments, stream)?;
        wait_until_idle(stream, OWN_WORK_LIMIT)?;
        Ok(self.signals.read())
    }

    fn queue_hold(&self, stream: Stream) -> Result<()> {
        let arguments = [
            self.signals.device_address(),
            LEAST_HOLD.as_nanos() as u64,
            HOLD_TIMEOUT.as_nanos() as u64,
        ];
        queue_single_thread(&self.hold_kernel, &arguments, stream)
    }

    fn queue_empty_kernel(&self, stream: Stream) -> Result<()> {
        queue_single_thread(&self.empty_kernel, &[], stream)
    }
}

fn queue_refills(workload: &Workload<'_>, stream: Stream) -> Result<()> {
    for refill in &workload.refills {
        stream.copy(refill.fresh_copy, refill.buffer)?;
    }
    Ok(())
}

fn queue_single_thread(kernel: &Function, arguments: &[u64], stream: Stream) -> Result<()> {
    let arguments: Vec<Vec<u8>> = arguments.iter().copied().map(u64_argument).collect();
    stream.launch(kernel, LaunchConfig::linear(1, 1), &arguments)
}
