//! Starts runs by the clock, cancels those that take too long, and raises an alert for each that does not
//! start.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use tokio::task::JoinHandle;
use warpfleet_model::{AlertKind, Run, RunId, Schedule, ScheduleKey, ScheduleState, UtcTime};
use warpfleet_store::alerts::NewAlert;
use warpfleet_store::{now, schedules};

use super::start::{Trigger, is_still_due, running_run};
use super::{Schedules, next_due};
use crate::alerts::raise;
use crate::error::{ErrorKind, Result};

const TICK: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(10);
/// A restart may delay a run for this long without an alert.
const GRACE: SignedDuration = SignedDuration::from_hours(1);
/// A clock that is set back by no more than this does not repeat the run that has just started.
const SMALL_CORRECTION: SignedDuration = SignedDuration::from_mins(1);

fn later_by(time: UtcTime, duration: SignedDuration) -> UtcTime {
    time.timestamp()
        .checked_add(duration)
        .map_or(time, UtcTime::from)
}

fn missed_run_alert(schedule: &Schedule, why: &str) -> NewAlert {
    let name = &schedule.name;
    let due = schedule.due_at.timestamp().strftime("%F %R UTC");
    let statement = format!("The schedule {name} did not run at {due}: {why}.");
    NewAlert {
        schedule: Some(name.clone()),
        ..NewAlert::new(
            &schedule.project,
            AlertKind::Missing,
            name.clone(),
            statement,
        )
    }
}

/// Returns a corrected due time if the stored one lies too far ahead, as it does after the system clock has
/// been set back.
fn corrected_due(schedule: &Schedule, now: UtcTime) -> Option<UtcTime> {
    let latest_possible = next_due(schedule, later_by(now, SMALL_CORRECTION)).ok()?;
    if schedule.due_at <= latest_possible {
        return None;
    }
    next_due(schedule, now).ok()
}

/// How long a run has been running. From its first sighting on, this is counted on a clock that cannot jump.
struct RunAge {
    run: RunId,
    age_when_first_seen: Duration,
    first_seen: Instant,
}

impl RunAge {
    fn new(run: &Run, now: UtcTime) -> Self {
        Self {
            run: run.id,
            age_when_first_seen: now
                .duration_since(run.submitted_at)
                .try_into()
                .unwrap_or_default(),
            first_seen: Instant::now(),
        }
    }

    fn get(&self) -> Duration {
        self.age_when_first_seen + self.first_seen.elapsed()
    }
}

/// What is remembered from one tick to the next.
#[derive(Default)]
struct ClockState {
    /// Each start has a task of its own, so that a git server that hangs delays only its own schedule.
    starts: HashMap<ScheduleKey, JoinHandle<()>>,
    run_ages: HashMap<ScheduleKey, RunAge>,
}

