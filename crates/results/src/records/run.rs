//! The record of a run.

use std::collections::BTreeMap;

use serde::Serialize;
use warpfleet_model::{Revision, Run, RunId, RunState, TrackingOutcome, UtcTime};

#[derive(Clone, Debug, Serialize)]
pub struct RunRecord<'a> {
    pub run: RunId,
    pub name: &'a str,
    pub project: &'a str,
    pub state: RunState,
    pub submitted_at: UtcTime,
    pub ended_at: Option<UtcTime>,
    pub tracked: bool,
    pub labels: &'a BTreeMap<String, String>,
    pub cells: u32,
    pub ok: u32,
    pub skipped: u32,
    pub failed: u32,
    pub schedule: Option<&'a str>,
    pub author: Option<&'a str>,
    #[serde(flatten)]
    pub revision: RevisionFields<'a>,
    /// It is null unless a review has said whether the run counts in the history.
    pub tracking: Option<&'a TrackingOutcome>,
    pub tracking_note: Option<&'a str>,
    pub cancel_reason: Option<&'a str>,
}

impl<'a> RunRecord<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self {
            run: run.id,
            name: &run.name,
            project: &run.project,
            state: run.state,
            submitted_at: run.submitted_at,
            ended_at: run.ended_at,
            tracked: run.tracked,
            labels: &run.labels,
            cells: run.cells,
            ok: run.ok,
            skipped: run.skipped,
            failed: run.failed,
            schedule: run.schedule.as_deref(),
            author: run.author.as_deref(),
            revision: RevisionFields::new(run.revision.as_ref()),
            tracking: run.tracking.as_ref().map(|tracking| &tracking.outcome),
            tracking_note: run.tracking_note(),
            cancel_reason: run.cancel_reason.as_deref(),
        }
    }
}

/// A revision as three fields of another record. All three are null if there is no revision.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct RevisionFields<'a> {
    pub commit: Option<&'a str>,
    /// It is also null on a detached head.
    pub branch: Option<&'a str>,
    pub dirty: Option<bool>,
}

impl<'a> RevisionFields<'a> {
    pub fn new(revision: Option<&'a Revision>) -> Self {
        let Some(revision) = revision else {
            return Self::default();
        };
        Self {
            commit: Some(&revision.commit),
            branch: Some(revision.branch.as_str()).filter(|branch| !branch.is_empty()),
            dirty: Some(revision.dirty),
        }
    }
}
