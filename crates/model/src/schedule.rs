//! A schedule: a matrix that the coordinator runs by the clock.

use serde::Serialize;
use strum::Display;

use crate::{Revision, Run, TokenEnd, Tracking, UtcTime};

/// A schedule's name is unique only within its project.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScheduleKey {
    pub project: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    pub name: String,
    pub project: String,
    pub cron: String,
    /// An IANA name, such as `Europe/Berlin`.
    pub time_zone: String,
    /// A run of the schedule is cancelled after this many seconds.
    pub timeout_s: u32,
    pub paused: bool,
    pub revision: Option<Revision>,
    pub uploaded_at: UtcTime,
    pub due_at: UtcTime,
    pub last_run: Option<Run>,
    /// Who added or adopted the schedule, in the form of `Run::author`.
    pub author: Option<String>,
    /// Why the schedule starts no runs until someone adopts it: its token is no longer valid.
    pub stopped: Option<String>,
    /// Why the uploaded files' next run would not count in the project's history, as after newer commits have
    /// been tracked.
    pub left_out: Option<Tracking>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum ScheduleState {
    Active,
    Paused,
    Stopped,
}

impl Schedule {
    pub fn key(&self) -> ScheduleKey {
        ScheduleKey {
            project: self.project.clone(),
            name: self.name.clone(),
        }
    }

    pub fn state(&self) -> ScheduleState {
        if self.stopped.is_some() {
            ScheduleState::Stopped
        } else if self.paused {
            ScheduleState::Paused
        } else {
            ScheduleState::Active
        }
    }

    /// The command with which the holder of another token takes the schedule over.
    pub fn adoption_command(&self) -> String {
        let words = [
            "warpfleet",
            "schedule",
            "adopt",
            &self.name,
            "--project",
            &self.project,
        ];
        shlex::try_join(words).unwrap_or_default()
    }

    /// Sentences that warn of a next run that would not count in the project's history.
    pub fn left_out_warning(&self) -> Option<String> {
        let note = &self.left_out.as_ref()?.note;
        Some(format!(
            "The history will leave out results of the schedule {}. {note}",
            self.name
        ))
    }
}

/// How a token is known to own a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleOwnership {
    Recorded,
    /// The schedule is from before owners were recorded, and the token could have added it.
    Presumed,
}

impl ScheduleOwnership {
    /// Writes the text of `Schedule::stopped`, for a schedule whose token is no longer valid.
    pub fn stop_reason(self, token_name: &str, end: TokenEnd) -> String {
        match self {
            Self::Recorded => format!("its token `{token_name}` {end}"),
            Self::Presumed => format!("the token `{token_name}`, which may have added it, {end}"),
        }
    }
}
