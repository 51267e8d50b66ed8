//! Keeps a database on one host at a time.
//!
//! The processes that use SQLite's write-ahead log share its index in memory, so two hosts that
//! open one file over NFS corrupt it. Locks do not cross hosts on every network file system, but
//! creating a file is atomic on all of them. So the first process to open a database creates
//! `FILE-host` as its host's claim, and the last process to close the database removes that claim.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::companions::{Companion, share_like};
use super::patience::Patience;
use crate::error::cannot_open;
use crate::{Result, StoreError};

/// The types that `statfs` gives for local file systems. Any other may be shared by hosts.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0xEF53,      // ext4
    0x5846_5342, // XFS
    0x9123_683E, // Btrfs
    0x0102_1994, // tmpfs
    0x2FC1_2FC1, // ZFS
    0xF2F5_2010, // F2FS
    0x794C_7630, // overlayfs
    0xCA45_1A4E, // bcachefs
];

/// The contents of `FILE-host`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Claim {
    host: String,
    /// Containers on one kernel share this id and their memory, whatever their host names are. A
    /// sandbox may hide the id.
    boot_id: Option<String>,
    /// The database is on one of that host's own disks.
    is_local: bool,
}

impl Claim {
    /// The claim that this host would make on the database that `companion` lies beside.
    fn own(companion: &File) -> Self {
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        Self {
            host: gethostname::gethostname().to_string_lossy().into(),
            boot_id: boot_id.map(|text| text.trim().into()),
            is_local: is_on_local_disk(companion),
        }
    }

    fn is_on_kernel_of(&self, other: &Self) -> bool {
        match (&self.boot_id, &other.boot_id) {
            (Some(own_boot), Some(other_boot)) => own_boot == other_boot,
            _ => self.host == other.host,
        }
    }

    /// Whether this claim may be stale, as seen from the host of `other`: it may date from before a
    /// reboot, or from before the disk or the folder was moved to that host.
    fn may_be_outdated_by(&self, other: &Self) -> bool {
        self.host == other.host || (self.is_local && other.is_local)
    }
}

fn is_on_local_disk(file: &File) -> bool {
    let Ok(file_system) = rustix::fs::fstatfs(file) else {
        return false;
    };
    LOCAL_FILE_SYSTEMS.contains(&(file_system.f_type as u32))
}

/// Who has claimed a database.
enum Holder {
    Nobody,
    ThisHost,
    /// If no process holds the lock either, the claim is left over from a crash.
    PerhapsNobody {
        host: String,
    },
    OtherHost {
        host: String,
    },
}

fn holder(database: &Path, own: &Claim) -> io::Result<Holder> {
    let bytes = match std::fs::read(Companion::Host.of(database)) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Holder::Nobody),
        Err(error) => return Err(error),
    };
    let Ok(claim) = serde_json::from_slice::<Claim>(&bytes) else {
        // A claim is written in full before it gets its name, so an unreadable one was emptied by a
        // power cut.
        return Ok(Holder::PerhapsNobody {
            host: "another host".into(),
        });
    };

    if claim.is_on_kernel_of(own) {
        Ok(Holder::ThisHost)
    } else if claim.may_be_outdated_by(own) {
        Ok(Holder::PerhapsNobody { host: claim.host })
    } else {
        Ok(Holder::OtherHost { host: claim.host })
    }
}

pub fn is_claimed_elsewhere(database: &Path, companion: &File) -> bool {
    let holder = holder(database, &Claim::own(companion));
    matches!(holder, Ok(Holder::OtherHost { .. }))
}

/// How an attempt to claim a database for this host has ended.
enum ClaimAttempt {
    Succeeded,
    /// A claim is in the way, but it may be left over from a crash.
    Blocked {
        host: String,
    },
}

/// This process's use of a database: its lock on `FILE-lock`, and its share in the host's claim.
pub struct InUse {
    database: PathBuf,
    lock: File,
    own: Claim,
}

impl InUse {
    /// This takes no lock and makes no claim yet.
    pub fn new(database: &Path) -> Result<Self> {
        if database.is_dir() {
            return Err(cannot_open(database, "it is a folder"));
        }
        let lock = Companion::Lock
            .open(database)
            .map_err(|error| cannot_open(database, error))?;
        Ok(Self {
            database: database.into(),
            own: Claim::own(&lock),
            lock,
        })
    }

    /// Takes the shared lock and claims the database for this host, whose other processes may use
    /// it too.
    pub fn share(&self) -> Result<()> {
        let patience = Patience::new();
        loop {
            self.lock
                .lock_shared()
                .map_err(|error| self.io_failure(error))?;
            let ClaimAttempt::Blocked { host } = self.claim()? else {
                return Ok(());
            };

            let is_claim_replaced = self.try_exclusive()?;
            if !is_claim_replaced && !patience.pause() {
                return Err(self.used_on(host));
            }
        }
    }

