//! The lock on `FILE-daemon`, which lets only one daemon serve a database and tells its address.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;
use std::time::Duration;

use super::companions::Companion;
use super::host::{self, InUse};
use super::patience::Patience;
use crate::error::cannot_open;
use crate::{Result, StoreError};

/// A starting daemon retries for this long, because a client takes the lock for a moment to see
/// whether a daemon holds it.
const CLIENT_PATIENCE: Duration = Duration::from_millis(300);

pub struct DaemonLock {
    _file: File,
}

impl DaemonLock {
    pub fn take(path: &Path, address: &str) -> Result<Self> {
        // This refuses a second host before it can replace the address of the first host's daemon.
        let in_use = InUse::new(path)?;
        in_use.share()?;

        let mut file = Companion::Daemon
            .open(path)
            .map_err(|error| cannot_open(path, error))?;
        lock_exclusively(&file, path)?;
        file.set_len(0).map_err(|error| cannot_open(path, error))?;
        file.write_all(address.as_bytes())
            .map_err(|error| cannot_open(path, error))?;
        Ok(Self { _file: file })
    }
}

fn lock_exclusively(file: &File, database: &Path) -> Result<()> {
    let patience = Patience::with_limit(CLIENT_PATIENCE);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(cannot_open(database, error)),
            Err(TryLockError::WouldBlock) => {}
        }
        if !patience.pause() {
            return Err(StoreError::Served(database.into()));
        }
    }
}

/// The URL of the daemon that serves the database at `path`, if one does on this host.
pub fn daemon_address(path: &Path) -> Option<String> {
    let mut file = File::open(Companion::Daemon.of(path)).ok()?;
    let is_held = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    if !is_held || host::is_claimed_elsewhere(path, &file) {
        return None;
    }

    let mut address = String::new();
    file.read_to_string(&mut address).ok()?;
    (!address.is_empty()).then_some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_daemon_serves_a_file_and_clients_find_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("results.db");
        let lock = DaemonLock::take(&path, "http://127.0.0.1:1").unwrap();

        let second = DaemonLock::take(&path, "other");
        assert!(matches!(second, Err(StoreError::Served(_))));
        assert_eq!(daemon_address(&path).as_deref(), Some("http://127.0.0.1:1"));

        drop(lock);
        assert_eq!(daemon_address(&path), None);
    }
}
