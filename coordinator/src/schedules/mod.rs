//! Starts runs by the clock, and raises an alert for each that does not start.

mod calendar;

use std::sync::Arc;
use std::time::Duration;

pub use calendar::Calendar;
use jiff::{SignedDuration, Timestamp};
use prost::Message;
use tokio::task::JoinSet;
use tonic::Status;
use warpfleet_git::Tip;
use warpfleet_proto::{required, v1};

use crate::access::Caller;
use crate::coordinator::Core;
use crate::repeat::OpenRun;
use crate::scheduler::RunId;
use crate::service::require_name;
use crate::store::alerts::{self, Kind, NewAlert, Triage};
use crate::store::runs::{self, NewRun};
use crate::store::{schedules, time_text};

const TICK: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);
const DEFAULT_TIMEOUT_S: u32 = 6 * 3600;
/// A restart may delay a run so long without an alert.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

fn time_of(text: &str) -> Timestamp {
    text.parse().unwrap_or_default()
}

fn next_due(schedule: &v1::Schedule, after: Timestamp) -> Result<String, String> {
    Calendar::new(&schedule.cron, &schedule.time_zone)?.next_after(after).map(time_text)
}

fn running(schedule: &v1::Schedule) -> Option<&v1::Run> {
    schedule.last_run.as_ref().filter(|run| run.state == "running")
}

fn missing(schedule: &v1::Schedule, why: &str) -> NewAlert {
    let (name, due) = (&schedule.name, time_of(&schedule.due_at).strftime("%F %R UTC"));
    let statement = format!("The schedule {name} did not run at {due}: {why}.");
    NewAlert {
        schedule: Some(name.clone()),
        ..NewAlert::new(&schedule.project, Kind::Missing, name.clone(), statement)
    }
}

/// Where their branches are now. An old commit in the place of one that cannot be fetched would look like a quiet night.
async fn follow(repositories: Vec<v1::Repository>) -> Vec<v1::Repository> {
    let lookups = repositories.into_iter().map(|repository| async {
        match warpfleet_git::look_up(&repository.url, &repository.revision).await {
            Ok(Tip { commit, branch }) => v1::Repository { commit, branch, problem: None, ..repository },
            Err(problem) => v1::Repository { problem: Some(format!("the coordinator {problem}")), ..repository },
        }
    });
    JoinSet::from_iter(lookups).join_all().await
}

impl Core {
    pub async fn schedule(&self, name: &str) -> Result<v1::Schedule, Status> {
        let all = self.store.read(schedules::all).await?;
        let names: Vec<_> = all.iter().map(|schedule| schedule.name.clone()).collect();
        let found = all.into_iter().find(|schedule| schedule.name == name);
        found.ok_or_else(|| match names[..] {
            [] => Status::not_found("there are no schedules yet"),
            _ => Status::not_found(warpfleet_matrix::not_among("schedule", name, &names)),
        })
    }

    pub async fn put_schedule(&self, request: v1::PutScheduleRequest, caller: Caller) -> Result<(), Status> {
        let v1::PutScheduleRequest { name, cron, time_zone, timeout_s, submission } = request;
        require_name("a schedule's name", &name)?;
        let mut submission = v1::Submission { track: true, ..required(submission, "submission")? };
        if submission.priority() == v1::Priority::Unspecified {
            submission.set_priority(v1::Priority::Low);
        }
        let (proved, ..) = self.prove(submission.clone(), caller).await?;
        let _turn = self.schedule_turn.lock().await;
        let wanted = name.clone();
        let earlier = self.store.read(move |connection| schedules::get(connection, &wanted)).await?;
        let earlier = earlier.as_ref();
        let cron = cron.or(earlier.map(|earlier| earlier.cron.clone()));
        let mut schedule = v1::Schedule {
            name,
            project: proved.project,
            cron: cron.ok_or_else(|| Status::invalid_argument("a new schedule needs --cron, such as '0 2 * * *'"))?,
            time_zone: time_zone.or(earlier.map(|earlier| earlier.time_zone.clone())).unwrap_or_else(|| "UTC".into()),
            timeout_s: timeout_s.or(earlier.map(|earlier| earlier.timeout_s)).unwrap_or(DEFAULT_TIMEOUT_S).max(1),
            ..Default::default()
        };
        // An upload at the very moment that a run is due must not put it off by a day.
        schedule.due_at = match earlier {
            Some(same) if (&same.cron, &same.time_zone) == (&schedule.cron, &schedule.time_zone) => same.due_at.clone(),
            _ => next_due(&schedule, Timestamp::now()).map_err(Status::invalid_argument)?,
        };
        Ok(self.store.write(move |connection| schedules::put(connection, &schedule, &submission)).await?)
    }

