//! The files beside a database, and their permissions.
//!
//! These companion files get the database's owner and permissions. Only its owner can access a new
//! database.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use strum::{Display, VariantArray};

const PRIVATE_FILE_MODE: u32 = 0o600;
const PRIVATE_FOLDER_MODE: u32 = 0o700;
const OTHER_USERS_BITS: u32 = 0o007;
const READ_BITS: u32 = 0o444;
const WRITE_BITS: u32 = 0o222;

/// A companion's name is the database's, then a hyphen, and then the variant in lower case.
#[derive(Clone, Copy, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Companion {
    /// SQLite's write-ahead log.
    Wal,
    /// SQLite's index of that log.
    Shm,
    /// SQLite's rollback journal. None is used, but SQLite would take a file of this name for one.
    Journal,
    /// Every process that uses the database holds a shared lock on this file.
    Lock,
    /// The daemon holds a lock on this file, and writes its address into it.
    Daemon,
    /// An import or an edit of the history holds a lock on this file.
    Import,
    /// Reviews share a lock on this file, and an edit of the history has it to itself.
    Review,
    /// This file names the host on which the database is in use.
    Host,
    /// A folder with an empty file for each revoked token.
    Revoked,
}

impl Companion {
    pub fn of(self, database: &Path) -> PathBuf {
        with_suffix(database, &self.suffix())
    }

    fn suffix(self) -> String {
        format!("-{self}")
    }

    /// Creates the file if it is missing.
    pub fn open(self, database: &Path) -> io::Result<File> {
        create_folder_of(database)?;
        let path = self.of(database);

        // NFS locks a file only if it is open for both reading and writing.
        let mut options = File::options();
        options.read(true).append(true).mode(PRIVATE_FILE_MODE);

        match options.clone().create_new(true).open(&path) {
            Ok(file) => {
                share_like(database, &file)?;
                Ok(file)
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => options.open(&path),
            Err(error) => Err(error),
        }
    }
}

/// Follows symbolic links, if the file exists.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The result lies beside the real file, so that every link to a database finds the same
/// companions.
pub fn with_suffix(database: &Path, suffix: &str) -> PathBuf {
    let mut name = real_path(database).into_os_string();
    name.push(suffix);
    name.into()
}

/// Whether the path is that of a companion of a file that exists. The companion need not exist.
pub fn is_companion_of_database(path: &Path) -> bool {
    let path = real_path(path);
    let path = path.to_string_lossy();
    for companion in Companion::VARIANTS {
        if let Some(database) = path.strip_suffix(&companion.suffix())
            && Path::new(database).is_file()
        {
            return true;
        }
    }
    false
}

fn create_folder_of(database: &Path) -> io::Result<()> {
    let Some(folder) = database.parent() else {
        return Ok(());
    };
    DirBuilder::new()
        .recursive(true)
        .mode(PRIVATE_FOLDER_MODE)
        .create(folder)
}

/// Creates an empty file if there is none, since SQLite would make the database readable by all.
/// SQLite gives its own companions the database's permissions.
pub fn create_private_database(database: &Path) -> io::Result<()> {
    if !database.exists() {
        File::options()
            .append(true)
            .create(true)
            .mode(PRIVATE_FILE_MODE)
            .open(database)?;
    }
    Ok(())
}

/// The first release left its files readable by every user of the machine. This removes the
/// permissions of other users, and keeps those of the owner and the group.
pub fn close_to_other_users(database: &Path) {
    // Failures are expected: most companions are absent, and only a file's owner may change it.
    for companion in Companion::VARIANTS {
        _ = deny_other_users(&companion.of(database));
    }
    _ = deny_other_users(database);
}

fn deny_other_users(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.mode() & !OTHER_USERS_BITS;
    std::fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Gives a new file or folder the database's owner and permissions, so that a service can open what
/// root has made.
pub fn share_like(database: &Path, file: &File) -> io::Result<()> {
    let Ok(database) = database.metadata() else {
        return Ok(());
    };

    // Only root may give a file away, and some file systems have neither owners nor permissions.
    if fchown(file, Some(database.uid()), Some(database.gid())).is_err() {
        _ = fchown(file, None, Some(database.gid()));
    }

    let mut mode = database.mode() & (READ_BITS | WRITE_BITS);
    if file.metadata()?.is_dir() {
        // Whoever may read the folder may also enter it.
        let execute_bits = (mode & READ_BITS) >> 2;
        mode |= execute_bits;
    }
    _ = file.set_permissions(Permissions::from_mode(mode));
    Ok(())
}
