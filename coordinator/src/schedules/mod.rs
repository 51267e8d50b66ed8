//! Schedules as people change them. Each belongs to a project, and to the token that added or adopted it.

mod calendar;
mod clock;
mod start;

use std::collections::BTreeSet;

pub use calendar::Calendar;
use jiff::Timestamp;
use prost::Message;
pub use start::Occasion;
use tonic::Status;
use warpfleet_proto::{required, v1};

use crate::access::Caller;
use crate::coordinator::{Core, compute};
use crate::service::require_name;
use crate::store::alerts::{self, Triage};
use crate::store::runs::NewRun;
use crate::store::schedules::{self, ScheduleKey, StoredSchedule};
use crate::store::time_text;
use crate::submission::plan_of;

const DEFAULT_TIMEOUT_S: u32 = 6 * 3600;

fn next_due(schedule: &v1::Schedule, after: Timestamp) -> Result<String, String> {
    Calendar::new(&schedule.cron, &schedule.time_zone)?
        .next_after(after)
        .map(time_text)
}

fn removed() -> Status {
    Status::not_found("the schedule has been removed")
}

/// Nothing else tells apart two teams that name no project and whose benchmarks have a name in common.
fn require_same_author(earlier: &v1::Schedule, new: &NewRun) -> Result<(), Status> {
    match (&earlier.author, &new.author.name) {
        (Some(owner), Some(caller)) if owner != caller => Err(Status::invalid_argument(format!(
            "there is a schedule {name} of `{owner}`, which may be another team's; set `project` in the matrix, choose \
             another --name, or take it over first with `warpfleet schedule adopt {name}`",
            name = earlier.name
        ))),
        _ => Ok(()),
    }
}

impl Core {
    /// The project may be left out if only one has a schedule of that name.
    pub async fn find_schedule(
        &self,
        name: &str,
        project: Option<&str>,
    ) -> Result<ScheduleKey, Status> {
        let mut all = self.store.read(schedules::all).await?;
        if all.is_empty() {
            return Err(Status::not_found("there are no schedules yet"));
        }
        let names = Vec::from_iter(BTreeSet::from_iter(
            all.iter().map(|schedule| schedule.name.clone()),
        ));
        all.retain(|schedule| schedule.name == name);
        let projects =
            Vec::from_iter(all.iter().map(|schedule| format!("'{}'", schedule.project))).join(", ");
        all.retain(|schedule| project.is_none_or(|project| schedule.project == project));
        match &all[..] {
            [only] => Ok(ScheduleKey::of(only)),
            [] if projects.is_empty() => Err(Status::not_found(warpfleet_matrix::not_among(
                "schedule", name, &names,
            ))),
            [] => Err(Status::not_found(format!(
                "that project has no schedule {name}; these have: {projects}"
            ))),
            _ => Err(Status::invalid_argument(format!(
                "several projects have a schedule {name}; choose one with --project: {projects}"
            ))),
        }
    }

    pub async fn schedule(&self, key: &ScheduleKey) -> Result<StoredSchedule, Status> {
        let key = key.clone();
        self.store
            .read(move |connection| schedules::get(connection, &key))
            .await?
            .ok_or_else(removed)
    }

    async fn scheduled_submission(&self, key: &ScheduleKey) -> Result<v1::Submission, Status> {
        let key = key.clone();
        let bytes = self
            .store
            .read(move |connection| schedules::submission(connection, &key))
            .await?;
        v1::Submission::decode(&bytes.ok_or_else(removed)?[..])
            .map_err(|error| Status::data_loss(error.to_string()))
    }

