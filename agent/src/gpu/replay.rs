//! Runs single launches for a caller that has no coordinator, in a worker that is replaced when a kernel poisons it.

use warpfleet_model::{Blobs, Launch, Outcome, Reason, ReasonCode, Target};

use super::cannot_reserve;
use super::worker::{Answer, Worker};
use crate::turn::{Resource, wait_for_turn};

pub struct Replayer {
    /// The GPUs of this machine.
    pub gpus: Vec<Target>,
    worker: Option<Worker>,
    /// A worker serves only the GPU of its first launch.
    last_uuid: Option<String>,
}

impl Replayer {
    /// Fails with the reason if there is no GPU. It makes no context yet, so it leaves the GPUs to others.
    pub async fn discover() -> Result<Self, String> {
        let worker = Worker::start().await?;
        Ok(Self {
            gpus: worker.gpus.clone(),
            worker: Some(worker),
            last_uuid: None,
        })
    }

    pub async fn time(&mut self, uuid: &str, launch: &Launch, blobs: &Blobs) -> Outcome {
        self.ask(uuid, launch, blobs, None).await?.outcome
    }

    /// Runs the timed calls once on fresh buffers, and gives what the `wanted` ones then hold.
    pub async fn run_once(
        &mut self,
        uuid: &str,
        launch: &Launch,
        blobs: &Blobs,
        wanted: &[usize],
    ) -> Result<Vec<Vec<u8>>, Reason> {
        let answer = self.ask(uuid, launch, blobs, Some(wanted)).await?;
        answer.outcome.map(|_| answer.buffers)
    }

    async fn ask(
        &mut self,
        uuid: &str,
        launch: &Launch,
        blobs: &Blobs,
        read_back: Option<&[usize]>,
    ) -> Result<Answer, Reason> {
        let _turn = wait_for_turn(Resource::Gpu { uuid })
            .await
            .map_err(cannot_reserve)?;
        let is_same_gpu = self
            .last_uuid
            .replace(uuid.into())
            .is_none_or(|last| last == uuid);
        let mut worker = match self.worker.take().filter(|_| is_same_gpu) {
            Some(worker) => worker,
            None => Worker::start()
                .await
                .map_err(|problem| Reason::new(ReasonCode::DriverError, problem))?,
        };
        let answer = worker.run_with(uuid, launch, blobs, read_back).await;
        if answer.is_worker_usable {
            self.worker = Some(worker);
        } else {
            worker.end().await;
        }
        Ok(answer)
    }
}
