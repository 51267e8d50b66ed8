//! Finds the changes in the whole of a series, after an import or a merge has given it points at any date.

use rusqlite::{Connection, Result};
use warpfleet_proto::v1;

use super::track::{find_changes, usable_values};
use crate::coordinator::Core;
use crate::store::changes::{self, SeriesState};
use crate::store::imports::ImportLock;
use crate::store::series::{self, SeriesId};
use crate::store::{StoreError, points};

/// A batch ends at either of these, which keeps its read and its write short.
const BATCH_SERIES: usize = 1000;
const BATCH_POINTS: usize = 20_000;

struct Analysed {
    state: SeriesState,
    changes: Vec<v1::Change>,
}

impl Core {
    /// Catches up on merges, and on imports that were killed before their analysis.
    ///
    /// A running import analyses its own series, so nobody else has to wait for that.
    pub async fn analyse_imports(&self) -> Result<(), StoreError> {
        self.analyse(!ImportLock::is_held(self.store.path())).await
    }

    pub async fn analyse_with_imported(&self, _lock: &ImportLock) -> Result<(), StoreError> {
        self.analyse(true).await
    }

    async fn analyse(&self, with_imported: bool) -> Result<(), StoreError> {
        let mut first_half = self
            .store
            .read(move |connection| changes::unanalysed(connection, with_imported))
            .await?;
        let second_half = first_half.split_off(first_half.len() / 2);
        // Two at a time leave half of the readers to other work.
        tokio::try_join!(
            self.analyse_each(first_half),
            self.analyse_each(second_half)
        )
        .map(drop)
    }

    async fn analyse_each(&self, series: Vec<SeriesId>) -> Result<(), StoreError> {
        let mut left = series.into_iter();
        while left.len() > 0 {
            let batch;
            (batch, left) = self
                .store
                .read(move |connection| Ok((analyse_batch(connection, &mut left)?, left)))
                .await?;
            let stored = self.store.write(move |connection| {
                batch.iter().try_for_each(|series| {
                    changes::store_whole(connection, series.state, &series.changes)
                })
            });
            stored.await?;
        }
        Ok(())
    }
}

fn analyse_batch(
    connection: &Connection,
    left: &mut impl Iterator<Item = SeriesId>,
) -> Result<Vec<Analysed>> {
    let mut batch = Vec::new();
    let mut point_count = 0;
    for id in left.take(BATCH_SERIES) {
        let Some(state) = SeriesState::read(connection, id)? else {
            continue;
        };
        let values = usable_values(points::readings(connection, id)?);
        let found = find_changes(&series::get(connection, id)?, &values);
        batch.push(Analysed {
            state,
            changes: points::date_changes(connection, id, &found)?,
        });
        point_count += values.len();
        if point_count >= BATCH_POINTS {
            break;
        }
    }
    Ok(batch)
}
