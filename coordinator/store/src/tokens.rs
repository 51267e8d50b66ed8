//! Tokens, which the database knows only by the hashes of their secrets.

use rusqlite::{Connection, OptionalExtension, Row, named_params, params};
use warpfleet_model::{Token, TokenEnd, TokenId, UtcTime};

use crate::sql::{RowExt, Sql};
use crate::{SqlResult, now};

pub type TokenHash = [u8; 32];

/// Who did something. Both fields are absent if the coordinator acted by itself.
#[derive(Clone, Debug, Default)]
pub struct Author {
    /// A token's name, or `user:NAME`.
    pub name: Option<String>,
    pub token: Option<TokenId>,
}

#[derive(Clone)]
pub struct StoredToken {
    pub id: TokenId,
    pub hash: TokenHash,
    pub token: Token,
}

impl StoredToken {
    /// Why the token is no longer valid, or `None` if it is valid at present.
    pub fn ending(&self) -> Option<TokenEnd> {
        self.token.end(now())
    }
}

fn read_token(row: &Row<'_>) -> SqlResult<StoredToken> {
    let mut stored = read_first_release_columns(row)?;
    stored.token.expires_at = row.decode("expires_at")?;
    stored.token.author = row.get("author")?;
    Ok(stored)
}

fn read_first_release_columns(row: &Row<'_>) -> SqlResult<StoredToken> {
    Ok(StoredToken {
        id: row.decode("id")?,
        hash: row.get("hash")?,
        token: Token {
            name: row.get("name")?,
            role: row.decode("role")?,
            created_at: row.decode("created_at")?,
            revoked_at: row.decode("revoked_at")?,
            allow_programs: row.get("allow_programs")?,
            expires_at: None,
            author: None,
        },
    })
}

/// Returns false if a valid token already has the same name, or if this hash is already stored.
pub fn insert(connection: &Connection, token: &Token, hash: TokenHash) -> SqlResult<bool> {
    // Names are unique among the tokens that are not revoked, so an expired token of this name is
    // revoked to free the name.
    connection.execute(
        "UPDATE tokens SET revoked_at = expires_at
         WHERE name = ? AND revoked_at IS NULL AND expires_at <= ?",
        params![token.name, Sql(now())],
    )?;

    let inserted = connection.execute(
        "INSERT OR IGNORE INTO tokens
             (name, hash, role, allow_programs, author, created_at, revoked_at, expires_at)
         VALUES (:name, :hash, :role, :allow_programs, :author,
                 :created_at, :revoked_at, :expires_at)",
        named_params! {
            ":name": token.name,
            ":role": Sql(token.role),
            ":created_at": Sql(token.created_at),
            ":revoked_at": Sql(token.revoked_at),
            ":allow_programs": token.allow_programs,
            ":expires_at": Sql(token.expires_at),
            ":author": token.author,
            ":hash": hash,
        },
    )?;
    Ok(inserted == 1)
}

/// A token that is already revoked keeps the time of its first revocation.
pub fn revoke(connection: &Connection, hash: TokenHash, at: UtcTime) -> SqlResult<()> {
    connection.execute(
        "UPDATE tokens SET revoked_at = ? WHERE hash = ? AND revoked_at IS NULL",
        params![Sql(at), hash],
    )?;
    Ok(())
}

/// The revoked tokens come last.
pub fn all(connection: &Connection) -> SqlResult<Vec<StoredToken>> {
    let mut statement =
        connection.prepare("SELECT * FROM tokens ORDER BY revoked_at NOT NULL, name")?;
    statement.query_map([], read_token)?.collect()
}

/// The revoked tokens come first. This works on every released schema.
pub(crate) fn all_in_any_schema(connection: &Connection) -> SqlResult<Vec<StoredToken>> {
    let mut statement = connection.prepare("SELECT * FROM tokens ORDER BY revoked_at IS NULL")?;
    let tokens = statement.query_map([], |row| {
        let mut stored = read_first_release_columns(row)?;
        stored.token.expires_at = row.decode("expires_at").unwrap_or_default();
        stored.token.author = row.get("author").unwrap_or_default();
        Ok(stored)
    })?;
    tokens.collect()
}

/// Whether there is any token, valid or not.
pub fn any(connection: &Connection) -> SqlResult<bool> {
    let mut statement = connection.prepare_cached("SELECT 1 FROM tokens")?;
    statement.exists([])
}

pub fn get(connection: &Connection, id: TokenId) -> SqlResult<Option<StoredToken>> {
    let mut statement = connection.prepare_cached("SELECT * FROM tokens WHERE id = ?")?;
    statement.query_row([Sql(id)], read_token).optional()
}

pub fn find(connection: &Connection, hash: TokenHash) -> SqlResult<Option<StoredToken>> {
    let mut statement = connection.prepare_cached("SELECT * FROM tokens WHERE hash = ?")?;
    statement.query_row([hash], read_token).optional()
}

/// The hash of the token of that name that is not revoked. This works on every released schema.
pub fn hash_by_name(connection: &Connection, name: &str) -> SqlResult<Option<TokenHash>> {
    let query = "SELECT hash FROM tokens WHERE name = ? AND revoked_at IS NULL";
    connection
        .query_row(query, [name], |row| row.get(0))
        .optional()
}

/// The hashes of the tokens that are not revoked. This works on every released schema.
pub(crate) fn unrevoked_hashes(connection: &Connection) -> SqlResult<Vec<TokenHash>> {
    let mut statement =
        connection.prepare_cached("SELECT hash FROM tokens WHERE revoked_at IS NULL")?;
    statement.query_map([], |row| row.get(0))?.collect()
}
