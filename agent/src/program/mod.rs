//! Runs users' programs. Each is fetched and built once, and then run in a sandbox for each of its cells.

mod account;
mod bubblewrap;
mod build;
mod cache;
mod capture;
mod cure;
mod devices;
mod error;
mod inputs;
mod limits;
mod output;
mod record;
mod sandbox;
mod shared_files;
mod supervisor;
mod trace;
mod usage;
mod working_folder;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::OwnedRwLockWriteGuard;
use uuid::Uuid;
use warpfleet_cuda::Card;
use warpfleet_model::{BlobId, LeaseOutcome, Program, ProgramOutput, Reason, ReasonCode, Target};

use self::build::{BuildPlan, BuiltProgram};
use self::cache::Cache;
pub(crate) use self::error::ProgramError;
use self::limits::Limits;
use self::sandbox::{Purpose, Sandbox};
use self::supervisor::{Stdout, Supervisor};
use self::trace::Tracer;
use crate::lane::Job;
use crate::lease::HeldLease;
use crate::link::Revocation;
use crate::turn::{Resource, Turn, wait_for_turn};

const SELF_TEST_TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct ProgramSettings {
    /// The folder for builds and scratch folders. Several processes may share it.
    pub cache: PathBuf,
    /// The paths that programs may read, besides the system's own folders.
    pub shared: Vec<PathBuf>,
    /// These paths are hidden, even inside the folders that programs may read.
    pub secrets: Vec<PathBuf>,
    /// The default is half of the machine's memory.
    pub memory_bytes: Option<u64>,
    /// Limits all kept builds together, and also what one build or command may write.
    pub disk_bytes: u64,
    pub builds_have_network: bool,
}

pub struct Programs {
    sandbox: Sandbox,
    cache: Cache,
    memory_bytes: u64,
    can_trace: bool,
    /// Tells this process's runs from those of other databases, which may have the same numbers.
    instance: Uuid,
    /// The builds that have failed, by key, so that a run's other cells need not each wait for the same failure.
    failed_builds: Mutex<HashMap<BlobId, Reason>>,
}

impl Programs {
    /// Fails with the reason unless a sandbox can be made on this machine. Blocks for a moment.
    pub fn allow(settings: ProgramSettings) -> Result<Self, String> {
        let cache = Cache::open(&settings.cache, settings.disk_bytes)
            .map_err(|error| format!("cannot use {}: {error}", settings.cache.display()))?;
        let mut secrets = settings.secrets;
        secrets.push(settings.cache);

        let mut programs = Self {
            sandbox: Sandbox::new(settings.shared, secrets, settings.builds_have_network)?,
            cache,
            memory_bytes: settings
                .memory_bytes
                .unwrap_or(usage::machine_memory_bytes() / 2),
            can_trace: true,
            instance: Uuid::new_v4(),
            failed_builds: Mutex::default(),
        };
        let tracer = Tracer::new(programs.sandbox.shared_files());
        let Err(tracing_error) = programs.test_sandbox(Some(&tracer)) else {
            return Ok(programs);
        };

        if let Err(error) = programs.test_sandbox(None) {
            let cause = error.describe().trim_end();
            let mut problem = format!(
                "programs need bubblewrap and user namespaces, and a trial of them failed: {cause}"
            );
            if let Some(cure) = cure::for_this_machine() {
                problem += &format!("\n{cure}");
            }
            return Err(problem);
        }
        tracing::warn!(
            cause = tracing_error.describe(),
            "ptrace cannot show what builds read, so every run will build its programs anew"
        );
        programs.can_trace = false;
        Ok(programs)
    }

    fn test_sandbox(&self, tracer: Option<&Tracer>) -> Result<(), ProgramError> {
        let scratch = self.cache.create_scratch()?;
        let arguments = self
            .sandbox
            .arguments(&scratch, &Purpose::SelfTest, &["true".into()])?;
        let supervisor = Supervisor {
            name: "`true`",
            failure_code: ReasonCode::ProgramFailed,
            scratch: &scratch,
            stdout: Stdout::Log,
            limits: &self.limits_from_now(SELF_TEST_TIME_LIMIT),
            revocation: &Revocation::default(),
            tracer,
        };
        supervisor.run(arguments)
    }

    fn limits_from_now(&self, time: Duration) -> Limits {
        Limits::from_now(time, self.memory_bytes, self.cache.max_bytes)
    }

    fn failed_builds(&self) -> MutexGuard<'_, HashMap<BlobId, Reason>> {
        self.failed_builds
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// A new run tries failed builds again, since what they lacked may have been installed. A lease that
    /// needs a fresh process is the start of a run or of a round.
    pub(crate) fn forget_failures_on_new_run(&self, lease: &HeldLease) {
        if lease.needs_fresh_process {
            self.failed_builds().clear();
        }
    }

    /// Announces the cell's start, and then finds its program in the cache or builds it.
    pub(crate) async fn start_and_build(
        self: &Arc<Self>,
        job: &Job,
        target: &Target,
    ) -> Result<BuiltProgram, ProgramError> {
        self.forget_failures_on_new_run(&job.lease);
        if !job.lease.start().await {
            return Err(ProgramError::Cancelled);
        }

        let program = program_of(job)?;
        let blobs = job.blobs.clone();
        let target = target.clone();
        let run = format!("{} {}", self.instance, job.lease.newest_run);
        let plan = self
            .on_own_thread(move |programs| {
                Ok(BuildPlan::new(
                    &programs.sandbox,
                    program,
                    blobs,
                    &target,
                    run,
                ))
            })
            .await?;
        self.find_or_build(plan.into(), &job.lease).await
    }

