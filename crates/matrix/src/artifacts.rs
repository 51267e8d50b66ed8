//! What launches need beyond the TOML files: modules, data and the sources of programs.
//!
//! The submitter makes these artifacts, and the coordinator looks them up in the submission.

use std::sync::Arc;

use warpfleet_model::{Build, DataFile, ModuleInterface, Origin, Reason, Source, Target};

use crate::error::Error;

/// Why an artifact cannot be had.
#[derive(Clone, Debug)]
pub enum Unavailable {
    /// The file is missing or wrong. An error without a location is reported at the key that names the
    /// file.
    Invalid(Error),
    /// The files are fine, but this cell ends without a launch.
    Skipped(Reason),
}

pub trait Artifacts {
    fn module(&self, build: &Build, target: &Target) -> Result<Arc<ModuleInterface>, Unavailable>;

    /// Describes the `.npy` file at `path`.
    fn data(&self, path: &str) -> Result<DataFile, String>;

    fn source(&self, origin: &Origin) -> Result<Source, Unavailable>;
}
