//! Schedules: matrices that run by the clock. Each belongs to a project, and to the token that added or
//! adopted it.

mod calendar;
mod clock;
mod editing;
mod start;

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};
use warpfleet_model::{Schedule, ScheduleKey, Submission, UtcTime};
use warpfleet_store::Store;
use warpfleet_store::schedules::{self, StoredSchedule};
use warpfleet_wording::not_among;

pub use self::calendar::Calendar;
pub use self::editing::NewSchedule;
use crate::access::Access;
use crate::error::{Error, Result};
use crate::fleet::Fleet;

pub struct Schedules {
    store: Arc<Store>,
    access: Arc<Access>,
    fleet: Arc<Fleet>,
    /// This lock is held while a schedule is changed or its run is stored, but never during the slow steps:
    /// asking git, and validating a matrix.
    lock: Mutex<()>,
}

/// The error is a lower-case phrase.
fn next_due(schedule: &Schedule, after: UtcTime) -> Result<UtcTime, String> {
    let calendar = Calendar::new(&schedule.cron, &schedule.time_zone)?;
    Ok(calendar.next_after(after.timestamp())?.into())
}

fn removed() -> Error {
    Error::not_found("the schedule has been removed")
}

impl Schedules {
    pub fn new(store: Arc<Store>, access: Arc<Access>, fleet: Arc<Fleet>) -> Self {
        Self {
            store,
            access,
            fleet,
            lock: Mutex::default(),
        }
    }

    /// While the guard is held, no schedule changes or starts a run.
    pub async fn hold(&self) -> MutexGuard<'_, ()> {
        self.lock.lock().await
    }

    pub async fn all(&self) -> Result<Vec<Schedule>> {
        Ok(self.store.read(schedules::all).await?)
    }

    /// The project may be left out if only one project has a schedule of that name.
    pub async fn find(&self, name: &str, project: Option<&str>) -> Result<ScheduleKey> {
        let all = self.all().await?;
        if all.is_empty() {
            return Err(Error::not_found("there are no schedules yet"));
        }
        let mut candidates: Vec<_> = all
            .iter()
            .filter(|schedule| schedule.name == name)
            .collect();
        if candidates.is_empty() {
            let names: BTreeSet<_> = all.iter().map(|schedule| &schedule.name).collect();
            return Err(Error::not_found(not_among("schedule", name, names)));
        }

        let projects: Vec<_> = candidates
            .iter()
            .map(|schedule| format!("'{}'", schedule.project))
            .collect();
        let projects = projects.join(", ");
        if let Some(project) = project {
            candidates.retain(|schedule| schedule.project == project);
        }
        match candidates[..] {
            [only] => Ok(only.key()),
            [] => Err(Error::not_found(format!(
                "that project has no schedule {name}; these have: {projects}"
            ))),
            _ => Err(Error::invalid(format!(
                "several projects have a schedule {name}; choose one with --project: {projects}"
            ))),
        }
    }

    pub async fn get(&self, key: &ScheduleKey) -> Result<Schedule> {
        Ok(self.stored(key).await?.ok_or_else(removed)?.schedule)
    }

    async fn stored(&self, key: &ScheduleKey) -> Result<Option<StoredSchedule>> {
        let key = key.clone();
        Ok(self
            .store
            .read(move |connection| schedules::get(connection, &key))
            .await?)
    }

    async fn submission(&self, key: &ScheduleKey) -> Result<Submission> {
        let key = key.clone();
        let submission = self
            .store
            .read(move |connection| schedules::submission(connection, &key))
            .await?;
        submission.ok_or_else(removed)
    }
}
