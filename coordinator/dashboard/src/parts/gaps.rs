//! The table of what did not run, and why.

use maud::Markup;
use serde::Serialize;
use warpfleet_model::{ResultStatus, Run, RunId, RunState};
use warpfleet_store::{Connection, SqlResult, browse};

use crate::backend::WaitingByRun;
use crate::html::{Badge, Tone, url};
use crate::problem::Problem;
use crate::view::{Column, Field, View};

/// Cells of one run that have no time for one reason.
#[derive(Serialize)]
pub struct Gap {
    run: RunId,
    status: GapStatus,
    cells: u32,
    benchmark: Option<String>,
    target: Option<String>,
    reason: String,
    url: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum GapStatus {
    Waiting,
    /// The run ended in this state before the cells had their turn.
    #[serde(untagged)]
    RunEnded(RunState),
    #[serde(untagged)]
    CellsEnded(ResultStatus),
}

impl From<GapStatus> for Badge {
    fn from(status: GapStatus) -> Self {
        match status {
            GapStatus::Waiting => Self::new("waiting", Tone::Plain),
            GapStatus::RunEnded(state) => state.into(),
            GapStatus::CellsEnded(status) => status.into(),
        }
    }
}

/// Cells without any result come first, then those that failed, and then those that were skipped.
pub fn of_runs(
    connection: &Connection,
    runs: &[Run],
    waiting: &WaitingByRun,
) -> SqlResult<Vec<Gap>> {
    let mut gaps = Vec::new();
    for run in runs {
        gaps.extend(cells_without_results(run, waiting));
        for loss in browse::losses(connection, run)? {
            gaps.push(Gap {
                run: run.id,
                status: GapStatus::CellsEnded(loss.status),
                cells: loss.cells,
                benchmark: Some(loss.benchmark),
                target: Some(loss.target),
                reason: loss.reason,
                url: url::result(loss.first),
            });
        }
    }

    gaps.sort_by_key(|gap| match gap.status {
        GapStatus::CellsEnded(ResultStatus::Failed) => 1,
        GapStatus::CellsEnded(ResultStatus::Skipped) => 2,
        _ => 0,
    });
    Ok(gaps)
}

fn cells_without_results(run: &Run, waiting: &WaitingByRun) -> Vec<Gap> {
    let mut gaps = Vec::new();
    if !run.is_running() && cells_left(run) > 0 {
        let reason = format!("the run was {} before their turn", run.state_with_reason());
        gaps.push(all_cells_left(run, GapStatus::RunEnded(run.state), reason));
    }

    for queue in waiting.get(&run.id).into_iter().flatten() {
        let mut gap = all_cells_left(run, GapStatus::Waiting, queue.reason.clone());
        if !queue.target.is_empty() {
            gap.cells = queue.cells;
            gap.target = Some(queue.target.clone());
        }
        gaps.push(gap);
    }
    gaps
}

fn all_cells_left(run: &Run, status: GapStatus, reason: String) -> Gap {
    Gap {
        run: run.id,
        status,
        cells: cells_left(run),
        benchmark: None,
        target: None,
        reason,
        url: url::run(run.id),
    }
}

fn cells_left(run: &Run) -> u32 {
    run.cells.saturating_sub(run.ended_cells())
}

pub fn table(view: &View, gaps: &[Gap]) -> Result<Markup, Problem> {
    let columns: &[Column<Gap>] = &[
        Column::new("Status", "status", |gap| Field::badge(gap.status)),
        Column::new("Cells", "cells", |gap| {
            Field::integer(gap.cells).link(&gap.url)
        }),
        Column::new("Benchmark", "benchmark", |gap| {
            Field::optional_text(gap.benchmark.as_ref()).link(&gap.url)
        }),
        Column::new("Target", "target", |gap| {
            Field::target(gap.target.as_deref())
        }),
        Column::new("Why", "reason", |gap| Field::message(gap.reason.as_str())),
    ];
    view.table("gaps", columns, gaps)
}
