//! Which runs and schedules need which blobs, and when a run's need of its data ends.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result, params};
use warpfleet_model::BlobId;
use warpfleet_proto::{blob_id, v1};

use crate::scheduler::RunId;
use crate::store::schedules::ScheduleKey;

/// A review looks so far back in a series for the last good revision, which it then measures again.
const SPARED_RUNS_OF_SERIES: u32 = 30;

#[derive(Default)]
pub struct Uses {
    /// Modules, their listings and their sources. They are small, and stay for as long as the run does.
    pub kernels: BTreeSet<BlobId>,
    /// Data files and programs' folders.
    pub data: BTreeSet<BlobId>,
}

impl Uses {
    pub fn of(submission: &v1::Submission) -> Self {
        let kernels = submission
            .modules
            .iter()
            .flat_map(|module| [&module.blob[..], &module.listing[..], &module.sources[..]]);
        let data_files = submission.data_files.values().map(|file| &file.blob[..]);
        let folders = submission.folders.values().map(|blob| &blob[..]);
        Self {
            kernels: kernels.flat_map(blob_id).collect(),
            data: data_files.chain(folders).flat_map(blob_id).collect(),
        }
    }
}

pub fn add_run(connection: &Connection, run: RunId, uses: &Uses) -> Result<()> {
    let mut insert = connection
        .prepare_cached("INSERT INTO run_blobs (blob_id, run_id, is_data) SELECT id, ?, ? FROM blobs WHERE hash = ?")?;
    for id in uses.kernels.union(&uses.data) {
        insert.execute(params![run, !uses.kernels.contains(id), id.0])?;
    }
    Ok(())
}

pub fn set_schedule(connection: &Connection, key: &ScheduleKey, uses: &Uses) -> Result<()> {
    connection.execute(
        "DELETE FROM schedule_blobs WHERE project = ? AND name = ?",
        [&key.project, &key.name],
    )?;
    let mut insert = connection.prepare_cached(
        "INSERT INTO schedule_blobs (blob_id, project, name) SELECT id, ?, ? FROM blobs WHERE hash = ?",
    )?;
    for id in uses.kernels.union(&uses.data) {
        insert.execute(params![key.project, key.name, id.0])?;
    }
    Ok(())
}

/// The runs that ended before that time and still hold data, unless a confirmation or an open alert may need it.
pub fn runs_with_expired_data(connection: &Connection, ended_before: &str) -> Result<Vec<RunId>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM runs
         WHERE id IN (SELECT run_id FROM run_blobs WHERE is_data)
           AND state != 'running' AND NOT awaits_review AND ended_at < ?1
           AND id NOT IN (SELECT results.run_id FROM alerts JOIN alert_cells ON alert_id = alerts.id
                          JOIN results ON results.id IN (result_id, earlier_result_id)
                          WHERE state IN ('open', 'acknowledged'))
           AND NOT EXISTS (SELECT 1 FROM results AS own WHERE own.run_id = runs.id AND own.series_id NOT NULL
                           AND runs.id IN (SELECT DISTINCT recent.run_id
                                           FROM points JOIN results AS recent ON recent.id = points.result_id
                                           WHERE points.series_id = own.series_id ORDER BY at DESC LIMIT ?2))",
    )?;
    statement
        .query_map(params![ended_before, SPARED_RUNS_OF_SERIES], |row| {
            row.get(0)
        })?
        .collect()
}

pub fn release_data(connection: &Connection, run: RunId) -> Result<()> {
    connection
        .prepare_cached("DELETE FROM run_blobs WHERE run_id = ? AND is_data")?
        .execute([run])
        .map(drop)
}