    pub async fn put_schedule(
        &self,
        request: v1::PutScheduleRequest,
        caller: Caller,
    ) -> Result<ScheduleKey, Status> {
        let v1::PutScheduleRequest {
            name,
            cron,
            time_zone,
            timeout_s,
            submission,
        } = request;
        require_name("a schedule's name", &name)?;
        let mut submission = v1::Submission {
            track: true,
            ..required(submission, "submission")?
        };
        if submission.priority() == v1::Priority::Unspecified {
            submission.set_priority(v1::Priority::Low);
        }
        let (proved, ..) = self.prove(submission.clone(), caller).await?;
        let key = ScheduleKey {
            project: proved.project.clone(),
            name,
        };

        let _turn = self.schedule_turn.lock().await;
        let wanted = key.clone();
        let earlier = self
            .store
            .read(move |connection| schedules::get(connection, &wanted))
            .await?;
        let earlier = earlier.as_ref().map(|stored| &stored.schedule);
        if let Some(earlier) = earlier.filter(|_| key.project.is_empty()) {
            require_same_author(earlier, &proved)?;
            self.require_same_suite(&key, &proved).await?;
        }
        let cron = cron.or(earlier.map(|earlier| earlier.cron.clone()));
        let mut schedule = v1::Schedule {
            name: key.name.clone(),
            project: key.project.clone(),
            cron: cron.ok_or_else(|| {
                Status::invalid_argument("a new schedule needs --cron, such as '0 2 * * *'")
            })?,
            time_zone: time_zone
                .or(earlier.map(|earlier| earlier.time_zone.clone()))
                .unwrap_or_else(|| "UTC".into()),
            timeout_s: timeout_s
                .or(earlier.map(|earlier| earlier.timeout_s))
                .unwrap_or(DEFAULT_TIMEOUT_S)
                .max(1),
            ..Default::default()
        };
        // An upload at the very moment that a run is due must not put it off by a day.
        let with_same_timing = earlier.filter(|earlier| {
            earlier.cron == schedule.cron
                && earlier.time_zone == schedule.time_zone
                && earlier.stopped.is_none()
        });
        schedule.due_at = match with_same_timing {
            Some(earlier) => earlier.due_at.clone(),
            None => next_due(&schedule, Timestamp::now()).map_err(Status::invalid_argument)?,
        };
        let written = self.store.write(move |connection| {
            schedules::put(connection, &schedule, &submission)?;
            schedules::set_owner(connection, &key, &proved.author)?;
            Ok(key)
        });
        Ok(written.await?)
    }

    /// Two teams that name no project are told apart by their benchmarks.
    async fn require_same_suite(&self, key: &ScheduleKey, new: &NewRun) -> Result<(), Status> {
        let earlier = self.scheduled_submission(key).await?;
        // One that can no longer be read starts no runs, and needs replacing.
        let Ok(earlier) = compute(move || plan_of(&earlier)).await? else {
            return Ok(());
        };
        if earlier
            .benchmarks()
            .iter()
            .any(|earlier| new.benchmarks.iter().any(|new| new.name == earlier.name))
        {
            return Ok(());
        }
        Err(Status::invalid_argument(format!(
            "there is a schedule {} with none of these benchmarks, which may be another team's; set `project` in the \
             matrix, choose another --name, or remove that schedule first",
            key.name
        )))
    }

    pub async fn pause_schedule(&self, key: ScheduleKey, is_paused: bool) -> Result<(), Status> {
        let _turn = self.schedule_turn.lock().await;
        let schedule = self.schedule(&key).await?.schedule;
        // What fell into the pause was not missed.
        let due_at = if schedule.paused {
            next_due(&schedule, Timestamp::now()).ok()
        } else {
            None
        };
        let written = self.store.write(move |connection| {
            due_at
                .iter()
                .try_for_each(|due_at| schedules::set_due(connection, &key, due_at))?;
            schedules::set_paused(connection, &key, is_paused)
        });
        Ok(written.await?)
    }

    /// The caller must be allowed to submit the schedule's matrix itself.
    pub async fn adopt_schedule(&self, key: ScheduleKey, caller: Caller) -> Result<(), Status> {
        let submission = self.scheduled_submission(&key).await?;
        let (proved, ..) = self.prove(submission.clone(), caller).await?;
        let _turn = self.schedule_turn.lock().await;
        if self.scheduled_submission(&key).await? != submission {
            return Err(Status::aborted(
                "the schedule has just been replaced; look at it again",
            ));
        }
        let schedule = self.schedule(&key).await?.schedule;
        // An alert has told of the runs that it missed while it was stopped.
        let due_at = schedule
            .stopped
            .as_ref()
            .and_then(|_| next_due(&schedule, Timestamp::now()).ok());
        tracing::info!(
            schedule = key.name,
            project = key.project,
            by = proved.author.name,
            "adopted"
        );
        let written = self.store.write(move |connection| {
            due_at
                .iter()
                .try_for_each(|due_at| schedules::set_due(connection, &key, due_at))?;
            schedules::set_owner(connection, &key, &proved.author)
        });
        Ok(written.await?)
    }

    pub async fn remove_schedule(&self, key: ScheduleKey, caller: Caller) -> Result<(), Status> {
        let author = self.author(caller)?;
        let _turn = self.schedule_turn.lock().await;
        tracing::info!(
            schedule = key.name,
            project = key.project,
            by = author.name,
            "removed"
        );
        let removed = self.store.write(move |connection| {
            for alert in alerts::of_schedule(connection, &key)? {
                alerts::triage(
                    connection,
                    alert,
                    Triage::Dismissed,
                    "The schedule was removed.",
                    &author,
                )?;
            }
            schedules::remove(connection, &key)
        });
        Ok(removed.await?)
    }
}
