//! The list of runs.

use std::cell::Cell;
use std::collections::BTreeMap;

use maud::html;
use serde::{Serialize, Serializer};
use warpfleet_model::Run;
use warpfleet_results::records::{RevisionFields, RunRecord};
use warpfleet_store::{Connection, browse};

use crate::backend::WaitingByRun;
use crate::html::{frame, url, values};
use crate::problem::Problem;
use crate::view::{Column, Field, Page, View};

pub fn page(connection: &Connection, view: &View, waiting: &WaitingByRun) -> Result<Page, Problem> {
    let count = browse::run_count(connection)?;
    let shows_running_run = Cell::new(false);
    let table = view.long_table("runs", &columns(), count, |rows| {
        let runs = browse::runs_at(connection, rows)?;
        shows_running_run.set(runs.iter().any(Run::is_running));
        Ok(runs
            .into_iter()
            .map(|run| ListedRun::new(run, waiting))
            .collect())
    })?;

    let body = html! {
        h1 { "Runs" }
        @if count == 0 {
            (frame::hint(
                "There are no runs yet. This one needs no GPU:",
                "warpfleet run bank-conflicts",
            ))
        }
        (table)
    };
    Ok(Page::new("Runs", body).live_if(shows_running_run.get()))
}

/// The share of a run's cells that have ended, as long as it is running.
pub fn progress(run: &Run) -> Option<f64> {
    let share = f64::from(run.ended_cells()) / f64::from(run.cells.max(1));
    run.is_running().then_some(share)
}

#[derive(Serialize)]
struct ListedRun {
    #[serde(flatten, serialize_with = "serialize_as_record")]
    run: Run,
    url: String,
    progress: Option<f64>,
    /// Why cells of the run wait, for each target that has waiting cells.
    waiting: Vec<String>,
}

impl ListedRun {
    fn new(run: Run, waiting_by_run: &WaitingByRun) -> Self {
        let mut waiting = Vec::new();
        for queue in waiting_by_run.get(&run.id).into_iter().flatten() {
            if queue.target.is_empty() {
                waiting.push(queue.reason.clone());
            } else {
                waiting.push(format!("{}: {}", queue.target, queue.reason));
            }
        }
        Self {
            url: url::run(run.id),
            progress: progress(&run),
            waiting,
            run,
        }
    }
}

fn serialize_as_record<S: Serializer>(run: &Run, serializer: S) -> Result<S::Ok, S::Error> {
    RunRecord::new(run).serialize(serializer)
}

fn columns() -> Vec<Column<ListedRun>> {
    vec![
        Column::new("Run", "run", |row| Field::text(row.run.id).link(&row.url)),
        Column::new("Name", "name", |row| {
            Field::text(&row.run.name).link(&row.url)
        }),
        Column::new("Project", "project", |row| Field::text(&row.run.project)),
        Column::new("State", "state", |row| Field::badge(row.run.state)),
        Column::new("Progress", "progress", |row| Field::progress(row.progress)),
        Column::new("Cells", "cells", |row| Field::integer(row.run.cells)),
        Column::new("Ok", "ok", |row| Field::integer(row.run.ok)),
        Column::new("Skipped", "skipped", |row| Field::integer(row.run.skipped)),
        Column::new("Failed", "failed", |row| Field::integer(row.run.failed)),
        Column::new("Submitted", "submitted_at", |row| {
            Field::time_of_day(row.run.submitted_at)
        }),
        Column::new("Commit", "commit", |row| {
            Field::revision(RevisionFields::new(row.run.revision.as_ref()))
        }),
        Column::new("Tracked", "tracked", |row| {
            Field::optional_text(row.run.tracked.then(|| values::tracking(&row.run)))
        }),
        Column::new("Labels", "labels", |row| {
            Field::text(label_text(&row.run.labels))
        }),
        Column::new("Waits for", "waiting", |row| Field::list(&row.waiting)),
        Column::new("Cancelled because", "cancel_reason", |row| {
            Field::message(row.run.cancel_reason.as_deref())
        }),
    ]
}

/// Spaces separate the labels, so a list inside one value is written without them.
fn label_text(labels: &BTreeMap<String, String>) -> String {
    let mut parts = Vec::new();
    for (name, value) in labels {
        parts.push(format!("{name}={}", value.replace(", ", ",")));
    }
    parts.join(" ")
}
