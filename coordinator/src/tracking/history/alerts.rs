//! Reads an alert, and lets a person triage it.

use warpfleet_model::{Alert, AlertId, AlertState};
use warpfleet_store::alert_reports::{self, MANY_CELLS};
use warpfleet_store::tokens::Author;

use super::History;
use crate::alerts::triage;
use crate::error::{Error, Result};

const MAX_NOTE_BYTES: usize = 4000;

pub(super) fn require_short_note(note: &str) -> Result<()> {
    if note.len() > MAX_NOTE_BYTES {
        return Err(Error::invalid(format!(
            "a note may have {MAX_NOTE_BYTES} bytes at most"
        )));
    }
    Ok(())
}

impl History {
    pub async fn alert(&self, id: AlertId) -> Result<Alert> {
        let alert = self
            .store
            .read(move |connection| alert_reports::get(connection, id, MANY_CELLS))
            .await?;
        alert.ok_or_else(|| {
            Error::not_found(format!(
                "there is no alert {id}; `warpfleet alerts --all` lists them"
            ))
        })
    }

    /// `state` is the name that the user gave, through gRPC or a form.
    pub async fn triage(
        &self,
        id: AlertId,
        state: &str,
        note: String,
        author: Author,
    ) -> Result<Alert> {
        let state = match state.parse() {
            Ok(AlertState::Recovered) | Err(_) => {
                return Err(Error::invalid(
                    "an alert can be made open, acknowledged, accepted or dismissed",
                ));
            }
            Ok(state) => state,
        };
        require_short_note(&note)?;

        let is_changed = self
            .store
            .write(move |connection| triage(connection, id, state, &note, &author))
            .await?;
        let alert = self.alert(id).await?;
        if !is_changed {
            return Err(Error::not_possible_now(format!(
                "alert {id} has recovered, and stays closed"
            )));
        }
        Ok(alert)
    }
}