    async fn find_or_build(
        self: &Arc<Self>,
        plan: Arc<BuildPlan>,
        lease: &HeldLease,
    ) -> Result<BuiltProgram, ProgramError> {
        if let Some(build) = self.find_build(plan.clone()).await? {
            return Ok(build);
        }
        let _reservation = reserve_cpus(lease).await?;
        // Another lane may have built the program while this one waited.
        if let Some(build) = self.find_build(plan.clone()).await? {
            return Ok(build);
        }

        let key = plan.key;
        let revocation = lease.revocation.clone();
        let result = self
            .on_own_thread(move |programs| plan.execute(programs, &revocation))
            .await;
        if let Err(ProgramError::Failed(reason)) = &result {
            self.failed_builds().insert(key, reason.clone());
        }
        result
    }

    /// Looks for the build in the cache. Fails if the build has been tried and has failed.
    async fn find_build(
        self: &Arc<Self>,
        plan: Arc<BuildPlan>,
    ) -> Result<Option<BuiltProgram>, ProgramError> {
        let key = plan.key;
        let build = self
            .on_own_thread(move |programs| Ok(plan.find_cached(programs)?))
            .await?;
        if build.is_none()
            && let Some(reason) = self.failed_builds().get(&key)
        {
            return Err(reason.clone().into());
        }
        Ok(build)
    }

    /// Runs the program's command. All of its processes have gone by the time that this returns.
    pub(crate) async fn run(
        self: &Arc<Self>,
        job: &Job,
        build: BuiltProgram,
        card: Option<Card>,
    ) -> Result<ProgramOutput, ProgramError> {
        let program = capture::as_run(program_of(job)?);
        let time_limit = job.launch.timing.limit;
        let revocation = job.lease.revocation.clone();
        self.on_own_thread(move |programs| {
            programs.run_blocking(&program, &build, card, time_limit, &revocation)
        })
        .await
    }

    fn run_blocking(
        &self,
        program: &Program,
        build: &BuiltProgram,
        card: Option<Card>,
        time_limit: Duration,
        revocation: &Revocation,
    ) -> Result<ProgramOutput, ProgramError> {
        let scratch = self.cache.create_scratch()?;
        let purpose = Purpose::Run {
            program,
            build: &build.entry,
            card: card.as_ref(),
        };
        let arguments = self
            .sandbox
            .arguments(&scratch, &purpose, &program.command)?;
        let supervisor = Supervisor {
            name: "the program",
            failure_code: ReasonCode::ProgramFailed,
            scratch: &scratch,
            stdout: if program.output.is_none() {
                Stdout::Results
            } else {
                Stdout::Log
            },
            limits: &self.limits_from_now(time_limit),
            revocation,
            tracer: None,
        };
        supervisor.run(arguments)?;

        let mut facts = card.map(|card| card.environment).unwrap_or_default();
        facts.extend(build.facts.clone());
        let environment = facts
            .into_iter()
            .map(|(name, fact)| (name, fact.into()))
            .collect();
        Ok(output::collect(
            &scratch,
            program.output.as_deref(),
            environment,
        )?)
    }

    /// Bubblewrap's `--die-with-parent` kills a sandbox when the thread that started it ends. So one
    /// blocking thread starts the sandbox and waits for it, and not one of the runtime's workers.
    async fn on_own_thread<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, ProgramError> + Send + 'static,
    ) -> Result<T, ProgramError> {
        let programs = self.clone();
        tokio::task::spawn_blocking(move || work(&programs))
            .await
            .map_err(io::Error::other)?
    }
}

/// Holds off every other cell of this agent, and the builds and host programs of this machine's other agents.
pub(crate) struct CpuReservation {
    _among_agents: Turn,
    _among_own_cells: OwnedRwLockWriteGuard<()>,
}

pub(crate) async fn reserve_cpus(lease: &HeldLease) -> Result<CpuReservation, ProgramError> {
    Ok(CpuReservation {
        _among_agents: unless_cancelled(lease, wait_for_turn(Resource::Cpus)).await??,
        _among_own_cells: unless_cancelled(lease, lease.take_cpus()).await?,
    })
}

/// Awaits `future`, but fails with `Cancelled` as soon as the lease is revoked.
pub(crate) async fn unless_cancelled<T>(
    lease: &HeldLease,
    future: impl Future<Output = T>,
) -> Result<T, ProgramError> {
    lease
        .unless_revoked(future)
        .await
        .ok_or(ProgramError::Cancelled)
}

/// Reports how a program's cell has ended, unless it was cancelled.
pub(crate) fn finish(lease: HeldLease, result: Result<ProgramOutput, ProgramError>) {
    match result {
        Ok(output) => lease.finish(LeaseOutcome::Rows(output)),
        Err(ProgramError::Failed(reason)) => lease.finish(reason.into()),
        Err(ProgramError::Cancelled) => {}
    }
}

fn program_of(job: &Job) -> Result<Program, Reason> {
    match job.launch.program.as_deref() {
        Some(program) => Ok(program.clone()),
        None => Err(Reason::new(ReasonCode::BadLaunch, "this is no program")),
    }
}
