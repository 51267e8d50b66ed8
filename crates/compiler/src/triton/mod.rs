//! Compiles calls of Triton kernels with the user's Python, which needs no GPU for that.
//!
//! Python is started even if all is cached, because only it can tell which files a kernel depends on today.

mod draft;
mod modules;
mod python;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rayon::prelude::*;
use serde::Serialize;
use tempfile::TempDir;
use warpfleet_matrix::{Error, TritonCall};
use warpfleet_model::{Blobs, Build, Reason, ReasonCode, TargetClass};

pub use self::draft::{TritonDraft, draft_for_triton};
use self::modules::{Form, Modules};
pub use self::python::find_triton;
use self::python::{Answer, Call, Context, Target};
use crate::batch::{ModuleOutcome, Notify};
use crate::files::read_source;
use crate::nvcc::private_folder;
use crate::options::with_line_info;

const MAX_CALLS: usize = 10_000;
const OLDEST_ARCHITECTURE: u32 = 70;
/// A call that fails for a target is tried for these. If one of them takes it, the target is to blame and not the call.
const CAPABLE_ARCHITECTURES: [u32; 2] = [90, 100];
const QUIET_TIME: Duration = Duration::from_secs(2);

/// Another revision of a checkout. Its files are imported wherever Python would find the working tree's.
#[derive(Clone, Serialize)]
pub struct ExportedCheckout {
    pub checkout: PathBuf,
    pub folder: PathBuf,
}

/// What one call gives for one class of targets.
#[derive(Clone)]
pub struct TritonModule {
    pub outcome: ModuleOutcome,
    /// The same kernel as PTX that names its source lines.
    pub listing: Option<Arc<[u8]>>,
    /// The canonical paths of the user's files that were imported.
    pub files: Vec<PathBuf>,
}

/// A build is an error if it is wrong for every architecture.
pub type TritonOutcome = Result<BTreeMap<TargetClass, TritonModule>, Error>;

/// One call for one architecture.
#[derive(Clone)]
struct Job<'a> {
    build: &'a Build,
    classes: Vec<TargetClass>,
    context: Context,
    call: Call,
}

/// Compiles each build for its classes of targets, and adds the modules' bytes to `blobs`.
pub fn compile_triton_calls<'a>(
    wanted: &'a BTreeMap<Build, BTreeSet<TargetClass>>,
    export: Option<&ExportedCheckout>,
    blobs: &mut Blobs,
    notify: Notify<'_>,
) -> Result<BTreeMap<&'a Build, TritonOutcome>, Error> {
    let mut outcomes = BTreeMap::new();
    let mut jobs = Vec::new();
    for (build, classes) in wanted {
        let (too_old, supported): (Vec<_>, Vec<_>) = classes
            .iter()
            .partition(|class| class.architecture < OLDEST_ARCHITECTURE);
        let outcome = jobs_of(build, &supported).map(|own_jobs| {
            jobs.extend(own_jobs);
            too_old
                .into_iter()
                .map(|class| (class, for_old_gpu()))
                .collect()
        });
        outcomes.insert(build, outcome);
    }
    if jobs.len() > MAX_CALLS {
        return Err(Error::new(format!(
            "the matrix has {} different calls of Triton kernels, and the limit is {MAX_CALLS}",
            jobs.len()
        )));
    }
    if jobs.is_empty() {
        return Ok(outcomes);
    }

    let cache = CacheFolder::new()?;
    let runner = Runner {
        export,
        cache_folder: &cache.path,
    };
    let answers = with_notice_if_slow(notify, || runner.answer_all(&jobs))?;
    let mistakes = runner.find_mistakes(&jobs, &answers)?;

    let mut modules = Modules::default();
    for (index, (job, answer)) in jobs.iter().zip(&answers).enumerate() {
        let Some(outcome) = outcomes.get_mut(job.build) else {
            continue;
        };
        if let Err(failure) = &answer.outcome
            && mistakes.contains(&index)
        {
            *outcome = Err(failure.to_error());
        } else if let Ok(by_class) = outcome {
            for &class in &job.classes {
                by_class.insert(
                    class,
                    module_for(job.build, class, answer, &mut modules, blobs)?,
                );
            }
        }
    }
    Ok(outcomes)
}

