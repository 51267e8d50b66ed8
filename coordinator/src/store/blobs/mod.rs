//! Modules and data, as lists of compressed chunks. A chunk that several blobs have is stored once.

mod chunker;
pub mod sweep;
#[cfg(test)]
mod tests;
pub mod uses;

use rusqlite::{Connection, OptionalExtension, Result, params};
use warpfleet_launch::BlobId;

use self::chunker::MOST_CHUNK_BYTES;
pub use self::chunker::{Chunk, Chunker};
use super::error::damage;
use super::now;

/// A blob's row, which exists before its hash is known.
#[derive(Clone, Copy)]
pub struct BlobRow(pub(super) i64);

pub fn begin(connection: &Connection) -> Result<BlobRow> {
    connection.query_row("INSERT INTO blobs (used_at) VALUES (?) RETURNING id", [now()], |row| row.get(0).map(BlobRow))
}

/// False if the upload was silent for so long that it has been given up.
pub fn keep_alive(connection: &Connection, blob: BlobRow) -> Result<bool> {
    let mut update = connection.prepare_cached("UPDATE blobs SET used_at = ? WHERE id = ? AND used_at != ''")?;
    Ok(update.execute(params![now(), blob.0])? == 1)
}

pub fn append(connection: &Connection, blob: BlobRow, chunks: &[Chunk]) -> Result<()> {
    let mut store = connection.prepare_cached("INSERT OR IGNORE INTO chunks (hash, compressed) VALUES (?, ?)")?;
    let mut list =
        connection.prepare_cached("INSERT INTO blob_chunks (blob_id, position, chunk_hash) VALUES (?, ?, ?)")?;
    for Chunk { position, hash, compressed } in chunks {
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
    connection.execute("UPDATE OR IGNORE blobs SET hash = ? WHERE id = ? AND used_at != ''", params![id.0, blob.0])?;
    touch(connection, &[id])
}

pub fn find(connection: &Connection, id: BlobId) -> Result<Option<BlobRow>> {
    connection
        .prepare_cached("SELECT id FROM blobs WHERE hash = ?")?
        .query_row([id.0], |row| row.get(0).map(BlobRow))
        .optional()
}

pub fn missing(connection: &Connection, ids: &[BlobId]) -> Result<Vec<BlobId>> {
    ids.iter().filter_map(|&id| find(connection, id).map(|row| row.is_none().then_some(id)).transpose()).collect()
}

pub fn any_unused_since(connection: &Connection, ids: &[BlobId], since: &str) -> Result<bool> {
    let mut is_stale = connection.prepare_cached("SELECT 1 FROM blobs WHERE hash = ? AND used_at < ?")?;
    for id in ids {
        if is_stale.exists(params![id.0, since])? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn touch(connection: &Connection, ids: &[BlobId]) -> Result<()> {
    let mut update = connection.prepare_cached("UPDATE blobs SET used_at = ? WHERE hash = ?")?;
    ids.iter().try_for_each(|id| update.execute(params![now(), id.0]).map(drop))
}

/// `None` past the blob's end.
pub fn chunk(connection: &Connection, blob: BlobRow, position: u32) -> Result<Option<Vec<u8>>> {
    let mut statement = connection.prepare_cached(
        "SELECT chunk_hash, compressed FROM blob_chunks LEFT JOIN chunks ON hash = chunk_hash
         WHERE blob_id = ? AND position = ?",
    )?;
    let chunk = statement.query_row(params![blob.0, position], |row| {
        let hash = BlobId(row.get("chunk_hash")?);
        let compressed = row.get_ref("compressed")?.as_blob().unwrap_or_default();
        let bytes = zstd::bulk::decompress(compressed, MOST_CHUNK_BYTES).ok();
        bytes.filter(|bytes| BlobId::of(bytes) == hash).ok_or_else(|| damage("an uploaded file has changed on disk"))
    });
    chunk.optional()
}

/// `None` if there is none, or if it has over `most_bytes`.
pub fn read(connection: &Connection, id: BlobId, most_bytes: usize) -> Result<Option<Vec<u8>>> {
    let Some(blob) = find(connection, id)? else { return Ok(None) };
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