impl Schedules {
    /// Never returns.
    pub async fn run_by_the_clock(self: Arc<Self>) {
        let mut state = ClockState::default();
        loop {
            tokio::time::sleep(TICK).await;
            if let Err(error) = self.tick(&mut state).await {
                tracing::error!(error = error.message, "cannot attend to the schedules");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }

    async fn tick(self: &Arc<Self>, state: &mut ClockState) -> Result<()> {
        state.starts.retain(|_, start| !start.is_finished());
        let _lock = self.lock.lock().await;
        let now = now();
        for schedule in self.all().await? {
            self.cancel_if_timed_out(&schedule, state, now).await?;

            let key = schedule.key();
            if schedule.state() != ScheduleState::Active || state.starts.contains_key(&key) {
                continue;
            }
            if schedule.due_at <= now {
                let start = tokio::spawn(self.clone().start_due_run(schedule, now));
                state.starts.insert(key, start);
            } else if let Some(due_at) = corrected_due(&schedule, now) {
                tracing::warn!(schedule = schedule.name, %due_at, "the clock has gone back, so it is due earlier");
                self.store
                    .write(move |connection| schedules::set_due(connection, &key, due_at))
                    .await?;
            }
        }
        Ok(())
    }

    async fn cancel_if_timed_out(
        &self,
        schedule: &Schedule,
        state: &mut ClockState,
        now: UtcTime,
    ) -> Result<()> {
        let Some(run) = running_run(schedule) else {
            return Ok(());
        };
        let age = state
            .run_ages
            .entry(schedule.key())
            .or_insert_with(|| RunAge::new(run, now));
        if age.run != run.id {
            *age = RunAge::new(run, now);
        }
        if age.get().as_secs() >= u64::from(schedule.timeout_s) {
            tracing::warn!(run = %run.id, schedule = schedule.name, "its time is up");
            let timeout = SignedDuration::from_secs(schedule.timeout_s.into());
            let reason = format!("it timed out after {timeout:#}");
            self.fleet.cancel(run.id, &reason).await?;
        }
        Ok(())
    }

    async fn start_due_run(self: Arc<Self>, schedule: Schedule, now: UtcTime) {
        if let Err(error) = self.start_or_raise_alert(&schedule, now).await {
            tracing::error!(
                schedule = schedule.name,
                error = error.message,
                "cannot start the schedule"
            );
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    /// However many due times have passed, the schedule runs once.
    async fn start_or_raise_alert(&self, schedule: &Schedule, now: UtcTime) -> Result<()> {
        let next_due_at = match next_due(schedule, now) {
            Ok(next_due_at) => next_due_at,
            Err(why) => return self.skip_run(schedule, why, later_by(now, GRACE)).await,
        };
        let is_late = now.duration_since(schedule.due_at) > GRACE;
        let why_late = "the coordinator was not running, or its clock jumped; it runs now";
        let trigger = Trigger::Clock {
            due_at: schedule.due_at,
            next_due_at,
            late_alert: is_late.then(|| missed_run_alert(schedule, why_late).into()),
        };
        match self.start(schedule.key(), trigger).await {
            Ok(_) => Ok(()),
            // The schedule stays due, and is tried again once the database works.
            Err(error) if error.kind == ErrorKind::Internal => Err(error),
            Err(refusal) => self.skip_run(schedule, refusal.message, next_due_at).await,
        }
    }

    /// Gives up the run that is due, with an alert that says why.
    async fn skip_run(&self, schedule: &Schedule, why: String, next_due_at: UtcTime) -> Result<()> {
        let alert = missed_run_alert(schedule, &why);
        let key = schedule.key();
        let due_at = schedule.due_at;
        let _lock = self.lock.lock().await;
        let written = self.store.write(move |connection| {
            // A schedule that was paused, stopped or removed meanwhile has missed nothing.
            let stored = schedules::get(connection, &key)?;
            if stored.is_some_and(|stored| is_still_due(&stored.schedule, due_at)) {
                tracing::warn!(schedule = key.name, why, "did not start");
                schedules::set_due(connection, &key, next_due_at)?;
                raise(connection, &alert)?;
            }
            Ok(())
        });
        Ok(written.await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Corrects the due time of a schedule that runs every night at two.
    fn corrected(due_at: &str, now: &str) -> Option<String> {
        let schedule = Schedule {
            cron: "0 2 * * *".into(),
            time_zone: "UTC".into(),
            due_at: due_at.parse().unwrap(),
            ..Schedule::default()
        };
        corrected_due(&schedule, now.parse().unwrap()).map(|time| time.to_string())
    }

    #[test]
    fn a_due_time_comes_back_with_the_clock_but_a_small_correction_repeats_no_run() {
        assert_eq!(
            corrected("2028-03-02T02:00Z", "2027-03-01T12:00Z").unwrap(),
            "2027-03-02T02:00:00.000Z"
        );
        assert_eq!(corrected("2027-03-02T02:00Z", "2027-03-01T12:00Z"), None);
        assert_eq!(corrected("2027-03-02T02:00Z", "2027-03-01T01:59:30Z"), None);
    }
}
