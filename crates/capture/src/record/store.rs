//! Keeps the contents of snapshots on disk until the program has ended. Equal contents are kept once.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use super::private_folder;
use bytesize::ByteSize;
use tempfile::TempDir;
use warpfleet_model::BlobId;

/// Which kernels matter shows only at the end, so the snapshots may take this many times the size of the files.
const SPARE_FACTOR: u64 = 4;

pub struct Store {
    folder: TempDir,
    /// The limit of the benchmark files.
    pub max_file_bytes: u64,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    ids: HashSet<BlobId>,
    bytes: u64,
}

impl Store {
    pub fn new(parent: &Path, max_file_bytes: u64) -> io::Result<Self> {
        Ok(Self {
            folder: private_folder(".snapshots-", parent)?,
            max_file_bytes,
            index: Mutex::default(),
        })
    }

    pub fn put(&self, contents: &[u8]) -> Result<BlobId, String> {
        let id = BlobId::of(contents);
        let mut index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        if index.ids.contains(&id) {
            return Ok(id);
        }

        let limit = self.max_file_bytes.saturating_mul(SPARE_FACTOR);
        if index.bytes + contents.len() as u64 > limit {
            return Err(format!(
                "the snapshots have reached their limit of {}; choose it with --kernel, or raise --max-size",
                ByteSize(limit)
            ));
        }
        fs::write(self.path(id), contents)
            .map_err(|error| format!("its snapshot cannot be written: {error}"))?;
        index.ids.insert(id);
        index.bytes += contents.len() as u64;
        Ok(id)
    }

    pub fn get(&self, id: BlobId) -> Result<Vec<u8>, String> {
        fs::read(self.path(id)).map_err(|error| format!("its snapshot cannot be read: {error}"))
    }

    /// The folder with `sitecustomize.py` and its notes.
    pub fn triton_notes(&self) -> PathBuf {
        self.folder.path().join("triton")
    }

    fn path(&self, id: BlobId) -> PathBuf {
        self.folder.path().join(id.to_string())
    }
}
