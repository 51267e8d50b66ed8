//! Waits for a run, with a progress bar on standard error.

use std::collections::HashSet;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use warpfleet_model::{Run, RunId, RunState, WaitingCells};

use crate::client::{Client, PollError};
use crate::console::note;
use crate::failure::Failure;
use crate::system::signals::Interrupts;

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const BAR_TEMPLATE: &str = "{prefix} {wide_bar} {pos}/{len} cells, {elapsed} {msg}";

pub fn describe_waiting(waiting: &WaitingCells) -> String {
    let subject = if waiting.cells == 1 {
        "cell is"
    } else {
        "cells are"
    };
    format!(
        "{} {subject} waiting for {}: {}.",
        waiting.cells, waiting.target, waiting.reason
    )
}

/// Fails unless all of the run's cells have ended.
pub fn require_done(run: &Run) -> Result<(), Failure> {
    match run.state {
        RunState::Done => Ok(()),
        RunState::Running => Err(Failure::Failed(format!("run {} is still running", run.id))),
        RunState::Cancelled | RunState::Interrupted => Err(Failure::Failed(format!(
            "run {} was {}; {} of its {} cells had ended, and are kept",
            run.id,
            run.state_with_reason(),
            run.ended_cells(),
            run.cells
        ))),
    }
}

/// Waits until the run has ended and, if it is tracked, until its alerts have been raised.
///
/// Returns `None` if the user interrupts the waiting.
pub async fn wait(
    client: &Client,
    run: RunId,
    interrupts: &mut Interrupts,
) -> Result<Option<Run>, Failure> {
    let style =
        ProgressStyle::with_template(BAR_TEMPLATE).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_prefix(format!("run {run}"));
    let ended = tokio::select! {
        ended = poll_until_ended(client, run, &bar) => ended.map(Some),
        () = interrupts.next() => Ok(None),
    };
    bar.finish_and_clear();
    ended
}

/// What has been said about cells that wait, so that it is said only once.
#[derive(PartialEq, Eq, Hash)]
struct WaitingNotice {
    target: String,
    reason: String,
}

async fn poll_until_ended(client: &Client, id: RunId, bar: &ProgressBar) -> Result<Run, Failure> {
    let mut notices = HashSet::new();
    let mut is_connected = true;
    // If the coordinator's database is replaced, a new run may get the same id. The time of submission
    // tells the two runs apart.
    let mut submitted_at = None;
    loop {
        let details = match client.poll_run(id).await {
            Ok(details) => details,
            Err(PollError::NoSuchRun(_)) if submitted_at.is_some() => return Err(lost(id)),
            Err(PollError::NoSuchRun(failure) | PollError::Fatal(failure)) => return Err(failure),
            Err(PollError::NoAnswer(cause)) => {
                if is_connected {
                    bar.suspend(|| {
                        note(format!(
                            "No answer from the coordinator ({cause}); trying on."
                        ))
                    });
                }
                is_connected = false;
                tokio::time::sleep(RETRY_PAUSE).await;
                continue;
            }
        };
        is_connected = true;

        let run = details.run;
        if *submitted_at.get_or_insert(run.submitted_at) != run.submitted_at {
            return Err(lost(id));
        }
        let is_in_review = run.state == RunState::Done && run.awaits_review;
        if !run.is_running() && !is_in_review {
            return Ok(run);
        }

        show_progress(bar, &run);
        for waiting in &details.waiting {
            let notice = WaitingNotice {
                target: waiting.target.clone(),
                reason: waiting.reason.clone(),
            };
            if notices.insert(notice) {
                bar.suspend(|| note(describe_waiting(waiting)));
            }
        }
    }
}

fn show_progress(bar: &ProgressBar, run: &Run) {
    let message = if run.state == RunState::Done {
        "(looking for regressions)".into()
    } else if run.failed > 0 {
        format!("({} failed)", run.failed)
    } else {
        String::new()
    };
    bar.set_length(run.cells.into());
    bar.set_position(run.ended_cells().into());
    bar.set_message(message);
}

fn lost(run: RunId) -> Failure {
    Failure::Failed(format!(
        "the coordinator has lost run {run}, as it does if its database is restored; submit it again"
    ))
}
