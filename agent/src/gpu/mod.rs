//! Runs one GPU's cells, one at a time, in a worker process that is replaced whenever a kernel poisons it.
//!
//! `worker` is the agent's handle on that process, and `serve` is what runs inside it. `vacancy` watches a
//! card that another process holds. `counting` reads hardware counters, `direct` runs a launch for a user's tool, and
//! `replay` runs launches for a capture.

mod counting;
mod direct;
mod replay;
mod serve;
mod vacancy;
mod worker;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use warpfleet_cuda::ComputeMode;
use warpfleet_model::hardware::Counting;
use warpfleet_model::{LeaseOutcome, ProgramOutput, Reason, ReasonCode, Target};

pub use self::counting::{
    COUNTING_COMMAND, CountingTool, find_counting_tools, find_cupti, serve_as_counter,
};
pub use self::direct::DirectGpus;
pub use self::replay::Replayer;
pub use self::serve::serve_as_worker;
pub use self::worker::WORKER_COMMAND;
pub(crate) use self::worker::Worker;
use crate::lane::Job;
use crate::lease::HeldLease;
use crate::program::{self, ProgramError, Programs, unless_cancelled};
use crate::turn::{Resource, Turn, wait_for_turn};

/// A CUDA context takes up memory, and shows to others as a user of the GPU. So an idle worker is ended.
const MAX_WORKER_IDLE: Duration = Duration::from_secs(20);
/// In exclusive-process mode, a context keeps every other process from the card. So it only bridges the gap
/// between two cells.
const MAX_EXCLUSIVE_IDLE: Duration = Duration::from_millis(500);
/// A new context takes some tenths of a second, so agents do not swap an exclusive card after every cell.
const MIN_EXCLUSIVE_TURN: Duration = Duration::from_secs(3);

/// Runs the GPU's cells until the `jobs` channel closes. If `worker` is given, it is used before a new
/// worker is started.
pub(crate) async fn run_all(
    mut jobs: UnboundedReceiver<Job>,
    target: Target,
    worker: Option<Worker>,
    programs: Option<Arc<Programs>>,
) {
    let mut runner = GpuRunner {
        uuid: target.uuid.clone().unwrap_or_default(),
        target,
        idle_worker: worker,
        kept_turn: None,
        programs,
    };
    while let Some(job) = runner.idle_until(jobs.recv()).await {
        runner.run(job).await;
    }
    // Any other worker is killed as it is dropped, and nobody needs to wait for that.
    if runner.kept_turn.is_some() {
        runner.let_go().await;
    }
}

struct GpuRunner {
    target: Target,
    uuid: String,
    idle_worker: Option<Worker>,
    /// While the idle worker holds an exclusive card, other agents must go on waiting for their turn.
    kept_turn: Option<Turn>,
    programs: Option<Arc<Programs>>,
}

/// How an attempt at a cell ended.
enum Attempt<T> {
    Ended(T),
    /// Another process keeps this one from the card, for this reason. The cell has not run.
    Busy(String),
}

impl GpuRunner {
    /// Awaits `future`, and ends the idle worker if that takes long.
    async fn idle_until<T>(&mut self, future: impl Future<Output = T>) -> T {
        let max_idle = match self.kept_turn {
            Some(_) => MAX_EXCLUSIVE_IDLE,
            None => MAX_WORKER_IDLE,
        };
        let mut future = pin!(future);
        if let Ok(value) = timeout(max_idle, &mut future).await {
            return value;
        }
        self.let_go().await;
        future.await
    }

    /// Frees the card. The turn ends only once the worker's context has gone.
    async fn let_go(&mut self) {
        if let Some(worker) = self.idle_worker.take() {
            worker.end().await;
        }
        self.kept_turn = None;
    }

    async fn run(&mut self, job: Job) {
        while job.lease.wait_while_target_is_busy().await {
            let why_busy = if job.launch.program.is_some() {
                match self.run_program(&job).await {
                    Ok(Attempt::Busy(why)) => why,
                    Ok(Attempt::Ended(output)) => return program::finish(job.lease, Ok(output)),
                    Err(error) => return program::finish(job.lease, Err(error)),
                }
            } else {
                match self.run_kernel(&job).await {
                    Some(Attempt::Busy(why)) => why,
                    Some(Attempt::Ended(outcome)) => return job.lease.finish(outcome),
                    None => return,
                }
            };

            tracing::info!(gpu = self.uuid, "the GPU is busy: {why_busy}");
            let busy_target = job.lease.postpone(why_busy);
            tokio::spawn(vacancy::watch(self.uuid.clone(), busy_target));
        }
    }

