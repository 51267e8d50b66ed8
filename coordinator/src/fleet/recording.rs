//! Decides what an outcome does to its cell, inside the transaction that stores it.
//!
//! A cell ends with its third crash or with its first result, even a result whose lease has expired.

use warpfleet_model::{BISECTION_LABEL, LeaseOutcome, Reason, ReasonCode, ResultStatus};
use warpfleet_store::leases::{self, Claim, OpenLease};
use warpfleet_store::{Connection, SqlResult, results, runs};

use super::program_rows;
use super::scheduler::{AttemptResult, LostLease, RecordedAttempt};

pub const MAX_ATTEMPTS: u32 = 3;

/// Returns `None` if the outcome changes nothing: its cell has ended, its run was cancelled, it has been
/// counted before, or there never was such a lease.
pub fn record_outcome(
    connection: &Connection,
    claim: &Claim,
    outcome: LeaseOutcome,
) -> SqlResult<Option<RecordedAttempt>> {
    let Some(lease) = leases::find(connection, claim)? else {
        return Ok(None);
    };
    let mut outcome = with_final_rows(outcome, &lease);
    if let Some(fault) = misnamed_axis(connection, &outcome, &lease)? {
        outcome = Reason::new(ReasonCode::BadOutput, fault).into();
    }
    let mut attempt = RecordedAttempt {
        lease: claim.lease,
        agent: claim.agent,
        cell: lease.cell,
        result: attempt_result(&outcome),
        has_cell_ended: false,
        is_run_done: false,
    };

    if attempt.result == AttemptResult::Crashed {
        if lease.is_counted_as_failure {
            return Ok(None);
        }
        let failures = leases::count_failure(connection, &lease)?;
        if failures.count < MAX_ATTEMPTS {
            return Ok(Some(attempt));
        }
        if let LeaseOutcome::Single(Err(reason)) = &mut outcome {
            reason.text += &format!(
                " (the last of {} attempts, on {})",
                failures.count, failures.agents
            );
        }
    }

    attempt.has_cell_ended = true;
    attempt.is_run_done = results::end_cell(connection, &lease, &outcome)?;
    Ok(Some(attempt))
}

/// Counts a lease that was running when its agent went silent as a crashed attempt.
pub fn record_loss(connection: &Connection, lost: LostLease) -> SqlResult<Option<RecordedAttempt>> {
    let Some(launch_hash) = leases::launch_hash(connection, lost.lease)? else {
        return Ok(None);
    };
    let claim = Claim {
        lease: lost.lease,
        agent: lost.agent,
        launch_hash,
    };
    let reason = Reason::new(
        ReasonCode::AgentLost,
        "its agent died or was cut off while it ran",
    );
    record_outcome(connection, &claim, reason.into())
}

/// Gives a program's rows the names and axes of their results, or fails the cell if that cannot be done.
fn with_final_rows(outcome: LeaseOutcome, lease: &OpenLease) -> LeaseOutcome {
    let LeaseOutcome::Rows(mut output) = outcome else {
        return outcome;
    };
    let Some(prefix) = &lease.row_prefix else {
        return Reason::new(ReasonCode::BadResult, "the agent sent rows for a kernel").into();
    };
    match program_rows::join_to_cell(&mut output.rows, prefix, &lease.axes) {
        Ok(()) => LeaseOutcome::Rows(output),
        Err(fault) => Reason::new(ReasonCode::BadOutput, fault).into(),
    }
}

/// Checks the axes that a program's file names against its rows.
///
/// Repeats and bisections are not checked. They may run an old revision, whose rows lack an axis of today's file.
fn misnamed_axis(
    connection: &Connection,
    outcome: &LeaseOutcome,
    lease: &OpenLease,
) -> SqlResult<Option<String>> {
    let LeaseOutcome::Rows(output) = outcome else {
        return Ok(None);
    };
    let run = runs::get(connection, lease.cell.run)?;
    let is_bisection = run.is_some_and(|run| run.labels.contains_key(BISECTION_LABEL));
    if is_bisection || lease.provenance.contains_key("repeats_run") {
        return Ok(None);
    }
    let program = runs::benchmark(connection, lease.cell.run, &lease.benchmark)?;
    Ok(program.and_then(|program| program_rows::check_axis_names(&output.rows, &program).err()))
}

fn attempt_result(outcome: &LeaseOutcome) -> AttemptResult {
    if outcome
        .reason()
        .is_some_and(|reason| reason.code.is_retryable())
    {
        return AttemptResult::Crashed;
    }
    match outcome.status() {
        ResultStatus::Ok => AttemptResult::Ok,
        ResultStatus::Skipped => AttemptResult::Skipped,
        ResultStatus::Failed => AttemptResult::Failed,
    }
}
