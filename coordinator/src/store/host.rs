//! Keeps a database on one host at a time.
//!
//! The processes that use SQLite's write-ahead log share its index in memory, so two hosts that open one file over NFS
//! corrupt it. Locks do not cross hosts on every network file system, but creating a file is atomic on all of them.
//! So the first process to open a database creates `FILE-host`, and the last to close it removes that claim.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::companions::{Companion, share_like};
use super::open::{Patience, cannot_open};
use super::{Result, StoreError};

/// `statfs` types of ext4, XFS, Btrfs, tmpfs, ZFS, F2FS, overlayfs and bcachefs. Any other may be shared by hosts.
const LOCAL_FILE_SYSTEMS: [u32; 8] = [
    0xEF53,
    0x5846_5342,
    0x9123_683E,
    0x0102_1994,
    0x2FC1_2FC1,
    0xF2F5_2010,
    0x794C_7630,
    0xCA45_1A4E,
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Claim {
    host: String,
    /// Containers on one kernel share this and their memory, whatever their host names. A sandbox may hide it.
    boot_id: Option<String>,
    /// Whether the file is on one of that host's own disks.
    is_local: bool,
}

impl Claim {
    fn own(lock: &File) -> Self {
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
        Self {
            host: gethostname::gethostname().to_string_lossy().into(),
            boot_id: boot_id.map(|text| text.trim().into()),
            is_local: rustix::fs::fstatfs(lock)
                .is_ok_and(|found| LOCAL_FILE_SYSTEMS.contains(&(found.f_type as u32))),
        }
    }

    fn is_on_kernel_of(&self, other: &Self) -> bool {
        match (&self.boot_id, &other.boot_id) {
            (Some(own_boot), Some(other_boot)) => own_boot == other_boot,
            _ => self.host == other.host,
        }
    }

    /// Whether it may be from before a reboot, or from before the disk or the folder came to the other host.
    fn may_be_outdated_by(&self, other: &Self) -> bool {
        self.host == other.host || (self.is_local && other.is_local)
    }
}

enum Holder {
    Nobody,
    ThisHost,
    /// If nobody holds the lock either, the claim is left over from a crash.
    PerhapsNobody {
        host: String,
    },
    OtherHost {
        host: String,
    },
}

fn holder(database: &Path, own: &Claim) -> io::Result<Holder> {
    let bytes = match std::fs::read(Companion::Host.of(database)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Holder::Nobody),
        bytes => bytes?,
    };
    Ok(match serde_json::from_slice::<Claim>(&bytes) {
        Ok(claim) if claim.is_on_kernel_of(own) => Holder::ThisHost,
        Ok(claim) if claim.may_be_outdated_by(own) => Holder::PerhapsNobody { host: claim.host },
        Ok(claim) => Holder::OtherHost { host: claim.host },
        // A claim is whole when it appears, so a power cut has emptied this one.
        Err(_) => Holder::PerhapsNobody {
            host: "another host".into(),
        },
    })
}

pub(super) fn is_claimed_elsewhere(database: &Path, companion: &File) -> bool {
    matches!(
        holder(database, &Claim::own(companion)),
        Ok(Holder::OtherHost { .. })
    )
}

/// This process's use of a database: its lock on `FILE-lock`, and its share in the host's claim.
pub(super) struct InUse {
    database: PathBuf,
    lock: File,
    own: Claim,
}

impl InUse {
    /// It holds nothing yet.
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

    /// Along with other processes of this host.
    pub fn share(&self) -> Result<()> {
        let patience = Patience::new();
        loop {
            self.lock
                .lock_shared()
                .map_err(|error| self.failed(error))?;
            match self.claim()? {
                None => return Ok(()),
                Some(_) if self.try_alone()? || patience.pause() => {}
                Some(host) => return Err(self.elsewhere(host)),
            }
        }
    }

    /// False, with no lock held, if another process uses the database.
    pub fn try_alone(&self) -> Result<bool> {
        self.lock.unlock().map_err(|error| self.failed(error))?;
        match self.lock.try_lock() {
            Ok(()) => {}
            Err(std::fs::TryLockError::WouldBlock) => return Ok(false),
            Err(std::fs::TryLockError::Error(error)) => return Err(self.failed(error)),
        }
        while self.claim()?.is_some() {
            std::fs::remove_file(Companion::Host.of(&self.database))
                .map_err(|error| self.failed(error))?;
        }
        Ok(true)
    }