fn jobs_of<'a>(build: &'a Build, classes: &[TargetClass]) -> Result<Vec<Job<'a>>, Error> {
    let call = TritonCall::of(build).ok_or_else(|| Error::new("the build has no call"))?;
    let source = canonical_source(&build.source)?;
    let mut include_folders = Vec::new();
    let mut keywords = BTreeMap::new();
    for option in &build.options {
        if let Some(folder) = option.strip_prefix("-I") {
            let canonical = Path::new(".").join(folder).canonicalize();
            include_folders.push(canonical.map_err(|error| {
                Error::new(format!(
                    "cannot use the folder {folder} in `include`: {error}"
                ))
            })?);
        } else if let Some((name, python)) = option.split_once('=') {
            keywords.insert(name.to_owned(), python.to_owned());
        }
    }

    let by_architecture =
        classes.chunk_by(|first, second| first.architecture == second.architecture);
    let jobs = by_architecture.map(|classes| Job {
        build,
        classes: classes.into(),
        context: Context {
            source: source.clone(),
            include_folders: include_folders.clone(),
            kernel: call.kernel.clone(),
            target: Target {
                architecture: classes[0].architecture,
                sm_count: call.sm_count,
                max_shared_bytes: call.max_shared_bytes,
            },
        },
        call: Call {
            arguments: call.arguments.clone(),
            keywords: keywords.clone(),
            is_for_gpu: classes.iter().any(|class| !class.is_emulated),
        },
    });
    Ok(jobs.collect())
}

/// Reading the file gives the usual messages for one that is missing or too large.
fn canonical_source(path: &str) -> Result<PathBuf, Error> {
    read_source(path).map_err(Error::new)?;
    fs::canonicalize(path).map_err(|error| Error::new(format!("cannot open {path}: {error}")))
}

fn for_old_gpu() -> TritonModule {
    let text = "Triton needs compute capability 7.0 or later";
    TritonModule {
        outcome: Err(Reason::new(ReasonCode::UnsupportedByDevice, text)),
        listing: None,
        files: Vec::new(),
    }
}

fn module_for(
    build: &Build,
    class: TargetClass,
    answer: &Answer,
    modules: &mut Modules,
    blobs: &mut Blobs,
) -> Result<TritonModule, Error> {
    let files = answer.files.clone();
    let compiled = match &answer.outcome {
        Ok(compiled) => compiled,
        Err(failure) => {
            let cause = failure.to_error().to_string();
            let cause = cause.lines().next().unwrap_or_default();
            let text = format!("it does not compile for this architecture: {cause}");
            return Ok(TritonModule {
                outcome: Err(Reason::new(ReasonCode::UnsupportedByDevice, text)),
                listing: None,
                files,
            });
        }
    };

    let form = Form {
        class,
        has_line_info: with_line_info(build.clone()) == *build,
    };
    let outcome = modules.get(build, compiled, form, blobs)?;
    Ok(TritonModule {
        outcome: outcome.map(|mut interface| {
            interface.source_hash.clone_from(&answer.source_hash);
            for kernel in &mut interface.kernels {
                kernel.triton = Some(compiled.launch.clone());
            }
            Arc::new(interface)
        }),
        listing: modules.listing(build, compiled, class.architecture)?,
        files,
    })
}

fn with_notice_if_slow<T>(notify: Notify<'_>, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        _ = thread::Builder::new().spawn_scoped(scope, move || {
            if ended.recv_timeout(QUIET_TIME) == Err(mpsc::RecvTimeoutError::Timeout) {
                notify("Compiling with Triton.");
            }
        });
        let result = work();
        drop(working);
        result
    })
}

