//! What launches need beyond the TOML files: modules, data and programs' sources. The submitter makes them; the coordinator looks them up.

use std::sync::Arc;

use warpfleet_model::{BlobId, ElementType, ModuleInterface, Reason, Source, Target};

use crate::document::has_extension;
use crate::error::Error;

/// Everything that decides what a source compiles to, but for the architecture.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Build {
    pub source: String,
    /// Empty unless the source is compiled.
    pub options: Vec<String>,
    /// The kernels that the launch names, since a template yields only those asked for. Empty unless compiled.
    pub instances: Vec<String>,
}

impl Build {
    pub fn is_compiled(source: &str) -> bool {
        ["cu", "cuh"]
            .into_iter()
            .any(|extension| has_extension(source, extension))
    }

    pub fn is_cubin(source: &str) -> bool {
        has_extension(source, "cubin")
    }
}

/// Where a program's source is, as its benchmark says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    Folder(String),
    /// A URL or a path.
    Repository {
        location: String,
        revision: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DataFile {
    pub blob: BlobId,
    pub element: ElementType,
    pub length: u64,
}

#[derive(Clone, Debug)]
pub enum Unavailable {
    /// The file is missing or wrong. An error with no location gets that of the key that names the file.
    Invalid(Error),
    /// The files are fine, but this cell ends with no launch.
    Skipped(Reason),
}

pub trait Artifacts {
    fn module(&self, build: &Build, target: &Target) -> Result<Arc<ModuleInterface>, Unavailable>;

    /// A `.npy` file.
    fn data(&self, path: &str) -> Result<DataFile, String>;

    fn source(&self, origin: &Origin) -> Result<Source, Unavailable>;
}
