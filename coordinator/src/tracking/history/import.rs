//! Stores an import whole or not at all, and leaves room for other writers while it does.

use std::time::{Duration, Instant};

use warpfleet_model::{ImportId, UtcTime};
use warpfleet_store::hidden_points::{self, Sweep};
use warpfleet_store::imports::{self, ImportLock, Plan, StagedImport};
use warpfleet_store::{BUSY_INTERVAL, Connection, SqlResult, StoreError, now};

use super::History;

/// An import writes for this long before it commits, so another write waits about as long.
const SLICE: Duration = Duration::from_millis(20);
/// The pause between two commits. It is long enough for another process that polls for the write lock to get
/// it.
const GAP: Duration = BUSY_INTERVAL.saturating_mul(2);
pub(super) const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(20);
const CLEAN_UP_INTERVAL: Duration = Duration::from_secs(60);

pub struct ImportSummary {
    pub id: ImportId,
    pub added: usize,
    pub already_known: usize,
    /// How many series got new points.
    pub series: usize,
}

impl History {
    /// Waits for other imports, in this process or another, so that two of them never add the same point.
    pub async fn import(&self, import: StagedImport) -> Result<ImportSummary, StoreError> {
        let received_at = now();
        let lock = self.wait_for_import_lock().await?;
        self.discard_hidden_points(&lock).await?;

        let stored = self.store_import(import, received_at).await;
        let followed_up = match stored {
            Ok(_) => self.analyse_after_import(&lock).await,
            Err(_) => self.discard_hidden_points(&lock).await,
        };
        if let Err(error) = followed_up {
            tracing::warn!(%error, "cannot analyse or clean up after an import; that is left for later");
        }
        stored
    }

    async fn wait_for_import_lock(&self) -> Result<ImportLock, StoreError> {
        loop {
            if let Some(lock) = ImportLock::try_take(self.store.path())? {
                return Ok(lock);
            }
            tokio::time::sleep(LOCK_RETRY_INTERVAL).await;
        }
    }

    async fn store_import(
        &self,
        import: StagedImport,
        received_at: UtcTime,
    ) -> Result<ImportSummary, StoreError> {
        let received = import.point_count();
        let plan = self
            .store
            .read(move |connection| Plan::new(connection, import, received_at))
            .await?;
        let summary = ImportSummary {
            id: plan.id,
            added: plan.point_count(),
            already_known: received - plan.point_count(),
            series: plan.series_count(),
        };

        let plan = self.write_in_slices(plan, Plan::write_piece).await?;
        let finished = self.store.write(move |connection| {
            plan.finish(connection)?;
            // The plan is handed back, so that the writer does not spend its time on freeing it.
            Ok(plan)
        });
        finished.await?;
        Ok(summary)
    }

    /// Deletes the points of an unfinished import, and those that an edit has hidden.
    pub(super) async fn discard_hidden_points(&self, _lock: &ImportLock) -> Result<(), StoreError> {
        self.write_in_slices((), |(), connection| imports::discard_piece(connection))
            .await?;
        self.write_in_slices(Sweep::default(), Sweep::delete_piece)
            .await?;
        Ok(())
    }

    /// Repeats `write_piece` until it returns false, and commits after each `SLICE`.
    pub(super) async fn write_in_slices<T: Send + 'static>(
        &self,
        mut work: T,
        write_piece: fn(&mut T, &Connection) -> SqlResult<bool>,
    ) -> Result<T, StoreError> {
        loop {
            let slice = self.store.write(move |connection| {
                let started = Instant::now();
                let mut has_more = true;
                while has_more && started.elapsed() < SLICE {
                    has_more = write_piece(&mut work, connection)?;
                }
                Ok((work, has_more))
            });
            let (rest, has_more) = slice.await?;
            if !has_more {
                return Ok(rest);
            }
            work = rest;
            tokio::time::sleep(GAP).await;
        }
    }

    /// Frees the room of imports and edits that were killed or that met a full disk. Never returns.
    pub async fn discard_abandoned_imports(self) {
        loop {
            if let Err(error) = self.discard_if_abandoned().await {
                tracing::warn!(%error, "cannot remove the hidden points of an unfinished import or edit");
            }
            tokio::time::sleep(CLEAN_UP_INTERVAL).await;
        }
    }

    async fn discard_if_abandoned(&self) -> Result<(), StoreError> {
        let unfinished = self.store.read(imports::unfinished_series).await?;
        let edited = self.store.read(hidden_points::any_series).await?;
        if unfinished.or(edited).is_some()
            && let Some(lock) = ImportLock::try_take(self.store.path())?
        {
            self.discard_hidden_points(&lock).await?;
        }
        Ok(())
    }
}
