//! Measures suspects again: on their own card, beside their previous revision, and on a sibling.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::timeout_at;
use tonic::Status;
use warpfleet_matrix::axes_key;
use warpfleet_proto::v1;

use super::suspect::{Claim, Suspect};
use crate::access::Caller;
use crate::coordinator::{Core, State};
use crate::registry::place;
use crate::repeat::MAX_REPEATED_CELLS;
use crate::scheduler::{CellId, Place, RunId};
use crate::store::results::{self, Measured, RowSeries};
use crate::store::series::Identity;

/// Each is a new process. Their median is deaf to one outlier.
pub const ROUNDS: usize = 3;
/// So many suspects go through all of their rounds before the next do, so a budget that runs out costs only the mildest.
const BATCH: usize = 50;

#[derive(Clone, Debug, Default)]
pub struct Again {
    pub own: Option<Measured>,
    pub previous: Option<Measured>,
    pub sibling: Option<(String, Measured)>,
    /// Why there is no `own`.
    pub obstacle: &'static str,
}

/// One thing to measure: a cell, and the card that must run it. The rows of one program share theirs.
type Probe = (CellId, Option<String>);

/// The suspect itself, its previous revision, the configuration that used to beat it, and the suspect on a sibling.
type Probes = [Option<Probe>; 4];

/// The new run's cells that measure each, one for each round.
type Layout = HashMap<Probe, Vec<u32>>;

fn probes(suspect: &Suspect, online: &[Place]) -> Probes {
    let (is_emulated, source) = (suspect.series.is_emulated(), &suspect.point.source);
    let places = || {
        online
            .iter()
            .filter(|place| place.target == suspect.series.identity.target)
    };
    let uuid = (!is_emulated && !suspect.series.is_of_host()).then_some(source);
    if !places().any(|place| place.uuid.as_ref() == uuid)
        || (is_emulated && suspect.claim != Claim::Rebuilt)
    {
        return Default::default();
    }
    let others = places()
        .filter_map(|place| place.uuid.as_ref())
        .filter(|&card| card != source && !suspect.ailing.contains(card));
    let rank = |card: &&String| {
        suspect
            .siblings
            .iter()
            .position(|(known, _)| known == *card)
            .unwrap_or(usize::MAX)
    };
    let needs_sibling = !matches!(
        suspect.claim,
        Claim::Recovered {
            is_of_card: false,
            ..
        }
    );
    let probe = |of, uuid: Option<&String>| (of, uuid.cloned());
    [
        Some(probe(suspect.now.cell, uuid)),
        suspect
            .previous_revision()
            .map(|previous| probe(previous.cell, uuid)),
        suspect
            .past
            .as_ref()
            .and_then(|past| past.rival.as_ref())
            .map(|rival| probe(rival.cell, uuid)),
        others
            .min_by_key(rank)
            .filter(|_| needs_sibling)
            .map(|card| probe(suspect.now.cell, Some(card))),
    ]
}

fn rounds(suspect: &Suspect) -> usize {
    if suspect.series.is_emulated() {
        1
    } else {
        ROUNDS
    }
}

fn lay_out(suspects: &[Suspect], probes: &[Probes]) -> (Vec<v1::RepeatedCell>, Layout) {
    let (mut cells, mut layout) = (Vec::new(), Layout::new());
    let batches = suspects
        .chunks(BATCH)
        .zip(probes.chunks(BATCH))
        .take(MAX_REPEATED_CELLS / (4 * ROUNDS * BATCH));
    for (batch, (suspects, probes)) in batches.enumerate() {
        for round in 0..ROUNDS {
            for (_, probes) in suspects
                .iter()
                .zip(probes)
                .filter(|(suspect, _)| round < rounds(suspect))
            {
                // The revisions take turns at going first.
                for probe @ (of, uuid) in [round % 2, 1 - round % 2, 2, 3]
                    .into_iter()
                    .flat_map(|probe| &probes[probe])
                {
                    let own = layout.entry(probe.clone()).or_default();
                    if own.len() == round {
                        own.push(cells.len() as u32);
                        let round = (batch * ROUNDS + round) as u32;
                        cells.push(v1::RepeatedCell {
                            run: of.run,
                            cell: of.number,
                            uuid: uuid.clone(),
                            round,
                        });
                    }
                }
            }
        }
    }
    (cells, layout)
}

