//! Stores an import whole or not at all, and leaves room for other writers while it does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::Connection;
use warpfleet_proto::v1;

use crate::coordinator::Core;
use crate::store::imports::{self, ImportLock, Plan, StagedImport};
use crate::store::{BUSY_INTERVAL, StoreError};

/// How long an import writes before it commits, and so about how long another write waits.
const SLICE: Duration = Duration::from_millis(20);
/// Between two commits. A process that waits for the write lock tries at least once in this time.
const GAP: Duration = BUSY_INTERVAL.saturating_mul(2);
const LOCK_INTERVAL: Duration = Duration::from_millis(20);
const ABANDONED_INTERVAL: Duration = Duration::from_secs(60);

impl Core {
    /// Waits for other imports, in this process or another, so that two of them never add the same point.
    pub async fn import(&self, import: StagedImport) -> Result<v1::ImportResponse, StoreError> {
        let received_at = Timestamp::now();
        let lock = loop {
            match ImportLock::try_take(self.store.path())? {
                Some(lock) => break lock,
                None => tokio::time::sleep(LOCK_INTERVAL).await,
            }
        };
        self.discard_unfinished(&lock).await?;
        let stored = self.store_import(import, received_at).await;
        let followed_up = match stored {
            Ok(_) => self.analyse_with_imported(&lock).await,
            Err(_) => self.discard_unfinished(&lock).await,
        };
        if let Err(error) = followed_up {
            tracing::warn!(%error, "cannot analyse or clean up after an import; that is left for later");
        }
        stored
    }

    async fn store_import(
        &self,
        import: StagedImport,
        received_at: Timestamp,
    ) -> Result<v1::ImportResponse, StoreError> {
        let received = import.point_count();
        let plan = self
            .store
            .read(move |connection| Plan::new(connection, import, received_at))
            .await?;
        let response = v1::ImportResponse {
            added: plan.point_count() as u64,
            already_known: (received - plan.point_count()) as u64,
            series: plan.series_count() as u64,
        };
        let plan = self.write_in_slices(plan, Plan::write_piece).await?;
        // The plan is handed back so that the writer does not spend its time on freeing it.
        self.store
            .write(move |connection| plan.finish(connection).map(|()| plan))
            .await?;
        Ok(response)
    }

    async fn discard_unfinished(&self, _lock: &ImportLock) -> Result<(), StoreError> {
        self.write_in_slices((), |(), connection| imports::discard_piece(connection))
            .await
    }

    /// Repeats `write_piece` until it returns false, and commits after each `SLICE`.
    async fn write_in_slices<T: Send + 'static>(
        &self,
        mut work: T,
        write_piece: fn(&mut T, &Connection) -> rusqlite::Result<bool>,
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
            match slice.await? {
                (finished, false) => return Ok(finished),
                (unfinished, true) => work = unfinished,
            }
            tokio::time::sleep(GAP).await;
        }
    }

    /// Frees the space of imports that were killed or that met a full disk. Never returns.
    pub async fn discard_abandoned_imports(self: Arc<Self>) {
        loop {
            if let Err(error) = self.discard_if_abandoned().await {
                tracing::warn!(%error, "cannot remove the hidden points of an unfinished import");
            }
            tokio::time::sleep(ABANDONED_INTERVAL).await;
        }
    }

    async fn discard_if_abandoned(&self) -> Result<(), StoreError> {
        if self.store.read(imports::unfinished_series).await?.is_some()
            && let Some(lock) = ImportLock::try_take(self.store.path())?
        {
            self.discard_unfinished(&lock).await?;
        }
        Ok(())
    }
}
