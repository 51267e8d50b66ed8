//! Users' programs: fetched and built once, then run in a sandbox for each cell.

mod build;
mod cache;
mod output;
mod sandbox;
mod stopped;
mod supervisor;
mod usage;
mod working_folder;

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cache::{Cache, Entry};
use sandbox::{Access, Sandbox};
pub(crate) use stopped::Stopped;
use supervisor::Limits;
use tokio::sync::OwnedRwLockWriteGuard;
use warpfleet_model::{BlobId, Program, Reason, ReasonCode, Target};
use warpfleet_proto::v1;

use crate::lane::{Job, Ticket};
use crate::turn::{PROCESSORS, wait_for_turn};

const TRIAL_LIMIT: Duration = Duration::from_secs(30);

pub struct ProgramSettings {
    /// For builds and scratch folders. Several processes may share it.
    pub cache: PathBuf,
    /// What programs may read besides the system's own folders.
    pub shared: Vec<PathBuf>,
    /// Hidden even inside those.
    pub secrets: Vec<PathBuf>,
    /// Half of the machine's by default.
    pub memory_bytes: Option<u64>,
    /// Of all builds that are kept, and of what one build or command writes.
    pub disk_bytes: u64,
    pub builds_have_network: bool,
}

pub struct Programs {
    sandbox: Sandbox,
    cache: Cache,
    memory_bytes: u64,
    /// By key. The other cells of a run must not each wait for the same failure.
    failed_builds: Mutex<HashMap<BlobId, Stopped>>,
}

/// It stays in the cache for as long as this lives.
pub(crate) struct Build {
    entry: Entry,
    toolchain: Option<String>,
}

/// Holds off every other cell of this agent, and the builds and host programs of this machine's other agents.
pub(crate) async fn take_processors(
    ticket: &Ticket,
) -> Result<(File, OwnedRwLockWriteGuard<()>), Stopped> {
    let taken = async {
        Ok((
            wait_for_turn(PROCESSORS).await?,
            ticket.quiet().write_owned().await,
        ))
    };
    ticket
        .revocation
        .token
        .run_until_cancelled(taken)
        .await
        .unwrap_or(Err(Stopped::Unwanted))
}

fn program_of(job: &Job) -> Result<Program, Reason> {
    job.launch
        .program
        .as_deref()
        .cloned()
        .ok_or_else(|| Reason::new(ReasonCode::BadLaunch, "this is no program"))
}

/// A sandbox dies with the thread that started it, so that must not be one of the runtime's own.
async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Stopped> + Send + 'static,
) -> Result<T, Stopped> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(std::io::Error::other)?
}

impl Programs {
    /// Fails with the reason unless a sandbox can be made here. Blocks for a moment.
    pub fn allow(settings: ProgramSettings) -> Result<Self, String> {
        let ProgramSettings {
            cache,
            shared,
            mut secrets,
            memory_bytes,
            disk_bytes,
            builds_have_network,
        } = settings;
        let opened = Cache::open(&cache, disk_bytes)
            .map_err(|error| format!("cannot use {}: {error}", cache.display()))?;
        secrets.push(cache);
        let programs = Self {
            sandbox: Sandbox::new(shared, secrets, builds_have_network)?,
            cache: opened,
            memory_bytes: memory_bytes.unwrap_or(usage::machine_memory_bytes() / 2),
            failed_builds: Mutex::default(),
        };
        programs.try_sandbox().map_err(|stopped| {
            format!(
                "programs need bubblewrap and user namespaces, and a trial of them failed: {}",
                stopped.describe()
            )
        })?;
        Ok(programs)
    }

    fn try_sandbox(&self) -> Result<(), Stopped> {
        let scratch = self.cache.scratch()?;
        let command = self
            .sandbox
            .command(&scratch, &Access::Trial, &["true".into()])?;
        supervisor::run(
            command,
            "`true`",
            ReasonCode::ProgramFailed,
            &scratch,
            false,
            &self.limits(TRIAL_LIMIT),
            &AtomicBool::new(false),
        )
    }

    fn limits(&self, time: Duration) -> Limits {
        Limits::from_now(time, self.memory_bytes, self.cache.most_bytes)
    }

    fn failed_builds(&self) -> MutexGuard<'_, HashMap<BlobId, Stopped>> {
        self.failed_builds
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// A new run tries failed builds again, since what they lacked may have been installed.
    pub(crate) fn note_lease(&self, ticket: &Ticket) {
        if ticket.needs_fresh_process() {
            self.failed_builds().clear();
        }
    }

    /// Starts the cell.
    pub(crate) async fn build(
        self: &Arc<Self>,
        job: &Job,
        target: &Target,
    ) -> Result<Build, Stopped> {
        self.note_lease(&job.ticket);
        if !job.ticket.start().await {
            return Err(Stopped::Unwanted);
        }
        let (program, blobs, target, this) = (
            program_of(job)?,
            job.blobs.clone(),
            target.clone(),
            self.clone(),
        );
        let recipe = Arc::new(
            on_a_thread(move || Ok(build::Recipe::new(&this.sandbox, program, blobs, &target)))
                .await?,
        );
        let mut turn = None;
        loop {
            let (this, key) = (self.clone(), recipe.key);
            if let Some(entry) = on_a_thread(move || Ok(this.cache.find(key)?)).await? {
                return Ok(Build {
                    entry,
                    toolchain: recipe.toolchain.clone(),
                });
            }
            if let Some(failure) = self.failed_builds().get(&key) {
                return Err(failure.clone());
            }
            // Another lane may build it while this one waits.
            if turn.is_some() {
                break;
            }
            turn = Some(take_processors(&job.ticket).await?);
        }
        let (this, own, revocation) = (self.clone(), recipe.clone(), job.ticket.revocation.clone());
        let entry = on_a_thread(move || own.make(&this, &revocation)).await;
        if let Err(failure @ Stopped::Failed(..)) = &entry {
            self.failed_builds().insert(recipe.key, failure.clone());
        }
        Ok(Build {
            entry: entry?,
            toolchain: recipe.toolchain.clone(),
        })
    }

    /// All of the program's processes have gone by the time that this returns.
    pub(crate) async fn run(
        self: &Arc<Self>,
        job: &Job,
        build: Build,
        card: Option<v1::CardReport>,
    ) -> Result<v1::Rows, Stopped> {
        let (this, program, limit, revocation) = (
            self.clone(),
            program_of(job)?,
            job.launch.timing.limit,
            job.ticket.revocation.clone(),
        );
        on_a_thread(move || {
            let (scratch, output) = (this.cache.scratch()?, program.output.as_deref());
            let access = Access::Command {
                built: &build.entry,
                output,
                variables: &program.variables,
                card: card.as_ref(),
            };
            let command = this.sandbox.command(&scratch, &access, &program.command)?;
            let (code, limits) = (ReasonCode::ProgramFailed, this.limits(limit));
            supervisor::run(
                command,
                "the program",
                code,
                &scratch,
                output.is_none(),
                &limits,
                &revocation.flag,
            )?;
            let mut environment = card.map(|card| card.environment).unwrap_or_default();
            environment.extend(
                build
                    .toolchain
                    .map(|toolchain| ("toolchain".into(), toolchain)),
            );
            output::rows(&scratch, output, environment)
        })
        .await
    }
}