/// `None` unless most of its rounds were measured. Of two, the faster counts, since disturbances only add time.
fn median(
    suspect: &Suspect,
    cells: &[u32],
    measured: &HashMap<(u32, Option<RowSeries>), Measured>,
) -> Option<Measured> {
    let Identity {
        benchmark,
        axes,
        method,
        ..
    } = &suspect.series.identity;
    let row = suspect
        .now
        .is_of_program
        .then(|| (benchmark.clone(), axes_key(axes), method.clone()));
    let mut rounds: Vec<_> = cells
        .iter()
        .filter_map(|&cell| measured.get(&(cell, row.clone())))
        .collect();
    rounds.retain(|round| suspect.is_always_disturbed || !round.is_disturbed);
    rounds.sort_by(|a, b| a.time_ns.total_cmp(&b.time_ns));
    (2 * rounds.len() > cells.len()).then(|| rounds[(rounds.len() - 1) / 2].clone())
}

impl Core {
    /// One answer for each suspect. The first suspects go first.
    pub(super) async fn measure_again(
        &self,
        run: RunId,
        suspects: &[Suspect],
        budget: Duration,
    ) -> Result<Vec<Again>, Status> {
        let online = self
            .online_once_back(suspects, budget.min(2 * self.lease_timeout))
            .await;
        let probes: Vec<_> = suspects
            .iter()
            .map(|suspect| probes(suspect, &online))
            .collect();
        let ((cells, layout), mut measured) = (lay_out(suspects, &probes), HashMap::new());
        let mut obstacle = "the budget ran out";
        if !cells.is_empty() && !budget.is_zero() {
            match self
                .repeat(
                    v1::RepeatRequest {
                        name: format!("confirmation of run {run}"),
                        cells,
                    },
                    Caller::Coordinator,
                )
                .await
            {
                Ok(repeats) => {
                    if tokio::time::timeout(budget, self.until_ended(repeats))
                        .await
                        .is_ok()
                    {
                        obstacle = "the new measurements were disturbed, failed or were cancelled";
                    }
                    self.cancel(repeats).await?;
                    measured = self
                        .store
                        .read(move |connection| results::measured(connection, repeats))
                        .await?;
                }
                Err(refusal) => {
                    tracing::error!(
                        run,
                        error = refusal.message(),
                        "cannot measure its suspects again"
                    );
                    obstacle = "its run could not be repeated";
                }
            }
        }
        let answer = |(suspect, [own, previous, rival, sibling]): (&Suspect, Probes)| {
            let median = |probe: &Probe| median(suspect, layout.get(probe)?, &measured);
            // The rival may have lost by bad luck alone.
            let best = |own: Measured| {
                rival
                    .as_ref()
                    .and_then(median)
                    .filter(|rival| rival.time_ns < own.time_ns)
                    .unwrap_or(own)
            };
            Again {
                obstacle: if own.is_some() {
                    obstacle
                } else {
                    "its agent is away"
                },
                own: own.as_ref().and_then(median).map(best),
                previous: previous.as_ref().and_then(median),
                sibling: sibling.and_then(|probe| probe.1.clone().zip(median(&probe))),
            }
        };
        Ok(suspects.iter().zip(probes).map(answer).collect())
    }

    /// What agents offer, once the suspects' cards and hosts are back or `patience` is at an end. After a restart all are away.
    async fn online_once_back(&self, suspects: &[Suspect], patience: Duration) -> Vec<Place> {
        let measured = suspects
            .iter()
            .filter(|suspect| !suspect.series.is_emulated());
        let wanted = HashSet::<_>::from_iter(measured.map(|Suspect { series, point, .. }| Place {
            target: series.identity.target.clone(),
            uuid: (!series.is_of_host()).then(|| point.source.clone()),
        }));
        let deadline = tokio::time::Instant::now() + patience;
        loop {
            let agent_came = self.agent_came.notified();
            let (known, online): (Vec<_>, Vec<_>) = {
                let State {
                    registry,
                    scheduler,
                    ..
                } = &*self.state();
                let known = registry
                    .0
                    .values()
                    .flat_map(|agent| &agent.targets)
                    .map(place);
                (
                    known.collect(),
                    registry
                        .0
                        .keys()
                        .flat_map(|&agent| scheduler.usable_offers(agent))
                        .cloned()
                        .collect(),
                )
            };
            if known
                .iter()
                .all(|place| !wanted.contains(place) || online.contains(place))
                || timeout_at(deadline, agent_came).await.is_err()
            {
                return online;
            }
        }
    }

    async fn until_ended(&self, run: RunId) {
        loop {
            let ended = self.run_ended.notified();
            if !self.state().open_runs.contains_key(&run) {
                return;
            }
            ended.await;
        }
    }
}
