//! Folders that other users of the machine cannot look into, since they hold kernels, sources and results.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::failure::Failure;

fn owner_only() -> Permissions {
    Permissions::from_mode(0o700)
}

pub fn temporary_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().permissions(owner_only()).tempdir()
}

/// The folder of the default database and of agents' state. Whoever makes it makes it private.
pub fn data_folder() -> Result<PathBuf, Failure> {
    let missing = || {
        Failure::Failed(
            "there is no data folder, because HOME is not set: name the file or folder to use"
                .into(),
        )
    };
    let folder = dirs::data_dir().ok_or_else(missing)?.join("warpfleet");
    // A folder that is open to all is closed. One that is shared with a group alone stays so.
    if folder
        .metadata()
        .is_ok_and(|found| found.permissions().mode() & 0o007 != 0)
    {
        _ = std::fs::set_permissions(&folder, owner_only());
    }
    Ok(folder)
}
