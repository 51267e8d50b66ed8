//! Tokens, by their hashes.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use warpfleet_proto::v1;

use super::now;

pub type TokenId = i64;

fn token(row: &Row<'_>) -> Result<v1::Token> {
    Ok(v1::Token {
        name: row.get("name")?,
        role: row.get("role")?,
        created_at: row.get("created_at")?,
        revoked_at: row.get("revoked_at")?,
        allow_programs: row.get("allow_programs")?,
    })
}

/// `None` if a valid token has that name.
pub fn insert(connection: &Connection, new: &v1::CreateTokenRequest, hash: [u8; 32]) -> Result<Option<v1::Token>> {
    let insert = "INSERT OR IGNORE INTO tokens (name, role, allow_programs, hash, created_at) VALUES (?, ?, ?, ?, ?) RETURNING *";
    connection.query_row(insert, params![new.name, new.role, new.allow_programs, hash, now()], token).optional()
}

pub fn allows_programs(connection: &Connection, id: TokenId) -> Result<bool> {
    connection.prepare_cached("SELECT 1 FROM tokens WHERE id = ? AND allow_programs")?.exists([id])
}

pub fn revoke(connection: &Connection, name: &str) -> Result<Option<v1::Token>> {
    let update = "UPDATE tokens SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL RETURNING *";
    connection.query_row(update, params![now(), name], token).optional()
}

pub fn all(connection: &Connection) -> Result<Vec<v1::Token>> {
    connection.prepare("SELECT * FROM tokens ORDER BY revoked_at NOT NULL, name")?.query_map([], token)?.collect()
}

pub fn any(connection: &Connection) -> Result<bool> {
    connection.prepare_cached("SELECT 1 FROM tokens")?.exists([])
}

/// With its role.
pub fn find_valid(connection: &Connection, hash: [u8; 32]) -> Result<Option<(TokenId, String)>> {
    let mut statement =
        connection.prepare_cached("SELECT id, role FROM tokens WHERE hash = ? AND revoked_at IS NULL")?;
    statement.query_row([hash], |row| row.try_into()).optional()
}

pub fn name_if_valid(connection: &Connection, id: TokenId) -> Result<Option<String>> {
    let mut statement = connection.prepare_cached("SELECT name FROM tokens WHERE id = ? AND revoked_at IS NULL")?;
    statement.query_row([id], |row| row.get(0)).optional()
}
