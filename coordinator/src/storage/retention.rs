//! Frees the room of old samples, of old runs' data, and of uploads that nothing refers to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use warpfleet_model::UtcTime;
use warpfleet_store::blobs::{sweep, uses};
use warpfleet_store::{Store, StoreError, now, results, retention};

use super::blobs::{delete_dropped, shrink_file};

const SAMPLES_AT_ONCE: u32 = 2000;
const LONGEST_INTERVAL: Duration = Duration::from_mins(10);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(250);
/// The most that the stored time (see `expire`) advances at start-up, when only the system clock says how
/// long the database has been unused.
const FIRST_STEP: Duration = Duration::from_hours(24);
/// A review looks this far back in a series for the last good revision, which it then measures again.
/// The data of these runs is kept.
const SPARED_RUNS_OF_SERIES: u32 = 30;

/// How long things are kept. `Duration::MAX` means for ever.
#[derive(Clone, Copy)]
pub struct Retention {
    pub samples: Duration,
    /// Without a value, data is kept for as long as the daemon was last told to keep it.
    pub data: Option<Duration>,
}

fn time_before(now: UtcTime, age: Duration) -> UtcTime {
    let time: Timestamp = now.timestamp().checked_sub(age).unwrap_or_default();
    time.into()
}

/// Never returns.
pub async fn expire_periodically(store: Arc<Store>, retention: Retention) {
    let shortest_retention = retention
        .samples
        .min(retention.data.unwrap_or(Duration::MAX));
    let interval = shortest_retention.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
    let mut longest_step = FIRST_STEP;
    loop {
        let started = Instant::now();
        // The store has logged a full or damaged disk already.
        if let Err(error) = expire(&store, retention, longest_step).await
            && store.health().is_ok()
        {
            tracing::error!(%error, "cannot drop old samples and data");
        }
        tokio::time::sleep(interval).await;
        // The stored time may advance twice as fast as real time, so that it catches up if it lags.
        longest_step = 2 * started.elapsed();
    }
}

/// Works in small commits, so that results never wait long.
///
/// Ages are measured against a stored time, which each call moves towards the system clock by at most
/// `longest_step`. A clock that is wrong by a year therefore does not expire a year's data.
async fn expire(
    store: &Store,
    retention: Retention,
    longest_step: Duration,
) -> Result<(), StoreError> {
    let trusted_now = store.write(move |connection| {
        if let Some(time) = retention.data {
            retention::set_keep_data(connection, time)?;
        }
        retention::advance_time(connection, now(), longest_step)
    });
    let trusted_now = trusted_now.await?;

    release_old_data(store, trusted_now).await?;
    delete_unused_blobs(store).await?;
    if retention.samples != Duration::MAX {
        let cutoff = time_before(trusted_now, retention.samples);
        while store
            .write(move |connection| results::drop_samples(connection, cutoff, SAMPLES_AT_ONCE))
            .await?
            > 0
        {}
    }
    shrink_file(store).await
}

async fn release_old_data(store: &Store, trusted_now: UtcTime) -> Result<(), StoreError> {
    let old_runs = store.read(move |connection| {
        let cutoff = time_before(trusted_now, retention::keep_data(connection)?);
        uses::runs_with_expired_data(connection, cutoff, SPARED_RUNS_OF_SERIES)
    });
    for run in old_runs.await? {
        store
            .write(move |connection| uses::release_data(connection, run))
            .await?;
    }
    Ok(())
}

async fn delete_unused_blobs(store: &Store) -> Result<(), StoreError> {
    for blob in store
        .read(|connection| sweep::unwanted(connection, now()))
        .await?
    {
        store
            .write(move |connection| sweep::drop_if_unwanted(connection, blob, now()))
            .await?;
        delete_dropped(store, blob).await?;
    }
    Ok(())
}
