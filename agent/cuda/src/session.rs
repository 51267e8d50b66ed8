//! Runs one launch after another on one GPU, and keeps the context, modules and buffers between them.

use std::thread;
use std::time::{Duration, Instant};

use warpfleet_model::{Blobs, Launch, Measurement, Outcome, Sampling, Timer};

use crate::buffers::Pool;
use crate::check::ExpectedOutputs;
use crate::discover::Gpu;
use crate::driver::{Context, Result, Span, Stream};
use crate::environment::Environment;
use crate::kernel::{self, Kernel};
use crate::measure::{Measured, RestedClock, SampleSource, measure};
use crate::modules::{LaunchModules, ModuleCache};
use crate::monitor::{Monitor, Reading};
use crate::prepared::{PreparedLaunch, in_stage, place_buffers};
use crate::sampler::{Batch, BatchSize, Sampler, Workload};
use crate::support::Support;

pub struct Session {
    gpu: Gpu,
    stream: Stream,
    support: Support,
    sampler: Sampler,
    monitor: Monitor,
    modules: ModuleCache,
    pool: Pool,
    rested_clock: RestedClock,
}

impl Session {
    pub fn open(gpu: Gpu) -> Result<Self> {
        // NVML and the CUDA context each take some tenths of a second to start, so they start together.
        let uuid = gpu.target.uuid.clone().unwrap_or_default();
        let monitor_thread = thread::spawn(move || Monitor::new(&uuid));

        let context = Context::enter(gpu.handle)?;
        let stream = Stream::new(&context)?;
        let support = Support::new(stream, gpu.target.device.sm_count)?;
        let sampler = Sampler::new(&context, stream, &support, &gpu.target.device)?;
        let monitor = monitor_thread.join().unwrap_or_default();

        Ok(Self {
            gpu,
            stream,
            support,
            sampler,
            monitor,
            modules: ModuleCache::default(),
            pool: Pool::default(),
            rested_clock: RestedClock::default(),
        })
    }

    /// Returns false after a fault, or while a kernel is still running. Only ending the process helps
    /// then. Do not drop such a session, because freeing its memory waits for the kernel.
    pub fn is_usable(&self) -> bool {
        self.sampler.becomes_idle_within(Duration::from_millis(100))
    }

    /// Runs the timed calls once on fresh buffers, and gives what the `wanted` ones then hold.
    pub fn run_once(
        &mut self,
        launch: &Launch,
        blobs: &Blobs,
        wanted: &[usize],
    ) -> Result<Vec<Vec<u8>>> {
        let (modules, buffer_spans) = self.load(launch, blobs)?;
        let prepared = PreparedLaunch {
            launch,
            blobs,
            stream: self.stream,
            support: &self.support,
            device: &self.gpu.target.device,
            modules,
            buffer_spans,
        };
        let timed_kernels = prepared.kernels(&launch.timed)?;
        prepared.initialise_memory()?;
        prepared.run_once(&timed_kernels, "the kernel")?;
        wanted
            .iter()
            .map(|&index| self.stream.download(prepared.span(index)))
            .collect()
    }

    /// Gives the launch's modules, and the spans of its buffers.
    fn load(&mut self, launch: &Launch, blobs: &Blobs) -> Result<(LaunchModules, Vec<Vec<Span>>)> {
        self.gpu.target.device.admit(launch)?;
        self.pool.recycle();
        let modules = self.modules.load_for(launch, blobs, self.stream)?;
        let buffer_spans = place_buffers(launch, &modules, &mut self.pool)?;
        Ok((modules, buffer_spans))
    }

