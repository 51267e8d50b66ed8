//! The threads that run the emulator.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use tokio::sync::mpsc::UnboundedReceiver;
use warpfleet_emulator::{Emulator, Profile};
use warpfleet_model::{Reason, ReasonCode};

use crate::lane::Job;

const NICENESS: i32 = 10;

/// Blocks until `jobs` ends. A job's target counts from `first_target`, the number of GPUs.
pub fn run_all(
    jobs: UnboundedReceiver<Job>,
    profiles: &[Profile],
    first_target: usize,
    threads: usize,
) {
    let (emulator, jobs) = (Emulator::default(), Mutex::new(jobs));
    let runtime = tokio::runtime::Handle::current();
    let next = || {
        jobs.lock()
            .unwrap_or_else(PoisonError::into_inner)
            .blocking_recv()
    };
    let work = || {
        // On Linux this lowers one thread alone, so whoever feeds a GPU never waits for a core.
        if cfg!(target_os = "linux") && first_target > 0 {
            _ = rustix::process::nice(NICENESS);
        }
        for Job {
            launch,
            blobs,
            ticket,
        } in std::iter::from_fn(next)
        {
            let _quiet = runtime.block_on(ticket.quiet().read_owned());
            if !runtime.block_on(ticket.start()) {
                continue;
            }
            let run = || {
                emulator.run(
                    &launch,
                    &blobs,
                    &profiles[ticket.target - first_target],
                    &ticket.revocation.flag,
                )
            };
            let crashed = |_| {
                Err(Reason::new(
                    ReasonCode::WorkerCrashed,
                    "the emulator crashed; the agent's log says where",
                ))
            };
            let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(crashed);
            ticket.finish(outcome);
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}
