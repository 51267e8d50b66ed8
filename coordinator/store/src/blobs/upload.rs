//! Stores a blob in steps, and tells an uploader which blobs it need not send.
//!
//! An upload calls `begin`, then `append` for each batch of chunks, and then `finish`.

use rusqlite::{Connection, params};
use warpfleet_model::{BlobId, UtcTime};

use super::{BlobRow, Chunk};
use crate::sql::Sql;
use crate::{SqlResult, now};

pub fn begin(connection: &Connection) -> SqlResult<BlobRow> {
    let mut statement = connection.prepare("INSERT INTO blobs (used_at) VALUES (?)")?;
    statement.insert([Sql(now())]).map(BlobRow)
}

/// Returns false if the upload was silent for so long that it has been given up.
pub fn keep_alive(connection: &Connection, blob: BlobRow) -> SqlResult<bool> {
    let mut update =
        connection.prepare_cached("UPDATE blobs SET used_at = ? WHERE id = ? AND used_at != ''")?;
    let updated = update.execute(params![Sql(now()), blob.0])?;
    Ok(updated == 1)
}

pub fn append(connection: &Connection, blob: BlobRow, chunks: &[Chunk]) -> SqlResult<()> {
    let mut insert_chunk = connection
        .prepare_cached("INSERT OR IGNORE INTO chunks (hash, compressed) VALUES (?, ?)")?;
    let mut add_to_blob = connection.prepare_cached(
        "INSERT INTO blob_chunks (blob_id, position, chunk_hash) VALUES (?, ?, ?)",
    )?;
    for chunk in chunks {
        insert_chunk.execute(params![Sql(chunk.hash), chunk.compressed])?;
        add_to_blob.execute(params![blob.0, chunk.position, Sql(chunk.hash)])?;
    }
    Ok(())
}

/// How many bytes these chunks would add to the database.
pub fn new_bytes(connection: &Connection, chunks: &[Chunk]) -> SqlResult<u64> {
    let mut stored = connection.prepare_cached("SELECT 1 FROM chunks WHERE hash = ?")?;
    let mut bytes = 0;
    for chunk in chunks {
        if !stored.exists([Sql(chunk.hash)])? {
            bytes += chunk.compressed.len() as u64;
        }
    }
    Ok(bytes)
}

/// Gives the upload its hash. If an equal blob is there already, the upload stays without a hash
/// and is swept away later.
pub fn finish(connection: &Connection, blob: BlobRow, id: BlobId) -> SqlResult<()> {
    connection.execute(
        "UPDATE OR IGNORE blobs SET hash = ? WHERE id = ? AND used_at != ''",
        params![Sql(id), blob.0],
    )?;
    touch(connection, &[id])
}

/// A blob that has lost a damaged chunk counts as missing, so that its next upload repairs it.
pub fn missing(connection: &Connection, ids: &[BlobId]) -> SqlResult<Vec<BlobId>> {
    let mut complete = connection.prepare_cached(
        "SELECT 1 FROM blobs WHERE hash = ? AND NOT EXISTS (
             SELECT 1 FROM blob_chunks
             WHERE blob_id = blobs.id AND chunk_hash NOT IN (SELECT hash FROM chunks))",
    )?;
    let mut missing = Vec::new();
    for &id in ids {
        if !complete.exists([Sql(id)])? {
            missing.push(id);
        }
    }
    Ok(missing)
}

pub fn any_unused_since(
    connection: &Connection,
    ids: &[BlobId],
    since: UtcTime,
) -> SqlResult<bool> {
    let mut unused =
        connection.prepare_cached("SELECT 1 FROM blobs WHERE hash = ? AND used_at < ?")?;
    for id in ids {
        if unused.exists(params![Sql(id), Sql(since)])? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Marks the blobs as just used, which puts off their deletion.
pub fn touch(connection: &Connection, ids: &[BlobId]) -> SqlResult<()> {
    let mut update = connection.prepare_cached("UPDATE blobs SET used_at = ? WHERE hash = ?")?;
    for id in ids {
        update.execute(params![Sql(now()), Sql(id)])?;
    }
    Ok(())
}