    pub async fn pause_schedule(&self, name: &str, is_paused: bool) -> Result<(), Status> {
        let _turn = self.schedule_turn.lock().await;
        let schedule = self.schedule(name).await?;
        // What fell into the pause was not missed.
        let due_at = if schedule.paused { next_due(&schedule, Timestamp::now()).ok() } else { None };
        let written = self.store.write(move |connection| {
            due_at.iter().try_for_each(|due_at| schedules::set_due(connection, &schedule.name, due_at))?;
            schedules::set_paused(connection, &schedule.name, is_paused)
        });
        Ok(written.await?)
    }

    pub async fn remove_schedule(&self, name: &str) -> Result<(), Status> {
        let _turn = self.schedule_turn.lock().await;
        let name = self.schedule(name).await?.name;
        let removed = self.store.write(move |connection| {
            for alert in alerts::of_schedule(connection, &name)? {
                alerts::triage(connection, alert, Triage::Dismissed, "The schedule was removed.")?;
            }
            schedules::remove(connection, &name)
        });
        Ok(removed.await?)
    }

    pub async fn trigger_schedule(&self, name: &str, caller: Caller) -> Result<RunId, Status> {
        let _turn = self.schedule_turn.lock().await;
        let schedule = self.schedule(name).await?;
        self.start(&schedule, schedule.due_at.clone(), None, caller).await
    }

    /// The run, the next due time and the alert share one commit, so that a crash neither loses nor doubles a night.
    async fn start(
        &self,
        schedule: &v1::Schedule,
        due_at: String,
        alert: Option<NewAlert>,
        caller: Caller,
    ) -> Result<RunId, Status> {
        if let Some(run) = running(schedule) {
            return Err(Status::failed_precondition(format!("its run {} is still running", run.id)));
        }
        let name = schedule.name.clone();
        let stored = self.store.read(move |connection| schedules::submission(connection, &name)).await?;
        let mut submission =
            v1::Submission::decode(&stored[..]).map_err(|error| Status::data_loss(error.to_string()))?;
        submission.repositories = follow(submission.repositories).await;
        let (new, submitted, queues) = self.prove(submission, caller).await?;
        let (name, new) = (schedule.name.clone(), NewRun { schedule: Some(schedule.name.clone()), ..new });
        let run = self.store.write(move |connection| {
            let run = runs::insert(connection, &new)?;
            schedules::set_last_run(connection, &name, run)?;
            schedules::set_due(connection, &name, &due_at)?;
            alert.iter().try_for_each(|alert| alerts::raise(connection, alert).map(drop))?;
            Ok(run)
        });
        let run = run.await?;
        tracing::info!(run, schedule = schedule.name, "started");
        self.open(run, OpenRun::matrix(submitted), queues);
        Ok(run)
    }

    pub async fn keep_schedules(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            if let Err(error) = self.attend_to_schedules(Timestamp::now()).await {
                tracing::error!(error = error.message(), "cannot attend to the schedules");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }

    async fn attend_to_schedules(&self, now: Timestamp) -> Result<(), Status> {
        let _turn = self.schedule_turn.lock().await;
        for mut schedule in self.store.read(schedules::all).await? {
            let (is_due, timeout) = (!schedule.paused && time_of(&schedule.due_at) <= now, schedule.timeout_s.into());
            if let Some(run) = running(&schedule)
                && now.duration_since(time_of(&run.submitted_at)).as_secs() >= timeout
            {
                tracing::warn!(run = run.id, schedule = schedule.name, "its time is up");
                self.cancel(run.id).await?;
                schedule.last_run = None;
            }
            if is_due {
                self.start_when_due(&schedule, now).await?;
            }
        }
        Ok(())
    }

    /// However many times it was due, it runs once.
    async fn start_when_due(&self, schedule: &v1::Schedule, now: Timestamp) -> Result<(), Status> {
        let is_late = now.duration_since(time_of(&schedule.due_at)) > GRACE;
        let late = is_late.then(|| missing(schedule, "the coordinator was not running; it runs now"));
        let (due_at, why) = match next_due(schedule, now) {
            Err(why) => (time_text(now + GRACE), why),
            Ok(due_at) => match self.start(schedule, due_at.clone(), late, Caller::default()).await {
                Ok(_) => return Ok(()),
                Err(refusal) if refusal.code() == tonic::Code::Internal => return Err(refusal),
                Err(refusal) => (due_at, refusal.message().into()),
            },
        };
        tracing::warn!(schedule = schedule.name, why, "did not start");
        let (name, alert) = (schedule.name.clone(), missing(schedule, &why));
        let written = self.store.write(move |connection| {
            schedules::set_due(connection, &name, &due_at)?;
            alerts::raise(connection, &alert).map(drop)
        });
        Ok(written.await?)
    }
}
