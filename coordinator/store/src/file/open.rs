//! Opens a database that other processes may be opening too, and upgrades its schema.
//!
//! Every process that uses the file holds a shared lock on `FILE-lock`. An upgrade needs that lock
//! exclusively.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use rusqlite_migration::{M, Migrations};

use super::companions::{close_to_other_users, create_private_database};
use super::host::InUse;
use super::patience::Patience;
use crate::error::cannot_open;
use crate::{Result, StoreError, migrations};

/// These are the letters "WFLT".
const APPLICATION_ID: i32 = 0x5746_4c54;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
/// A connection that waits for the write lock tries again after this long.
pub const BUSY_INTERVAL: Duration = Duration::from_millis(1);
const CACHED_STATEMENTS: usize = 160;

/// SQLite's own busy handler backs off to 100 ms, and so would miss the short gaps between the
/// commits of an import. This one returns whether to try again.
pub fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(BUSY_INTERVAL);
    BUSY_INTERVAL * attempts.unsigned_abs() < BUSY_TIMEOUT
}

/// Without the stability guarantee, SQLite compiles some statements anew whenever a parameter changes.
fn keep_statements(connection: &Connection) -> rusqlite::Result<()> {
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(())
}

pub fn connect(path: &Path) -> Result<Connection> {
    // An absolute path is never taken for `:memory:` or a URI.
    let absolute = std::path::absolute(path).map_err(|error| cannot_open(path, error))?;
    let mut connection = Connection::open(absolute).map_err(|error| cannot_open(path, error))?;
    connection.busy_handler(Some(wait_for_lock))?;
    keep_statements(&connection)?;

    match connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON") {
        Ok(()) => Ok(connection),
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(StoreError::Foreign(path.into()))
        }
        Err(error) => Err(error.into()),
    }
}

/// An empty database with this release's schema.
#[cfg(any(test, feature = "testing"))]
pub fn in_memory() -> Connection {
    let mut connection =
        Connection::open_in_memory().expect("SQLite can open a database in memory");
    keep_statements(&connection).expect("a new connection can be configured");
    upgrade(&mut connection, Path::new(""), &migrations::steps())
        .expect("the migrations apply to an empty database");
    connection
}

/// What a file's header and schema say about who wrote it.
struct Header {
    application_id: i32,
    version: i64,
    has_tables: bool,
}

fn read_header(connection: &Connection) -> Result<Header> {
    let query = "SELECT application_id, user_version,
                        (SELECT count(*) FROM sqlite_schema) > 0 AS has_tables
                 FROM pragma_application_id, pragma_user_version";
    let header = connection.query_row(query, [], |row| {
        Ok(Header {
            application_id: row.get("application_id")?,
            version: row.get("user_version")?,
            has_tables: row.get("has_tables")?,
        })
    })?;
    Ok(header)
}

/// Whether all of `steps` have run on the file. Fails for a file of another program or a newer
/// release.
pub fn is_current(connection: &Connection, path: &Path, steps: &[M<'_>]) -> Result<bool> {
    let header = read_header(connection)?;
    let is_blank = !header.has_tables && header.version == 0;
    if header.application_id != APPLICATION_ID && !is_blank {
        return Err(StoreError::Foreign(path.into()));
    }

    let current_version = steps.len() as i64;
    if header.version > current_version {
        return Err(StoreError::Newer(path.into()));
    }
    Ok(header.version == current_version)
}

pub struct Opened {
    pub connection: Connection,
    /// While this is held, no other process can change the schema.
    pub in_use: InUse,
}

pub fn at_current_schema(path: &Path) -> Result<Opened> {
    at_schema(path, &migrations::steps())
}

fn at_schema(path: &Path, steps: &[M<'_>]) -> Result<Opened> {
    let in_use = InUse::new(path)?;
    let patience = Patience::new();
    loop {
        in_use.share()?;
        create_private_database(path).map_err(|error| cannot_open(path, error))?;
        let connection = connect(path)?;
        if is_current(&connection, path, steps)? {
            return Ok(Opened { connection, in_use });
        }
        drop(connection);

        if in_use.try_exclusive()? {
            close_to_other_users(path);
            upgrade(&mut connect(path)?, path, steps)?;
        } else if !patience.pause() {
            return Err(StoreError::InUse(path.into()));
        }
    }
}

/// Runs the steps that the file lacks. No other process may have the file open.
pub fn upgrade(connection: &mut Connection, path: &Path, steps: &[M<'_>]) -> Result<()> {
    if is_current(connection, path, steps)? {
        return Ok(());
    }

    // This lets a new file give its free pages back to the disk. It has no effect on a file that
    // already has tables without auto-vacuum.
    connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;

    // A step may replace a table that others refer to.
    connection.pragma_update(None, "foreign_keys", false)?;
    match Migrations::from_slice(steps).to_latest(connection) {
        Ok(()) => {}
        Err(rusqlite_migration::Error::RusqliteError { err, .. }) => return Err(err.into()),
        Err(other) => return Err(cannot_open(path, other)),
    }
    connection.pragma_update(None, "foreign_keys", true)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEWER_STEPS: &[M<'_>] = &[
        M::up("CREATE TABLE t (a); INSERT INTO t (a) VALUES (7)"),
        M::up("ALTER TABLE t ADD b DEFAULT 8"),
    ];

    fn value_in(connection: &Connection, column: &str) -> u32 {
        connection
            .query_row("SELECT * FROM t", [], |row| row.get(column))
            .unwrap()
    }

    #[test]
    fn a_file_is_upgraded_only_once_nobody_uses_it_and_then_refused_by_the_older_release() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new folder/results.db");
        let older_steps = &NEWER_STEPS[..1];

        let older = at_schema(&path, older_steps).unwrap();
        assert!(matches!(
            at_schema(&path, NEWER_STEPS),
            Err(StoreError::InUse(_))
        ));
        drop(older);

        let newer = at_schema(&path, NEWER_STEPS).unwrap();
        assert_eq!(value_in(&newer.connection, "a"), 7);
        assert_eq!(value_in(&newer.connection, "b"), 8);
        assert!(matches!(
            at_schema(&path, older_steps),
            Err(StoreError::Newer(_))
        ));
    }

    #[test]
    fn other_peoples_files_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let notes = folder.path().join("notes.txt");
        let text = "not a database, but long enough to be looked at ".repeat(5);
        std::fs::write(&notes, text).unwrap();

        let database = folder.path().join("other.db");
        let connection = Connection::open(&database).unwrap();
        connection.execute_batch("CREATE TABLE theirs (a)").unwrap();
        drop(connection);

        for path in [notes, database] {
            let before = std::fs::read(&path).unwrap();
            assert!(matches!(
                at_current_schema(&path),
                Err(StoreError::Foreign(_))
            ));
            assert_eq!(std::fs::read(&path).unwrap(), before);
        }
    }
}
