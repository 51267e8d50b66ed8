//! The note that is kept beside a build, and that says for how long the build may be reused.

use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::cache::Entry;
use super::inputs::Inputs;
use super::shared_files::SharedFiles;

#[derive(Default, Serialize, Deserialize)]
pub struct BuildRecord {
    pub inputs: Inputs,
    /// The digest of `inputs`, if they are all of the files that the build has read on this machine.
    pub digest: Option<String>,
    /// A build that depends on more than `inputs`, such as on a download, serves only this run.
    pub only_for_run: Option<String>,
}

impl BuildRecord {
    pub fn write(&self, build: &Entry) -> io::Result<()> {
        fs::write(build.record_file(), serde_json::to_vec(self)?)
    }

    /// Returns the build's record if building anew, for this run, would read the same.
    pub fn read_if_current(build: &Entry, run: &str, files: &SharedFiles) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(build.record_file()).ok()?).ok()?;
        if record.only_for_run.as_ref().is_some_and(|own| own != run) {
            return None;
        }
        if let Some(path) = record.inputs.first_changed(files) {
            tracing::debug!(path = %path.display(), "an input of a cached build has changed");
            return None;
        }
        Some(record)
    }
}
