//! `run` and `submit`, which start a run. They differ in where the coordinator is, and in who owns the run.

use warpfleet_matrix::Question;
use warpfleet_model::{Run, RunId, RunState};
use warpfleet_submitter::Draft;
use warpfleet_wording::counted;

use super::{dashboard, results, runs};
use crate::arguments::{Programs, Show, Submission};
use crate::client::Client;
use crate::console::{note, warn_of};
use crate::context::Context;
use crate::execution::progress::{self, describe_waiting, require_done};
use crate::execution::submit::start_run;
use crate::execution::{Session, Site};
use crate::failure::{Failure, ignore_closed_output};
use crate::output::{Format, alert_headline, print_answers};
use crate::system::signals::Interrupts;

pub async fn run(
    context: &Context,
    options: &Submission,
    programs: &Programs,
) -> Result<(), Failure> {
    let draft = load(options)?.with_early_toolchain_search();
    let mut site =
        Site::choose(context, draft.plan.may_use_gpus(), &options.matrix.profiles).await?;
    site.enable_programs(context, &draft.plan, programs)?;

    let questions = draft.plan.questions();
    let guesses = draft.plan.guess_warnings();
    let (run, client) = Session::run_once(context, site, draft, &options.tags).await?;
    let verdict = print_and_judge(context, &client, run, &options.show, &questions).await;
    warn_of(&guesses);
    verdict
}

pub async fn submit(
    context: &Context,
    options: &Submission,
    wait: bool,
    key: Option<String>,
) -> Result<(), Failure> {
    let draft = load(options)?;
    let questions = draft.plan.questions();
    warn_of(&draft.plan.guess_warnings());
    let (prepared, client) =
        Site::prepare_for_daemon(context, draft, &options.matrix.profiles).await?;
    let run = start_run(&client, prepared, &options.tags, key).await?;
    if !wait {
        return announce(&client, &run, context.format).await;
    }
    follow(&client, run.id).await?;
    print_and_judge(context, &client, run.id, &options.show, &questions).await
}

fn load(options: &Submission) -> Result<Draft, Failure> {
    let draft = Draft::load(options.matrix.request())?;
    Ok(if options.counters {
        draft.with_counters()
    } else {
        draft
    })
}

/// Prints a run that the command does not wait for. If `--key` matched an earlier submission, the run may
/// have ended already.
async fn announce(client: &Client, run: &Run, format: Format) -> Result<(), Failure> {
    let details = client.run_details(Some(run.id)).await?;
    match run.state {
        RunState::Running => note(format!(
            "Queued {}. `warpfleet status {}` follows the run.",
            counted(run.cells as usize, "cell"),
            run.id
        )),
        RunState::Cancelled => return require_done(run),
        RunState::Done | RunState::Interrupted => {}
    }
    for waiting in &details.waiting {
        note(describe_waiting(waiting));
    }
    Ok(runs::print_submitted(run, format)?)
}

/// Waits for a run that belongs to a daemon. Ctrl-C stops the waiting, but not the run.
pub async fn follow(client: &Client, run: RunId) -> Result<Run, Failure> {
    let mut interrupts = Interrupts::catch()?;
    match progress::wait(client, run, &mut interrupts).await? {
        Some(ended) => Ok(ended),
        None => Err(Failure::Failed(format!(
            "interrupted; run {run} goes on until `warpfleet cancel {run}`"
        ))),
    }
}

async fn print_and_judge(
    context: &Context,
    client: &Client,
    run: RunId,
    show: &Show,
    questions: &[Question],
) -> Result<(), Failure> {
    ignore_closed_output(print_with_answers(context, client, run, show, questions).await)?;
    let details = client.run_details(Some(run)).await?;
    judge(client, &details.run).await
}

async fn print_with_answers(
    context: &Context,
    client: &Client,
    run: RunId,
    show: &Show,
    questions: &[Question],
) -> Result<(), Failure> {
    let format = context.format;
    if questions.is_empty() || !format.is_for_people() {
        return results::print(client, Some(run), format, show).await;
    }
    let results = client.results(Some(run)).await?;
    results::print_tables(&results, format, show)?;
    let command = dashboard::command_to_see(context, run);
    Ok(print_answers(&results, questions, &command, format)?)
}

/// Prints what the run's review has found. Fails if the run or its review is unfinished, if a cell failed,
/// or if every cell was skipped.
pub async fn judge(client: &Client, run: &Run) -> Result<(), Failure> {
    if let Some(sentences) = run.tracking_note() {
        note(sentences);
    }
    if run.tracked {
        for alert in client.alerts_of_run(run.id).await? {
            note(alert_headline(&alert));
        }
    }

    require_done(run)?;
    if run.awaits_review {
        return Err(Failure::Failed(format!(
            "interrupted; run {} has all of its results, and its alerts will be raised with the next tracked run",
            run.id
        )));
    }
    if run.failed > 0 {
        return Err(Failure::Failed(format!(
            "{} of {} cells failed",
            run.failed, run.cells
        )));
    }
    if run.ok == 0 {
        return Err(Failure::Failed("every cell was skipped".into()));
    }
    Ok(())
}
