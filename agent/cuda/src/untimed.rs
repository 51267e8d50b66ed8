//! Runs a launch for a profiler or a sanitizer, which may let only one kernel run at a time. So there is no
//! `hold` kernel, no probe, no check and no time limit.

use std::time::Duration;

use warpfleet_model::{Blobs, Cache, Launch};

use crate::buffers::Pool;
use crate::discover::Gpu;
use crate::driver::{Context, LineInfo, Result, Span, Stream};
use crate::kernel::Kernel;
use crate::l2::L2Clearer;
use crate::modules::ModuleCache;
use crate::prepared::{PreparedLaunch, place_buffers};
use crate::support::Support;

/// Buffers are made on the host in pieces of this size.
const UPLOAD_BYTES: usize = 16 << 20;

/// Who is watching the launch.
#[derive(Clone, Copy, PartialEq)]
pub enum Observer {
    /// The agent counts, so the launch must be just as it was timed.
    Counters,
    /// The agent counts by source line.
    LineCounters,
    /// The user's own tool must see the true end of each buffer, and no kernel of ours. So L2 is not cleared.
    User,
}

/// A launch that is ready for its timed calls.
pub struct Untimed<'a> {
    pub(crate) context: Context,
    prepared: PreparedLaunch<'a>,
    timed: Vec<Kernel>,
    refills: Vec<Refill>,
    /// Only a cold launch that is counted has this.
    l2_clearer: Option<L2Clearer>,
}

/// A buffer that is restored before each run. The copy is on the host, where it cannot fill a gap behind a buffer.
struct Refill {
    contents: Vec<u8>,
    buffer: Span,
}

/// Runs the timed calls `repeats` times, each time between `cuProfilerStart` and `cuProfilerStop`.
pub fn run_untimed(
    gpu: &Gpu,
    launch: &Launch,
    blobs: &Blobs,
    observer: Observer,
    repeats: u32,
) -> Result<()> {
    with_untimed(gpu, launch, blobs, observer, |untimed| {
        for _ in 0..repeats {
            untimed.reset()?;
            untimed.context.start_profiler()?;
            untimed.run(1)?;
            untimed.context.stop_profiler()?;
        }
        Ok(())
    })?
}

/// Gives `work` the launch with its buffers filled and its setup done.
pub(crate) fn with_untimed<T>(
    gpu: &Gpu,
    launch: &Launch,
    blobs: &Blobs,
    observer: Observer,
    work: impl FnOnce(&Untimed<'_>) -> T,
) -> Result<T> {
    let device = &gpu.target.device;
    device.admit(launch)?;
    let mut launch = launch.clone();
    launch.timing.limit = Duration::MAX;

    let context = Context::enter(gpu.handle)?;
    let stream = Stream::new(&context)?;
    let support = Support::new(stream, device.sm_count)?;
    let line_info = match observer {
        Observer::Counters => LineInfo::Dropped,
        Observer::LineCounters | Observer::User => LineInfo::Kept,
    };
    let modules = ModuleCache::new(line_info).load_for(&launch, blobs, stream)?;

    let mut pool = match observer {
        Observer::Counters | Observer::LineCounters => Pool::default(),
        Observer::User => Pool::exact(),
    };
    let prepared = PreparedLaunch {
        buffer_spans: place_buffers(&launch, &modules, &mut pool)?,
        launch: &launch,
        blobs,
        stream,
        support: &support,
        device,
        modules,
    };
    let mut l2_clearer = None;
    if launch.cache == Cache::Cold && observer != Observer::User {
        l2_clearer = Some(L2Clearer::new(stream, &support, device)?);
    }

    if observer == Observer::User {
        upload_buffers(&prepared)?;
        pool.open_gaps();
        prepared.run_once(&prepared.kernels(&launch.setup)?, "the setup")?;
    } else {
        prepared.initialise_memory()?;
    }

    let mut refills = Vec::new();
    for &index in &launch.refilled {
        let buffer = prepared.span(index);
        let contents = stream.download(buffer)?;
        refills.push(Refill { contents, buffer });
    }
    Ok(work(&Untimed {
        context,
        timed: prepared.kernels(&launch.timed)?,
        prepared,
        refills,
        l2_clearer,
    }))
}

/// Fills the buffers by copies, which tools do not list among the kernels.
fn upload_buffers(prepared: &PreparedLaunch<'_>) -> Result<()> {
    let mut bytes = vec![0; UPLOAD_BYTES];
    for (buffer, spans) in prepared.launch.buffers.iter().zip(&prepared.buffer_spans) {
        let contents = buffer.contents(prepared.blobs)?;
        for span in spans {
            for offset in (0..span.bytes).step_by(UPLOAD_BYTES) {
                let part = span.part(offset, UPLOAD_BYTES);
                contents.read(offset as u64, &mut bytes[..part.bytes]);
                prepared.stream.upload(&bytes, part)?;
            }
        }
    }
    prepared.write_pointers()
}

impl Untimed<'_> {
    /// Leaves the buffers and the cache as a timed sample finds them.
    pub fn reset(&self) -> Result<()> {
        if self.prepared.launch.cache == Cache::Warm {
            self.refill()?;
            self.run(1)?;
        }
        self.refill()?;
        if let Some(l2_clearer) = &self.l2_clearer {
            l2_clearer.queue(self.prepared.stream)?;
        }
        self.context.synchronise()
    }

    /// Runs the timed calls, and restores the refilled buffers between the runs.
    pub fn run(&self, runs: usize) -> Result<()> {
        for run in 0..runs {
            if run > 0 {
                self.refill()?;
            }
            self.prepared.run_once(&self.timed, "the kernel")?;
        }
        // Only this makes the driver print what the kernels have printed.
        self.context.synchronise()
    }

    fn refill(&self) -> Result<()> {
        let stream = self.prepared.stream;
        for refill in &self.refills {
            stream.upload(&refill.contents, refill.buffer)?;
        }
        Ok(())
    }
}
