//! The review of a tracked run: its results join their series, suspects are measured again, and alerts are
//! raised.
//!
//! All decisions are pure functions in `decide`. This file and `queries` read what those need, and write
//! what they have decided. Each step may be repeated after a crash, because all alerts and the end of
//! the review share the last commit.

mod decide;
mod queries;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use warpfleet_model::{Run, RunId, RunState};
use warpfleet_store::alerts::{self, NewAlert};
use warpfleet_store::results::{self, Cursor};
use warpfleet_store::{Store, StoreError, runs, series};

use self::decide::{
    ConfirmationPlan, Obstacle, Remeasurement, RepeatedResults, RunScreening, Suspect,
};
use super::History;
use crate::access::Caller;
use crate::error::Result;
use crate::fleet::{Fleet, MAX_REPEATED_CELLS};
use crate::tasks::run_blocking;

/// How often to look for runs that another process has left behind, and to try again after an error.
const RECHECK_INTERVAL: Duration = Duration::from_secs(10);
/// This keeps each read and each write short.
const SERIES_AT_ONCE: usize = 200;

pub struct Reviewer {
    store: Arc<Store>,
    fleet: Arc<Fleet>,
    history: History,
    /// How long one run's suspects may be measured again.
    confirmation_budget: Duration,
}

impl Reviewer {
    pub fn new(
        store: Arc<Store>,
        fleet: Arc<Fleet>,
        history: History,
        confirmation_budget: Duration,
    ) -> Self {
        Self {
            store,
            fleet,
            history,
            confirmation_budget,
        }
    }

    /// Reviews the tracked runs one at a time, oldest first. Never returns.
    pub async fn review_ended_runs(self) {
        loop {
            let run_ended = self.fleet.run_ended.notified();
            let outcome = match self.next_run().await {
                Ok(Some(run)) => self.review(run).await,
                Ok(None) => {
                    _ = tokio::time::timeout(RECHECK_INTERVAL, run_ended).await;
                    continue;
                }
                Err(error) => Err(error.into()),
            };
            if let Err(error) = outcome {
                tracing::error!(error = error.message, "cannot review a run; trying again");
                tokio::time::sleep(RECHECK_INTERVAL).await;
            }
        }
    }

    async fn next_run(&self) -> Result<Option<Run>, StoreError> {
        let own_runs = self.fleet.own_tracked_runs();
        let is_daemon = self.fleet.role.is_daemon();
        self.store
            .read(move |connection| runs::next_to_review(connection, &own_runs, is_daemon))
            .await
    }

    async fn review(&self, run: Run) -> Result<()> {
        let id = run.id;
        let run = Arc::new(run);
        self.add_results_to_series(&run).await?;
        self.history.analyse_pending().await?;

        let screening = self.screen(id).await?;
        let remeasurements = self.measure_again(id, &screening.suspects).await?;
        let incomplete = self.incomplete_run_alert(&run).await?;
        let targets = self
            .store
            .read(move |connection| runs::targets(connection, id))
            .await?;
        let targets: Vec<_> = targets.into_iter().map(|stored| stored.target).collect();

        let concluded_run = run.clone();
        let conclusion = run_blocking(move || {
            decide::conclude(
                &concluded_run,
                &targets,
                screening,
                &remeasurements,
                incomplete,
            )
        })
        .await?;
        self.store
            .write(move |connection| queries::store_conclusion(connection, &run, conclusion))
            .await?;
        tracing::info!(run = %id, "reviewed");
        self.fleet.run_ended.notify_waiters();
        Ok(())
    }

    async fn add_results_to_series(&self, run: &Arc<Run>) -> Result<(), StoreError> {
        let id = run.id;
        let adopting_run = run.clone();
        self.store
            .write(move |connection| series::adopt_earlier_axes(connection, &adopting_run))
            .await?;

        let winners = Arc::new(
            self.store
                .read(move |connection| queries::tuning_winners(connection, id))
                .await?,
        );
        let mut next = Some(Cursor::default());
        while let Some(from) = next {
            let run = run.clone();
            let winners = winners.clone();
            next = self
                .store
                .write(move |connection| queries::assign_results(connection, &run, &winners, from))
                .await?;
        }
        Ok(())
    }

