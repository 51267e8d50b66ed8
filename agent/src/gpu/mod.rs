//! One GPU's cells, one at a time, in a worker process that is replaced whenever a kernel poisons it.

mod lock;
mod serve;
mod worker;

use std::time::Duration;

pub use serve::serve_as_worker;
use tokio::sync::mpsc::UnboundedReceiver;
use warpfleet_launch::{Outcome, Reason, ReasonCode};
pub(crate) use worker::Worker;

use crate::lane::Job;

/// The subcommand under which the program must call `serve_as_worker`.
pub const WORKER_COMMAND: &str = "gpu-worker";
/// A context takes up memory and shows to others as a user of the GPU, so an idle one goes.
const IDLE: Duration = Duration::from_secs(20);

pub(crate) async fn run_all(mut jobs: UnboundedReceiver<Job>, uuid: String, mut worker: Option<Worker>) {
    loop {
        match tokio::time::timeout(IDLE, jobs.recv()).await {
            Err(_) => worker = None,
            Ok(None) => return,
            Ok(Some(job)) if !job.ticket.is_worth_starting() => {}
            Ok(Some(job)) => {
                if let Some(outcome) = run(&job, &uuid, &mut worker).await {
                    job.ticket.finish(outcome);
                }
            }
        }
    }
}

/// `None` if the lease was revoked, or the agent drains.
async fn run(job: &Job, uuid: &str, kept: &mut Option<Worker>) -> Option<Outcome> {
    let revoked = &job.ticket.revocation.token;
    let failed = |text: String| Some(Err(Reason::new(ReasonCode::DriverError, text)));
    let _turn = match revoked.run_until_cancelled(lock::wait_for_turn(uuid)).await? {
        Ok(turn) => turn,
        Err(error) => return failed(format!("cannot reserve the GPU: {error}")),
    };
    if !job.ticket.start().await {
        return None;
    }
    if let Some(used) = kept.take_if(|worker| worker.is_used() && job.ticket.needs_fresh_process()) {
        used.end().await;
    }
    let mut worker = match kept.take().filter(|worker| worker.is_alive()) {
        Some(worker) => worker,
        None => match revoked.run_until_cancelled(Worker::start()).await? {
            Ok((worker, _)) => worker,
            Err(problem) => return failed(problem),
        },
    };
    match revoked.run_until_cancelled(worker.run(uuid, &job.launch, &job.blobs)).await {
        Some((outcome, true)) => {
            *kept = Some(worker);
            Some(outcome)
        }
        // Its kernel may still be running, so the turn lasts until the process is gone.
        ended => {
            worker.end().await;
            ended.map(|(outcome, _)| outcome)
        }
    }
}
