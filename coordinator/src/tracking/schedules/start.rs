//! Starts a schedule's run.
//!
//! Asking git takes long, so the schedule may be changed meanwhile, and is checked again afterwards.

use tokio::task::JoinSet;
use warpfleet_model::{Repository, Run, RunId, Schedule, ScheduleKey, ScheduleState, UtcTime};
use warpfleet_store::alerts::NewAlert;
use warpfleet_store::runs::{self, NewRun};
use warpfleet_store::{Connection, SqlResult, schedules};

use super::{Schedules, removed};
use crate::access::Caller;
use crate::alerts::raise;
use crate::error::{Error, ErrorKind, Result};

/// Why a schedule's run starts.
pub(super) enum Trigger {
    Manual(Caller),
    Clock {
        due_at: UtcTime,
        next_due_at: UtcTime,
        /// An alert to raise along with the run, if the run starts long after it was due.
        late_alert: Option<Box<NewAlert>>,
    },
}

pub(super) fn running_run(schedule: &Schedule) -> Option<&Run> {
    schedule.last_run.as_ref().filter(|run| run.is_running())
}

pub(super) fn is_still_due(schedule: &Schedule, due_at: UtcTime) -> bool {
    schedule.state() == ScheduleState::Active && schedule.due_at == due_at
}

fn require_ready(schedule: &Schedule, trigger: &Trigger) -> Result<()> {
    if let Some(why) = &schedule.stopped {
        let command = schedule.adoption_command();
        return Err(Error::not_possible_now(format!(
            "the schedule has stopped: {why}; `{command}` takes it over"
        )));
    }
    if let Some(run) = running_run(schedule) {
        return Err(Error::not_possible_now(format!(
            "its run {} is still running",
            run.id
        )));
    }
    if let Trigger::Clock { due_at, .. } = *trigger
        && !is_still_due(schedule, due_at)
    {
        return Err(Error::new(
            ErrorKind::ChangedMeanwhile,
            "it is no longer due",
        ));
    }
    Ok(())
}

/// Moves a repository to the commit that its revision stands for now.
///
/// If the commit cannot be found, the program's cells must fail. Measuring the old commit again would wrongly
/// suggest that nothing has changed.
async fn look_up_tip(mut repository: Repository) -> Repository {
    match warpfleet_git::look_up(&repository.url, &repository.revision).await {
        Ok(tip) => {
            repository.commit = tip.commit;
            repository.branch = tip.branch;
            repository.problem = None;
        }
        Err(problem) => repository.problem = Some(format!("the coordinator {problem}")),
    }
    repository
}

/// The run, the next due time and the alert share one transaction, so that a crash neither skips a scheduled
/// run nor starts it twice.
fn store_run(
    connection: &Connection,
    key: &ScheduleKey,
    record: &NewRun,
    trigger: Trigger,
) -> SqlResult<RunId> {
    let run = runs::insert(connection, record)?;
    schedules::set_last_run(connection, key, run)?;
    if let Trigger::Clock {
        next_due_at,
        late_alert,
        ..
    } = trigger
    {
        schedules::set_due(connection, key, next_due_at)?;
        if let Some(alert) = late_alert {
            raise(connection, &alert)?;
        }
    }
    Ok(run)
}

impl Schedules {
    /// Starts the schedule's run now, unless its last run is still running.
    pub async fn trigger(&self, key: ScheduleKey, caller: Caller) -> Result<RunId> {
        self.start(key, Trigger::Manual(caller)).await
    }

    pub(super) async fn start(&self, key: ScheduleKey, trigger: Trigger) -> Result<RunId> {
        let caller = match trigger {
            Trigger::Manual(caller) => caller,
            Trigger::Clock { .. } => Caller::Coordinator,
        };
        loop {
            self.access.record_revocations().await?;
            require_ready(&self.get(&key).await?, &trigger)?;
            let uploaded = self.submission(&key).await?;
            let mut submission = uploaded.clone();
            let lookups: JoinSet<_> = submission.repositories.drain(..).map(look_up_tip).collect();
            submission.repositories = lookups.join_all().await;
            let mut validated = self.fleet.validate(submission, caller).await?;
            // The matrix names another project if the schedule's has been renamed since the upload.
            validated.move_to_project(&key.project);

            let _lock = self.lock.lock().await;
            let stored = self.stored(&key).await?.ok_or_else(removed)?;
            require_ready(&stored.schedule, &trigger)?;
            if self.submission(&key).await? != uploaded {
                continue;
            }

            let mut record = validated.record;
            record.schedule = Some(key.name.clone());
            record.author.name = record.author.name.or(stored.schedule.author);
            // The run executes the code of the schedule's owner, so it gets the owner's token, whoever
            // triggered it.
            record.author.token = stored.token;
            let run = self
                .store
                .write(move |connection| store_run(connection, &key, &record, trigger))
                .await?;
            tracing::info!(%run, schedule = stored.schedule.name, project = stored.schedule.project, "started");
            self.fleet.start(run, validated.work);
            return Ok(run);
        }
    }
}
