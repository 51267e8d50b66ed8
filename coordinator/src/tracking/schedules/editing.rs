//! How people add, replace, pause, adopt and remove schedules.

use warpfleet_matrix::Plan;
use warpfleet_model::{AlertState, Priority, Schedule, ScheduleKey, Submission};
use warpfleet_store::runs::NewRun;
use warpfleet_store::{alerts, expected, now, schedules};

use super::{Schedules, next_due};
use crate::access::Caller;
use crate::alerts::drop_series;
use crate::error::{Error, ErrorKind, Result};
use crate::tasks::run_blocking;
use crate::tracking::branches::check_schedule;

const DEFAULT_TIMEOUT_S: u32 = 6 * 3600;
const DEFAULT_TIME_ZONE: &str = "UTC";

/// A schedule as a user uploads it. If it replaces one, each setting that is `None` stays as it was.
pub struct NewSchedule {
    pub name: String,
    pub cron: Option<String>,
    pub time_zone: Option<String>,
    pub timeout_s: Option<u32>,
    pub submission: Submission,
}

impl NewSchedule {
    /// The schedule with its settings and its due time. The store fills in the rest.
    fn to_schedule(&self, project: String, earlier: Option<&Schedule>) -> Result<Schedule> {
        let cron = self.cron.as_ref().or(earlier.map(|earlier| &earlier.cron));
        let cron =
            cron.ok_or_else(|| Error::invalid("a new schedule needs --cron, such as '0 2 * * *'"))?;
        let time_zone = self
            .time_zone
            .as_ref()
            .or(earlier.map(|earlier| &earlier.time_zone));
        let timeout_s = self.timeout_s.or(earlier.map(|earlier| earlier.timeout_s));
        let mut schedule = Schedule {
            name: self.name.clone(),
            project,
            cron: cron.clone(),
            time_zone: time_zone.map_or(DEFAULT_TIME_ZONE, String::as_str).into(),
            timeout_s: timeout_s.unwrap_or(DEFAULT_TIMEOUT_S).max(1),
            ..Schedule::default()
        };

        schedule.due_at = match earlier {
            // An upload at the very moment that a run is due must not put that run off by a day.
            Some(earlier) if earlier.stopped.is_none() && has_same_timing(earlier, &schedule) => {
                earlier.due_at
            }
            _ => next_due(&schedule, now()).map_err(Error::invalid)?,
        };
        Ok(schedule)
    }
}

fn has_same_timing(first: &Schedule, second: &Schedule) -> bool {
    first.cron == second.cron && first.time_zone == second.time_zone
}

fn require_same_author(earlier: &Schedule, new: &NewRun) -> Result<()> {
    match (&earlier.author, &new.author.name) {
        (Some(owner), Some(caller)) if owner != caller => Err(Error::invalid(format!(
            "there is a schedule {name} of `{owner}`, which may be another team's; set `project` in the matrix, choose \
             another --name, or take it over first with `warpfleet schedule adopt {name}`",
            name = earlier.name
        ))),
        _ => Ok(()),
    }
}

impl Schedules {
    /// Adds a schedule, or replaces its project's schedule of that name. It then belongs to the caller.
    pub async fn put(&self, mut new: NewSchedule, caller: Caller) -> Result<ScheduleKey> {
        new.submission.track = true;
        new.submission.priority.get_or_insert(Priority::Low);
        let run = self
            .fleet
            .validate(new.submission.clone(), caller)
            .await?
            .record;
        let key = ScheduleKey {
            project: run.project.clone(),
            name: new.name.clone(),
        };

        let _lock = self.lock.lock().await;
        let earlier = self.stored(&key).await?.map(|stored| stored.schedule);
        // Two teams that name no project can only be told apart by their tokens and their benchmarks.
        if let Some(earlier) = &earlier
            && key.project.is_empty()
        {
            require_same_author(earlier, &run)?;
            self.require_shared_benchmark(&key, &run).await?;
        }

        let schedule = new.to_schedule(key.project.clone(), earlier.as_ref())?;
        let written = self.store.write(move |connection| {
            schedules::put(connection, &schedule, &new.submission)?;
            schedules::set_owner(connection, &key, &run.author)?;
            check_schedule(connection, &key)?;
            Ok(key)
        });
        Ok(written.await?)
    }

    async fn require_shared_benchmark(&self, key: &ScheduleKey, new: &NewRun) -> Result<()> {
        let earlier = self.submission(key).await?;
        // A schedule that can no longer be read starts no runs, so anyone may replace it.
        let Ok(earlier) = run_blocking(move || Plan::of_submission(&earlier)).await? else {
            return Ok(());
        };
        for benchmark in earlier.benchmarks() {
            if new.benchmarks.iter().any(|new| new.name == benchmark.name) {
                return Ok(());
            }
        }
        Err(Error::invalid(format!(
            "there is a schedule {} with none of these benchmarks, which may be another team's; set `project` in the \
             matrix, choose another --name, or remove that schedule first",
            key.name
        )))
    }

    pub async fn set_paused(&self, key: ScheduleKey, is_paused: bool) -> Result<()> {
        let _lock = self.lock.lock().await;
        let schedule = self.get(&key).await?;
        let written = self.store.write(move |connection| {
            // The runs that fell into a pause do not count as missed.
            if schedule.paused
                && let Ok(due_at) = next_due(&schedule, now())
            {
                schedules::set_due(connection, &key, due_at)?;
            }
            schedules::set_paused(connection, &key, is_paused)
        });
        Ok(written.await?)
    }

    /// Makes a schedule the caller's. The caller must be allowed to submit the schedule's matrix.
    pub async fn adopt(&self, key: ScheduleKey, caller: Caller) -> Result<()> {
        let submission = self.submission(&key).await?;
        let author = self
            .fleet
            .validate(submission.clone(), caller)
            .await?
            .record
            .author;

        let _lock = self.lock.lock().await;
        if self.submission(&key).await? != submission {
            let message = "the schedule has just been replaced; look at it again";
            return Err(Error::new(ErrorKind::ChangedMeanwhile, message));
        }
        let schedule = self.get(&key).await?;
        tracing::info!(
            schedule = key.name,
            project = key.project,
            by = author.name,
            "adopted"
        );
        let written = self.store.write(move |connection| {
            // An alert has already told of the runs that the schedule missed while it was stopped.
            if schedule.stopped.is_some()
                && let Ok(due_at) = next_due(&schedule, now())
            {
                schedules::set_due(connection, &key, due_at)?;
            }
            schedules::set_owner(connection, &key, &author)
        });
        Ok(written.await?)
    }

    pub async fn remove(&self, key: ScheduleKey, caller: Caller) -> Result<()> {
        let author = self.access.author(caller)?;
        let _lock = self.lock.lock().await;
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
                    AlertState::Dismissed,
                    "The schedule was removed.",
                    &author,
                )?;
            }
            let matrix = expected::matrix_of_schedule(&key.name);
            let mut unwatched = Vec::new();
            for series in expected::remove_matrix(connection, &key.project, &matrix)? {
                if !expected::by_any_matrix(connection, series)? {
                    unwatched.push(series);
                }
            }
            drop_series(connection, &unwatched)?;
            schedules::remove(connection, &key)
        });
        Ok(removed.await?)
    }
}
