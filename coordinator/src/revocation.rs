//! What follows when a token ends: its schedules stop with an alert and, if it was revoked, its runs are cancelled.

use rusqlite::Connection;
use tonic::Status;
use warpfleet_proto::v1;
use warpfleet_results::records::adoption_command;

use crate::coordinator::{Core, compute};
use crate::scheduler::RunId;
use crate::store::alerts::{self, Kind, NewAlert};
use crate::store::schedules::{self, ScheduleKey, StoredSchedule};
use crate::store::tokens::{self, Ending};
use crate::store::{StoreError, now, runs};

/// The name is not repeated, because people paste the token itself.
pub const NO_SUCH_TOKEN: &str = "no valid token has that name; `warpfleet token` lists them";

fn has_news(stored: &StoredSchedule) -> bool {
    stored.schedule.stopped.is_some() != stored.is_stop_announced
}

fn announce_stops(connection: &Connection) -> rusqlite::Result<()> {
    for StoredSchedule { schedule, .. } in schedules::all_stored(connection)?
        .into_iter()
        .filter(has_news)
    {
        // A clock that was wrong can have let a token expire for a while.
        schedules::set_stop_announced(
            connection,
            &ScheduleKey::of(&schedule),
            schedule.stopped.is_some(),
        )?;
        let Some(why) = &schedule.stopped else {
            continue;
        };
        let name = &schedule.name;
        let statement = format!("The schedule {name} has stopped: {why}.");
        let alert = NewAlert {
            schedule: Some(name.clone()),
            evidence: vec![format!(
                "With another token, `{}` starts it again.",
                adoption_command(&schedule)
            )],
            ..NewAlert::new(&schedule.project, Kind::Missing, name.clone(), statement)
        };
        alerts::raise(connection, &alert)?;
    }
    Ok(())
}

fn runs_of_revoked_tokens(connection: &Connection) -> rusqlite::Result<Vec<RunId>> {
    let mut revoked = Vec::new();
    for (run, token) in runs::open_with_tokens(connection)? {
        if tokens::get(connection, token)?
            .is_some_and(|token| token.ending() == Some(Ending::Revoked))
        {
            revoked.push(run);
        }
    }
    Ok(revoked)
}

impl Core {
    /// It succeeds if either the database or the file beside it records the revocation.
    pub async fn revoke(&self, name: String) -> Result<v1::RevokeTokenResponse, Status> {
        let hash = self
            .store
            .read(move |connection| tokens::hash_by_name(connection, &name))
            .await?;
        let hash = hash.ok_or_else(|| Status::not_found(NO_SUCH_TOKEN))?;
        let revocations = self.store.revocations.clone();
        let marked = compute(move || revocations.add(hash)).await?;
        let written = self
            .store
            .write(move |connection| tokens::revoke(connection, hash, &now()))
            .await;
        if let (Err(_), Err(error)) = (marked, written) {
            return Err(error.into());
        }

        let read = self.store.read(move |connection| {
            Ok((
                tokens::find(connection, hash)?,
                schedules::all_stored(connection)?,
                runs::open_with_tokens(connection)?,
            ))
        });
        let (stored, schedules, open_runs) = read.await?;
        let stored = self
            .store
            .revocations
            .applied_to(stored.ok_or_else(|| Status::not_found(NO_SUCH_TOKEN))?);
        tracing::info!(name = stored.token.name, "revoked a token");
        // The daemon tries again each second.
        _ = self.enforce_token_endings().await;
        let schedules = schedules
            .into_iter()
            .filter(|it| it.token.or(it.stopped_by) == Some(stored.id));
        Ok(v1::RevokeTokenResponse {
            schedules: schedules.map(|it| it.schedule).collect(),
            runs: open_runs
                .into_iter()
                .filter(|&(_, token)| token == stored.id)
                .map(|(run, _)| run)
                .collect(),
            token: Some(stored.token),
        })
    }

    /// Brings into the database the revocations that were made while it could not be written.
    pub async fn record_revocations(&self) -> Result<(), StoreError> {
        let revocations = self.store.revocations.clone();
        if self
            .store
            .read(move |connection| revocations.unrecorded(connection))
            .await?
            .is_empty()
        {
            return Ok(());
        }
        let revocations = self.store.revocations.clone();
        self.store
            .write(move |connection| revocations.record(connection))
            .await
    }

    /// Another process may have revoked a token, and one may have expired, so the daemon calls this each second.
    pub async fn enforce_token_endings(&self) -> Result<(), StoreError> {
        self.record_revocations().await?;
        if self
            .store
            .read(schedules::all_stored)
            .await?
            .iter()
            .any(has_news)
        {
            self.store.write(announce_stops).await?;
        }
        // Only the daemon can take its runs out of its queue.
        if self.is_daemon() {
            for run in self.store.read(runs_of_revoked_tokens).await? {
                tracing::warn!(run, "cancelling the run, because its token was revoked");
                self.cancel(run).await?;
            }
        }
        Ok(())
    }
}
