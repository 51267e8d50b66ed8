//! An agent's life: its lanes, its spool and its link, from start to stop.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use warpfleet_proto::{Channel, FEATURES, PROGRAM_FEATURE, v1};

use crate::lane::Intake;
use crate::link::{Link, Stage};
use crate::state_dir::{StateDir, host_name};
use crate::{Machine, emulation, gpu, host, spool};

/// Leases held for each thread or GPU, so that the next is at hand. More would hoard the end of a run.
const DEPTH_PER_THREAD: usize = 3;
const DEPTH_PER_GPU: usize = 4;
const FAREWELL: Duration = Duration::from_secs(5);

/// Either way, finished results are delivered, or kept for the next start.
#[derive(Clone, Default)]
pub struct Stop {
    /// Finish the cells that have started.
    pub drain: CancellationToken,
    /// Give them up.
    pub abort: CancellationToken,
}

pub struct Agent {
    link: Arc<Link>,
    machine: Machine,
    state: StateDir,
    threads: usize,
}

impl Agent {
    /// By default the emulator gets every core that is not feeding a GPU.
    pub fn new(
        name: &str,
        machine: Machine,
        state: StateDir,
        threads: Option<usize>,
        channel: Channel,
    ) -> Self {
        let registration = v1::RegisterRequest {
            agent_id: state.agent_id.to_string(),
            name: name.into(),
            host: host_name(),
            version: env!("CARGO_PKG_VERSION").into(),
            features: FEATURES
                .iter()
                .copied()
                .chain(machine.programs.as_ref().map(|_| PROGRAM_FEATURE))
                .map(Into::into)
                .collect(),
            targets: machine.targets().iter().map(Into::into).collect(),
            held_leases: Vec::new(),
            profile_hashes: machine
                .profiles
                .iter()
                .map(|profile| (profile.target().name, profile.hash.clone()))
                .collect(),
            instance: fastrand::u64(..),
        };
        let spare_cores = std::thread::available_parallelism()
            .map_or(1, |cores| cores.get().saturating_sub(machine.gpus.len()));
        Self {
            link: Link::new(channel, registration).into(),
            machine,
            state,
            threads: threads.unwrap_or(spare_cores).max(1),
        }
    }

    /// Ends once the running agent has registered.
    pub fn registered(&self) -> impl Future<Output = ()> + use<> {
        let link = self.link.clone();
        async move { link.registered().await }
    }

    /// Ends once the running agent has had no cell for so long.
    pub fn idle(&self, time: Duration) -> impl Future<Output = ()> + use<> {
        let link = self.link.clone();
        async move {
            while let Some(rest) = time.checked_sub(link.idle_for()) {
                tokio::time::sleep(rest).await;
            }
        }
    }

    /// Fails only if the coordinator refuses this agent.
    pub async fn run(self, stop: Stop) -> Result<(), Status> {
        let Self {
            link,
            machine,
            state,
            threads,
        } = self;
        let ((outcomes, to_keep), (batches, to_deliver)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        for batch in spool::recover(&state.spool) {
            batch
                .outcomes
                .iter()
                .for_each(|outcome| drop(link.hold(&outcome.lease_id, Stage::Finished)));
            _ = batches.send(batch);
        }
        let (folder, keeper) = (state.spool.clone(), link.clone());
        tokio::task::spawn_blocking(move || spool::keep_all(&folder, &keeper, to_keep, &batches));
        let courier = link.clone();
        let mut delivery =
            tokio::spawn(async move { spool::deliver_all(&courier, to_deliver).await });
        let mut lanes = open_lanes(
            machine,
            threads,
            Intake {
                link: link.clone(),
                outcomes,
                draining: stop.drain.clone(),
                quiet: Arc::default(),
            },
        );

        let drained = async {
            stop.drain.cancelled().await;
            while lanes.join_next().await.is_some() {}
        };
        let ending = tokio::select! {
            refusal = link.stay_registered() => Err(refusal),
            () = drained => Ok(()),
            () = stop.abort.cancelled() => Ok(()),
        };
        stop.drain.cancel();
        link.revoke_all();
        lanes.join_all().await;
        let farewell = async {
            _ = (&mut delivery).await;
            if ending.is_ok() {
                _ = link
                    .client()
                    .leave(v1::LeaveRequest {
                        agent_id: link.agent_id(),
                    })
                    .await;
            }
        };
        if tokio::time::timeout(FAREWELL, farewell).await.is_err() {
            match link.has_trouble() {
                true => tracing::error!(
                    "results could be neither delivered nor spooled; their cells will be measured again"
                ),
                false => {
                    tracing::warn!(folder = %state.spool.display(), "results wait there for the next start")
                }
            }
            delivery.abort();
        }
        ending
    }
}

fn open_lanes(machine: Machine, threads: usize, intake: Intake) -> JoinSet<()> {
    let Machine {
        gpus,
        profiles,
        mut worker,
        programs,
        host,
        ..
    } = machine;
    let (mut lanes, first_profile, programs) = (JoinSet::new(), gpus.len(), programs.map(Arc::new));
    for (index, target) in (0..).zip(gpus) {
        lanes.spawn(gpu::run_all(
            intake.open_lane(vec![index], DEPTH_PER_GPU),
            target,
            worker.take(),
            programs.clone(),
        ));
    }
    if let Some((target, programs)) = host.zip(programs) {
        let index = (first_profile + profiles.len()) as u32;
        lanes.spawn(host::run_all(
            intake.open_lane(vec![index], DEPTH_PER_GPU),
            target,
            programs,
        ));
    }
    if !profiles.is_empty() {
        let targets = (first_profile..first_profile + profiles.len())
            .map(|index| index as u32)
            .collect();
        let jobs = intake.open_lane(targets, DEPTH_PER_THREAD * threads);
        lanes.spawn_blocking(move || emulation::run_all(jobs, &profiles, first_profile, threads));
    }
    lanes
}
