//! From the scheduler's grants to committed leases, and from committed outcomes back to the scheduler.

use std::time::Instant;

use prost::Message;
use tonic::Status;
use warpfleet_model::{BlobId, Reason};
use warpfleet_proto::v1;

use crate::coordinator::Core;
use crate::probe::{self, PROBE};
use crate::scheduler::{AgentId, Grant, LeaseId, Recorded};
use crate::store::StoreError;
use crate::store::leases::{self, Claim};

fn hash_of(launch: Option<&v1::Launch>) -> Vec<u8> {
    BlobId::of(&launch.map(Message::encode_to_vec).unwrap_or_default())
        .0
        .into()
}

impl Core {
    /// Makes the grants' launches and commits their leases. A cell ends here if it has no launch, or if a `refusal` is given.
    pub async fn issue(
        &self,
        agent: AgentId,
        grants: Vec<Grant>,
        refusal: Option<Reason>,
    ) -> Result<Vec<v1::Lease>, Status> {
        let issued = self.commit_leases(agent, &grants, refusal).await;
        if issued.is_err() {
            self.give_back(grants.iter().map(|grant| grant.lease));
        }
        Ok(issued?)
    }

    pub fn give_back(&self, leases: impl Iterator<Item = LeaseId>) {
        let mut state = self.state();
        leases.for_each(|lease| state.scheduler.give_back(lease));
    }

    async fn commit_leases(
        &self,
        agent: AgentId,
        grants: &[Grant],
        refusal: Option<Reason>,
    ) -> Result<Vec<v1::Lease>, StoreError> {
        let (mut sent, mut rows) = (Vec::new(), Vec::new());
        for &Grant { lease, cell, offer } in grants {
            let wire = |launch, description, fresh_process| v1::Lease {
                id: lease.0.into(),
                target: offer as u32,
                launch_hash: hash_of(Some(&launch)),
                launch: Some(launch),
                fresh_process,
                description,
            };
            let Some(cell) = cell else {
                sent.push(wire((&PROBE.0).into(), "a probe".into(), true));
                continue;
            };
            let Some(open) = self.state().open_runs.get(&cell.run).cloned() else {
                continue;
            };
            let mut resolved = match open.resolve(cell.number) {
                Ok(resolved) => resolved,
                Err(error) => {
                    // It resolved when it was submitted, so this takes a release that reads files differently.
                    tracing::error!(run = cell.run, %error, "cancelling the run");
                    self.cancel(cell.run).await?;
                    continue;
                }
            };
            let launch = std::mem::replace(&mut resolved.launch, Ok(Default::default()));
            let (launch_hash, ending) = match launch
                .and_then(|launch| refusal.clone().map_or(Ok(launch), Err))
            {
                Ok(launch) => {
                    let axes = serde_json::to_string(&resolved.axes).unwrap_or_default();
                    let description = format!("run {}: {} {axes}", cell.run, resolved.benchmark);
                    let lease = wire(
                        (&launch).into(),
                        description,
                        open.needs_fresh_process(cell.number, (agent, offer)),
                    );
                    (sent.push_mut(lease).launch_hash.clone(), None)
                }
                Err(reason) => (hash_of(None), Some(reason)),
            };
            rows.push((
                Claim {
                    lease,
                    agent,
                    launch_hash,
                },
                cell,
                resolved,
                ending,
            ));
        }
        let agent_name = self.state().agent_name(agent);
        let recorded = self.store.write(move |connection| {
            let mut recorded = Vec::new();
            for (claim, cell, resolved, ending) in rows {
                leases::insert(connection, &claim, &agent_name, cell, &resolved)?;
                if let Some(reason) = ending {
                    recorded.extend(leases::record(connection, &claim, &Err(reason).into())?);
                }
            }
            Ok(recorded)
        });
        self.settle(&recorded.await?);
        Ok(sent)
    }

    pub async fn record(&self, mut claimed: Vec<(Claim, v1::Outcome)>) -> Result<(), StoreError> {
        {
            let (mut state, now) = (self.state(), Instant::now());
            claimed.retain(|(claim, outcome)| {
                !state
                    .scheduler
                    .end_probe(claim.lease, claim.agent, probe::verdict(outcome), now)
            });
        }
        let recorded = self.store.write(move |connection| {
            let recorded = claimed
                .iter()
                .map(|(claim, outcome)| leases::record(connection, claim, outcome));
            recorded
                .filter_map(Result::transpose)
                .collect::<Result<Vec<_>, _>>()
        });
        self.settle(&recorded.await?);
        Ok(())
    }

    pub async fn record_losses(&self, lost: Vec<(LeaseId, AgentId)>) -> Result<(), StoreError> {
        let ids = Vec::from_iter(lost.iter().map(|&(lease, _)| lease));
        let recorded = self.store.write(move |connection| {
            let recorded = lost
                .iter()
                .map(|&(lease, agent)| leases::record_loss(connection, lease, agent));
            recorded
                .filter_map(Result::transpose)
                .collect::<Result<Vec<_>, _>>()
        });
        self.settle(&recorded.await?);
        self.give_back(ids.into_iter());
        Ok(())
    }

    /// After the commit that recorded them.
    fn settle(&self, all: &[Recorded]) {
        let mut state = self.state();
        for recorded in all {
            self.counters.count(recorded);
            state.scheduler.settle(*recorded);
        }
        drop(state);
        for &Recorded {
            cell,
            agent,
            has_ended,
            is_run_done,
            ..
        } in all
        {
            if !has_ended {
                let agent = self.state().agent_name(agent);
                tracing::warn!(
                    run = cell.run,
                    cell = cell.number,
                    agent,
                    "an attempt broke down; the cell is queued again"
                );
            }
            if is_run_done {
                tracing::info!(run = cell.run, "done");
                self.close(cell.run);
            }
        }
    }
}
