//! Starts a schedule's run. Asking git takes long, so the schedule may be changed meanwhile and is checked again after.

use tokio::task::JoinSet;
use tonic::Status;
use warpfleet_git::Tip;
use warpfleet_proto::v1;
use warpfleet_results::records::adoption_command;

use crate::access::Caller;
use crate::coordinator::Core;
use crate::repeat::OpenRun;
use crate::scheduler::RunId;
use crate::store::alerts::{self, NewAlert};
use crate::store::runs::{self, NewRun};
use crate::store::schedules::{self, ScheduleKey};
use crate::store::tokens::Author;

pub enum Occasion {
    Trigger(Caller),
    Clock {
        due_at: String,
        next_due_at: String,
        /// If the run starts long after it was due.
        alert: Option<Box<NewAlert>>,
    },
}

pub(super) fn running(schedule: &v1::Schedule) -> Option<&v1::Run> {
    schedule
        .last_run
        .as_ref()
        .filter(|run| run.state == "running")
}

pub(super) fn is_still_due(schedule: &v1::Schedule, due_at: &str) -> bool {
    !schedule.paused && schedule.stopped.is_none() && schedule.due_at == due_at
}

fn require_ready(schedule: &v1::Schedule, occasion: &Occasion) -> Result<(), Status> {
    if let Some(why) = &schedule.stopped {
        let command = adoption_command(schedule);
        return Err(Status::failed_precondition(format!(
            "the schedule has stopped: {why}; `{command}` takes it over"
        )));
    }
    if let Some(run) = running(schedule) {
        return Err(Status::failed_precondition(format!(
            "its run {} is still running",
            run.id
        )));
    }
    match occasion {
        Occasion::Clock { due_at, .. } if !is_still_due(schedule, due_at) => {
            Err(Status::aborted("it is no longer due"))
        }
        _ => Ok(()),
    }
}

/// Where their branches are now. An old commit in the place of one that cannot be fetched would look like a quiet night.
async fn follow(repositories: Vec<v1::Repository>) -> Vec<v1::Repository> {
    let lookups = repositories.into_iter().map(|repository| async {
        match warpfleet_git::look_up(&repository.url, &repository.revision).await {
            Ok(Tip { commit, branch }) => v1::Repository {
                commit,
                branch,
                problem: None,
                ..repository
            },
            Err(problem) => v1::Repository {
                problem: Some(format!("the coordinator {problem}")),
                ..repository
            },
        }
    });
    JoinSet::from_iter(lookups).join_all().await
}

impl Core {
    /// The run, the next due time and the alert share one commit, so that a crash neither loses nor doubles a night.
    pub async fn start_schedule(
        &self,
        key: ScheduleKey,
        occasion: Occasion,
    ) -> Result<RunId, Status> {
        let caller = if let Occasion::Trigger(caller) = occasion {
            caller
        } else {
            Caller::Coordinator
        };
        loop {
            self.record_revocations().await?;
            require_ready(&self.schedule(&key).await?.schedule, &occasion)?;
            let uploaded = self.scheduled_submission(&key).await?;
            let repositories = follow(uploaded.repositories.clone()).await;
            let submission = v1::Submission {
                repositories,
                ..uploaded.clone()
            };
            let (new, submitted, queues) = self.prove(submission, caller).await?;

            let _turn = self.schedule_turn.lock().await;
            let stored = self.schedule(&key).await?;
            require_ready(&stored.schedule, &occasion)?;
            if self.scheduled_submission(&key).await? != uploaded {
                continue;
            }
            let author = Author {
                name: new.author.name.clone().or(stored.schedule.author),
                token: stored.token,
            };
            let new = NewRun {
                schedule: Some(key.name.clone()),
                author,
                ..new
            };
            let run = self.store.write(move |connection| {
                let run = runs::insert(connection, &new)?;
                schedules::set_last_run(connection, &key, run)?;
                if let Occasion::Clock {
                    next_due_at, alert, ..
                } = occasion
                {
                    schedules::set_due(connection, &key, &next_due_at)?;
                    alert
                        .iter()
                        .try_for_each(|alert| alerts::raise(connection, alert).map(drop))?;
                }
                Ok(run)
            });
            let run = run.await?;
            tracing::info!(
                run,
                schedule = stored.schedule.name,
                project = stored.schedule.project,
                "started"
            );
            self.open(run, OpenRun::matrix(submitted), queues);
            return Ok(run);
        }
    }
}
