//! One GPU, running one launch after another with its context, modules and buffers kept.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use warpfleet_model::{
    BlobId, Blobs, Buffer, Call, Launch, Measurement, Outcome, Reason, ReasonCode, Sampling,
};

use crate::buffers::Pool;
use crate::check::Answers;
use crate::discover::Gpu;
use crate::driver::{Context, Result, Span, Stream};
use crate::kernel::{self, Kernel};
use crate::measure::{Measured, Source, measure};
use crate::modules::{Loaded, Modules};
use crate::monitor::{Monitor, Reading};
use crate::sampler::{Batch, OWN_WORK_LIMIT, Sampler, Workload, wait};
use crate::support::Support;

pub struct Session {
    gpu: Gpu,
    stream: Stream,
    support: Support,
    sampler: Sampler,
    monitor: Monitor,
    modules: Modules,
    pool: Pool,
}

impl Session {
    pub fn open(gpu: Gpu) -> Result<Self> {
        let uuid = gpu.target.uuid.clone().unwrap_or_default();
        // Each of the two takes some tenths of a second to start.
        let monitor = std::thread::spawn(move || Monitor::new(&uuid));
        let stream = Stream::new(&Context::enter(gpu.handle)?)?;
        let support = Support::new(stream, gpu.target.device.sm_count)?;
        let sampler = Sampler::new(stream, &support, &gpu.target.device)?;
        let monitor = monitor.join().unwrap_or_default();
        Ok(Self {
            gpu,
            stream,
            support,
            sampler,
            monitor,
            modules: Modules::default(),
            pool: Pool::default(),
        })
    }

    /// After a fault or with a kernel still running, only the end of the process helps. Do not drop the session then,
    /// since freeing memory waits for the kernel.
    pub fn is_usable(&self) -> bool {
        wait(self.stream, Duration::from_millis(100)).is_ok()
    }

    pub fn run(&mut self, launch: &Launch, blobs: &Blobs) -> Outcome {
        let Self {
            gpu,
            stream,
            support,
            sampler,
            monitor,
            modules,
            pool,
        } = self;
        gpu.target.device.admit(launch)?;
        pool.recycle();
        let modules = modules.for_launch(launch, blobs, *stream)?;
        let spans = launch.buffers.iter().map(|buffer| match buffer.is_symbol {
            true => variables(buffer, &modules),
            false => pool
                .take(buffer.bytes(), &format!("`{}`", buffer.name))
                .map(|span| vec![span]),
        });
        let spans = spans.collect::<Result<_>>()?;
        let prepared = Prepared {
            launch,
            blobs,
            gpu,
            stream: *stream,
            support,
            modules,
            spans,
        };
        let timed = prepared.kernels(&launch.timed)?;

        let answers = launch
            .check
            .as_ref()
            .map(|check| Answers::work_out(check, &prepared, pool))
            .transpose()?;
        prepared.make_fresh()?;
        let mut refills = Vec::new();
        for &index in &launch.refilled {
            let (buffer, span) = (&launch.buffers[index], prepared.span(index));
            let fresh = pool.take(
                buffer.bytes(),
                &format!("a fresh copy of `{}`", buffer.name),
            )?;
            stream.copy(span, fresh)?;
            refills.push((fresh, span));
        }
        let first_run = prepared.run(&timed, "the kernel")?;
        answers
            .iter()
            .try_for_each(|answers| answers.verify(&prepared))?;

        let workload = Workload {
            kernels: &timed,
            refills,
            cache: launch.cache,
            limit: launch.timing.limit,
        };
        let mut source = Bench {
            sampler,
            monitor,
            workload,
            gpu,
        };
        let measured = measure(&mut source, launch.timing, first_run)
            .map_err(|reason| blame("a repeated run", reason))?;
        let spilled = launch
            .spilled_bytes
            .map(|bytes| ("spilled_bytes".into(), bytes.into()));
        Ok(Measurement {
            time_ns: measured.estimate.time_ns,
            checked: answers.is_some(),
            resources: kernel::resources(&timed)
                .into_iter()
                .chain(spilled)
                .collect(),
            environment: environment(gpu, monitor, &measured),
            sampling: Some(Sampling {
                interval_ns: measured.estimate.interval_ns,
                precision_met: measured.estimate.meets(launch.timing.precision),
                disturbance: measured.disturbance,
            }),
            samples_ns: measured.samples_ns,
            ..Measurement::default()
        })
    }
}

fn blame(culprit: &str, reason: Reason) -> Reason {
    if reason.code.is_skip() {
        reason
    } else {
        Reason::new(reason.code, format!("in {culprit}: {reason}"))
    }
}

