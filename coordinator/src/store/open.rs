//! Opening a database that other processes may be opening too.
//!
//! Everyone who uses the file holds a shared lock on `FILE-lock`, and a migration needs that lock alone. The daemon
//! also holds `FILE-daemon`, which names its address.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};
use rusqlite_migration::{M, Migrations};

use super::companions::{Companion, close_to_other_users, create_private_database};
use super::host::{self, InUse};
use super::{Result, StoreError, migrations};

/// "WFLT".
const APPLICATION_ID: i32 = 0x5746_4c54;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
pub const BUSY_INTERVAL: Duration = Duration::from_millis(1);
/// For others who are only looking, as we are.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub(super) fn cannot_open(path: &Path, cause: impl ToString) -> StoreError {
    StoreError::CannotOpen {
        path: path.into(),
        cause: cause.to_string(),
    }
}

/// A short wait for others who hold a lock only to have a look.
pub(super) struct Patience {
    until: Instant,
}

impl Patience {
    pub fn new() -> Self {
        Self {
            until: Instant::now() + LOCK_PATIENCE,
        }
    }

    /// False, without a pause, once it has run out.
    pub fn pause(&self) -> bool {
        let is_left = Instant::now() < self.until;
        if is_left {
            std::thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
        }
        is_left
    }
}

/// SQLite's own handler backs off to 100 ms, and so would miss the short gaps between the commits of an import.
pub(super) fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(BUSY_INTERVAL);
    BUSY_INTERVAL * attempts.unsigned_abs() < BUSY_TIMEOUT
}

pub(super) fn connect(path: &Path) -> Result<Connection> {
    // An absolute path is never taken for `:memory:` or a URI.
    let absolute = std::path::absolute(path).map_err(|error| cannot_open(path, error))?;
    let mut connection = Connection::open(absolute).map_err(|error| cannot_open(path, error))?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    match connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON") {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(StoreError::Foreign(path.into()))
        }
        other => Ok(other.map(|()| connection)?),
    }
}

pub(super) fn is_current(connection: &Connection, path: &Path, steps: &[M<'_>]) -> Result<bool> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let (application, version, tables): (i32, i64, i64) =
        connection.query_row(query, [], |row| row.try_into())?;
    match version.cmp(&(steps.len() as i64)) {
        _ if application != APPLICATION_ID && (tables > 0 || version != 0) => {
            Err(StoreError::Foreign(path.into()))
        }
        std::cmp::Ordering::Greater => Err(StoreError::Newer(path.into())),
        order => Ok(order.is_eq()),
    }
}

/// A connection to the file at this release's schema, and the lock that keeps it so.
pub(super) fn current(path: &Path) -> Result<(Connection, InUse)> {
    at_version(path, &migrations::steps())
}

fn at_version(path: &Path, steps: &[M<'_>]) -> Result<(Connection, InUse)> {
    let in_use = InUse::new(path)?;
    let patience = Patience::new();
    loop {
        in_use.share()?;
        create_private_database(path).map_err(|error| cannot_open(path, error))?;
        let connection = connect(path)?;
        if is_current(&connection, path, steps)? {
            return Ok((connection, in_use));
        }
        drop(connection);
        if in_use.try_alone()? {
            close_to_other_users(path);
            upgrade(&mut connect(path)?, path, steps)?;
        } else if !patience.pause() {
            return Err(StoreError::InUse(path.into()));
        }
    }
}

/// Nobody else may have the file open.
pub(super) fn upgrade(connection: &mut Connection, path: &Path, steps: &[M<'_>]) -> Result<()> {
    if is_current(connection, path, steps)? {
        return Ok(());
    }
    // This lets a new file give its free pages back to the disk. A file that has tables stays as it is.
    connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    // A step may replace a table that others refer to.
    connection.pragma_update(None, "foreign_keys", false)?;
    Migrations::from_slice(steps)
        .to_latest(connection)
        .map_err(|error| match error {
            rusqlite_migration::Error::RusqliteError { err, .. } => err.into(),
            other => cannot_open(path, other),
        })?;
    Ok(connection.pragma_update(None, "foreign_keys", true)?)
}

pub struct DaemonLock {
    _file: File,
}

impl DaemonLock {
    pub fn take(path: &Path, address: &str) -> Result<Self> {
        // This refuses another host before its daemon's address is replaced.
        let in_use = InUse::new(path)?;
        in_use.share()?;
        let mut file = Companion::Daemon
            .open(path)
            .map_err(|error| cannot_open(path, error))?;
        let patience = Patience {
            until: Instant::now() + LOCK_PATIENCE / 10,
        };
        loop {
            match file.try_lock() {
                Ok(()) => break,
                // A client holds it for a moment, to see whether a daemon does.
                Err(TryLockError::WouldBlock) if patience.pause() => {}
                Err(TryLockError::WouldBlock) => return Err(StoreError::Served(path.into())),
                Err(TryLockError::Error(error)) => return Err(cannot_open(path, error)),
            }
        }
        file.set_len(0)
            .and_then(|()| file.write_all(address.as_bytes()))
            .map_err(|error| cannot_open(path, error))?;
        Ok(Self { _file: file })
    }
}

/// The URL of the daemon that serves the database at `path`, if one does on this host.
pub fn daemon_address(path: &Path) -> Option<String> {
    let mut file = File::open(Companion::Daemon.of(path)).ok()?;
    let mut address = String::new();
    let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let is_served_here = is_held && !host::is_claimed_elsewhere(path, &file);
    (is_served_here && file.read_to_string(&mut address).ok()? > 0).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEPS: &[M<'_>] = &[
        M::up("CREATE TABLE t (a); INSERT INTO t VALUES (7)"),
        M::up("ALTER TABLE t ADD b DEFAULT 8"),
    ];

    #[test]
    fn a_file_is_upgraded_only_once_nobody_uses_it_and_then_refused_by_the_older_release() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new folder/results.db");
        let older = at_version(&path, &STEPS[..1]).unwrap();
        assert!(matches!(
            at_version(&path, STEPS),
            Err(StoreError::InUse(_))
        ));
        drop(older);
        let (newer, _lock) = at_version(&path, STEPS).unwrap();
        assert_eq!(
            newer.query_row("SELECT a, b FROM t", [], |row| row.try_into()),
            Ok((7, 8))
        );
        assert!(matches!(
            at_version(&path, &STEPS[..1]),
            Err(StoreError::Newer(_))
        ));
    }

    #[test]
    fn other_peoples_files_are_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let (text, database) = (
            folder.path().join("notes.txt"),
            folder.path().join("other.db"),
        );
        std::fs::write(
            &text,
            "not a database, but long enough to be looked at ".repeat(5),
        )
        .unwrap();
        Connection::open(&database)
            .unwrap()
            .execute_batch("CREATE TABLE theirs (a)")
            .unwrap();
        for path in [text, database] {
            let before = std::fs::read(&path).unwrap();
            assert!(matches!(current(&path), Err(StoreError::Foreign(_))));
            assert_eq!(std::fs::read(&path).unwrap(), before);
        }
    }

    #[test]
    fn one_daemon_serves_a_file_and_clients_find_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("results.db");
        let lock = DaemonLock::take(&path, "http://127.0.0.1:1").unwrap();
        assert!(matches!(
            DaemonLock::take(&path, "other"),
            Err(StoreError::Served(_))
        ));
        assert_eq!(daemon_address(&path).as_deref(), Some("http://127.0.0.1:1"));
        drop(lock);
        assert_eq!(daemon_address(&path), None);
    }
}
