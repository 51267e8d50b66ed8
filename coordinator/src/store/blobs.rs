//! Modules and data, in chunks so that none need be held whole.

use rusqlite::{Connection, OptionalExtension, Result, params};
use warpfleet_launch::BlobId;

/// A blob's row, which exists before its hash is known.
#[derive(Clone, Copy)]
pub struct BlobRow(i64);

pub fn begin(connection: &Connection) -> Result<BlobRow> {
    // Uploads that a crash cut short.
    connection.execute("DELETE FROM blobs WHERE hash IS NULL AND unixepoch(created_at) < unixepoch() - 86400", [])?;
    connection.query_row("INSERT INTO blobs (created_at) VALUES (?) RETURNING id", [super::now()], |row| {
        row.get(0).map(BlobRow)
    })
}

pub fn append(connection: &Connection, blob: BlobRow, position: u32, bytes: &[u8]) -> Result<()> {
    connection
        .prepare_cached("INSERT INTO blob_chunks VALUES (?, ?, ?)")?
        .execute(params![blob.0, position, bytes])
        .map(drop)
}

/// Keeps the upload if it is whole and new.
pub fn finish(connection: &Connection, blob: BlobRow, id: Option<BlobId>) -> Result<()> {
    connection.execute("UPDATE OR IGNORE blobs SET hash = ? WHERE id = ?", params![id.map(|id| id.0), blob.0])?;
    connection.execute("DELETE FROM blobs WHERE id = ? AND hash IS NULL", [blob.0]).map(drop)
}

pub fn find(connection: &Connection, id: BlobId) -> Result<Option<BlobRow>> {
    connection
        .prepare_cached("SELECT id FROM blobs WHERE hash = ?")?
        .query_row([id.0], |row| row.get(0).map(BlobRow))
        .optional()
}

pub fn missing(connection: &Connection, ids: impl IntoIterator<Item = BlobId>) -> Result<Vec<BlobId>> {
    ids.into_iter().filter_map(|id| find(connection, id).map(|row| row.is_none().then_some(id)).transpose()).collect()
}

pub fn chunk(connection: &Connection, blob: BlobRow, position: u32) -> Result<Option<Vec<u8>>> {
    let mut statement =
        connection.prepare_cached("SELECT bytes FROM blob_chunks WHERE blob_id = ? AND position = ?")?;
    statement.query_row(params![blob.0, position], |row| row.get(0)).optional()
}

/// `None` if there is none, or if it has over `most_bytes`.
pub fn read(connection: &Connection, id: BlobId, most_bytes: usize) -> Result<Option<Vec<u8>>> {
    let (Some(blob), mut bytes) = (find(connection, id)?, Vec::new()) else { return Ok(None) };
    for position in 0.. {
        match chunk(connection, blob, position)? {
            Some(chunk) if bytes.len() + chunk.len() > most_bytes => return Ok(None),
            Some(chunk) => bytes.extend(chunk),
            None => break,
        }
    }
    Ok(Some(bytes))
}