/// Python leaves its output in the cache, so a temporary folder stands in for a cache that cannot be written.
struct CacheFolder {
    path: PathBuf,
    _temporary: Option<TempDir>,
}

impl CacheFolder {
    fn new() -> Result<Self, Error> {
        if let Some(path) = dirs::cache_dir().map(|folder| folder.join("warpfleet/triton"))
            && fs::create_dir_all(&path).is_ok()
            && tempfile::tempfile_in(&path).is_ok()
        {
            return Ok(Self {
                path,
                _temporary: None,
            });
        }
        let temporary = private_folder()
            .map_err(|error| Error::new(format!("cannot make a temporary folder: {error}")))?;
        Ok(Self {
            path: temporary.path().into(),
            _temporary: Some(temporary),
        })
    }
}

struct Runner<'a> {
    export: Option<&'a ExportedCheckout>,
    cache_folder: &'a Path,
}

impl Runner<'_> {
    /// Gives the answers in the order of the jobs.
    fn answer_all(&self, jobs: &[Job<'_>]) -> Result<Vec<Answer>, Error> {
        let shares = share_among_processes(jobs);
        let answered = shares.par_iter().map(|share| {
            let calls: Vec<_> = share.iter().map(|&index| &jobs[index].call).collect();
            python::answer_all(
                &jobs[share[0]].context,
                &calls,
                self.export,
                self.cache_folder,
            )
        });
        let answered: Vec<Vec<Answer>> = answered.collect::<Result<_, _>>()?;
        let indices = shares.into_iter().flatten();
        let by_index: BTreeMap<_, _> = indices.zip(answered.into_iter().flatten()).collect();
        Ok(by_index.into_values().collect())
    }

    /// Gives the indices of the jobs that have failed, and that fail for the capable architectures too.
    fn find_mistakes(
        &self,
        jobs: &[Job<'_>],
        answers: &[Answer],
    ) -> Result<BTreeSet<usize>, Error> {
        let mut failed: BTreeSet<_> = (0..jobs.len())
            .filter(|&index| answers[index].outcome.is_err())
            .collect();
        for architecture in CAPABLE_ARCHITECTURES {
            let mut indices = Vec::from_iter(failed.clone());
            indices.retain(|&index| jobs[index].context.target.architecture != architecture);
            let mut trials: Vec<_> = indices.iter().map(|&index| jobs[index].clone()).collect();
            for trial in &mut trials {
                trial.context.target.architecture = architecture;
                trial.call.is_for_gpu = false;
            }
            for (index, answer) in indices.iter().zip(self.answer_all(&trials)?) {
                if answer.outcome.is_ok() {
                    failed.remove(index);
                }
            }
        }
        Ok(failed)
    }
}

/// Gives the jobs' indices for each process. There is one process for each context, or more if cores would stay
/// idle. Calls with the same keywords stay together, since they often compile to the same code.
fn share_among_processes(jobs: &[Job<'_>]) -> Vec<Vec<usize>> {
    let mut contexts: BTreeMap<_, BTreeMap<_, Vec<usize>>> = BTreeMap::new();
    for (index, job) in jobs.iter().enumerate() {
        let by_keywords = contexts.entry(&job.context).or_default();
        by_keywords
            .entry(&job.call.keywords)
            .or_default()
            .push(index);
    }

    let processes_per_context = rayon::current_num_threads().div_ceil(contexts.len().max(1));
    let mut shares = Vec::new();
    for by_keywords in contexts.into_values() {
        let mut own = vec![Vec::new(); processes_per_context.min(by_keywords.len())];
        for (number, indices) in by_keywords.into_values().enumerate() {
            let process = number % own.len();
            own[process].extend(indices);
        }
        shares.extend(own);
    }
    shares
}
