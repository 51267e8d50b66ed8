//! `run` and `submit`. They differ only in where the coordinator is.

use warpfleet_matrix::number::counted;
use warpfleet_proto::{Channel, required, v1};
use warpfleet_submitter::Draft;

use super::site::{self, Site};
use super::{alerts, progress, runs};
use crate::arguments::{Global, Programs, Submission, Tags};
use crate::connection;
use crate::failure::Failure;
use crate::note;
use crate::output::{Format, alert_text};
use crate::signals::Interrupts;

pub async fn run(
    global: &Global,
    options: &Submission,
    programs: &Programs,
) -> Result<(), Failure> {
    let draft = Draft::load(options.matrix.request())?;
    let site = Site::chosen(global, draft.plan.may_use_gpus(), &options.matrix.profiles).await?;
    let site = site.equipped(global, &draft.plan, programs)?;
    let (channel, run) = carry_out(global, site, draft, &options.tags).await?;
    conclude(channel, run, global.format, options).await
}

/// Returns the run's number once it has ended, or was interrupted.
pub async fn carry_out(
    global: &Global,
    site: Site,
    draft: Draft,
    tags: &Tags,
) -> Result<(Channel, i64), Failure> {
    let prepared = site.prepare(draft)?;
    let mut session = site.open(global).await?;
    let run = session.run(prepared, tags).await;
    Ok((session.close().await?, run?))
}

pub async fn submit(
    global: &Global,
    options: &Submission,
    wait: bool,
    key: Option<String>,
) -> Result<(), Failure> {
    let draft = Draft::load(options.matrix.request())?;
    let (site, channel) =
        Site::fleet(global, &global.daemon_url()?, &options.matrix.profiles).await?;
    let mut client = connection::client(channel.clone());
    let run = site::send(&mut client, site.prepare(draft)?, &options.tags, key).await?;
    if !wait {
        let status = client
            .get_run(v1::GetRunRequest {
                run: Some(run.id),
                wait_ms: 0,
            })
            .await?
            .into_inner();
        if run.state == "running" {
            note(format!(
                "Queued {}. `warpfleet status {}` follows the run.",
                counted(run.cells as usize, "cell"),
                run.id
            ));
        }
        if run.state == "cancelled" {
            return require_done(&run);
        }
        status
            .waiting
            .iter()
            .for_each(|waiting| note(progress::describe(waiting)));
        return runs::print_submitted(&run, global.format);
    }
    follow(&channel, run.id).await?;
    conclude(channel, run.id, global.format, options).await
}

/// Ctrl-C stops the waiting, not the run.
pub async fn follow(channel: &Channel, run: i64) -> Result<v1::Run, Failure> {
    let ended = progress::wait(
        &mut connection::client(channel.clone()),
        run,
        &mut Interrupts::catch()?,
    )
    .await?;
    ended.ok_or_else(|| {
        Failure::Failed(format!(
            "interrupted; run {run} goes on until `warpfleet cancel {run}`"
        ))
    })
}

/// Prints the results of a run that has ended, and judges it.
async fn conclude(
    channel: Channel,
    id: i64,
    format: Format,
    options: &Submission,
) -> Result<(), Failure> {
    let mut client = connection::client(channel.clone());
    match runs::results(&mut client, Some(id), format, &options.show).await {
        Ok(()) | Err(Failure::OutputClosed) => {}
        Err(failure) => return Err(failure),
    }
    judge(
        channel,
        required(
            client
                .get_run(v1::GetRunRequest {
                    run: Some(id),
                    wait_ms: 0,
                })
                .await?
                .into_inner()
                .run,
            "run",
        )?,
    )
    .await
}

/// Tells of the run's alerts, and fails if the run did.
pub async fn judge(channel: Channel, run: v1::Run) -> Result<(), Failure> {
    if run.tracked {
        alerts::of_run(channel, run.id)
            .await?
            .iter()
            .for_each(|alert| note(alert_text(alert)));
    }
    require_done(&run)?;
    match run {
        v1::Run {
            id,
            awaits_review: true,
            ..
        } => Err(Failure::Failed(format!(
            "interrupted; run {id} has all of its results, and its alerts will be raised with the next tracked run"
        ))),
        v1::Run {
            cells,
            failed: failed @ 1..,
            ..
        } => Err(Failure::Failed(format!("{failed} of {cells} cells failed"))),
        v1::Run { ok: 0, .. } => Err(Failure::Failed("every cell was skipped".into())),
        _ => Ok(()),
    }
}

pub fn require_done(run: &v1::Run) -> Result<(), Failure> {
    let v1::Run {
        id,
        state,
        cells,
        ok,
        skipped,
        failed,
        ..
    } = run;
    match state.as_str() {
        "done" => Ok(()),
        "running" => Err(Failure::Failed(format!("run {id} is still running"))),
        state => Err(Failure::Failed(format!(
            "run {id} was {state}; {} of its {cells} cells had ended, and are kept",
            ok + skipped + failed
        ))),
    }
}
