//! Tokens, by their hashes.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use warpfleet_proto::v1;

use super::now;

pub type TokenId = i64;
pub type TokenHash = [u8; 32];

/// Who did something. Both are absent if the coordinator acted by itself.
#[derive(Clone, Debug, Default)]
pub struct Author {
    /// A token's name, or `user:NAME`.
    pub name: Option<String>,
    pub token: Option<TokenId>,
}

pub struct StoredToken {
    pub id: TokenId,
    pub hash: TokenHash,
    pub token: v1::Token,
}

/// Why a token is no longer valid.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Ending {
    #[strum(to_string = "was revoked")]
    Revoked,
    #[strum(to_string = "has expired")]
    Expired,
}

impl StoredToken {
    pub fn ending(&self) -> Option<Ending> {
        let v1::Token {
            revoked_at,
            expires_at,
            ..
        } = &self.token;
        match (revoked_at, expires_at) {
            // It has given up its name to a new token.
            (Some(revoked_at), Some(expires_at)) if revoked_at == expires_at => {
                Some(Ending::Expired)
            }
            (Some(_), _) => Some(Ending::Revoked),
            (None, Some(expires_at)) if *expires_at <= now() => Some(Ending::Expired),
            (None, _) => None,
        }
    }
}

fn stored(row: &Row<'_>) -> Result<StoredToken> {
    let token = v1::Token {
        name: row.get("name")?,
        role: row.get("role")?,
        created_at: row.get("created_at")?,
        revoked_at: row.get("revoked_at")?,
        allow_programs: row.get("allow_programs")?,
        expires_at: row.get("expires_at")?,
        author: row.get("author")?,
    };
    Ok(StoredToken {
        id: row.get("id")?,
        hash: row.get("hash")?,
        token,
    })
}

/// False if a valid token has that name, or if the token is there already.
pub fn insert(connection: &Connection, token: &v1::Token, hash: TokenHash) -> Result<bool> {
    let v1::Token {
        name,
        role,
        created_at,
        revoked_at,
        allow_programs,
        expires_at,
        author,
    } = token;
    connection.execute(
        "UPDATE tokens SET revoked_at = expires_at WHERE name = ? AND revoked_at IS NULL AND expires_at <= ?",
        [name, &now()],
    )?;
    let inserted = connection.execute(
        "INSERT OR IGNORE INTO tokens (name, role, created_at, revoked_at, allow_programs, expires_at, author, hash)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![name, role, created_at, revoked_at, allow_programs, expires_at, author, hash],
    )?;
    Ok(inserted == 1)
}

pub fn revoke(connection: &Connection, hash: TokenHash, at: &str) -> Result<()> {
    let update = "UPDATE tokens SET revoked_at = ? WHERE hash = ? AND revoked_at IS NULL";
    connection.execute(update, params![at, hash]).map(drop)
}

pub fn all(connection: &Connection) -> Result<Vec<StoredToken>> {
    connection
        .prepare("SELECT * FROM tokens ORDER BY revoked_at NOT NULL, name")?
        .query_map([], stored)?
        .collect()
}

pub fn any(connection: &Connection) -> Result<bool> {
    connection
        .prepare_cached("SELECT 1 FROM tokens")?
        .exists([])
}

pub fn get(connection: &Connection, id: TokenId) -> Result<Option<StoredToken>> {
    connection
        .prepare_cached("SELECT * FROM tokens WHERE id = ?")?
        .query_row([id], stored)
        .optional()
}

pub fn find(connection: &Connection, hash: TokenHash) -> Result<Option<StoredToken>> {
    connection
        .prepare_cached("SELECT * FROM tokens WHERE hash = ?")?
        .query_row([hash], stored)
        .optional()
}

/// Of the token of that name that has not been revoked. This works on every released schema.
pub fn hash_by_name(connection: &Connection, name: &str) -> Result<Option<TokenHash>> {
    let query = "SELECT hash FROM tokens WHERE name = ? AND revoked_at IS NULL";
    connection
        .query_row(query, [name], |row| row.get(0))
        .optional()
}
