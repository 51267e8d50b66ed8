//! Runs one GPU's cells, one at a time, in a worker process that is replaced whenever a kernel poisons it.
//!
//! `worker` is the agent's handle on that process, and `serve` is what runs inside it.

mod serve;
mod worker;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use warpfleet_model::{LeaseOutcome, Outcome, ProgramOutput, Reason, ReasonCode, Target};

pub use self::serve::serve_as_worker;
pub use self::worker::WORKER_COMMAND;
pub(crate) use self::worker::Worker;
use crate::lane::Job;
use crate::lease::HeldLease;
use crate::program::{self, ProgramError, Programs, unless_cancelled};
use crate::turn::{Resource, Turn, wait_for_turn};

/// A CUDA context takes up memory, and shows to others as a user of the GPU. So an idle worker is ended.
const MAX_WORKER_IDLE: Duration = Duration::from_secs(20);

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
        programs,
    };
    loop {
        match tokio::time::timeout(MAX_WORKER_IDLE, jobs.recv()).await {
            Ok(Some(job)) => runner.run(job).await,
            Ok(None) => return,
            Err(_timed_out) => runner.idle_worker = None,
        }
    }
}

struct GpuRunner {
    target: Target,
    uuid: String,
    idle_worker: Option<Worker>,
    programs: Option<Arc<Programs>>,
}

impl GpuRunner {
    async fn run(&mut self, job: Job) {
        if !job.lease.is_worth_starting() {
            return;
        }
        if job.launch.program.is_some() {
            // The worker's context would take memory from the program.
            if let Some(worker) = self.idle_worker.take() {
                worker.end().await;
            }
            let result = self.run_program(&job).await;
            program::finish(job.lease, result);
            return;
        }

        if let Some(programs) = &self.programs {
            programs.forget_failures_on_new_run(&job.lease);
        }
        if let Some(outcome) = self.run_kernel(&job).await {
            job.lease.finish(LeaseOutcome::Single(outcome));
        }
    }

    async fn run_program(&self, job: &Job) -> Result<ProgramOutput, ProgramError> {
        let Some(programs) = &self.programs else {
            let reason = Reason::new(ReasonCode::BadLaunch, "this agent does not allow programs");
            return Err(reason.into());
        };
        let build = programs.start_and_build(job, &self.target).await?;

        let _turn = unless_cancelled(&job.lease, self.wait_for_turn()).await??;
        let _shared_cpus = unless_cancelled(&job.lease, job.lease.share_cpus()).await?;
        let card = unless_cancelled(&job.lease, Worker::inspect_card(&self.uuid)).await??;
        programs.run(job, build, Some(card)).await
    }

    async fn wait_for_turn(&self) -> Result<Turn, Reason> {
        wait_for_turn(Resource::Gpu { uuid: &self.uuid })
            .await
            .map_err(cannot_reserve)
    }

    /// Returns `None` if the lease is revoked, or if the agent drains before the cell starts.
    async fn run_kernel(&mut self, job: &Job) -> Option<Outcome> {
        let lease = &job.lease;
        let _turn = match lease.unless_revoked(self.wait_for_turn()).await? {
            Ok(turn) => turn,
            Err(reason) => return Some(Err(reason)),
        };
        let _shared_cpus = lease.unless_revoked(lease.share_cpus()).await?;
        if !lease.start().await {
            return None;
        }

        let mut worker = match self.take_worker(lease).await? {
            Ok(worker) => worker,
            Err(problem) => return Some(Err(Reason::new(ReasonCode::DriverError, problem))),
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
            // The worker's kernel may still be running, so `_turn` keeps the GPU locked until the process
            // is gone.
            worker.end().await;
        }
        Some(answer?.outcome)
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
