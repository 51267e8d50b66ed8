//! `runs`, `status` and `cancel`, which deal with runs that exist.

use std::io;

use serde::Serialize;
use warpfleet_model::{Run, RunId, RunState, WaitingCells};
use warpfleet_results::records::RunRecord;

use crate::console::note;
use crate::context::Context;
use crate::execution::progress::describe_waiting;
use crate::failure::Failure;
use crate::output::{self, Column, Field, Format, Listing};

pub async fn list(context: &Context, limit: usize) -> Result<(), Failure> {
    let runs = context.client().await?.runs(limit).await?;
    let rows: Vec<RunRow<'_>> = runs.iter().map(RunRow::new).collect();
    Ok(listing().print(&rows, context.format)?)
}

pub async fn status(context: &Context, run: Option<RunId>) -> Result<(), Failure> {
    let details = context.client().await?.run_details(run).await?;
    let row = RunRow {
        run: RunRecord::new(&details.run),
        open_cells: Some(OpenCells {
            leased: details.leased,
            waiting: &details.waiting,
        }),
    };
    print_one(row, context.format)?;
    if !context.format.is_for_people() {
        return Ok(());
    }

    if let Some(sentences) = details.run.tracking_note() {
        output::print_footnote(sentences, context.format)?;
    }
    for waiting in &details.waiting {
        output::print_footnote(&describe_waiting(waiting), context.format)?;
    }
    if details.run.is_running() && context.fleet_url().is_none() {
        output::print_footnote(
            "No coordinator serves this database, so the run waits for one unless a `warpfleet run` owns it.",
            context.format,
        )?;
    }
    Ok(())
}

pub async fn cancel(context: &Context, run: RunId) -> Result<(), Failure> {
    let run = context.client().await?.cancel_run(run).await?;
    if run.state == RunState::Done {
        note(format!("Run {} had already ended.", run.id));
    }
    Ok(print_one(RunRow::new(&run), context.format)?)
}

/// In place of a table this prints the bare id, for `run=$(warpfleet submit ...)`.
pub fn print_submitted(run: &Run, format: Format) -> io::Result<()> {
    match format {
        Format::Table => output::print(|out| writeln!(out, "{}", run.id)),
        _ => print_one(RunRow::new(run), format),
    }
}

/// In JSON, a single run is an object and not a list.
fn print_one(row: RunRow<'_>, format: Format) -> io::Result<()> {
    match format {
        Format::Json => output::print_json(&row),
        _ => listing().print(&[row], format),
    }
}

#[derive(Serialize)]
struct RunRow<'a> {
    #[serde(flatten)]
    run: RunRecord<'a>,
    /// Only `status` has these fields.
    #[serde(flatten)]
    open_cells: Option<OpenCells<'a>>,
}

#[derive(Serialize)]
struct OpenCells<'a> {
    leased: u32,
    waiting: &'a [WaitingCells],
}

impl<'a> RunRow<'a> {
    fn new(run: &'a Run) -> Self {
        Self {
            run: RunRecord::new(run),
            open_cells: None,
        }
    }
}

fn listing<'a>() -> Listing<'static, RunRow<'a>> {
    Listing {
        name: "runs",
        columns: vec![
            Column::new("run", |row| Field::number(row.run.run)),
            Column::new("name", |row| Field::text(row.run.name)),
            Column::new("state", |row| Field::text(row.run.state)),
            Column::new("cells", |row| Field::number(row.run.cells)),
            Column::new("ok", |row| Field::number(row.run.ok)),
            Column::new("skipped", |row| Field::number(row.run.skipped)),
            Column::new("failed", |row| Field::number(row.run.failed)),
            Column::named("submitted", "submitted_at", |row| {
                Field::TimeOfDay(row.run.submitted_at)
            }),
            Column::new("project", |row| Field::text(row.run.project)),
            Column::new("schedule", |row| {
                Field::optional(row.run.schedule, Field::text)
            }),
            Column::new("commit", |row| Field::revision(row.run.revision)),
            Column::new("labels", |row| Field::pairs(row.run.labels)),
            Column::new("tracking", |row| {
                Field::optional(row.run.tracking, Field::text)
            }),
            Column::named("cancelled because", "cancel_reason", |row| {
                Field::optional(row.run.cancel_reason, Field::text)
            }),
        ],
        if_empty: "No runs yet. Try `warpfleet run bank-conflicts`.",
    }
}
