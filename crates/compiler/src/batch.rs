//! Compiles many builds in parallel, each for every architecture that its targets need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::thread;

use warpfleet_matrix::Error;
use warpfleet_model::{Blobs, Build, ModuleInterface, Reason, ReasonCode, TargetClass};

use crate::compilation::Compilation;
use crate::line_info::without_line_info;
use crate::machine_code::DECODED_ARCHITECTURES;
use crate::module::CompiledModule;
use crate::options::{Options, with_line_info};
use crate::search::ToolchainSearch;
use crate::toolchain::Toolchain;
use crate::{cache, log};

const MAX_COMPILATIONS: usize = 10_000;
/// The compiler recurses as deeply as the templates do.
const STACK_BYTES: usize = 64 << 20;

/// The module for one class of targets, or the reason why that class is skipped.
pub type ModuleOutcome = Result<Arc<ModuleInterface>, Reason>;
/// A build is an error only if it compiles for none of its targets.
pub type BuildOutcome = Result<BTreeMap<TargetClass, ModuleOutcome>, Error>;
/// Shows one message to the user. It may be called from any thread.
pub type Notify<'a> = &'a (dyn Fn(&str) + Sync);

/// Compiles each build for its classes of targets, and adds the modules' bytes to `blobs`.
///
/// If the first build is an error, the others are left out of the answer. `notify` gets the
/// compiler's warnings, and a notice if the cache does not have everything.
pub fn compile_all<'a>(
    wanted: &'a BTreeMap<Build, BTreeSet<TargetClass>>,
    search: ToolchainSearch,
    blobs: &mut Blobs,
    notify: Notify<'_>,
) -> Result<BTreeMap<&'a Build, BuildOutcome>, Error> {
    let mut outcomes = BTreeMap::new();
    if wanted.is_empty() {
        return Ok(outcomes);
    }
    let toolchain = search.finish().map_err(Error::new)?;
    let builds: Vec<_> = wanted
        .iter()
        .map(|(build, classes)| BuildJobs::new(build, classes, &toolchain))
        .collect();
    let job_count = builds.iter().map(|build| build.jobs.len()).sum();
    if job_count > MAX_COMPILATIONS {
        return Err(Error::new(format!(
            "the matrix needs {job_count} compilations, and the limit is {MAX_COMPILATIONS}"
        )));
    }

    let runner = Runner {
        toolchain: &toolchain,
        job_count,
        notify,
        first_cache_miss: Once::new(),
    };
    let mut shown_warnings = BTreeSet::new();
    // The first build is compiled alone, so that a plain mistake shows at once.
    for batch in [&builds[..1], &builds[1..]] {
        let jobs: Vec<_> = batch.iter().flat_map(|build| &build.jobs).collect();
        runner.run_in_parallel(&jobs);

        for warning in jobs.iter().flat_map(|job| job.warnings(&toolchain)) {
            if shown_warnings.insert(warning) {
                notify(warning);
            }
        }
        for build in batch {
            outcomes.insert(build.build, build.outcome(&toolchain, blobs));
        }
        if outcomes.values().any(Result::is_err) {
            break;
        }
    }
    Ok(outcomes)
}

/// The compilation of one build for one architecture.
struct Job<'a> {
    build: &'a Build,
    /// The classes for which the compiler takes this architecture, oldest first. There is at least one, and either
    /// all are emulated or none is.
    classes: Vec<TargetClass>,
    result: OnceLock<Result<Compilation, Error>>,
    /// The same with line information, through which the machine code is traced to the PTX.
    listing: OnceLock<Compilation>,
}

impl Job<'_> {
    fn oldest_class(&self) -> TargetClass {
        self.classes[0]
    }

    fn is_priced_from_machine_code(&self) -> bool {
        self.classes
            .iter()
            .any(|class| class.is_emulated && DECODED_ARCHITECTURES.contains(&class.architecture))
    }

    fn error(&self) -> Option<&Error> {
        self.result.get()?.as_ref().err()
    }

    fn warnings(&self, toolchain: &Toolchain) -> Vec<&str> {
        match self.result.get() {
            Some(Ok(compilation)) => log::warnings(&compilation.log, &toolchain.include_folders),
            _ => Vec::new(),
        }
    }
}

struct BuildJobs<'a> {
    build: &'a Build,
    /// There is one job for each architecture's GPUs and one for its profiles, oldest first.
    jobs: Vec<Job<'a>>,
}