/// The buffer's variable in each module that has it.
fn variables(buffer: &Buffer, modules: &HashMap<BlobId, Rc<Loaded>>) -> Result<Vec<Span>> {
    let spans: Vec<_> = modules
        .values()
        .filter_map(|loaded| loaded.module.variable(&buffer.name))
        .collect();
    if spans.is_empty()
        || spans
            .iter()
            .any(|span| (span.bytes as u64) < buffer.bytes())
    {
        let text = format!(
            "the module has no variable `{}` of {} bytes",
            buffer.name,
            buffer.bytes()
        );
        return Err(Reason::new(ReasonCode::BadLaunch, text));
    }
    Ok(spans
        .into_iter()
        .map(|span| span.part(0, buffer.bytes() as usize))
        .collect())
}

/// A launch whose modules are loaded and whose buffers have their places.
pub struct Prepared<'a> {
    pub launch: &'a Launch,
    pub blobs: &'a Blobs,
    pub stream: Stream,
    pub support: &'a Support,
    gpu: &'a Gpu,
    modules: HashMap<BlobId, Rc<Loaded>>,
    /// At least one for each buffer.
    spans: Vec<Vec<Span>>,
}

impl Prepared<'_> {
    pub fn span(&self, buffer: usize) -> Span {
        self.spans[buffer][0]
    }

    pub fn kernels(&self, calls: &[Call]) -> Result<Vec<Kernel>> {
        let addresses: Vec<_> = self.spans.iter().map(|spans| spans[0].address).collect();
        let kernel = |call: &Call| {
            let function = self.modules[&call.module].module.function(&call.kernel)?;
            Kernel::new(
                function,
                call,
                self.launch,
                &addresses,
                &self.gpu.target.device,
            )
        };
        calls.iter().map(kernel).collect()
    }

    fn make_fresh(&self) -> Result<()> {
        self.modules
            .values()
            .try_for_each(|loaded| loaded.reset(self.stream))?;
        for (buffer, spans) in self.launch.buffers.iter().zip(&self.spans) {
            spans
                .iter()
                .try_for_each(|&span| self.support.fill(buffer, span, self.blobs))?;
        }
        self.run(&self.kernels(&self.launch.setup)?, "the setup")
            .map(drop)
    }

    /// Gives the time by the host's clock.
    fn run(&self, kernels: &[Kernel], culprit: &str) -> Result<Duration> {
        wait(self.stream, OWN_WORK_LIMIT)?;
        kernel::queue(kernels, self.stream).map_err(|reason| blame(culprit, reason))?;
        let started = Instant::now();
        wait(self.stream, self.launch.timing.limit).map_err(|reason| blame(culprit, reason))?;
        Ok(started.elapsed())
    }

    pub fn run_afresh(&self, kernels: &[Kernel], culprit: &str) -> Result<()> {
        self.make_fresh()?;
        self.run(kernels, culprit).map(drop)
    }
}

struct Bench<'a> {
    sampler: &'a mut Sampler,
    monitor: &'a Monitor,
    workload: Workload<'a>,
    gpu: &'a Gpu,
}

impl Source for Bench<'_> {
    fn batch(
        &mut self,
        count: usize,
        depth: usize,
        reading: Option<&mut Reading>,
    ) -> Result<Batch> {
        let read = || {
            reading
                .into_iter()
                .for_each(|reading| *reading = self.monitor.read())
        };
        self.sampler.batch(&self.workload, count, depth, read)
    }

    fn is_gpu_shared(&mut self) -> Result<bool> {
        self.sampler.is_gpu_shared()
    }

    fn highest_clock_mhz(&self) -> f64 {
        self.gpu.target.device.clock_mhz.into()
    }

    fn now(&self) -> Instant {
        Instant::now()
    }
}

fn environment(gpu: &Gpu, monitor: &Monitor, measured: &Measured) -> BTreeMap<String, String> {
    let reading = &measured.reading;
    let facts = [
        ("gpu", Some(gpu.target.device.name.clone())),
        ("uuid", gpu.target.uuid.clone()),
        ("driver", monitor.driver_version.clone()),
        ("cuda", Some(gpu.cuda_version.clone())),
        ("sm_clock_mhz", Some(format!("{:.0}", measured.clock_mhz))),
        (
            "memory_clock_mhz",
            reading.memory_clock_mhz.map(|clock| clock.to_string()),
        ),
        (
            "temperature_c",
            reading
                .temperature_c
                .map(|temperature| temperature.to_string()),
        ),
        ("power_w", reading.power_w.map(|power| power.to_string())),
        (
            "throttle_reasons",
            reading
                .throttle_reasons
                .as_ref()
                .map(|reasons| reasons.join(", ")),
        ),
        (
            "other_processes",
            reading.other_processes.map(|count| count.to_string()),
        ),
        ("attempts", Some(measured.attempts.to_string())),
    ];
    facts
        .into_iter()
        .filter_map(|(name, fact)| Some((name.into(), fact?)))
        .collect()
}
