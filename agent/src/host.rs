//! The cells of this machine as a target: programs that need no GPU, one at a time and with nothing beside them.

use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use warpfleet_model::{Reason, ReasonCode, Target};
use warpfleet_proto::v1;

use crate::lane::Job;
use crate::program::{Programs, Stopped, take_processors};

pub async fn run_all(mut jobs: UnboundedReceiver<Job>, target: Target, programs: Arc<Programs>) {
    while let Some(job) = jobs.recv().await {
        let ended = run(&job, &target, &programs).await;
        Stopped::finish(job.ticket, ended);
    }
}

async fn run(job: &Job, target: &Target, programs: &Arc<Programs>) -> Result<v1::Rows, Stopped> {
    // The coordinator's probe is a kernel, and takes a skip for a pass.
    if job.launch.program.is_none() {
        return Err(Reason::new(
            ReasonCode::UnsupportedByDevice,
            "a host runs programs, not kernels",
        )
        .into());
    }
    let build = programs.build(job, target).await?;
    let _alone = take_processors(&job.ticket).await?;
    programs.run(job, build, None).await
}
