//! Takes batches of samples. They are queued behind a kernel that holds the stream, so the host's speed is in none.

use std::time::{Duration, Instant};

use warpfleet_model::{Cache, Device, Reason, ReasonCode};

use crate::driver::{Allocation, Event, Function, HostWords, Result, Shape, Span, Stream};
use crate::kernel::{self, Kernel};
use crate::support::{Support, word};

/// A held stream takes about a thousand commands before it blocks the host.
const MOST_COMMANDS: usize = 400;
/// Samples take turns among this many pairs of events, so that no time depends on where one pair lies in memory.
const EVENT_PLACES: usize = 64;
/// About what passes between the release and the start of a sample.
const CLEARING_NS: f64 = 32e3;
const HOLD_PATIENCE: Duration = Duration::from_secs(1);
const CLOCK_PROBE: Duration = Duration::from_micros(30);
/// Longer than the slices of time in which processes share a GPU.
const SHARING_PROBE: Duration = Duration::from_millis(6);
const SHORTEST_FOREIGN_SLICE_NS: u64 = 50_000;
/// For our own fills and probes, which have no business with a kernel's time limit.
pub const OWN_WORK_LIMIT: Duration = Duration::from_secs(60);
const SPIN: Duration = Duration::from_millis(50);

/// The fields of the kernels' `Signals`.
const IS_RELEASED: usize = 0;
const HAS_TIMED_OUT: usize = 1;
const CYCLES: usize = 2;
const ELAPSED_NS: usize = 3;
const LONGEST_GAP_NS: usize = 4;

pub struct Sampler {
    stream: Stream,
    hold: Function,
    probe: Function,
    signals: HostWords<5>,
    /// As large as L2. Writing it evicts everything else.
    eviction: Allocation,
    events: Vec<(Event, Event)>,
}

/// What one sample does.
pub struct Workload<'a> {
    pub kernels: &'a [Kernel],
    /// Each is a fresh copy of a buffer, and the buffer.
    pub refills: Vec<(Span, Span)>,
    pub cache: Cache,
    pub limit: Duration,
}

pub struct Batch {
    pub samples_ns: Vec<f64>,
    /// Counted on the GPU just after the samples.
    pub clock_mhz: f64,
    /// The stream started before everything was queued.
    pub was_host_late: bool,
}

impl Workload<'_> {
    fn deepest_queue(&self) -> usize {
        MOST_COMMANDS / (self.kernels.len() + self.refills.len() + 3)
    }
}

/// Waits until the stream is idle.
pub fn wait(stream: Stream, limit: Duration) -> Result<()> {
    wait_until(|| stream.is_idle(), limit)
}

fn wait_until(is_done: impl Fn() -> Result<bool>, limit: Duration) -> Result<()> {
    let started = Instant::now();
    while !is_done()? {
        match started.elapsed() {
            elapsed if elapsed > limit => {
                let text = format!(
                    "still running after the time limit of {limit:?}; `time_limit` raises it"
                );
                return Err(Reason::new(ReasonCode::TimeLimit, text));
            }
            elapsed if elapsed > SPIN => std::thread::sleep(Duration::from_millis(1)),
            _ => std::thread::yield_now(),
        }
    }
    Ok(())
}

/// Asking for an event reads the memory that the GPU is about to write, which moves short times by some 0.1 µs.
fn keep_off_the_bus(expected: Duration) {
    let started = Instant::now();
    while started.elapsed() < expected.min(SPIN) {
        std::hint::spin_loop();
    }
}

impl Sampler {
    pub fn new(stream: Stream, support: &Support, device: &Device) -> Result<Self> {
        let sampler = Self {
            stream,
            hold: support.module.function("hold")?,
            probe: support.module.function("probe")?,
            signals: HostWords::new()?,
            eviction: Allocation::new(device.l2_bytes as usize)?,
            events: Vec::new(),
        };
        // The driver loads a kernel when it first runs, and cannot do so while the stream is held.
        stream.set_bytes(sampler.eviction.span(), 0)?;
        sampler.signal(&sampler.probe, Duration::ZERO)?;
        Ok(sampler)
    }

    fn signal(&self, kernel: &Function, duration: Duration) -> Result<()> {
        self.stream.launch(
            kernel,
            Shape::line(1, 1),
            &[self.signals.device_address, duration.as_nanos() as u64].map(word),
        )
    }

    /// Queues `depth` samples for each wait. `meanwhile` runs while the GPU works on the first of them.
    pub fn batch(
        &mut self,
        workload: &Workload<'_>,
        count: usize,
        depth: usize,
        meanwhile: impl FnOnce(),
    ) -> Result<Batch> {
        let depth = depth.min(workload.deepest_queue()).min(count).max(1);
        while self.events.len() < depth + EVENT_PLACES {
            self.events.push((Event::new()?, Event::new()?));
        }
        self.signals.set(HAS_TIMED_OUT, 0);
        let (mut samples_ns, mut meanwhile) = (Vec::with_capacity(count), Some(meanwhile));
        while samples_ns.len() < count {
            let left = count - samples_ns.len();
            let events = &self.events[samples_ns.len() % EVENT_PLACES..][..depth.min(left)];
            self.signals.set(IS_RELEASED, 0);
            let queued = self.queue(workload, events, left <= depth);
            self.signals.set(IS_RELEASED, 1);
            queued?;
            meanwhile.take().into_iter().for_each(|work| work());
            if let Some(last_ns) = samples_ns.last() {
                keep_off_the_bus(Duration::from_nanos(
                    ((last_ns + CLEARING_NS) * events.len() as f64) as u64,
                ));
            }
            for (start, stop) in events {
                wait_until(|| start.has_happened(), OWN_WORK_LIMIT)?;
                wait_until(|| stop.has_happened(), workload.limit)?;
                samples_ns.push(stop.nanoseconds_since(start)?);
            }
        }
        wait(self.stream, OWN_WORK_LIMIT)?;
        let signals = self.signals.get();
        Ok(Batch {
            samples_ns,
            clock_mhz: 1e3 * signals[CYCLES] as f64 / signals[ELAPSED_NS].max(1) as f64,
            was_host_late: signals[HAS_TIMED_OUT] != 0,
        })
    }

    fn queue(
        &self,
        workload: &Workload<'_>,
        events: &[(Event, Event)],
        is_last: bool,
    ) -> Result<()> {
        self.signal(&self.hold, HOLD_PATIENCE)?;
        for (start, stop) in events {
            workload
                .refills
                .iter()
                .try_for_each(|&(fresh, buffer)| self.stream.copy(fresh, buffer))?;
            if workload.cache == Cache::Cold {
                self.stream.set_bytes(self.eviction.span(), 0)?;
            }
            self.stream.record(start)?;
            kernel::queue(workload.kernels, self.stream)?;
            self.stream.record(stop)?;
        }
        if is_last {
            self.signal(&self.probe, CLOCK_PROBE)
        } else {
            Ok(())
        }
    }

    /// Whether another process is taking turns on the GPU. One that merely has it open does no harm.
    pub fn is_gpu_shared(&self) -> Result<bool> {
        self.signal(&self.probe, SHARING_PROBE)?;
        wait(self.stream, OWN_WORK_LIMIT)?;
        Ok(self.signals.get()[LONGEST_GAP_NS] > SHORTEST_FOREIGN_SLICE_NS)
    }
}
