//! The files beside a database. They have its owner and its permissions, and a new database is its owner's alone.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use strum::{IntoStaticStr, VariantArray};

const OWNER_ONLY: u32 = 0o600;

/// Its name is that of the database, a hyphen, and this.
#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Companion {
    /// SQLite's write-ahead log.
    Wal,
    /// SQLite's index of that log.
    Shm,
    /// SQLite's rollback journal, which it would take for its own.
    Journal,
    /// Everyone who uses the database holds a shared lock on it.
    Lock,
    /// The daemon holds a lock on it, and writes its address into it.
    Daemon,
    /// An import holds a lock on it.
    Import,
    /// Names the host on which the database is in use.
    Host,
    /// A folder with an empty file for each revoked token.
    Revoked,
}

impl Companion {
    pub fn of(self, database: &Path) -> PathBuf {
        with_suffix(database, &self.suffix())
    }

    fn suffix(self) -> String {
        format!("-{}", <&str>::from(self))
    }

    /// Creates it if it is missing. NFS locks a file only if it is open for both reading and writing.
    pub fn open(self, database: &Path) -> io::Result<File> {
        create_folder_of(database)?;
        let mut options = File::options();
        options.read(true).append(true).mode(OWNER_ONLY);
        match options.clone().create_new(true).open(self.of(database)) {
            Ok(file) => share_like(database, &file).map(|()| file),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                options.open(self.of(database))
            }
            Err(error) => Err(error),
        }
    }
}

/// Beside the real file, so that every link to a database finds the same companions.
pub(super) fn with_suffix(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database
        .canonicalize()
        .unwrap_or_else(|_| database.into())
        .into_os_string();
    name.push(suffix);
    name.into()
}

/// Whether the path is that of a companion of a file that exists. The companion itself need not exist.
pub fn is_companion_of_database(path: &Path) -> bool {
    let path = with_suffix(path, "");
    let path = path.to_string_lossy();
    let mut databases = Companion::VARIANTS
        .iter()
        .filter_map(|companion| path.strip_suffix(&companion.suffix()));
    databases.any(|database| Path::new(database).is_file())
}

fn create_folder_of(database: &Path) -> io::Result<()> {
    database.parent().map_or(Ok(()), |folder| {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)
    })
}

/// SQLite would make the database readable by all. It gives its own companions the database's permissions.
pub(super) fn create_private_database(database: &Path) -> io::Result<()> {
    if database.exists() {
        return Ok(());
    }
    File::options()
        .append(true)
        .create(true)
        .mode(OWNER_ONLY)
        .open(database)
        .map(drop)
}

/// The first release left its files readable by every user of the machine. A group keeps what it has.
pub(super) fn close_to_other_users(database: &Path) {
    let companions = Companion::VARIANTS
        .iter()
        .map(|companion| companion.of(database));
    for path in companions.chain([database.into()]) {
        // Most companions are absent, and only a file's owner may change it.
        _ = path.metadata().and_then(|file| {
            std::fs::set_permissions(&path, Permissions::from_mode(file.mode() & !0o007))
        });
    }
}

/// Gives a new file or folder to those who have the database, so that a service can open what root has made.
pub(super) fn share_like(database: &Path, file: &File) -> io::Result<()> {
    let Ok(database) = database.metadata() else {
        return Ok(());
    };
    // Only root may give a file away, and some file systems have neither owners nor permissions.
    _ = fchown(file, Some(database.uid()), Some(database.gid()))
        .or_else(|_| fchown(file, None, Some(database.gid())));
    let mode = database.mode() & 0o666;
    let may_enter = if file.metadata()?.is_dir() {
        (mode & 0o444) >> 2
    } else {
        0
    };
    _ = file.set_permissions(Permissions::from_mode(mode | may_enter));
    Ok(())
}
