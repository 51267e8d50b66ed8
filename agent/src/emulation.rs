//! Runs the cells of emulated targets on a pool of threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedReceiver;
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_model::{LeaseOutcome, Outcome, Reason, ReasonCode};

use crate::lane::Job;

const NICENESS: i32 = 10;

/// Blocks until `jobs` ends.
pub fn run_all(
    jobs: UnboundedReceiver<Job>,
    profiles: &[Profile],
    gpu_count: usize,
    threads: usize,
) {
    let pool = Pool {
        emulator: Emulator::default(),
        jobs: Mutex::new(jobs),
        profiles,
        gpu_count,
        runtime: Handle::current(),
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| pool.work());
        }
    });
}

/// What the threads share.
struct Pool<'a> {
    emulator: Emulator,
    jobs: Mutex<UnboundedReceiver<Job>>,
    profiles: &'a [Profile],
    /// The GPUs come before the profiles among the agent's targets.
    gpu_count: usize,
    runtime: Handle,
}

impl Pool<'_> {
    fn work(&self) {
        // On Linux, `nice` lowers the priority of the calling thread alone. Emulation thus gives way to the
        // threads that launch kernels on a GPU.
        if cfg!(target_os = "linux") && self.gpu_count > 0 {
            _ = rustix::process::nice(NICENESS);
        }
        while let Some(job) = self.next_job() {
            let _shared_cpus = self.runtime.block_on(job.lease.share_cpus());
            if self.runtime.block_on(job.lease.start()) {
                let outcome = self.emulate(&job);
                job.lease.finish(LeaseOutcome::Single(outcome));
            }
        }
    }

    fn next_job(&self) -> Option<Job> {
        let mut jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        jobs.blocking_recv()
    }

    fn emulate(&self, job: &Job) -> Outcome {
        let finished = catch_unwind(AssertUnwindSafe(|| {
            let profile = &self.profiles[job.lease.target - self.gpu_count];
            self.emulator
                .run(&job.launch, &job.blobs, profile, &job.lease.revocation.flag)
        }));
        match finished {
            Ok(outcome) => outcome,
            Err(_panic) => Err(Reason::new(
                ReasonCode::WorkerCrashed,
                "the emulator crashed; the agent's log says where",
            )),
        }
    }
}
