//! One GPU's cells, one at a time, in a worker process that is replaced whenever a kernel poisons it.

mod serve;
mod worker;

use std::sync::Arc;
use std::time::Duration;

pub use serve::serve_as_worker;
use tokio::sync::mpsc::UnboundedReceiver;
use warpfleet_model::{Outcome, Reason, ReasonCode, Target};
use warpfleet_proto::v1;
pub(crate) use worker::Worker;

use crate::lane::Job;
use crate::program::{Programs, Stopped};
use crate::turn::wait_for_turn;

/// The subcommand under which the program must call `serve_as_worker`.
pub const WORKER_COMMAND: &str = "gpu-worker";
/// A context takes up memory and shows to others as a user of the GPU, so an idle one goes.
const IDLE: Duration = Duration::from_secs(20);

pub(crate) async fn run_all(
    mut jobs: UnboundedReceiver<Job>,
    target: Target,
    mut worker: Option<Worker>,
    programs: Option<Arc<Programs>>,
) {
    let uuid = target.uuid.clone().unwrap_or_default();
    loop {
        match tokio::time::timeout(IDLE, jobs.recv()).await {
            Err(_) => worker = None,
            Ok(None) => return,
            Ok(Some(job)) if !job.ticket.is_worth_starting() => {}
            Ok(Some(job)) if job.launch.program.is_some() => {
                // Its context would take memory from the program.
                if let Some(kept) = worker.take() {
                    kept.end().await;
                }
                let ended = run_program(&job, &target, &uuid, programs.as_ref()).await;
                Stopped::finish(job.ticket, ended);
            }
            Ok(Some(job)) => {
                programs
                    .iter()
                    .for_each(|programs| programs.note_lease(&job.ticket));
                if let Some(outcome) = run(&job, &uuid, &mut worker).await {
                    job.ticket.finish(outcome);
                }
            }
        }
    }
}

async fn run_program(
    job: &Job,
    target: &Target,
    uuid: &str,
    programs: Option<&Arc<Programs>>,
) -> Result<v1::Rows, Stopped> {
    let programs = programs
        .ok_or_else(|| Reason::new(ReasonCode::BadLaunch, "this agent does not allow programs"))?;
    let build = programs.build(job, target).await?;
    let reserved = job.ticket.revocation.token.run_until_cancelled(async {
        let held = (
            wait_for_turn(uuid).await.map_err(cannot_reserve)?,
            job.ticket.quiet().read_owned().await,
        );
        Worker::report_on(uuid).await.map(|card| (held, card))
    });
    let (_held, card) = reserved.await.ok_or(Stopped::Unwanted)??;
    programs.run(job, build, Some(card)).await
}

fn cannot_reserve(error: std::io::Error) -> Reason {
    Reason::new(
        ReasonCode::DriverError,
        format!("cannot reserve the GPU: {error}"),
    )
}

/// `None` if the lease was revoked, or the agent drains.
async fn run(job: &Job, uuid: &str, kept: &mut Option<Worker>) -> Option<Outcome> {
    let revoked = &job.ticket.revocation.token;
    let failed = |text: String| Some(Err(Reason::new(ReasonCode::DriverError, text)));
    let _turn = match revoked.run_until_cancelled(wait_for_turn(uuid)).await? {
        Ok(turn) => turn,
        Err(error) => return Some(Err(cannot_reserve(error))),
    };
    let _quiet = revoked
        .run_until_cancelled(job.ticket.quiet().read_owned())
        .await?;
    if !job.ticket.start().await {
        return None;
    }
    if let Some(used) = kept.take_if(|worker| worker.is_used() && job.ticket.needs_fresh_process())
    {
        used.end().await;
    }
    let mut worker = match kept.take().filter(|worker| worker.is_alive()) {
        Some(worker) => worker,
        None => match revoked.run_until_cancelled(Worker::start()).await? {
            Ok((worker, _)) => worker,
            Err(problem) => return failed(problem),
        },
    };
    match revoked
        .run_until_cancelled(worker.run(uuid, &job.launch, &job.blobs))
        .await
    {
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
