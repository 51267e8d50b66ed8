//! The folder that holds an agent's id, its undelivered results and its builds. One agent uses it at a time.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use uuid::Uuid;
use warpfleet_model::AgentId;

const MAX_ID_FILE_BYTES: u64 = 100;

#[derive(Debug, thiserror::Error)]
pub enum StateDirError {
    #[error("another agent is using {}: give each its own --name or --state-dir", .0.display())]
    InUse(PathBuf),
    #[error("cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
}

pub struct StateDir {
    pub path: PathBuf,
    pub(crate) agent_id: AgentId,
    pub(crate) spool: PathBuf,
    /// Other agents are kept out by a lock on this file, for as long as it is open.
    _id_file: File,
}

impl StateDir {
    pub fn open(path: &Path) -> Result<Self, StateDirError> {
        let io_failed = |error| StateDirError::Io(path.into(), error);
        let spool = path.join("spool");
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&spool)
            .map_err(io_failed)?;

        let mut id_file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path.join("id"))
            .map_err(io_failed)?;
        match id_file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(StateDirError::InUse(path.into())),
            Err(TryLockError::Error(error)) => return Err(io_failed(error)),
        }
        Ok(Self {
            path: path.into(),
            agent_id: read_or_create_id(&mut id_file).map_err(io_failed)?,
            spool,
            _id_file: id_file,
        })
    }
}

fn read_or_create_id(file: &mut File) -> io::Result<AgentId> {
    let mut text = String::new();
    file.take(MAX_ID_FILE_BYTES).read_to_string(&mut text)?;
    if text.is_empty() {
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
