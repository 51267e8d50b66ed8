//! Starts runs by the clock, ends those that take too long, and raises an alert for each that does not start.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinHandle;
use tonic::{Code, Status};
use warpfleet_proto::v1;

use super::next_due;
use super::start::{Occasion, is_still_due, running};
use crate::coordinator::Core;
use crate::scheduler::RunId;
use crate::store::alerts::{self, Kind, NewAlert};
use crate::store::schedules::{self, ScheduleKey};
use crate::store::time_text;

const TICK: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);
/// A restart may delay a run so long without an alert.
const GRACE: SignedDuration = SignedDuration::from_hours(1);
/// A clock that is corrected by no more than this does not repeat the run that has just started.
const SMALL_CORRECTION: SignedDuration = SignedDuration::from_mins(1);

fn time_of(text: &str) -> Timestamp {
    text.parse().unwrap_or_default()
}

fn missing(schedule: &v1::Schedule, why: &str) -> NewAlert {
    let name = &schedule.name;
    let due = time_of(&schedule.due_at).strftime("%F %R UTC");
    let statement = format!("The schedule {name} did not run at {due}: {why}.");
    NewAlert {
        schedule: Some(name.clone()),
        ..NewAlert::new(&schedule.project, Kind::Missing, name.clone(), statement)
    }
}

/// The right due time, if the schedule's was set while the clock was ahead.
fn corrected_due(schedule: &v1::Schedule, now: Timestamp) -> Option<String> {
    let latest = next_due(schedule, now.checked_add(SMALL_CORRECTION).ok()?).ok()?;
    if schedule.due_at > latest {
        next_due(schedule, now).ok()
    } else {
        None
    }
}

/// How long a run has run. From its first sight on this is counted on a clock that cannot jump.
struct RunAge {
    run: RunId,
    when_first_seen: Duration,
    first_seen: Instant,
}

impl RunAge {
    fn new(run: &v1::Run, now: Timestamp) -> Self {
        let when_first_seen = now
            .duration_since(time_of(&run.submitted_at))
            .try_into()
            .unwrap_or_default();
        Self {
            run: run.id,
            when_first_seen,
            first_seen: Instant::now(),
        }
    }

    fn get(&self) -> Duration {
        self.when_first_seen + self.first_seen.elapsed()
    }
}

#[derive(Default)]
struct Watch {
    /// Each start has a task of its own, so that a git server that hangs delays only its own schedule.
    starts: HashMap<ScheduleKey, JoinHandle<()>>,
    ages: HashMap<ScheduleKey, RunAge>,
}

impl Core {
    pub async fn keep_schedules(self: Arc<Self>) {
        let mut watch = Watch::default();
        loop {
            tokio::time::sleep(TICK).await;
            if let Err(error) = self.attend_to_schedules(&mut watch).await {
                tracing::error!(error = error.message(), "cannot attend to the schedules");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }

    async fn attend_to_schedules(self: &Arc<Self>, watch: &mut Watch) -> Result<(), Status> {
        watch.starts.retain(|_, start| !start.is_finished());
        let _turn = self.schedule_turn.lock().await;
        let now = Timestamp::now();
        for schedule in self.store.read(schedules::all).await? {
            let key = ScheduleKey::of(&schedule);
            if let Some(run) = running(&schedule) {
                let age = watch.ages.remove(&key).filter(|age| age.run == run.id);
                let age = age.unwrap_or_else(|| RunAge::new(run, now));
                if age.get().as_secs() >= schedule.timeout_s.into() {
                    tracing::warn!(run = run.id, schedule = schedule.name, "its time is up");
                    self.cancel(run.id).await?;
                }
                watch.ages.insert(key.clone(), age);
            }
            if schedule.paused || schedule.stopped.is_some() || watch.starts.contains_key(&key) {
                continue;
            }
            if time_of(&schedule.due_at) <= now {
                watch.starts.insert(
                    key,
                    tokio::spawn(self.clone().start_when_due(schedule, now)),
                );
            } else if let Some(due_at) = corrected_due(&schedule, now) {
                tracing::warn!(
                    schedule = schedule.name,
                    due_at,
                    "the clock has gone back, so it is due earlier"
                );
                self.store
                    .write(move |connection| schedules::set_due(connection, &key, &due_at))
                    .await?;
            }
        }
        Ok(())
    }

    async fn start_when_due(self: Arc<Self>, schedule: v1::Schedule, now: Timestamp) {
        if let Err(error) = self.start_or_raise_alert(&schedule, now).await {
            tracing::error!(
                schedule = schedule.name,
                error = error.message(),
                "cannot start the schedule"
            );
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    /// However many times it was due, it runs once.
    async fn start_or_raise_alert(
        &self,
        schedule: &v1::Schedule,
        now: Timestamp,
    ) -> Result<(), Status> {
        let key = ScheduleKey::of(schedule);
        let is_late = now.duration_since(time_of(&schedule.due_at)) > GRACE;
        let late = "the coordinator was not running, or its clock jumped; it runs now";
        let (next_due_at, why) = match next_due(schedule, now) {
            Err(why) => (time_text(now.checked_add(GRACE).unwrap_or(now)), why),
            Ok(next_due_at) => {
                let occasion = Occasion::Clock {
                    due_at: schedule.due_at.clone(),
                    next_due_at: next_due_at.clone(),
                    alert: is_late.then(|| missing(schedule, late).into()),
                };
                match self.start_schedule(key.clone(), occasion).await {
                    Ok(_) => return Ok(()),
                    Err(refusal) if refusal.code() == Code::Internal => return Err(refusal),
                    Err(refusal) => (next_due_at, refusal.message().into()),
                }
            }
        };
        let alert = missing(schedule, &why);
        let due_at = schedule.due_at.clone();
        let _turn = self.schedule_turn.lock().await;
        let written = self.store.write(move |connection| {
            // One that was paused, stopped or removed meanwhile has missed nothing.
            if schedules::get(connection, &key)?
                .is_some_and(|stored| is_still_due(&stored.schedule, &due_at))
            {
                tracing::warn!(schedule = key.name, why, "did not start");
                schedules::set_due(connection, &key, &next_due_at)?;
                alerts::raise(connection, &alert)?;
            }
            Ok(())
        });
        Ok(written.await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_due_time_comes_back_with_the_clock_but_a_small_correction_repeats_no_run() {
        let corrected = |due_at: &str, now: &str| {
            let schedule = v1::Schedule {
                cron: "0 2 * * *".into(),
                time_zone: "UTC".into(),
                due_at: time_text(time_of(due_at)),
                ..Default::default()
            };
            corrected_due(&schedule, time_of(now))
        };
        assert_eq!(
            corrected("2028-03-02T02:00Z", "2027-03-01T12:00Z").unwrap(),
            "2027-03-02T02:00:00.000Z"
        );
        assert_eq!(corrected("2027-03-02T02:00Z", "2027-03-01T12:00Z"), None);
        assert_eq!(corrected("2027-03-02T02:00Z", "2027-03-01T01:59:30Z"), None);
    }
}
