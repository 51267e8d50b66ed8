//! Which runs and schedules need which blobs, and when a run no longer needs its data.

use std::collections::BTreeSet;

use rusqlite::{Connection, named_params, params};
use warpfleet_model::{BlobId, RunId, ScheduleKey, Submission, UtcTime};

use crate::SqlResult;
use crate::sql::{RowExt, Sql};

/// The blobs that one run or schedule needs.
#[derive(Default)]
pub(crate) struct Uses {
    /// Modules, their listings (PTX with source line numbers) and their sources. These are small,
    /// and stay as long as the run does.
    pub kernels: BTreeSet<BlobId>,
    /// Data files and programs' folders. These expire.
    pub data: BTreeSet<BlobId>,
}

impl Uses {
    pub fn of(submission: &Submission) -> Self {
        let mut uses = Self::default();
        for module in &submission.modules {
            if let Ok(interface) = &module.interface {
                uses.kernels.insert(interface.blob);
            }
            uses.kernels.extend(module.listing);
            uses.kernels.extend(module.sources);
        }
        for file in submission.data_files.values() {
            uses.data.insert(file.blob);
        }
        uses.data.extend(submission.folders.values());
        uses
    }

    fn all(&self) -> impl Iterator<Item = &BlobId> {
        self.kernels.union(&self.data)
    }
}

pub(crate) fn add_run(connection: &Connection, run: RunId, uses: &Uses) -> SqlResult<()> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO run_blobs (blob_id, run_id, is_data)
         SELECT id, ?, ? FROM blobs WHERE hash = ?",
    )?;
    for id in uses.all() {
        let is_data = !uses.kernels.contains(id);
        insert.execute(params![Sql(run), is_data, Sql(id)])?;
    }
    Ok(())
}

pub(crate) fn set_schedule(
    connection: &Connection,
    key: &ScheduleKey,
    uses: &Uses,
) -> SqlResult<()> {
    connection.execute(
        "DELETE FROM schedule_blobs WHERE project = ? AND name = ?",
        [&key.project, &key.name],
    )?;

    let mut insert = connection.prepare_cached(
        "INSERT INTO schedule_blobs (blob_id, project, name)
         SELECT id, ?, ? FROM blobs WHERE hash = ?",
    )?;
    for id in uses.all() {
        insert.execute(params![key.project, key.name, Sql(id)])?;
    }
    Ok(())
}

/// The runs that ended before the given time and still hold data.
///
/// A run is left out if it awaits its review, if an active alert rests on it, or if it is among the
/// last `spared_runs_of_series` runs of any of its series, since its cells may then be measured
/// again.
pub fn runs_with_expired_data(
    connection: &Connection,
    ended_before: UtcTime,
    spared_runs_of_series: u32,
) -> SqlResult<Vec<RunId>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM runs
         WHERE id IN (SELECT run_id FROM run_blobs WHERE is_data)
           AND state != 'running' AND NOT awaits_review AND ended_at < :ended_before
           AND id NOT IN (
               SELECT results.run_id FROM alerts JOIN alert_cells ON alert_id = alerts.id
               JOIN results ON results.id IN (result_id, earlier_result_id)
               WHERE state IN ('open', 'acknowledged'))
           AND NOT EXISTS (
               SELECT 1 FROM results AS own
               WHERE own.run_id = runs.id AND own.series_id NOT NULL AND runs.id IN (
                   SELECT DISTINCT recent.run_id
                   FROM points JOIN results AS recent ON recent.id = points.result_id
                   WHERE points.series_id = own.series_id
                   ORDER BY position DESC LIMIT :spared_runs))",
    )?;
    let values = named_params! {
        ":ended_before": Sql(ended_before),
        ":spared_runs": spared_runs_of_series,
    };
    statement.query_map(values, |row| row.decode(0))?.collect()
}

/// Lets the run's data be swept away, unless something else needs it.
pub fn release_data(connection: &Connection, run: RunId) -> SqlResult<()> {
    let mut statement =
        connection.prepare_cached("DELETE FROM run_blobs WHERE run_id = ? AND is_data")?;
    statement.execute([Sql(run)])?;
    Ok(())
}
