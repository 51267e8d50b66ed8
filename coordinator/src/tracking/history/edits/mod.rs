//! Carries out a user's edit of the history, whole or not at all, and leaves room for other writers while it does.

mod commit;
mod new_names;
mod plan;
mod projects;
mod renaming;
mod selection;

use warpfleet_model::{Edit, EditReport};
use warpfleet_store::edits::{self, Copies};
use warpfleet_store::imports::ImportLock;
use warpfleet_store::tokens::Author;
use warpfleet_store::{ReviewLock, StoreError};

use self::plan::Plan;
use super::History;
use super::import::LOCK_RETRY_INTERVAL;
use crate::error::Result;

/// Who makes an edit.
#[derive(Clone)]
pub struct Editor {
    pub author: Author,
    /// Anyone else may take out only imports and runs of their own.
    pub is_admin: bool,
}

/// While this is held, no import, review or other edit is under way in any process.
pub struct EditTurn {
    imports: ImportLock,
    _reviews: ReviewLock,
}

impl History {
    /// Waits without holding either lock, since a review can take minutes, and imports must go on meanwhile.
    pub async fn wait_for_turn_to_edit(&self) -> Result<EditTurn, StoreError> {
        let path = self.store.path();
        loop {
            if let Some(reviews) = ReviewLock::try_take(path)?
                && let Some(imports) = ImportLock::try_take(path)?
            {
                return Ok(EditTurn {
                    imports,
                    _reviews: reviews,
                });
            }
            tokio::time::sleep(LOCK_RETRY_INTERVAL).await;
        }
    }

    /// Waits for an edit that is under way. No other begins while the lock is held.
    pub async fn hold_off_edits(&self) -> Result<ReviewLock, StoreError> {
        loop {
            if let Some(lock) = ReviewLock::try_share(self.store.path())? {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_RETRY_INTERVAL).await;
        }
    }

    /// Reports what `edit` would do, by doing it in a transaction that is rolled back.
    pub async fn rehearse(
        &self,
        turn: &EditTurn,
        edit: Edit,
        editor: Editor,
    ) -> Result<EditReport> {
        let plan = self.plan(turn, edit, editor).await?;
        let rehearsed = self.store.write(move |connection| {
            edits::rehearse(connection, |connection| commit::commit(connection, &plan))
        });
        Ok(rehearsed.await?)
    }

    pub async fn edit(&self, turn: &EditTurn, edit: Edit, editor: Editor) -> Result<EditReport> {
        let description = format!("{edit:?}");
        let author = editor.author.name.clone();
        let plan = self.plan(turn, edit, editor).await?;

        let committed = self.copy_and_commit(plan).await;
        if committed.is_ok() {
            tracing::info!(edit = description, by = author, "edited the history");
        }
        if let Err(error) = self.follow_up(&turn.imports).await {
            tracing::warn!(%error, "cannot analyse or clean up after an edit; that is left for later");
        }
        Ok(committed?)
    }

    async fn plan(&self, turn: &EditTurn, edit: Edit, editor: Editor) -> Result<Plan> {
        self.discard_hidden_points(&turn.imports).await?;
        self.store
            .read(move |connection| Ok(Plan::new(connection, &edit, editor)))
            .await?
    }

    async fn copy_and_commit(&self, plan: Plan) -> Result<EditReport, StoreError> {
        self.write_in_slices(plan.copies(), Copies::write_piece)
            .await?;
        self.store
            .write(move |connection| commit::commit(connection, &plan))
            .await
    }

    async fn follow_up(&self, lock: &ImportLock) -> Result<(), StoreError> {
        self.discard_hidden_points(lock).await?;
        self.analyse_after_import(lock).await
    }
}
