//! What follows when a token ends: its schedules stop with an alert and, if it was revoked, its runs are
//! cancelled.

use std::sync::Arc;

use warpfleet_model::{AlertKind, RunId, Schedule, Token, TokenEnd};
use warpfleet_store::alerts::NewAlert;
use warpfleet_store::schedules::{self, StoredSchedule};
use warpfleet_store::{Connection, SqlResult, Store, StoreError, now, runs, tokens};

use crate::access::Access;
use crate::alerts::raise;
use crate::error::Result;
use crate::fleet::Fleet;

#[derive(Clone)]
pub struct TokenEnds {
    store: Arc<Store>,
    access: Arc<Access>,
    fleet: Arc<Fleet>,
}

/// A token that has been revoked, with all that has stopped along with it.
pub struct Revoked {
    pub token: Token,
    pub schedules: Vec<Schedule>,
    pub runs: Vec<RunId>,
}

impl TokenEnds {
    pub fn new(store: Arc<Store>, access: Arc<Access>, fleet: Arc<Fleet>) -> Self {
        Self {
            store,
            access,
            fleet,
        }
    }

    pub async fn revoke(&self, name: String) -> Result<Revoked> {
        let stored = self.access.revoke_token(name).await?;
        let mut schedules = self.store.read(schedules::all_stored).await?;
        schedules.retain(|schedule| schedule.token.or(schedule.stopped_by) == Some(stored.id));
        let mut open_runs = self.store.read(runs::open_with_tokens).await?;
        open_runs.retain(|open| open.token == stored.id);

        // If this fails, the daemon tries again each second.
        _ = self.enforce().await;
        Ok(Revoked {
            token: stored.token,
            schedules: schedules
                .into_iter()
                .map(|stored| stored.schedule)
                .collect(),
            runs: open_runs.into_iter().map(|open| open.run).collect(),
        })
    }

    /// The daemon calls this each second, since a token may expire or be revoked by another process.
    pub async fn enforce(&self) -> Result<(), StoreError> {
        self.access.record_revocations().await?;
        if self
            .store
            .read(schedules::all_stored)
            .await?
            .iter()
            .any(has_stopped_or_resumed)
        {
            self.store.write(announce_stopped_schedules).await?;
        }
        // Only the daemon can take its runs out of its queue.
        if self.fleet.role.is_daemon() {
            for run in self.store.read(open_runs_of_revoked_tokens).await? {
                tracing::warn!(%run, "cancelling the run, because its token was revoked");
                self.fleet.cancel(run, "its token was revoked").await?;
            }
        }
        Ok(())
    }
}

/// A schedule can resume by itself: its token may have seemed expired only because the clock was wrong.
fn has_stopped_or_resumed(stored: &StoredSchedule) -> bool {
    stored.schedule.stopped.is_some() != stored.is_stop_announced
}

fn announce_stopped_schedules(connection: &Connection) -> SqlResult<()> {
    for stored in schedules::all_stored(connection)? {
        if !has_stopped_or_resumed(&stored) {
            continue;
        }
        let schedule = stored.schedule;
        schedules::set_stop_announced(connection, &schedule.key(), schedule.stopped.is_some())?;
        if let Some(reason) = &schedule.stopped {
            raise(connection, &stopped_alert(&schedule, reason))?;
        }
    }
    Ok(())
}

fn stopped_alert(schedule: &Schedule, reason: &str) -> NewAlert {
    let name = &schedule.name;
    let statement = format!("The schedule {name} has stopped: {reason}.");
    let command = schedule.adoption_command();
    NewAlert {
        schedule: Some(name.clone()),
        evidence: vec![format!("With another token, `{command}` starts it again.")],
        ..NewAlert::new(
            &schedule.project,
            AlertKind::Missing,
            name.clone(),
            statement,
        )
    }
}

fn open_runs_of_revoked_tokens(connection: &Connection) -> SqlResult<Vec<RunId>> {
    let mut revoked = Vec::new();
    for open in runs::open_with_tokens(connection)? {
        let end = tokens::get(connection, open.token)?.and_then(|stored| stored.token.end(now()));
        if end == Some(TokenEnd::Revoked) {
            revoked.push(open.run);
        }
    }
    Ok(revoked)
}
