//! Waits for a run, with a progress bar on standard error.

use std::collections::HashSet;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tonic::Code;
use warpfleet_proto::v1::get_run_response::Waiting;
use warpfleet_proto::{required, v1};

use crate::connection::Client;
use crate::failure::Failure;
use crate::note;
use crate::signals::Interrupts;

const REFRESH_MS: u32 = 200;
const RETRY: Duration = Duration::from_millis(500);

pub fn describe(waiting: &Waiting) -> String {
    let cells = if waiting.cells == 1 {
        "cell is"
    } else {
        "cells are"
    };
    format!(
        "{} {cells} waiting for {}: {}.",
        waiting.cells, waiting.target, waiting.reason
    )
}

/// For a tracked run, until its alerts are raised. `None` if the user interrupted it.
pub async fn wait(
    client: &mut Client,
    run: i64,
    interrupts: &mut Interrupts,
) -> Result<Option<v1::Run>, Failure> {
    let style =
        ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len} cells, {elapsed} {msg}");
    let bar = ProgressBar::no_length()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_prefix(format!("run {run}"));
    let ended = tokio::select! {
        ended = follow(client, run, &bar) => ended.map(Some),
        () = interrupts.next() => Ok(None),
    };
    bar.finish_and_clear();
    ended
}

fn lost(run: i64) -> Failure {
    Failure::Failed(format!(
        "the coordinator has lost run {run}, as it does if its database is restored; submit it again"
    ))
}

async fn follow(client: &mut Client, id: i64, bar: &ProgressBar) -> Result<v1::Run, Failure> {
    let mut told = HashSet::new();
    let mut is_in_contact = true;
    // It tells the run from another with the same number, in a database that has replaced the coordinator's.
    let mut submitted_at = None;
    loop {
        let status = match client
            .get_run(v1::GetRunRequest {
                run: Some(id),
                wait_ms: REFRESH_MS,
            })
            .await
        {
            Ok(status) => status.into_inner(),
            Err(refusal) if refusal.code() == Code::NotFound && submitted_at.is_some() => {
                return Err(lost(id));
            }
            Err(refusal)
                if matches!(
                    refusal.code(),
                    Code::NotFound
                        | Code::Unimplemented
                        | Code::Unauthenticated
                        | Code::PermissionDenied
                ) =>
            {
                return Err(refusal.into());
            }
            Err(failure) => {
                if std::mem::take(&mut is_in_contact) {
                    bar.suspend(|| {
                        note(format!(
                            "No answer from the coordinator ({}); trying on.",
                            failure.message()
                        ))
                    });
                }
                tokio::time::sleep(RETRY).await;
                continue;
            }
        };
        is_in_contact = true;
        let run = required(status.run, "run")?;
        if *submitted_at.get_or_insert_with(|| run.submitted_at.clone()) != run.submitted_at {
            return Err(lost(id));
        }
        if run.state != "running" && !(run.state == "done" && run.awaits_review) {
            return Ok(run);
        }
        bar.set_length(run.cells.into());
        bar.set_position(
            [run.ok, run.skipped, run.failed]
                .map(u64::from)
                .iter()
                .sum(),
        );
        bar.set_message(match (run.state.as_str(), run.failed) {
            ("done", _) => "(looking for regressions)".into(),
            (_, 0) => String::new(),
            (_, failed) => format!("({failed} failed)"),
        });
        for waiting in status
            .waiting
            .iter()
            .filter(|waiting| told.insert((waiting.target.clone(), waiting.reason.clone())))
        {
            bar.suspend(|| note(describe(waiting)));
        }
    }
}