    async fn run_program(&mut self, job: &Job) -> Result<Attempt<ProgramOutput>, ProgramError> {
        // The worker's context would take memory from the program.
        self.let_go().await;
        let Some(programs) = &self.programs else {
            let reason = Reason::new(ReasonCode::BadLaunch, "this agent does not allow programs");
            return Err(reason.into());
        };
        let build = programs.start_and_build(job, &self.target).await?;

        let _turn = unless_cancelled(&job.lease, self.wait_for_turn()).await??;
        let _shared_cpus = unless_cancelled(&job.lease, job.lease.share_cpus()).await?;
        let card = unless_cancelled(&job.lease, Worker::inspect_card(&self.uuid)).await??;
        // A program that is refused the card would fail as if it were at fault.
        if card.compute_mode == ComputeMode::ExclusiveProcess
            && let Some(why) = unless_cancelled(&job.lease, Worker::why_busy(&self.uuid)).await?
        {
            return Ok(Attempt::Busy(why));
        }
        Ok(Attempt::Ended(programs.run(job, build, Some(card)).await?))
    }

    async fn wait_for_turn(&self) -> Result<Turn, Reason> {
        wait_for_turn(Resource::Gpu { uuid: &self.uuid })
            .await
            .map_err(cannot_reserve)
    }

    /// Returns `None` if the lease is revoked, or if the agent drains before the cell starts.
    async fn run_kernel(&mut self, job: &Job) -> Option<Attempt<LeaseOutcome>> {
        let lease = &job.lease;
        if let Some(programs) = &self.programs {
            programs.forget_failures_on_new_run(lease);
        }
        if let Some(turn) = &self.kept_turn {
            if turn.age() > MIN_EXCLUSIVE_TURN && turn.is_awaited() {
                self.let_go().await;
            } else {
                // A build on this machine may hold the CPUs for minutes.
                self.idle_until(lease.unless_revoked(lease.share_cpus()))
                    .await?;
            }
        }

        let turn = match self.kept_turn.take() {
            Some(turn) => turn,
            None => match lease.unless_revoked(self.wait_for_turn()).await? {
                Ok(turn) => turn,
                Err(reason) => return Some(Attempt::Ended(reason.into())),
            },
        };
        let attempt = self.run_kernel_in_turn(job).await;
        if self.idle_worker.as_ref().is_some_and(Worker::is_exclusive) {
            self.kept_turn = Some(turn);
        }
        attempt
    }

    async fn run_kernel_in_turn(&mut self, job: &Job) -> Option<Attempt<LeaseOutcome>> {
        let lease = &job.lease;
        let _shared_cpus = lease.unless_revoked(lease.share_cpus()).await?;
        if !lease.start().await {
            return None;
        }

        let mut worker = match self.take_worker(lease).await? {
            Ok(worker) => worker,
            Err(problem) => {
                let reason = Reason::new(ReasonCode::DriverError, problem);
                return Some(Attempt::Ended(reason.into()));
            }
        };
        let answer = lease
            .unless_revoked(worker.run(&self.uuid, &job.launch, &job.blobs))
            .await;
        if answer
            .as_ref()
            .is_some_and(|answer| answer.is_worker_usable)
        {
            self.idle_worker = Some(worker);
        } else {
            // The worker's kernel may still be running, so the turn lasts until the process is gone.
            worker.end().await;
        }

        let answer = answer?;
        match answer.outcome {
            Err(reason) if answer.is_gpu_busy => Some(Attempt::Busy(reason.text)),
            Ok(mut measurement) => {
                measurement.counting = self.count(job, measurement.time_ns).await.map(Arc::new);
                Some(Attempt::Ended(LeaseOutcome::Single(Ok(measurement))))
            }
            Err(reason) => Some(Attempt::Ended(reason.into())),
        }
    }

    /// Returns `None` unless the lease asks for counters. The caller holds the GPU's turn.
    async fn count(&mut self, job: &Job, time_ns: f64) -> Option<Counting> {
        let subject = counting::Subject {
            gpu_uuid: &self.uuid,
            launch: &job.launch,
            blobs: &job.blobs,
            request: job.lease.counting.as_ref()?,
            time_ns,
        };
        let tools = match subject.tools().await {
            Ok(tools) => tools,
            Err(problem) => return Some(Err(problem)),
        };

        // In exclusive-process mode the worker's context would keep the counting process out.
        if let Some(worker) = self.idle_worker.take() {
            worker.end().await;
        }
        Some(subject.count(&tools, &job.lease.revocation.token).await)
    }

    /// Takes the idle worker if it suits the lease, or else starts one. Returns `None` if the lease is revoked.
    async fn take_worker(&mut self, lease: &HeldLease) -> Option<Result<Worker, String>> {
        if let Some(worker) = self.idle_worker.take() {
            if worker.is_used() && lease.needs_fresh_process {
                worker.end().await;
            } else if worker.is_alive() {
                return Some(Ok(worker));
            }
        }
        lease.unless_revoked(Worker::start()).await
    }
}

fn cannot_reserve(error: io::Error) -> Reason {
    Reason::new(
        ReasonCode::DriverError,
        format!("cannot reserve the GPU: {error}"),
    )
}
