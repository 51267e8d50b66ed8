//! The folder that holds an agent's identity, its undelivered results and its builds. One agent uses it at a time.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use uuid::Uuid;

#[derive(Debug, thiserror::Error)]
pub enum StateDirError {
    #[error("another agent is using {}: give each its own --name or --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
}

pub struct StateDir {
    pub path: PathBuf,
    pub(crate) agent_id: Uuid,
    pub(crate) spool: PathBuf,
    _lock: File,
}

impl StateDir {
    pub fn open(path: &Path) -> Result<Self, StateDirError> {
        let failed = |error| StateDirError::Io(path.into(), error);
        let spool = path.join("spool");
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&spool)
            .map_err(failed)?;
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path.join("id"))
            .map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StateDirError::InUse(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        Ok(Self {
            path: path.into(),
            agent_id: identity(&mut file).map_err(failed)?,
            spool,
            _lock: file,
        })
    }
}

fn identity(file: &mut File) -> io::Result<Uuid> {
    let mut text = String::new();
    if file.take(100).read_to_string(&mut text)? == 0 {
        text = Uuid::new_v4().to_string();
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
    }
    text.trim()
        .parse()
        .map_err(|_| io::Error::other("its file `id` does not hold a UUID"))
}

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into()
}
