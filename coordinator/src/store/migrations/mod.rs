//! The steps from an empty file to this release's schema. A released step has run on users' files and never changes.

use prost::Message;
use rusqlite::{Connection, Result};
use rusqlite_migration::M;
use warpfleet_proto::v1;

use super::blobs::{self, BlobRow, Chunker, uses};
use super::schedules::ScheduleKey;

const FIRST: &str = concat!(include_str!("1_runs.sql"), include_str!("1_tracking.sql"));
const SECOND: &str = concat!(
    include_str!("2_authors.sql"),
    include_str!("2_imports.sql"),
    include_str!("2_upkeep.sql")
);

pub(super) fn steps() -> Vec<M<'static>> {
    let second = M::up_with_hook(SECOND, |transaction: &rusqlite::Transaction<'_>| {
        record_uses_of_blobs(transaction)?;
        Ok(cut_blobs_into_chunks(transaction)?)
    });
    vec![M::up(FIRST), second]
}

/// Each piece is deleted as soon as it is read, so that the chunks take its pages and the file does not grow. The log
/// holds all the chunks until the end, so none are made of the blobs that nothing uses.
fn cut_blobs_into_chunks(connection: &Connection) -> Result<()> {
    connection.execute_batch(
        "DELETE FROM blobs WHERE id NOT IN (SELECT blob_id FROM run_blobs UNION SELECT blob_id FROM schedule_blobs)",
    )?;
    let mut used_blobs = connection.prepare("SELECT id FROM blobs")?;
    let mut take_piece = connection
        .prepare("DELETE FROM uncut_blobs WHERE blob_id = ? AND position = ? RETURNING bytes")?;
    for blob in used_blobs
        .query_map([], |row| row.get(0))?
        .collect::<Result<Vec<i64>>>()?
    {
        let mut chunker = Chunker::default();
        for position in 0.. {
            let piece: Option<Vec<u8>> = take_piece
                .query_map([blob, position], |row| row.get(0))?
                .next()
                .transpose()?;
            let Some(piece) = piece else { break };
            blobs::append(connection, BlobRow(blob), &chunker.push(&piece)?)?;
        }
        blobs::append(connection, BlobRow(blob), &chunker.finish()?)?;
    }
    connection.execute_batch("DROP TABLE uncut_blobs")
}

/// A submission that cannot be decoded could not be run again either, so it keeps nothing.
fn record_uses_of_blobs(connection: &Connection) -> Result<()> {
    let mut statement = connection.prepare("SELECT run_id, protobuf FROM submissions")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        if let Ok(submission) = v1::Submission::decode(row.get_ref("protobuf")?.as_blob()?) {
            uses::add_run(connection, row.get("run_id")?, &uses::Uses::of(&submission))?;
        }
    }
    let mut statement = connection.prepare("SELECT project, name, protobuf FROM schedules")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        if let Ok(submission) = v1::Submission::decode(row.get_ref("protobuf")?.as_blob()?) {
            let key = ScheduleKey {
                project: row.get("project")?,
                name: row.get("name")?,
            };
            uses::set_schedule(connection, &key, &uses::Uses::of(&submission))?;
        }
    }
    Ok(())
}
