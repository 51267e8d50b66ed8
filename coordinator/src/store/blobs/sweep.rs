//! Deletes the blobs that nothing refers to. A blob first loses its hash, and then its chunks, a few at a time.

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::BlobRow;
use crate::store::time_text;

/// Between an upload and the run or the schedule that names it.
pub const UNUSED_FOR: SignedDuration = SignedDuration::from_hours(1);
/// Between two pieces of an upload.
const UNFINISHED_FOR: SignedDuration = SignedDuration::from_mins(10);
const CHUNKS_AT_ONCE: u32 = 100;

const IS_UNWANTED: &str = "used_at < iif(hash IS NULL, ?1, ?2)
    AND NOT EXISTS (SELECT 1 FROM run_blobs WHERE blob_id = blobs.id)
    AND NOT EXISTS (SELECT 1 FROM schedule_blobs WHERE blob_id = blobs.id)";

fn cutoffs(now: Timestamp) -> [String; 2] {
    [UNFINISHED_FOR, UNUSED_FOR].map(|age| time_text(now.checked_sub(age).unwrap_or_default()))
}

pub fn unwanted(connection: &Connection, now: Timestamp) -> Result<Vec<BlobRow>> {
    let mut statement =
        connection.prepare_cached(&format!("SELECT id FROM blobs WHERE {IS_UNWANTED}"))?;
    statement
        .query_map(cutoffs(now), |row| row.get(0).map(BlobRow))?
        .collect()
}

/// Does nothing if the blob has been asked for since `unwanted` named it.
pub fn drop_if_unwanted(connection: &Connection, blob: BlobRow, now: Timestamp) -> Result<()> {
    let [unfinished_before, unused_before] = cutoffs(now);
    let update =
        format!("UPDATE blobs SET hash = NULL, used_at = '' WHERE id = ?3 AND {IS_UNWANTED}");
    connection
        .prepare_cached(&update)?
        .execute(params![unfinished_before, unused_before, blob.0])
        .map(drop)
}

pub fn drop_unfinished(connection: &Connection, blob: BlobRow) -> Result<()> {
    connection
        .execute(
            "UPDATE blobs SET used_at = '' WHERE id = ? AND hash IS NULL",
            [blob.0],
        )
        .map(drop)
}

/// Deletes the last few chunks of a dropped blob, or its row. Returns false if nothing was left to delete.
pub fn delete_piece(connection: &Connection, blob: BlobRow) -> Result<bool> {
    let mut is_dropped =
        connection.prepare_cached("SELECT 1 FROM blobs WHERE id = ? AND used_at = ''")?;
    if is_dropped
        .query_row([blob.0], |_| Ok(()))
        .optional()?
        .is_none()
    {
        return Ok(false);
    }
    let mut unlist = connection.prepare_cached(
        "DELETE FROM blob_chunks
         WHERE blob_id = ?1 AND position > (SELECT max(position) FROM blob_chunks WHERE blob_id = ?1) - ?2
         RETURNING chunk_hash",
    )?;
    let hashes: Vec<Vec<u8>> = unlist
        .query_map(params![blob.0, CHUNKS_AT_ONCE], |row| row.get(0))?
        .collect::<Result<_>>()?;
    let mut delete_unless_shared = connection.prepare_cached(
        "DELETE FROM chunks WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM blob_chunks WHERE chunk_hash = ?1)",
    )?;
    for hash in &hashes {
        delete_unless_shared.execute([hash])?;
    }
    if hashes.is_empty() {
        connection.execute("DELETE FROM blobs WHERE id = ?", [blob.0])?;
    }
    Ok(true)
}