    /// Runs the launch once, verifies its outputs if it has a check, and then times it.
    pub fn run(&mut self, launch: &Launch, blobs: &Blobs) -> Outcome {
        let (modules, buffer_spans) = self.load(launch, blobs)?;
        let prepared = PreparedLaunch {
            launch,
            blobs,
            stream: self.stream,
            support: &self.support,
            device: &self.gpu.target.device,
            modules,
            buffer_spans,
        };
        let timed_kernels = prepared.kernels(&launch.timed)?;

        let expected = match &launch.check {
            Some(check) => Some(ExpectedOutputs::compute(check, &prepared, &mut self.pool)?),
            None => None,
        };
        prepared.initialise_memory()?;
        let refills = prepared.save_refills(&mut self.pool)?;
        let first_run = prepared.run_once(&timed_kernels, "the kernel")?;
        if let Some(expected) = &expected {
            expected.verify(&prepared)?;
        }

        self.pool.wait_for_scrubbing(&self.gpu.target.device);
        let mut source = GpuSampleSource {
            sampler: &self.sampler,
            monitor: &self.monitor,
            workload: Workload {
                kernels: &timed_kernels,
                refills,
                cache: launch.cache,
                time_limit: launch.timing.limit,
            },
            gpu: &self.gpu,
        };
        let measured = measure(
            &mut source,
            launch.timing,
            first_run,
            &mut self.rested_clock,
        )
        .map_err(|reason| in_stage("a repeated run", reason))?;
        Ok(self.measurement(launch, &timed_kernels, measured))
    }

    fn measurement(&self, launch: &Launch, kernels: &[Kernel], measured: Measured) -> Measurement {
        let mut resources = kernel::resources(kernels);
        if let Some(bytes) = launch.spilled_bytes {
            resources.insert("spilled_bytes".into(), bytes.into());
        }

        Measurement {
            time_ns: measured.estimate.time_ns,
            launch_overhead_ns: Some(measured.launch_overhead_ns),
            checked: launch.check.is_some(),
            resources: resources.into(),
            environment: self.environment(&measured),
            sampling: Some(Sampling {
                interval_ns: measured.estimate.interval_ns,
                precision_met: measured.estimate.meets(launch.timing.precision),
                disturbance: measured.disturbance.map(|why| why.to_string()),
            }),
            samples_ns: measured.samples_ns,
            ..Measurement::default()
        }
    }

    fn environment(&self, measured: &Measured) -> warpfleet_model::Environment {
        let reading = &measured.reading;
        let mut environment = Environment::new(&self.gpu, &self.monitor);
        environment.set_if_known("uuid", self.gpu.target.uuid.as_ref());
        environment.set(Timer::FACT, Timer::Kernel);
        environment.set("sm_clock_mhz", format!("{:.0}", measured.clock_mhz));
        environment.set_if_known("memory_clock_mhz", reading.memory_clock_mhz);
        environment.set_if_known("temperature_c", reading.temperature_c);
        environment.set_if_known("power_w", reading.power_w);
        if let Some(reasons) = &reading.throttle_reasons {
            environment.set("throttle_reasons", reasons.join(", "));
        }
        environment.set_if_known("other_processes", reading.other_processes);
        environment.set("attempts", measured.attempts);
        let facts = environment.facts.into_iter();
        facts.map(|(name, fact)| (name, fact.into())).collect()
    }
}

/// Supplies `measure` with samples from the real GPU.
struct GpuSampleSource<'a> {
    sampler: &'a Sampler,
    monitor: &'a Monitor,
    workload: Workload<'a>,
    gpu: &'a Gpu,
}

impl SampleSource for GpuSampleSource<'_> {
    fn batch(&mut self, size: BatchSize, reading: Option<&mut Reading>) -> Result<Batch> {
        self.sampler.batch(&self.workload, size, || {
            if let Some(reading) = reading {
                *reading = self.monitor.read();
            }
        })
    }

    fn idle(&mut self, duration: Duration) -> Result<f64> {
        self.sampler.idle(duration)
    }

    fn is_gpu_shared(&mut self) -> Result<bool> {
        // A display takes a time slice only once a frame, which one probe would often miss. Six probes of
        // 6 ms cover a frame at 30 Hz.
        let probes = if self.monitor.drives_display { 6 } else { 1 };
        for _ in 0..probes {
            if self.sampler.is_gpu_shared()? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn max_clock_mhz(&self) -> f64 {
        self.gpu.target.device.clock_mhz.into()
    }

    fn now(&self) -> Instant {
        Instant::now()
    }
}
