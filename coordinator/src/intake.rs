//! Runs as they enter the scheduler: submitted, or taken up again after a restart.

use std::time::{Duration, Instant};

use prost::Message;
use tonic::Status;
use warpfleet_proto::v1;

use crate::access::Caller;
use crate::coordinator::{Core, Role, compute};
use crate::repeat::OpenRun;
use crate::scheduler::{Queue, RunId};
use crate::store::runs::{Features, NewRun};
use crate::store::{leases, results, runs};
use crate::submission::{Submitted, is_same_work, revision_of_run};

const MAX_OPEN_RUNS: usize = 1000;
const MAX_WAITING_CELLS: usize = 10_000_000;
/// No other agent will come to a `warpfleet run`.
const LOCAL_DEADLINE: Duration = Duration::from_secs(8);

/// The runs that are on their way into the queue.
#[derive(Clone, Copy, Default)]
pub struct Admitted {
    runs: usize,
    cells: usize,
}

pub struct Admission<'a> {
    core: &'a Core,
    cells: usize,
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let admitted = &mut self.core.state().admitted;
        admitted.runs -= 1;
        admitted.cells -= self.cells;
    }
}

impl Core {
    /// Keeps a place in the queue for a run of so many cells, until the run is open or has failed to open.
    pub fn reserve_place(&self, cells: usize) -> Result<Admission<'_>, Status> {
        let mut state = self.state();
        let waiting: usize = state
            .scheduler
            .load()
            .values()
            .map(|&(waiting, _)| waiting)
            .sum();
        let Admitted {
            runs: admitted_runs,
            cells: admitted_cells,
        } = state.admitted;
        if state.open_runs.len() + admitted_runs >= MAX_OPEN_RUNS
            || waiting + admitted_cells + cells > MAX_WAITING_CELLS
        {
            return Err(Status::failed_precondition(format!(
                "the queue is full at {MAX_OPEN_RUNS} runs or {MAX_WAITING_CELLS} cells; wait, or cancel a run"
            )));
        }
        state.admitted = Admitted {
            runs: admitted_runs + 1,
            cells: admitted_cells + cells,
        };
        Ok(Admission { core: self, cells })
    }

    /// Makes every cell on today's fleet, and sees that the blobs are there.
    pub async fn prove(
        &self,
        submission: v1::Submission,
        caller: Caller,
    ) -> Result<(NewRun, Submitted, Vec<Queue>), Status> {
        self.require_agents()?;
        let (is_local, fleet): (_, Vec<_>) = {
            let state = self.state();
            let targets = state.registry.targets(&state.scheduler);
            (
                self.role == Role::Local,
                targets.into_iter().map(|(target, _)| target).collect(),
            )
        };
        let names_repositories = !submission.repositories.is_empty();
        let author = self.author(caller)?;
        let _turn = self.proofs.acquire().await;
        let proved = compute(move || {
            let submitted = Submitted::new(&submission, &fleet)?;
            let (cells, plan) = (submitted.cells.list()?, &submitted.cells.plan);
            let features = submitted.features(&cells)?;
            let run = NewRun {
                name: plan.name.clone(),
                project: plan.project.clone(),
                submission: Some(v1::Submission {
                    revision: revision_of_run(&submission, plan),
                    ..submission
                }),
                targets: submitted
                    .cells
                    .targets
                    .iter()
                    .cloned()
                    .zip(features.clone())
                    .collect(),
                benchmarks: plan.benchmarks().into_iter().cloned().collect(),
                cells: cells.len(),
                is_local,
                author,
                ..NewRun::default()
            };
            let queues = submitted.queues(&cells, features);
            Ok::<_, warpfleet_matrix::Error>((run, submitted, queues))
        });
        let proved = proved
            .await?
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        if names_repositories || proved.1.cells.plan.has_programs() {
            self.admit_programs(caller)?;
        }
        match self
            .missing_blobs(Vec::from_iter(proved.1.blobs()))
            .await?
            .first()
        {
            Some(blob) => Err(Status::failed_precondition(format!(
                "the blob {blob} has not been uploaded"
            ))),
            None => Ok(proved),
        }
    }

    /// Also gives whether the key had a run already.
    pub async fn submit(
        &self,
        submission: v1::Submission,
        key: Option<String>,
        caller: Caller,
    ) -> Result<(RunId, bool), Status> {
        if let Some(run) = self.submitted_before(&submission, &key).await? {
            return Ok((run, true));
        }
        // A full queue refuses before the work of making the cells.
        drop(self.reserve_place(1)?);
        let is_own_tracked = submission.track && self.role == Role::Local;
        let (new, submitted, queues) = self.prove(submission.clone(), caller).await?;
        let _place = self.reserve_place(new.cells)?;
        let new = NewRun {
            key: key.clone(),
            ..new
        };
        let run = match self
            .store
            .write(move |connection| runs::insert(connection, &new))
            .await
        {
            Ok(run) => run,
            // Its twin may have got there first.
            Err(error) => {
                return Ok((
                    self.submitted_before(&submission, &key)
                        .await?
                        .ok_or(error)?,
                    true,
                ));
            }
        };
        self.state()
            .own_tracked_runs
            .extend(is_own_tracked.then_some(run));
        tracing::info!(run, name = submitted.cells.plan.name, "submitted");
        self.open(run, OpenRun::matrix(submitted), queues);
        Ok((run, false))
    }

    async fn submitted_before(
        &self,
        submission: &v1::Submission,
        key: &Option<String>,
    ) -> Result<Option<RunId>, Status> {
        let Some(key) = key.clone() else {
            return Ok(None);
        };
        let Some((run, stored)) = self
            .store
            .read(move |connection| runs::with_key(connection, &key))
            .await?
        else {
            return Ok(None);
        };
        match v1::Submission::decode(&stored[..])
            .is_ok_and(|stored| is_same_work(&stored, submission))
        {
            true => Ok(Some(run)),
            false => Err(Status::invalid_argument(format!(
                "run {run} has this key, but other files or options; choose another key"
            ))),
        }
    }

    /// After the commit that stored it.
    pub fn open(&self, run: RunId, open: OpenRun, queues: Vec<Queue>) {
        let mut terms = open.terms().clone();
        if self.role == Role::Local {
            terms.deadline = LOCAL_DEADLINE;
        }
        let mut state = self.state();
        state.scheduler.add_run(run, terms, queues);
        state.open_runs.insert(run, open.into());
    }

    /// A stored run's cells, and what each of its targets asks of an agent. `None` for a run of repeats.
    pub async fn reload(&self, run: RunId) -> Result<Option<(Submitted, Vec<Features>)>, Status> {
        let stored = self.store.read(move |connection| {
            Ok((
                runs::submission(connection, run)?,
                runs::targets(connection, run)?,
            ))
        });
        let (Some(submission), targets) = stored.await? else {
            return Ok(None);
        };
        let (targets, features): (Vec<_>, _) = targets.into_iter().unzip();
        let unreadable = |error: String| {
            Status::failed_precondition(format!("cannot read run {run} again: {error}"))
        };
        let submission = v1::Submission::decode(&submission[..])
            .map_err(|error| unreadable(error.to_string()))?;
        let submitted = compute(move || Submitted::new(&submission, &targets)).await?;
        Ok(Some((
            submitted.map_err(|error| unreadable(error.to_string()))?,
            features,
        )))
    }

    pub async fn resume(&self, run: RunId) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        // Whoever wanted repeats asks again.
        let Some((submitted, features)) = self.reload(run).await? else {
            return Ok(self.cancel(run).await?);
        };
        let progress = self.store.read(move |connection| {
            Ok((
                results::ended_cells(connection, run)?,
                leases::of_run(connection, run)?,
            ))
        });
        let (ended, leases) = progress.await?;
        let (submitted, queues) = compute(move || {
            let mut cells = submitted.cells.list()?;
            cells.retain(|cell| ended.binary_search(&cell.number).is_err());
            let queues = submitted.queues(&cells, features);
            Ok::<_, warpfleet_matrix::Error>((submitted, queues))
        })
        .await??;
        self.open(run, OpenRun::matrix(submitted), queues);
        self.state().scheduler.restore(&leases, Instant::now());
        Ok(())
    }
}