    /// Takes the database for this process alone, and replaces a claim that is left over. Returns
    /// false, with no lock held, if another process uses the database.
    pub fn try_exclusive(&self) -> Result<bool> {
        self.lock.unlock().map_err(|error| self.io_failure(error))?;
        match self.lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(self.io_failure(error)),
        }

        while let ClaimAttempt::Blocked { .. } = self.claim()? {
            std::fs::remove_file(self.claim_path()).map_err(|error| self.io_failure(error))?;
        }
        Ok(true)
    }

    /// Makes this host's claim, or joins it. Fails if another host surely has the database.
    fn claim(&self) -> Result<ClaimAttempt> {
        let patience = Patience::new();
        loop {
            match holder(&self.database, &self.own).map_err(|error| self.io_failure(error))? {
                Holder::ThisHost => return Ok(ClaimAttempt::Succeeded),
                Holder::PerhapsNobody { host } => return Ok(ClaimAttempt::Blocked { host }),
                Holder::OtherHost { host } => return Err(self.used_on(host)),
                Holder::Nobody => {}
            }

            let Err(error) = self.write_claim() else {
                return Ok(ClaimAttempt::Succeeded);
            };
            let has_lost_race = error.kind() == ErrorKind::AlreadyExists;
            if has_lost_race && patience.pause() {
                continue;
            }
            if self.own.is_local {
                // On a local disk, go on without a claim. A full disk must not prevent reading
                // results or revoking a token.
                return Ok(ClaimAttempt::Succeeded);
            }
            return Err(self.write_failure(error));
        }
    }

    fn write_claim(&self) -> io::Result<()> {
        let path = std::path::absolute(self.claim_path())?;
        let folder = path.with_file_name("");
        let file = NamedTempFile::new_in(folder)?;
        file.as_file().write_all(&serde_json::to_vec(&self.own)?)?;
        share_like(&self.database, file.as_file())?;
        file.persist_noclobber(path)?;
        Ok(())
    }

    fn claim_path(&self) -> PathBuf {
        Companion::Host.of(&self.database)
    }

    fn io_failure(&self, error: io::Error) -> StoreError {
        cannot_open(&self.database, error)
    }

    fn write_failure(&self, error: io::Error) -> StoreError {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                StoreError::Unwritable(error.to_string())
            }
            _ => self.io_failure(error),
        }
    }

    fn used_on(&self, host: String) -> StoreError {
        StoreError::OtherHost {
            path: self.database.clone(),
            host,
            claim: self.claim_path(),
        }
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let is_last_user = self.lock.unlock().is_ok() && self.lock.try_lock().is_ok();
        if is_last_user && matches!(holder(&self.database, &self.own), Ok(Holder::ThisHost)) {
            _ = std::fs::remove_file(self.claim_path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy, PartialEq)]
    enum Disk {
        Local,
        Network,
    }

    /// Each host has its own lock file, as on a network file system whose locks do not cross hosts.
    fn process_on(host: &str, boot_id: &str, disk: Disk, database: &Path) -> InUse {
        InUse {
            database: database.into(),
            lock: Companion::Lock
                .open(&database.with_file_name(host))
                .unwrap(),
            own: Claim {
                host: host.into(),
                boot_id: Some(boot_id.into()),
                is_local: disk == Disk::Local,
            },
        }
    }

    /// Releases the lock but leaves the claim, as a process does when it is killed.
    fn crash(process: InUse) {
        process.lock.unlock().unwrap();
        std::mem::forget(process);
    }

    #[test]
    fn a_second_host_is_refused_until_the_last_process_of_the_first_has_closed() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("fleet.db");
        for first_disk in [Disk::Network, Disk::Local] {
            let first_host = [
                process_on("login", "a", first_disk, &database),
                process_on("login", "a", first_disk, &database),
            ];
            for process in &first_host {
                process.share().unwrap();
            }

            let second = process_on("node", "b", Disk::Network, &database);
            for process in first_host {
                let shared = second.share();
                assert!(
                    matches!(shared, Err(StoreError::OtherHost { host, .. }) if host == "login")
                );
                let exclusive = second.try_exclusive();
                assert!(matches!(exclusive, Err(StoreError::OtherHost { .. })));
                drop(process);
            }
            second.share().unwrap();
        }
        assert!(!Companion::Host.of(&database).exists());
    }

    /// Whether `host` can use a database after a process on the host `login` has crashed with it.
    fn can_take_over(host: &str, disk: Disk) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("fleet.db");
        let earlier = process_on("login", "a", disk, &database);
        earlier.share().unwrap();
        crash(earlier);

        let later = process_on(host, "b", disk, &database);
        later.share().is_ok()
    }

    #[test]
    fn a_claim_is_taken_over_after_a_reboot_or_with_the_disk_but_not_across_a_network() {
        assert!(can_take_over("login", Disk::Network));
        assert!(can_take_over("node", Disk::Local));
        assert!(!can_take_over("node", Disk::Network));
    }
}
