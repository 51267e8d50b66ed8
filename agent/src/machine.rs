//! What this machine can offer.

use warpfleet_emulator::Profile;
use warpfleet_model::Target;

use crate::Programs;
use crate::gpu::Worker;

pub struct Machine {
    pub gpus: Vec<Target>,
    /// Why there is no GPU, if one was looked for.
    pub gpu_problem: Option<String>,
    pub(crate) profiles: Vec<Profile>,
    /// The one that found the GPUs. It has started the driver, which is slow, so the first GPU gets it.
    pub(crate) worker: Option<Worker>,
    /// `None` unless they are allowed.
    pub programs: Option<Programs>,
    /// The machine itself, for programs that need no GPU.
    pub host: Option<Target>,
}

impl Machine {
    pub fn without_gpus(profiles: Vec<Profile>) -> Self {
        Self {
            gpus: Vec::new(),
            gpu_problem: None,
            profiles,
            worker: None,
            programs: None,
            host: None,
        }
    }

    /// Starts this very program with `WORKER_COMMAND`, so that no driver is ever loaded into this process.
    pub async fn discover(profiles: Vec<Profile>) -> Self {
        let machine = Self::without_gpus(profiles);
        match Worker::start().await {
            Ok((worker, gpus)) => Self {
                gpus,
                worker: Some(worker),
                ..machine
            },
            Err(problem) => Self {
                gpu_problem: Some(problem),
                ..machine
            },
        }
    }

    /// The GPUs, then the profiles, then the host.
    pub fn targets(&self) -> Vec<Target> {
        self.gpus
            .iter()
            .cloned()
            .chain(self.profiles.iter().map(Profile::target))
            .chain(self.host.clone())
            .collect()
    }
}
