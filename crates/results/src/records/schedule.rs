//! The record of a schedule.

use std::time::Duration;

use serde::Serialize;
use warpfleet_model::{RunId, RunState, Schedule, ScheduleState, TrackingOutcome, UtcTime};
use warpfleet_wording::age;

use super::RevisionFields;

#[derive(Clone, Debug, Serialize)]
pub struct ScheduleRecord<'a> {
    pub name: &'a str,
    pub project: &'a str,
    pub state: ScheduleState,
    pub cron: &'a str,
    pub time_zone: &'a str,
    pub timeout_s: u32,
    /// Only an active schedule has a next run.
    pub next_at: Option<UtcTime>,
    pub uploaded_at: UtcTime,
    /// The time since the upload, as in `3 days`.
    pub age: String,
    pub last_run: Option<RunId>,
    pub last_state: Option<RunState>,
    pub author: Option<&'a str>,
    pub stopped: Option<&'a str>,
    #[serde(flatten)]
    pub revision: RevisionFields<'a>,
    pub last_cancel_reason: Option<&'a str>,
    /// It is null unless the schedule's next run would not count in the history.
    pub left_out: Option<&'a TrackingOutcome>,
    pub left_out_note: Option<&'a str>,
}

impl<'a> ScheduleRecord<'a> {
    pub fn new(schedule: &'a Schedule, now: UtcTime) -> Self {
        let state = schedule.state();
        let last_run = schedule.last_run.as_ref();
        let left_out = schedule.left_out.as_ref();
        // If the coordinator's clock is ahead of ours, the age is zero.
        let since_upload =
            Duration::try_from(now.duration_since(schedule.uploaded_at)).unwrap_or_default();
        Self {
            name: &schedule.name,
            project: &schedule.project,
            state,
            cron: &schedule.cron,
            time_zone: &schedule.time_zone,
            timeout_s: schedule.timeout_s,
            next_at: (state == ScheduleState::Active).then_some(schedule.due_at),
            uploaded_at: schedule.uploaded_at,
            age: age(since_upload),
            last_run: last_run.map(|run| run.id),
            last_state: last_run.map(|run| run.state),
            author: schedule.author.as_deref(),
            stopped: schedule.stopped.as_deref(),
            revision: RevisionFields::new(schedule.revision.as_ref()),
            last_cancel_reason: last_run.and_then(|run| run.cancel_reason.as_deref()),
            left_out: left_out.map(|tracking| &tracking.outcome),
            left_out_note: left_out.map(|tracking| tracking.note.as_str()),
        }
    }
}
