//! Modules and data, as lists of compressed chunks. A chunk that several blobs have is stored once.

mod chunker;
pub mod sweep;
#[cfg(test)]
mod tests;
pub mod uses;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use warpfleet_model::BlobId;

use self::chunker::MOST_CHUNK_BYTES;
pub use self::chunker::{Chunk, Chunker};
use super::error::damage;
use super::now;

/// A blob's row, which exists before its hash is known.
#[derive(Clone, Copy)]
pub struct BlobRow(pub(super) i64);

pub fn begin(connection: &Connection) -> Result<BlobRow> {
    connection.query_row(
        "INSERT INTO blobs (used_at) VALUES (?) RETURNING id",
        [now()],
        |row| row.get(0).map(BlobRow),
    )
}

/// False if the upload was silent for so long that it has been given up.
pub fn keep_alive(connection: &Connection, blob: BlobRow) -> Result<bool> {
    let mut update =
        connection.prepare_cached("UPDATE blobs SET used_at = ? WHERE id = ? AND used_at != ''")?;
    Ok(update.execute(params![now(), blob.0])? == 1)
}

pub fn append(connection: &Connection, blob: BlobRow, chunks: &[Chunk]) -> Result<()> {
    let mut store = connection
        .prepare_cached("INSERT OR IGNORE INTO chunks (hash, compressed) VALUES (?, ?)")?;
    let mut list = connection.prepare_cached(
        "INSERT INTO blob_chunks (blob_id, position, chunk_hash) VALUES (?, ?, ?)",
    )?;
    for Chunk {
        position,
        hash,
        compressed,
    } in chunks
    {
        store.execute(params![hash.0, compressed])?;
        list.execute(params![blob.0, position, hash.0])?;
    }
    Ok(())
}

/// The bytes that these chunks would add to the database.
pub fn new_bytes(connection: &Connection, chunks: &[Chunk]) -> Result<u64> {
    let mut is_stored = connection.prepare_cached("SELECT 1 FROM chunks WHERE hash = ?")?;
    let mut bytes = 0;
    for chunk in chunks {
        if !is_stored.exists([chunk.hash.0])? {
            bytes += chunk.compressed.len() as u64;
        }
    }
    Ok(bytes)
}

/// An upload whose twin got there first stays without a hash, and is swept away.
pub fn finish(connection: &Connection, blob: BlobRow, id: BlobId) -> Result<()> {
    connection.execute(
        "UPDATE OR IGNORE blobs SET hash = ? WHERE id = ? AND used_at != ''",
        params![id.0, blob.0],
    )?;
    touch(connection, &[id])
}

pub fn find(connection: &Connection, id: BlobId) -> Result<Option<BlobRow>> {
    connection
        .prepare_cached("SELECT id FROM blobs WHERE hash = ?")?
        .query_row([id.0], |row| row.get(0).map(BlobRow))
        .optional()
}

/// A blob that has lost a damaged chunk is missing too, so that its next upload mends it.
pub fn missing(connection: &Connection, ids: &[BlobId]) -> Result<Vec<BlobId>> {
    let mut is_whole = connection.prepare_cached(
        "SELECT 1 FROM blobs WHERE hash = ? AND NOT EXISTS (
             SELECT 1 FROM blob_chunks WHERE blob_id = blobs.id AND chunk_hash NOT IN (SELECT hash FROM chunks))",
    )?;
    let mut missing = Vec::new();
    for &id in ids {
        if !is_whole.exists([id.0])? {
            missing.push(id);
        }
    }
    Ok(missing)
}

pub fn any_unused_since(connection: &Connection, ids: &[BlobId], since: &str) -> Result<bool> {
    let mut is_stale =
        connection.prepare_cached("SELECT 1 FROM blobs WHERE hash = ? AND used_at < ?")?;
    for id in ids {
        if is_stale.exists(params![id.0, since])? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn touch(connection: &Connection, ids: &[BlobId]) -> Result<()> {
    let mut update = connection.prepare_cached("UPDATE blobs SET used_at = ? WHERE hash = ?")?;
    ids.iter()
        .try_for_each(|id| update.execute(params![now(), id.0]).map(drop))
}

/// `None` if the chunk is gone, or is not what its hash says.
fn checked_bytes(row: &Row<'_>) -> Result<Option<Vec<u8>>> {
    let hash = row.get_ref("chunk_hash")?.as_blob().unwrap_or_default();
    let compressed = row.get_ref("compressed")?.as_blob().unwrap_or_default();
    let bytes = zstd::bulk::decompress(compressed, MOST_CHUNK_BYTES).ok();
    Ok(bytes.filter(|bytes| BlobId::of(bytes).0 == hash))
}

pub(super) fn changed_on_disk() -> rusqlite::Error {
    damage("an uploaded file has changed on disk")
}

/// Reads every upload, and returns the hashes of the chunks that have changed.
pub(super) fn damaged_chunks(connection: &Connection) -> Result<Vec<Vec<u8>>> {
    let mut statement = connection
        .prepare("SELECT hash AS chunk_hash, compressed FROM chunks WHERE hash != x''")?;
    let mut rows = statement.query([])?;
    let mut damaged = Vec::new();
    while let Some(row) = rows.next()? {
        if checked_bytes(row)?.is_none() {
            damaged.push(row.get("chunk_hash")?);
        }
    }
    Ok(damaged)
}

pub(super) fn delete_chunk(connection: &Connection, hash: &[u8]) -> Result<()> {
    connection
        .execute("DELETE FROM chunks WHERE hash = ?", [hash])
        .map(drop)
}

pub fn delete_chunk_if_damaged(
    connection: &Connection,
    blob: BlobRow,
    position: u32,
) -> Result<()> {
    if chunk(connection, blob, position).is_err_and(|error| error == changed_on_disk()) {
        let query = "SELECT chunk_hash FROM blob_chunks WHERE blob_id = ? AND position = ?";
        let hash: Vec<u8> =
            connection.query_row(query, params![blob.0, position], |row| row.get(0))?;
        delete_chunk(connection, &hash)?;
    }
    Ok(())
}

/// `None` past the blob's end.
pub fn chunk(connection: &Connection, blob: BlobRow, position: u32) -> Result<Option<Vec<u8>>> {
    let mut statement = connection.prepare_cached(
        "SELECT chunk_hash, compressed FROM blob_chunks LEFT JOIN chunks ON hash = chunk_hash
         WHERE blob_id = ? AND position = ?",
    )?;
    statement
        .query_row(params![blob.0, position], |row| {
            checked_bytes(row)?.ok_or_else(changed_on_disk)
        })
        .optional()
}

/// `None` if there is none, or if it has over `most_bytes`.
pub fn read(connection: &Connection, id: BlobId, most_bytes: usize) -> Result<Option<Vec<u8>>> {
    let Some(blob) = find(connection, id)? else {
        return Ok(None);
    };
    let mut bytes = Vec::new();
    for position in 0.. {
        match chunk(connection, blob, position)? {
            Some(chunk) if bytes.len() + chunk.len() > most_bytes => return Ok(None),
            Some(chunk) => bytes.extend(chunk),
            None => break,
        }
    }
    Ok(Some(bytes))
}
