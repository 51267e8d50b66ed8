//! Deletes the blobs that nothing refers to.
//!
//! A blob is first dropped: it loses its hash, and its `used_at` becomes empty. Its chunks are then
//! deleted a few at a time, so that no commit takes long.

use jiff::SignedDuration;
use rusqlite::{Connection, named_params};
use warpfleet_model::UtcTime;

use super::BlobRow;
use crate::SqlResult;
use crate::sql::Sql;

/// How long an unused blob is kept, so that the run or the schedule that needs it has time to
/// arrive.
pub const UNUSED_FOR: SignedDuration = SignedDuration::from_hours(1);
/// How long an upload may pause between two of its pieces.
const UNFINISHED_FOR: SignedDuration = SignedDuration::from_mins(10);
const CHUNKS_AT_ONCE: u32 = 100;

const IS_UNWANTED: &str = "
    used_at < iif(hash IS NULL, :unfinished_before, :unused_before)
    AND NOT EXISTS (SELECT 1 FROM run_blobs WHERE blob_id = blobs.id)
    AND NOT EXISTS (SELECT 1 FROM schedule_blobs WHERE blob_id = blobs.id)";

fn cutoff(now: UtcTime, age: SignedDuration) -> UtcTime {
    now.timestamp().checked_sub(age).unwrap_or_default().into()
}

pub fn unwanted(connection: &Connection, now: UtcTime) -> SqlResult<Vec<BlobRow>> {
    let query = format!("SELECT id FROM blobs WHERE {IS_UNWANTED}");
    let mut statement = connection.prepare_cached(&query)?;
    let values = named_params! {
        ":unfinished_before": Sql(cutoff(now, UNFINISHED_FOR)),
        ":unused_before": Sql(cutoff(now, UNUSED_FOR)),
    };
    statement
        .query_map(values, |row| row.get(0).map(BlobRow))?
        .collect()
}

/// Does nothing if the blob has been asked for since `unwanted` named it.
pub fn drop_if_unwanted(connection: &Connection, blob: BlobRow, now: UtcTime) -> SqlResult<()> {
    let update =
        format!("UPDATE blobs SET hash = NULL, used_at = '' WHERE id = :id AND {IS_UNWANTED}");
    let mut statement = connection.prepare_cached(&update)?;
    statement.execute(named_params! {
        ":id": blob.0,
        ":unfinished_before": Sql(cutoff(now, UNFINISHED_FOR)),
        ":unused_before": Sql(cutoff(now, UNUSED_FOR)),
    })?;
    Ok(())
}

/// Does nothing if the upload has been finished.
pub fn drop_unfinished(connection: &Connection, blob: BlobRow) -> SqlResult<()> {
    connection.execute(
        "UPDATE blobs SET used_at = '' WHERE id = ? AND hash IS NULL",
        [blob.0],
    )?;
    Ok(())
}

/// Deletes the last few chunks of a dropped blob, or its row if it has none. Returns false if
/// nothing was left to delete.
pub fn delete_piece(connection: &Connection, blob: BlobRow) -> SqlResult<bool> {
    let mut dropped =
        connection.prepare_cached("SELECT 1 FROM blobs WHERE id = ? AND used_at = ''")?;
    if !dropped.exists([blob.0])? {
        return Ok(false);
    }

    let hashes = unlink_last_chunks(connection, blob)?;
    if hashes.is_empty() {
        connection.execute("DELETE FROM blobs WHERE id = ?", [blob.0])?;
    }

    let mut delete_unless_shared = connection.prepare_cached(
        "DELETE FROM chunks
         WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM blob_chunks WHERE chunk_hash = ?1)",
    )?;
    for hash in hashes {
        delete_unless_shared.execute([hash])?;
    }
    Ok(true)
}

/// Returns the hashes of the chunks that the blob has lost.
fn unlink_last_chunks(connection: &Connection, blob: BlobRow) -> SqlResult<Vec<Vec<u8>>> {
    let mut statement = connection.prepare_cached(
        "DELETE FROM blob_chunks
         WHERE blob_id = :blob
           AND position > (SELECT max(position) FROM blob_chunks WHERE blob_id = :blob) - :count
         RETURNING chunk_hash",
    )?;
    let values = named_params! { ":blob": blob.0, ":count": CHUNKS_AT_ONCE };
    statement.query_map(values, |row| row.get(0))?.collect()
}
