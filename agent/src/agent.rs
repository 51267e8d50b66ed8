//! Starts an agent's lanes, its spool and its link, and stops them in order.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use warpfleet_proto::{COUNTING_FEATURE, Channel, PROGRAM_FEATURE, built_in_features, v1};

use crate::lease::LeaseContext;
use crate::link::Link;
use crate::machine::Machine;
use crate::state_dir::{StateDir, host_name};
use crate::{emulation, gpu, host, lane, spool};

// The agent holds a few leases for each emulator thread and each device, so that none waits for the
// coordinator between cells. With more, it would hoard a run's last cells while other agents sit idle.
const LEASES_PER_THREAD: usize = 3;
const LEASES_PER_DEVICE: usize = 4;
/// How long a stopping agent tries to deliver its results and to tell the coordinator that it leaves.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// The two ways to stop an agent. In both, finished results are delivered or kept for the next start.
#[derive(Clone, Default)]
pub struct Stop {
    /// Lets the cells that have started finish.
    pub drain: CancellationToken,
    /// Gives up the cells that have started.
    pub abort: CancellationToken,
}

pub struct Agent {
    link: Arc<Link>,
    machine: Machine,
    state: StateDir,
    emulator_threads: usize,
}

impl Agent {
    /// Without a number of `threads`, the emulator gets every core that is not feeding a GPU.
    pub fn new(
        name: &str,
        machine: Machine,
        state: StateDir,
        threads: Option<usize>,
        channel: Channel,
    ) -> Self {
        let link = Link::new(channel, registration(name, &machine, &state));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let spare_cores = cores.saturating_sub(machine.gpus.len());
        Self {
            link: link.into(),
            machine,
            state,
            emulator_threads: threads.unwrap_or(spare_cores).max(1),
        }
    }

    /// The future ends once the running agent has registered.
    pub fn registered(&self) -> impl Future<Output = ()> + use<> {
        let link = self.link.clone();
        async move { link.registered().await }
    }

    /// The future ends once the running agent has had no cell for as long as `time`.
    pub fn idle(&self, time: Duration) -> impl Future<Output = ()> + use<> {
        let link = self.link.clone();
        async move {
            while let Some(remaining) = time.checked_sub(link.idle_for()) {
                tokio::time::sleep(remaining).await;
            }
        }
    }

    /// Works until it is stopped. Fails only if the coordinator refuses this agent.
    pub async fn run(self, stop: Stop) -> Result<(), Status> {
        let Self {
            link,
            machine,
            state,
            emulator_threads,
        } = self;
        let spool::Started {
            spool,
            mut delivery,
        } = spool::start(&state.spool, &link);
        let context = LeaseContext {
            link: link.clone(),
            spool,
            draining: stop.drain.clone(),
            cpu_lock: Arc::default(),
            peak_rates: machine.peak_rates().into(),
        };
        let mut back_ends = start_back_ends(machine, emulator_threads, context);

        let drained = async {
            stop.drain.cancelled().await;
            while back_ends.join_next().await.is_some() {}
        };
        let result = tokio::select! {
            refusal = link.stay_registered() => Err(refusal),
            () = drained => Ok(()),
            () = stop.abort.cancelled() => Ok(()),
        };

        stop.drain.cancel();
        link.revoke_all();
        back_ends.join_all().await;

        let shutdown = async {
            _ = (&mut delivery).await;
            if result.is_ok() {
                link.leave().await;
            }
        };
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, shutdown)
            .await
            .is_err()
        {
            give_up_delivery(&delivery, &link, &state);
        }
        result
    }
}

fn registration(name: &str, machine: &Machine, state: &StateDir) -> v1::RegisterRequest {
    let mut features: Vec<String> = built_in_features().map(Into::into).collect();
    features.push(COUNTING_FEATURE.into());
    if machine.programs.is_some() {
        features.push(PROGRAM_FEATURE.into());
    }
    let profile_hashes = machine
        .profiles
        .iter()
        .map(|profile| (profile.target().name, profile.hash.clone()))
        .collect();
    v1::RegisterRequest {
        agent_id: state.agent_id.to_string(),
        name: name.into(),
        host: host_name(),
        version: env!("CARGO_PKG_VERSION").into(),
        features,
        targets: machine.targets().iter().map(Into::into).collect(),
        held_leases: Vec::new(),
        profile_hashes,
        instance: fastrand::u64(..),
    }
}

/// Starts the back ends, each with its lane: one for each GPU, one for the host, and one that all profiles
/// share.
fn start_back_ends(
    machine: Machine,
    emulator_threads: usize,
    context: LeaseContext,
) -> JoinSet<()> {
    let Machine {
        gpus,
        profiles,
        mut worker,
        programs,
        host,
        ..
    } = machine;
    let programs = programs.map(Arc::new);
    // These are indices into `Machine::targets`.
    let profile_indices = gpus.len()..gpus.len() + profiles.len();
    let host_index = profile_indices.end;

    let mut back_ends = JoinSet::new();
    for (index, target) in gpus.into_iter().enumerate() {
        let jobs = lane::open(&context, index..index + 1, LEASES_PER_DEVICE);
        back_ends.spawn(gpu::run_all(jobs, target, worker.take(), programs.clone()));
    }
    if let Some(target) = host
        && let Some(programs) = programs
    {
        let jobs = lane::open(&context, host_index..host_index + 1, LEASES_PER_DEVICE);
        back_ends.spawn(host::run_all(jobs, target, programs));
    }
    if !profiles.is_empty() {
        let gpu_count = profile_indices.start;
        let jobs = lane::open(
            &context,
            profile_indices,
            LEASES_PER_THREAD * emulator_threads,
        );
        back_ends.spawn_blocking(move || {
            emulation::run_all(jobs, &profiles, gpu_count, emulator_threads)
        });
    }
    back_ends
}

fn give_up_delivery(delivery: &JoinHandle<()>, link: &Link, state: &StateDir) {
    if link.has_trouble() {
        tracing::error!(
            "results could be neither delivered nor spooled; their cells will be measured again"
        );
    } else {
        tracing::warn!(folder = %state.spool.display(), "results wait there for the next start");
    }
    delivery.abort();
}
