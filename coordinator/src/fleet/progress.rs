//! How far the runs have come, for clients that wait and for monitoring.

use std::collections::BTreeMap;
use std::time::Duration;

use warpfleet_model::{Run, RunDetails, RunId, WaitingCells};
use warpfleet_store::runs;

use super::Fleet;
use super::scheduler::{AttemptResult, Load, RecordedAttempt};
use crate::error::{Error, Result};

/// How attempts have ended since the coordinator started.
#[derive(Clone, Copy, Default)]
pub struct AttemptCounts {
    pub ok: u64,
    pub skipped: u64,
    pub failed: u64,
    /// These attempts crashed, and their cells were queued again.
    pub retried: u64,
}

impl AttemptCounts {
    pub(super) fn count(&mut self, attempt: RecordedAttempt) {
        match attempt.result {
            _ if !attempt.has_cell_ended => self.retried += 1,
            AttemptResult::Ok => self.ok += 1,
            AttemptResult::Skipped => self.skipped += 1,
            AttemptResult::Failed | AttemptResult::Crashed => self.failed += 1,
        }
    }
}

/// The queue at one moment. The maps are by the name of the target.
pub struct QueueStatistics {
    pub open_runs: usize,
    pub load: BTreeMap<String, Load>,
    /// How many of the waiting cells no agent can take.
    pub stuck: BTreeMap<String, usize>,
    pub attempts: AttemptCounts,
}

impl Fleet {
    /// The newest run that has a matrix of its own.
    pub async fn newest_run(&self) -> Result<RunId> {
        let run = self.store.read(runs::newest).await?;
        Ok(run
            .ok_or_else(|| Error::not_found("there are no runs yet"))?
            .id)
    }

    pub async fn run(&self, id: RunId) -> Result<Run> {
        let run = self
            .store
            .read(move |connection| runs::get(connection, id))
            .await?;
        run.ok_or_else(|| {
            Error::not_found(format!("there is no run {id}; `warpfleet runs` lists them"))
        })
    }

    /// If the run or its review is still going on, this first waits up to `patience` for any run to end.
    pub async fn run_details(&self, id: RunId, patience: Duration) -> Result<RunDetails> {
        let run_ended = self.run_ended.notified();
        let mut run = self.run(id).await?;
        if (run.is_running() || run.awaits_review) && !patience.is_zero() {
            _ = tokio::time::timeout(patience, run_ended).await;
            run = self.run(id).await?;
        }

        let targets = self
            .store
            .read(move |connection| runs::targets(connection, id))
            .await?;
        let benchmarks = self
            .store
            .read(move |connection| runs::benchmarks(connection, id))
            .await?;
        let waiting = self.waiting_cells(id);
        let leased = self.state().scheduler.leased(id) as u32;
        Ok(RunDetails {
            run,
            targets: targets.into_iter().map(|stored| stored.target).collect(),
            benchmarks,
            waiting,
            leased,
        })
    }

    /// The run's cells that cannot go on at present, each group with its reason.
    pub fn waiting_cells(&self, run: RunId) -> Vec<WaitingCells> {
        let state = self.state();
        let mut waiting = Vec::new();
        if let Err(full_disk) = self.store.writable() {
            for (target, cells) in state.scheduler.open_cells(run) {
                waiting.push(WaitingCells {
                    target: target.target.clone(),
                    cells: cells as u32,
                    reason: full_disk.to_string(),
                });
            }
            return waiting;
        }
        for stuck in state.scheduler.stuck_queues(run) {
            waiting.push(WaitingCells {
                target: stuck.queue.target.target.clone(),
                cells: stuck.waiting as u32,
                reason: state
                    .registry
                    .describe_obstacle(stuck.queue, &stuck.obstacle),
            });
        }
        waiting
    }

    pub async fn wait_until_ended(&self, run: RunId) {
        loop {
            let run_ended = self.run_ended.notified();
            if !self.state().open_runs.contains_key(&run) {
                return;
            }
            run_ended.await;
        }
    }

    pub fn queue_statistics(&self) -> QueueStatistics {
        let state = self.state();
        let mut stuck = BTreeMap::new();
        for &run in state.open_runs.keys() {
            for queue in state.scheduler.stuck_queues(run) {
                *stuck.entry(queue.queue.target.target.clone()).or_default() += queue.waiting;
            }
        }
        let load = state.scheduler.load().into_iter();
        QueueStatistics {
            open_runs: state.open_runs.len(),
            load: load.map(|(target, load)| (target.into(), load)).collect(),
            stuck,
            attempts: state.attempts,
        }
    }
}
