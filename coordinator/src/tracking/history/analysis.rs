//! Finds the changes in the whole of a series, after an import or a merge has given it points at any date.

use warpfleet_model::SeriesId;
use warpfleet_store::changes::{self, SeriesState, StoredChange};
use warpfleet_store::imports::ImportLock;
use warpfleet_store::points::{self, Readings};
use warpfleet_store::{Connection, SqlResult, StoreError, series, steps};

use super::History;
use crate::tracking::detection::{IndexedStep, detect, list_changes, usable_values};

/// A batch ends at this many series or at `BATCH_POINTS`, which keeps its read and its write short.
const BATCH_SERIES: usize = 1000;
const BATCH_POINTS: usize = 20_000;

struct AnalysedSeries {
    state: SeriesState,
    changes: Vec<StoredChange>,
}

impl History {
    /// Catches up on series that were merged, and on imports that were killed before their analysis.
    ///
    /// A running import analyses its own series, so nobody else has to wait for those.
    pub async fn analyse_pending(&self) -> Result<(), StoreError> {
        let is_import_running = ImportLock::is_held(self.store.path());
        self.analyse(!is_import_running).await
    }

    pub(super) async fn analyse_after_import(&self, _lock: &ImportLock) -> Result<(), StoreError> {
        self.analyse(true).await
    }

    async fn analyse(&self, with_imported: bool) -> Result<(), StoreError> {
        let mut first_half = self
            .store
            .read(move |connection| changes::unanalysed(connection, with_imported))
            .await?;
        let second_half = first_half.split_off(first_half.len() / 2);
        // The two halves are analysed in parallel, which leaves half of the store's readers to other work.
        tokio::try_join!(
            self.analyse_each(first_half),
            self.analyse_each(second_half)
        )?;
        Ok(())
    }

    async fn analyse_each(&self, series: Vec<SeriesId>) -> Result<(), StoreError> {
        let mut remaining = series.into_iter();
        while remaining.len() > 0 {
            let read = self.store.read(move |connection| {
                let batch = analyse_batch(connection, &mut remaining)?;
                Ok((batch, remaining))
            });
            let (batch, rest) = read.await?;
            remaining = rest;

            let write = self.store.write(move |connection| {
                for series in batch {
                    changes::store_whole(connection, series.state, &series.changes)?;
                }
                Ok(())
            });
            write.await?;
        }
        Ok(())
    }
}

fn analyse_batch(
    connection: &Connection,
    remaining: &mut impl Iterator<Item = SeriesId>,
) -> SqlResult<Vec<AnalysedSeries>> {
    let mut batch = Vec::new();
    let mut point_count = 0;
    for id in remaining.take(BATCH_SERIES) {
        let Some(state) = SeriesState::read(connection, id)? else {
            continue;
        };
        let readings = points::readings(connection, id)?;
        batch.push(AnalysedSeries {
            state,
            changes: find_changes(connection, id, &readings)?,
        });

        point_count += readings.points.len();
        if point_count >= BATCH_POINTS {
            break;
        }
    }
    Ok(batch)
}

fn find_changes(
    connection: &Connection,
    id: SeriesId,
    readings: &Readings,
) -> SqlResult<Vec<StoredChange>> {
    let series = series::get(connection, id)?;
    let mut indexed_steps = Vec::new();
    for step in steps::of_series(connection, id)? {
        let index = points::count_before(connection, id, step.position)?;
        indexed_steps.push(IndexedStep { index, step });
    }

    let values = usable_values(readings);
    let detected = detect(&series, readings, &values);
    let listed = list_changes(&series, readings, &values, &detected, &indexed_steps);

    let indices: Vec<usize> = listed.iter().map(|change| change.index).collect();
    let places = points::places(connection, id, &indices)?;
    let changes = listed.into_iter().zip(places);
    Ok(changes.map(|(change, place)| change.at(place)).collect())
}
