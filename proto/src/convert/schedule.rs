//! Schedules on the wire.

use warpfleet_model::{Run, Schedule, Tracking};

use super::{Malformed, parse_time};
use crate::v1;

impl From<Schedule> for v1::Schedule {
    fn from(schedule: Schedule) -> Self {
        Self {
            name: schedule.name,
            project: schedule.project,
            cron: schedule.cron,
            time_zone: schedule.time_zone,
            timeout_s: schedule.timeout_s,
            paused: schedule.paused,
            revision: schedule.revision.map(Into::into),
            uploaded_at: schedule.uploaded_at.to_string(),
            due_at: schedule.due_at.to_string(),
            last_run: schedule.last_run.map(Into::into),
            author: schedule.author,
            stopped: schedule.stopped,
            left_out: schedule.left_out.map(Into::into),
        }
    }
}

impl TryFrom<v1::Schedule> for Schedule {
    type Error = Malformed;

    fn try_from(schedule: v1::Schedule) -> Result<Self, Malformed> {
        Ok(Self {
            name: schedule.name,
            project: schedule.project,
            cron: schedule.cron,
            time_zone: schedule.time_zone,
            timeout_s: schedule.timeout_s,
            paused: schedule.paused,
            revision: schedule.revision.map(Into::into),
            uploaded_at: parse_time(&schedule.uploaded_at)?,
            due_at: parse_time(&schedule.due_at)?,
            last_run: schedule.last_run.map(Run::try_from).transpose()?,
            author: schedule.author,
            stopped: schedule.stopped,
            left_out: schedule.left_out.map(Tracking::try_from).transpose()?,
        })
    }
}
