//! `imports`, `runs forget`, `series` and `projects`, which list and correct the history.

mod imports;
mod projects;
mod report;
mod series;

use std::time::Duration;

use warpfleet_model::Edit;

pub use self::imports::imports;
pub use self::projects::projects;
pub use self::series::series;
use crate::arguments::{Consent, DryRun, RunAction};
use crate::console::note;
use crate::context::Context;
use crate::failure::{Failure, ignore_closed_output};

/// After this long, the user is told why an edit may take a while.
const SILENT_TIME: Duration = Duration::from_secs(10);

pub async fn forget_run(context: &Context, action: RunAction) -> Result<(), Failure> {
    let RunAction::Forget { run, trial } = action;
    carry_out(context, Edit::ForgetRun(run), &trial).await
}

async fn carry_out(context: &Context, edit: Edit, trial: &DryRun) -> Result<(), Failure> {
    send_and_print(context, edit, trial.dry_run).await?;
    if trial.dry_run {
        note("This was a dry run, so nothing has changed.");
    }
    Ok(())
}

/// Without `--yes`, this prints what would be done, and fails.
async fn carry_out_with_consent(
    context: &Context,
    edit: Edit,
    consent: &Consent,
) -> Result<(), Failure> {
    if consent.yes || consent.trial.dry_run {
        return carry_out(context, edit, &consent.trial).await;
    }
    ignore_closed_output(send_and_print(context, edit, true).await)?;
    Err(Failure::BadInput(
        "nothing has changed yet, since this cannot be undone; add --yes to do it".into(),
    ))
}

async fn send_and_print(context: &Context, edit: Edit, is_dry_run: bool) -> Result<(), Failure> {
    let client = context.client().await?;
    let report = explain_if_slow(client.edit(edit.clone(), is_dry_run)).await?;
    Ok(report::print(&edit, &report, is_dry_run, context.format)?)
}

async fn explain_if_slow<T>(call: impl Future<Output = T>) -> T {
    let mut call = std::pin::pin!(call);
    if let Ok(answer) = tokio::time::timeout(SILENT_TIME, &mut call).await {
        return answer;
    }
    note("Still at work. An edit first waits for any import or review that is under way.");
    call.await
}
