//! Keeps one back end supplied: takes leases a little ahead of it and fetches what their launches need.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tonic::Code;
use warpfleet_model::{Blobs, Launch, Reason, ReasonCode};
use warpfleet_proto::v1::outcome::Kind;
use warpfleet_proto::{required, v1};

use crate::backoff::Backoff;
use crate::blob_cache::BlobCache;
use crate::link::{Link, Revocation, Stage};
use crate::state_dir::host_name;

/// What every lane shares.
#[derive(Clone)]
pub struct Intake {
    pub link: Arc<Link>,
    pub outcomes: mpsc::UnboundedSender<v1::LeaseOutcome>,
    /// No further cell is started.
    pub draining: CancellationToken,
    /// Cells on GPUs and profiles share this. A build holds it alone, and so does a program that times the host.
    pub quiet: Arc<RwLock<()>>,
}

pub struct Job {
    pub launch: Launch,
    pub blobs: Blobs,
    pub ticket: Ticket,
}

/// A lease in this agent's hands. Dropping it lets the lease lapse.
pub struct Ticket {
    /// An index into the agent's targets.
    pub target: usize,
    pub revocation: Arc<Revocation>,
    lease: v1::Lease,
    intake: Intake,
    _room: Option<OwnedSemaphorePermit>,
}

impl Ticket {
    pub fn needs_fresh_process(&self) -> bool {
        self.lease.fresh_process
    }

    pub fn quiet(&self) -> Arc<RwLock<()>> {
        self.intake.quiet.clone()
    }

    pub fn is_worth_starting(&self) -> bool {
        !self.revocation.token.is_cancelled() && !self.intake.draining.is_cancelled()
    }

    /// False if the cell must not run after all.
    pub async fn start(&self) -> bool {
        let is_started = self.is_worth_starting();
        if is_started {
            self.intake.link.announce_start(&self.lease.id).await;
            tracing::debug!(cell = self.lease.description, "starting");
        }
        is_started && !self.revocation.token.is_cancelled()
    }

    pub fn finish(mut self, outcome: impl Into<v1::Outcome>) {
        let (mut outcome, cell) = (outcome.into(), &self.lease.description);
        match &mut outcome.kind {
            Some(
                Kind::Measurement(v1::Measurement { environment, .. })
                | Kind::Rows(v1::Rows { environment, .. }),
            ) => {
                environment.insert("host".into(), host_name());
            }
            // Being interrupted is no fault of the cell's.
            _ if self
                .revocation
                .flag
                .load(std::sync::atomic::Ordering::Relaxed) =>
            {
                return;
            }
            Some(Kind::Failed(reason)) => tracing::info!(cell, reason = reason.text, "failed"),
            Some(Kind::Skipped(reason)) => tracing::debug!(cell, reason = reason.text, "skipped"),
            None => {}
        }
        let v1::Lease {
            id: lease_id,
            launch_hash,
            ..
        } = std::mem::take(&mut self.lease);
        self.intake.link.hold(&lease_id, Stage::Finished);
        // The spool outlives every lane.
        _ = self.intake.outcomes.send(v1::LeaseOutcome {
            lease_id,
            launch_hash,
            outcome: Some(outcome),
        });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.intake.link.release(&self.lease.id);
    }
}

impl Intake {
    /// Starts taking leases for the agent's targets at `targets`, holding up to `depth` at once, until the agent drains.
    pub fn open_lane(&self, targets: Vec<u32>, depth: usize) -> mpsc::UnboundedReceiver<Job> {
        let (intake, (sender, jobs)) = (self.clone(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            intake
                .draining
                .run_until_cancelled(intake.supply(targets, depth, sender))
                .await
        });
        jobs
    }

    async fn supply(&self, targets: Vec<u32>, depth: usize, jobs: mpsc::UnboundedSender<Job>) {
        let (room, mut cache, mut backoff) = (
            Arc::new(Semaphore::new(depth)),
            BlobCache::default(),
            Backoff::default(),
        );
        while let Ok(first) = room.clone().acquire_owned().await {
            self.link.ready_for_work().await;
            let mut permits: Vec<_> = std::iter::from_fn(|| room.clone().try_acquire_owned().ok())
                .chain([first])
                .collect();
            let request = v1::TakeLeasesRequest {
                agent_id: self.link.agent_id(),
                targets: targets.clone(),
                most: permits.len() as u32,
                instance: self.link.instance(),
            };
            let Ok(response) = self.link.client().take_leases(request).await else {
                backoff.pause().await;
                continue;
            };
            backoff = Backoff::default();
            // All are held at once, so that heartbeats renew them during a long download.
            let ticket = |lease: v1::Lease| Ticket {
                target: lease.target as usize,
                revocation: self.link.hold(&lease.id, Stage::Waiting),
                lease,
                intake: self.clone(),
                _room: permits.pop(),
            };
            for mut ticket in response
                .into_inner()
                .leases
                .into_iter()
                .map(ticket)
                .collect::<Vec<_>>()
            {
                let (is_ours, launch) = (
                    targets.contains(&ticket.lease.target),
                    ticket.lease.launch.take(),
                );
                match ticket
                    .revocation
                    .token
                    .run_until_cancelled(self.fetch(launch.filter(|_| is_ours), &mut cache))
                    .await
                {
                    Some(Ok((launch, blobs))) => drop(jobs.send(Job {
                        launch,
                        blobs,
                        ticket,
                    })),
                    Some(Err(reason)) => ticket.finish(Err(reason)),
                    None => {}
                }
            }
        }
    }

    async fn fetch(
        &self,
        launch: Option<v1::Launch>,
        cache: &mut BlobCache,
    ) -> Result<(Launch, Blobs), Reason> {
        let bad = |text: String| Reason::new(ReasonCode::BadLaunch, text);
        let launch = required(launch, "launch")
            .and_then(Launch::try_from)
            .map_err(|malformed| bad(malformed.to_string()))?;
        let mut backoff = Backoff::default();
        loop {
            match cache.for_launch(&launch, &self.link).await {
                Ok(blobs) => return Ok((launch, blobs)),
                Err(status) if matches!(status.code(), Code::NotFound | Code::DataLoss) => {
                    return Err(bad(status.message().into()));
                }
                Err(_) => backoff.pause().await,
            }
        }
    }
}
