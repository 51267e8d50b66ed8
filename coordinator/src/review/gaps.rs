//! Alerts for what a run lacks, so that silence means that all is well.

use std::collections::BTreeMap;

use tonic::Status;
use warpfleet_matrix::number::counted;
use warpfleet_model::ReasonCode;
use warpfleet_proto::v1;

use super::grouping::Examined;
use crate::coordinator::{Core, compute};
use crate::store::alerts::{Kind, NewAlert, NewCell};
use crate::store::provenance::Provenance;
use crate::store::results;
use crate::store::series::Series;

const LONGEST_REASON: usize = 500;

/// A cell that its target could never run is no news.
pub fn is_loss(result: &Provenance, has_had_times: bool) -> bool {
    result.outcome.reason().is_some_and(|reason| {
        has_had_times
            || result.outcome.status() == "failed"
            || reason.code == ReasonCode::NotCompiled.to_string()
    })
}

/// One for each kind of reason.
pub fn failing(
    run: &v1::Run,
    losses: &[(Series, Provenance)],
    examined: &Examined,
) -> Vec<NewAlert> {
    let mut alerts = BTreeMap::new();
    for (series, result) in losses {
        let Some(v1::Reason { code, text, .. }) = result.outcome.reason() else {
            continue;
        };
        let evidence = vec![text.chars().take(LONGEST_REASON).collect::<String>()];
        let alert = alerts.entry(code).or_insert_with(|| {
            let how = if result.outcome.status() == "failed" {
                "newly fails"
            } else {
                "is newly skipped"
            };
            let statement = format!("It {how}: {}.", code.replace('_', " "));
            NewAlert {
                run: Some(run.id),
                schedule: run.schedule.clone(),
                commits: [
                    None,
                    result
                        .revision
                        .as_ref()
                        .map(|revision| revision.commit.clone()),
                ],
                ..NewAlert::new(
                    &run.project,
                    Kind::Failing,
                    format!("{code} in run {}", run.id),
                    statement,
                )
            }
        });
        alert.examined.extend(
            examined
                .get(&series.identity.benchmark)
                .into_iter()
                .flatten()
                .cloned(),
        );
        alert.cells.push(NewCell {
            series: series.id,
            source: String::new(),
            result: result.result,
            earlier_result: None,
            at: result.ended_at.clone(),
            times_ns: None,
            is_confirmed: true,
            is_of_card: false,
            evidence,
        });
    }
    alerts.into_values().collect()
}

impl Core {
    /// For a scheduled run that was cancelled, by its timeout or by a person.
    pub(super) async fn incomplete(&self, run: &v1::Run) -> Result<Option<NewAlert>, Status> {
        let Some(schedule) = run.schedule.as_ref().filter(|_| run.state != "done") else {
            return Ok(None);
        };
        let (id, lacking) = (
            run.id,
            run.cells.saturating_sub(run.ok + run.skipped + run.failed),
        );
        let ended = self
            .store
            .read(move |connection| results::ended_cells(connection, id))
            .await?;
        let submitted = self.reload(id).await.ok().flatten();
        let by_target = compute(move || {
            let (cells, mut counts) = (submitted?.0.cells, BTreeMap::<_, usize>::new());
            for cell in cells
                .list()
                .ok()?
                .into_iter()
                .filter(|cell| ended.binary_search(&cell.number).is_err())
            {
                *counts
                    .entry(cells.targets[cell.target].name.clone())
                    .or_default() += 1;
            }
            Some(counts)
        });
        let by_target = by_target.await?.unwrap_or_default();
        let state = self.state();
        let fleet = state.registry.targets(&state.scheduler);
        let line = |(name, &count): (&String, &usize)| {
            let entries = fleet.iter().filter(|(target, _)| target.name == *name);
            let away: Vec<_> = entries
                .flat_map(|(_, entry)| &entry.away_agents)
                .take(5)
                .cloned()
                .collect();
            let why = if away.is_empty() {
                String::new()
            } else {
                format!("; away: {}", away.join(", "))
            };
            format!("{name} lacks {}{why}.", counted(count, "cell"))
        };
        let statement = format!(
            "Run {id} of the schedule {schedule} ended without {lacking} of its {} cells.",
            run.cells
        );
        Ok(Some(NewAlert {
            run: Some(id),
            schedule: Some(schedule.clone()),
            evidence: by_target.iter().map(line).collect(),
            ..NewAlert::new(&run.project, Kind::Incomplete, schedule.clone(), statement)
        }))
    }
}