    /// Makes or joins this host's claim. Gives the host of a claim that is in the way but may be left over.
    fn claim(&self) -> Result<Option<String>> {
        let patience = Patience::new();
        loop {
            match holder(&self.database, &self.own).map_err(|error| self.failed(error))? {
                Holder::ThisHost => return Ok(None),
                Holder::PerhapsNobody { host } => return Ok(Some(host)),
                Holder::OtherHost { host } => return Err(self.elsewhere(host)),
                Holder::Nobody => match self.write_claim() {
                    Ok(()) => return Ok(None),
                    Err(error) if error.kind() == ErrorKind::AlreadyExists && patience.pause() => {}
                    // A full disk must not keep its own host from reading results or revoking a token.
                    Err(_) if self.own.is_local => return Ok(None),
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                        ) =>
                    {
                        return Err(StoreError::Unwritable(error.to_string()));
                    }
                    Err(error) => return Err(self.failed(error)),
                },
            }
        }
    }

    fn write_claim(&self) -> io::Result<()> {
        let path = std::path::absolute(Companion::Host.of(&self.database))?;
        let file = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        io::Write::write_all(&mut file.as_file(), &serde_json::to_vec(&self.own)?)?;
        share_like(&self.database, file.as_file())?;
        file.persist_noclobber(path)
            .map(drop)
            .map_err(|error| error.error)
    }

    fn failed(&self, error: io::Error) -> StoreError {
        cannot_open(&self.database, error)
    }

    fn elsewhere(&self, host: String) -> StoreError {
        StoreError::OtherHost {
            path: self.database.clone(),
            host,
            claim: Companion::Host.of(&self.database),
        }
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        let is_last = self.lock.unlock().is_ok() && self.lock.try_lock().is_ok();
        if is_last && matches!(holder(&self.database, &self.own), Ok(Holder::ThisHost)) {
            _ = std::fs::remove_file(Companion::Host.of(&self.database));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its locks are its own, as on a network file system whose locks do not cross hosts.
    fn process_on(host: &str, boot_id: &str, is_local: bool, database: &Path) -> InUse {
        InUse {
            database: database.into(),
            lock: Companion::Lock
                .open(&database.with_file_name(host))
                .unwrap(),
            own: Claim {
                host: host.into(),
                boot_id: Some(boot_id.into()),
                is_local,
            },
        }
    }

    /// As when it is killed.
    fn crash(process: InUse) {
        process.lock.unlock().unwrap();
        std::mem::forget(process);
    }

    #[test]
    fn a_second_host_is_refused_until_the_last_process_of_the_first_has_closed() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("fleet.db");
        for is_first_the_file_server in [false, true] {
            let mut first = Vec::from(
                [(); 2].map(|()| process_on("login", "a", is_first_the_file_server, &database)),
            );
            first.iter().for_each(|process| process.share().unwrap());
            let second = process_on("node", "b", false, &database);
            while !first.is_empty() {
                assert!(
                    matches!(second.share(), Err(StoreError::OtherHost { host, .. }) if host == "login")
                );
                assert!(matches!(
                    second.try_alone(),
                    Err(StoreError::OtherHost { .. })
                ));
                first.pop();
            }
            second.share().unwrap();
        }
        assert!(!Companion::Host.of(&database).exists());
    }

    #[test]
    fn a_claim_is_taken_over_after_a_reboot_or_with_the_disk_but_not_across_a_network() {
        for (host, is_local, is_taken_over) in [
            ("login", false, true),
            ("node", true, true),
            ("node", false, false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let database = folder.path().join("fleet.db");
            let earlier = process_on("login", "a", is_local, &database);
            earlier.share().unwrap();
            crash(earlier);
            assert_eq!(
                process_on(host, "b", is_local, &database).share().is_ok(),
                is_taken_over,
                "{host} {is_local}"
            );
        }
    }
}