impl<'a> BuildJobs<'a> {
    fn new(build: &'a Build, classes: &BTreeSet<TargetClass>, toolchain: &Toolchain) -> Self {
        let options = Options::of(build);
        let mut by_architecture: BTreeMap<(String, bool), Vec<TargetClass>> = BTreeMap::new();
        for &class in classes {
            let architecture = toolchain.architecture_for(&options, class.architecture);
            let key = (architecture, class.is_emulated);
            by_architecture.entry(key).or_default().push(class);
        }

        let mut jobs = Vec::new();
        for classes in by_architecture.into_values() {
            jobs.push(Job {
                build,
                classes,
                result: OnceLock::new(),
                listing: OnceLock::new(),
            });
        }
        jobs.sort_by_key(Job::oldest_class);
        Self { build, jobs }
    }

    fn outcome(&self, toolchain: &Toolchain, blobs: &mut Blobs) -> BuildOutcome {
        // Too much shared memory is a limit of the targets, and no mistake in the source.
        if self.jobs.iter().all(|job| job.error().is_some())
            && let Some(newest_error) = self.jobs.last().and_then(Job::error)
            && !log::exceeds_shared_memory(newest_error)
        {
            return Err(newest_error.clone());
        }

        let mut modules = BTreeMap::new();
        for job in &self.jobs {
            match job.result.get() {
                Some(Ok(compilation)) => {
                    let module = CompiledModule::new(self.build, compilation, job.listing.get())?;
                    for &class in &job.classes {
                        modules.insert(class, module.interface_for(class, blobs).map(Arc::new));
                    }
                }
                Some(Err(error)) => {
                    for &class in &job.classes {
                        modules.insert(class, Err(reason_to_skip(error)));
                    }
                }
                None => {}
            }
        }

        // The reason would otherwise blame the module or the GPU for what another compiler cures.
        for (class, module) in &mut modules {
            if let Err(reason) = module
                && !class.is_emulated
                && let Some(advice) = toolchain.advice_if_too_old(class.architecture)
            {
                reason.text = advice;
            }
        }
        Ok(modules)
    }
}

fn reason_to_skip(error: &Error) -> Reason {
    let code = if log::exceeds_shared_memory(error) {
        ReasonCode::TooMuchSharedMemory
    } else {
        ReasonCode::UnsupportedByDevice
    };
    let cause = log::first_error_line(error);
    Reason::new(
        code,
        format!("it does not compile for this architecture: {cause}"),
    )
}

/// Gives jobs their results, from the cache or from the compiler.
struct Runner<'a> {
    toolchain: &'a Toolchain,
    /// The number of jobs in all batches together.
    job_count: usize,
    notify: Notify<'a>,
    first_cache_miss: Once,
}

impl Runner<'_> {
    fn run_in_parallel(&self, jobs: &[&Job<'_>]) {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let next_job = AtomicUsize::new(0);
        thread::scope(|scope| {
            for _ in 0..cores.min(jobs.len()) {
                let spawned = thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, || self.run_remaining(jobs, &next_job));
                if spawned.is_err() {
                    self.run_remaining(jobs, &next_job);
                }
            }
        });
    }

    fn run_remaining(&self, jobs: &[&Job<'_>], next_job: &AtomicUsize) {
        while let Some(job) = jobs.get(next_job.fetch_add(1, Ordering::Relaxed)) {
            job.result.get_or_init(|| self.run(job));
        }
    }

    /// A run needs a listing of each module anyway, so the emulator's module is made from that listing. A GPU's
    /// cannot be, since a cubin's hash would then change with its line numbers.
    fn run(&self, job: &Job<'_>) -> Result<Compilation, Error> {
        if !job.oldest_class().is_emulated {
            return self.compile(job.build, job);
        }
        let listed_build = with_line_info(job.build.clone());
        let listing = self.compile(&listed_build, job)?;
        let mut timed = listing.clone();
        if listed_build != *job.build {
            timed.ptx = without_line_info(&listing.ptx);
        }
        if job.is_priced_from_machine_code() {
            job.listing.get_or_init(|| listing);
        }
        Ok(timed)
    }

    fn compile(&self, build: &Build, job: &Job<'_>) -> Result<Compilation, Error> {
        let architecture = job.oldest_class().architecture;
        cache::get_or_compile(build, architecture, self.toolchain, || {
            self.first_cache_miss.call_once(|| self.announce());
            self.toolchain.compile(build, architecture)
        })
    }

    fn announce(&self) {
        match self.job_count {
            1 => (self.notify)("Compiling."),
            count => (self.notify)(&format!("Compiling up to {count} modules.")),
        }
    }
}