    /// Compares the run's results with their series, and stores the changes that this brings to light.
    async fn screen(&self, run: RunId) -> Result<RunScreening, StoreError> {
        let mut screening = RunScreening::default();
        let all_series = self
            .store
            .read(move |connection| series::of_run(connection, run))
            .await?;
        for batch in all_series.chunks(SERIES_AT_ONCE) {
            let batch = batch.to_vec();
            let screened = self
                .store
                .read(move |connection| queries::screen_batch(connection, &batch))
                .await?;
            for series in screened.series {
                screening.add(series);
            }
            self.store
                .write(move |connection| screened.updates.store(connection))
                .await?;
        }

        let mended = self
            .store
            .read(move |connection| alerts::mended_elsewhere(connection, run))
            .await?;
        screening.mended_cells.extend(mended);
        screening.put_worst_suspects_first();
        Ok(screening)
    }

    /// Returns one remeasurement for each suspect. If the budget runs out, the last suspects get an
    /// `Obstacle` instead of a time.
    async fn measure_again(&self, run: RunId, suspects: &[Suspect]) -> Result<Vec<Remeasurement>> {
        let budget = self.confirmation_budget;
        let patience = budget.min(2 * self.fleet.lease_timeout);
        let online = self
            .fleet
            .wait_for_targets(&decide::targets_to_wait_for(suspects), patience)
            .await;
        let plan = ConfirmationPlan::new(suspects, &online, MAX_REPEATED_CELLS);
        if plan.cells.is_empty() || budget.is_zero() {
            return Ok(plan.evaluate(suspects, &RepeatedResults::default(), Obstacle::BudgetSpent));
        }

        let name = format!("confirmation of run {run}");
        let repeats = match self
            .fleet
            .repeat(name, plan.cells.clone(), Caller::Coordinator)
            .await
        {
            Ok(repeats) => repeats,
            Err(refusal) => {
                tracing::error!(%run, error = refusal.message, "cannot measure its suspects again");
                return Ok(plan.evaluate(
                    suspects,
                    &RepeatedResults::default(),
                    Obstacle::NotRepeatable,
                ));
            }
        };
        let obstacle =
            match tokio::time::timeout(budget, self.fleet.wait_until_ended(repeats)).await {
                Ok(()) => Obstacle::NoUsableResult,
                Err(_) => Obstacle::BudgetSpent,
            };
        self.fleet
            .cancel(repeats, "the time for confirming had run out")
            .await?;
        let results = self
            .store
            .read(move |connection| queries::repeated_results(connection, repeats))
            .await?;
        Ok(plan.evaluate(suspects, &results, obstacle))
    }

    /// Returns an alert if the run is a schedule's and was cancelled, by its timeout or by a person.
    async fn incomplete_run_alert(&self, run: &Run) -> Result<Option<NewAlert>> {
        let Some(schedule) = &run.schedule else {
            return Ok(None);
        };
        if run.state == RunState::Done {
            return Ok(None);
        }
        let missing = self.missing_cells_by_target(run.id).await?;
        Ok(Some(decide::incomplete_run_alert(
            run,
            schedule,
            &missing,
            &self.fleet.targets(),
        )))
    }

    /// The map is empty if the run's matrix can no longer be read.
    async fn missing_cells_by_target(&self, run: RunId) -> Result<BTreeMap<String, usize>> {
        let ended_cells = self
            .store
            .read(move |connection| results::ended_cells(connection, run))
            .await?;
        let Ok(Some(reloaded)) = self.fleet.reload(run).await else {
            return Ok(BTreeMap::new());
        };
        let counted = run_blocking(move || {
            let mut counts = BTreeMap::new();
            for cell in reloaded.remaining_cells(&ended_cells).unwrap_or_default() {
                let target = &reloaded.matrix.cells.targets[cell.target];
                *counts.entry(target.name.clone()).or_default() += 1;
            }
            counts
        });
        Ok(counted.await?)
    }
}
