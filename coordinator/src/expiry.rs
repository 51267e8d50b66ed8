//! Frees the room of old samples, of old runs' data, and of uploads that nothing refers to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rusqlite::Connection;

use crate::coordinator::Core;
use crate::store::blobs::{BlobRow, sweep, uses};
use crate::store::{StoreError, results, retention, room, time_text};

const SAMPLES_AT_ONCE: u32 = 2000;
const LONGEST_INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
/// How long the database was unused is known from the clock alone, which is trusted with so much.
const FIRST_STEP: Duration = Duration::from_hours(24);

/// `Duration::MAX` means for ever.
#[derive(Clone, Copy)]
pub struct Retention {
    pub samples: Duration,
    /// `None` to go by what the daemon was last told.
    pub data: Option<Duration>,
}

fn before(now: Timestamp, age: Duration) -> String {
    time_text(now.checked_sub(age).unwrap_or_default())
}

impl Core {
    pub async fn expire_for_ever(self: Arc<Self>, retention: Retention) {
        let interval = retention
            .samples
            .min(retention.data.unwrap_or(Duration::MAX));
        let interval = interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let mut longest_step = FIRST_STEP;
        loop {
            let started = Instant::now();
            // The store has spoken of a full or damaged disk already.
            if let (Err(error), Ok(())) = (
                self.expire_once(retention, longest_step).await,
                self.store.health(),
            ) {
                tracing::error!(%error, "cannot drop old samples and data");
            }
            tokio::time::sleep(interval).await;
            // Twice, so that a time that lags catches up.
            longest_step = 2 * started.elapsed();
        }
    }

    /// In small commits, so that results never wait long.
    async fn expire_once(
        &self,
        retention: Retention,
        longest_step: Duration,
    ) -> Result<(), StoreError> {
        let times = self.store.write(move |connection| {
            retention
                .data
                .map_or(Ok(()), |time| retention::set_keep_data(connection, time))?;
            Ok((
                retention::advance_time(connection, Timestamp::now(), longest_step)?,
                retention::keep_data(connection)?,
            ))
        });
        let (now, keep_data) = times.await?;

        let expired = self.store.read(move |connection| {
            uses::runs_with_expired_data(connection, &before(now, keep_data))
        });
        for run in expired.await? {
            self.store
                .write(move |connection| uses::release_data(connection, run))
                .await?;
        }
        for blob in self
            .store
            .read(|connection| sweep::unwanted(connection, Timestamp::now()))
            .await?
        {
            self.store
                .write(move |connection| {
                    sweep::drop_if_unwanted(connection, blob, Timestamp::now())
                })
                .await?;
            self.delete_dropped_blob(blob).await?;
        }
        if retention.samples != Duration::MAX {
            self.write_until_done(move |connection| {
                Ok(results::drop_samples(
                    connection,
                    &before(now, retention.samples),
                    SAMPLES_AT_ONCE,
                )? > 0)
            })
            .await?;
        }
        self.give_back_free_pages().await
    }

    pub async fn give_back_free_pages(&self) -> Result<(), StoreError> {
        if self.store.read(room::can_give_back).await? {
            self.write_until_done(room::give_back_pages).await?;
        }
        Ok(())
    }

    pub async fn delete_dropped_blob(&self, blob: BlobRow) -> Result<(), StoreError> {
        self.write_until_done(move |connection| sweep::delete_piece(connection, blob))
            .await
    }

    /// `step` returns whether there is more to do.
    async fn write_until_done(
        &self,
        step: impl Fn(&Connection) -> rusqlite::Result<bool> + Copy + Send + 'static,
    ) -> Result<(), StoreError> {
        while self.store.write(step).await? {}
        Ok(())
    }
}
