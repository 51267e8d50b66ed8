//! Reads blobs, and checks each chunk against its hash.

use std::collections::BTreeMap;

use prost::Message;
use rusqlite::{Connection, OptionalExtension, Row, params};
use warpfleet_model::BlobId;
use warpfleet_proto::v1;

use super::BlobRow;
use super::chunker::MAX_CHUNK_BYTES;
use crate::error::damage;
use crate::sql::Sql;
use crate::{SqlError, SqlResult};

pub fn find(connection: &Connection, id: BlobId) -> SqlResult<Option<BlobRow>> {
    let mut statement = connection.prepare_cached("SELECT id FROM blobs WHERE hash = ?")?;
    let rowid = statement
        .query_row([Sql(id)], |row| row.get(0))
        .optional()?;
    Ok(rowid.map(BlobRow))
}

/// Returns `None` past the blob's end, and fails if the chunk is damaged.
pub fn chunk(connection: &Connection, blob: BlobRow, position: u32) -> SqlResult<Option<Vec<u8>>> {
    let mut statement = connection.prepare_cached(
        "SELECT chunk_hash, compressed FROM blob_chunks LEFT JOIN chunks ON hash = chunk_hash
         WHERE blob_id = ? AND position = ?",
    )?;
    let bytes = statement.query_row(params![blob.0, position], |row| {
        verified_bytes(row)?.ok_or_else(changed_on_disk)
    });
    bytes.optional()
}

/// Returns `None` if there is no such blob, or if it has over `max_bytes`.
pub fn read(connection: &Connection, id: BlobId, max_bytes: usize) -> SqlResult<Option<Vec<u8>>> {
    let Some(blob) = find(connection, id)? else {
        return Ok(None);
    };

    let mut bytes = Vec::new();
    let mut position = 0;
    while let Some(chunk) = chunk(connection, blob, position)? {
        if bytes.len() + chunk.len() > max_bytes {
            return Ok(None);
        }
        bytes.extend(chunk);
        position += 1;
    }
    Ok(Some(bytes))
}

/// The texts in a module's `sources` blob, by path. Returns `None` if there is no such blob, if it
/// has over `max_bytes`, or if it holds something else.
pub fn sources(
    connection: &Connection,
    id: BlobId,
    max_bytes: usize,
) -> SqlResult<Option<BTreeMap<String, String>>> {
    let Some(bytes) = read(connection, id, max_bytes)? else {
        return Ok(None);
    };
    let sources = v1::Sources::decode(bytes.as_slice()).ok();
    Ok(sources.map(|sources| sources.texts))
}

/// Returns `None` if the chunk is gone, or is not what its hash says.
fn verified_bytes(row: &Row<'_>) -> SqlResult<Option<Vec<u8>>> {
    let hash = row.get_ref("chunk_hash")?.as_blob().unwrap_or_default();
    let compressed = row.get_ref("compressed")?.as_blob().unwrap_or_default();
    let bytes = zstd::bulk::decompress(compressed, MAX_CHUNK_BYTES).ok();
    Ok(bytes.filter(|bytes| BlobId::of(bytes).0 == hash))
}

pub(crate) fn changed_on_disk() -> SqlError {
    damage("an uploaded file has changed on disk")
}

/// Reads every chunk, and returns the hashes of those that have changed.
pub(crate) fn damaged_chunks(connection: &Connection) -> SqlResult<Vec<Vec<u8>>> {
    // The chunk with the empty hash is the filler with which the store tests a full disk.
    let mut statement = connection
        .prepare("SELECT hash AS chunk_hash, compressed FROM chunks WHERE hash != x''")?;
    let mut rows = statement.query([])?;

    let mut damaged = Vec::new();
    while let Some(row) = rows.next()? {
        if verified_bytes(row)?.is_none() {
            damaged.push(row.get("chunk_hash")?);
        }
    }
    Ok(damaged)
}

pub(crate) fn delete_chunk(connection: &Connection, hash: &[u8]) -> SqlResult<()> {
    connection.execute("DELETE FROM chunks WHERE hash = ?", [hash])?;
    Ok(())
}

/// Once a damaged chunk is deleted, its blobs count as missing and can be uploaded again.
pub fn delete_chunk_if_damaged(
    connection: &Connection,
    blob: BlobRow,
    position: u32,
) -> SqlResult<()> {
    let is_damaged = chunk(connection, blob, position) == Err(changed_on_disk());
    if !is_damaged {
        return Ok(());
    }

    let hash: Vec<u8> = connection.query_row(
        "SELECT chunk_hash FROM blob_chunks WHERE blob_id = ? AND position = ?",
        params![blob.0, position],
        |row| row.get(0),
    )?;
    delete_chunk(connection, &hash)
}
