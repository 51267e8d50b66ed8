//! Runs the cells whose target is this machine itself. They are programs that need no GPU. The agent runs
//! no other cell beside one, since that would disturb its timing.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use warpfleet_model::{ProgramOutput, Reason, ReasonCode, Target};

use crate::lane::Job;
use crate::program::{self, ProgramError, Programs, reserve_cpus};

pub async fn run_all(mut jobs: UnboundedReceiver<Job>, target: Target, programs: Arc<Programs>) {
    while let Some(job) = jobs.recv().await {
        let result = run(&job, &target, &programs).await;
        program::finish(job.lease, result);
    }
}

async fn run(
    job: &Job,
    target: &Target,
    programs: &Arc<Programs>,
) -> Result<ProgramOutput, ProgramError> {
    // The coordinator sends its probe kernel to hosts too. This reason is a skip, which counts as passing.
    if job.launch.program.is_none() {
        let reason = Reason::new(
            ReasonCode::UnsupportedByDevice,
            "a host runs programs, not kernels",
        );
        return Err(reason.into());
    }
    let build = programs.start_and_build(job, target).await?;
    let _reservation = reserve_cpus(&job.lease).await?;
    programs.run(job, build, None).await
}
