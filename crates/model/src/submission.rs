//! A submission: a matrix with all that it needs, so that the coordinator reads no file and compiles nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{Axes, BlobId, ElementType, Lineage, ModuleInterface, Reason, Revision, Target};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    /// The matrix and benchmark files to run, as paths in `documents`.
    pub roots: Vec<String>,
    /// The text of every matrix and benchmark file, by path. Built-in benchmarks are among them, so
    /// that a queued run outlives an upgrade.
    pub documents: BTreeMap<String, String>,
    pub modules: Vec<SubmittedModule>,
    /// The `.npy` files, by path.
    pub data_files: BTreeMap<String, DataFile>,
    /// Patterns that replace the targets in the files.
    pub targets: Vec<String>,
    /// Values that replace those of an axis in the files, each as `NAME=V1,V2`.
    pub axes: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub track: bool,
    /// It is `None` if the first file is in no git checkout.
    pub revision: Option<Revision>,
    /// Only a tracked run needs this.
    pub lineage: Lineage,
    /// If this is `None`, a scheduled run has low priority and any other run has normal priority.
    pub priority: Option<Priority>,
    /// How long cells wait while no agent can take them, before they fail.
    pub deadline: Option<Duration>,
    /// The archives of programs' source folders, by path.
    pub folders: BTreeMap<String, BlobId>,
    pub repositories: Vec<Repository>,
    /// The `roots` that lie in the revision's checkout, as paths from its top.
    pub checkout_roots: Vec<String>,
    pub only: Option<Narrowing>,
    /// Real GPUs also read their hardware counters for each kernel's cell.
    pub with_counters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Priority {
    Low,
    Normal,
    High,
}

/// Everything that decides what a source compiles to, except the architecture.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Build {
    /// The path of a CUDA or Python source, a PTX file or a cubin.
    pub source: String,
    /// The compiler's options. Those for Triton include the call's keyword arguments. PTX files and
    /// cubins have none.
    pub options: Vec<String>,
    /// The kernels that the launch names, since the compiler instantiates only the templates that it
    /// is asked for. Triton gets one call, with its arguments. PTX files and cubins have none.
    pub instances: Vec<String>,
}

impl Build {
    /// Whether the file at this path needs a compiler.
    pub fn is_compiled(source: &str) -> bool {
        has_extension(source, "cu") || has_extension(source, "cuh") || Self::is_triton(source)
    }

    pub fn is_triton(source: &str) -> bool {
        has_extension(source, "py")
    }

    pub fn is_cubin(source: &str) -> bool {
        has_extension(source, "cubin")
    }
}

/// Ignores letter case.
pub fn has_extension(path: &str, extension: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, own)| own.eq_ignore_ascii_case(extension))
}

/// The targets that can share one module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TargetClass {
    /// The compute capability as in `sm_86`.
    pub architecture: u32,
    pub is_emulated: bool,
}

impl TargetClass {
    /// Stands for every target that has no module of its own.
    pub const ALL_OTHERS: Self = Self {
        architecture: 0,
        is_emulated: false,
    };

    pub fn of(target: &Target) -> Self {
        Self {
            architecture: target.device.compute_capability.number(),
            is_emulated: target.is_emulated(),
        }
    }
}

/// A source as it was prepared for one class of targets.
#[derive(Clone, Debug, PartialEq)]
pub struct SubmittedModule {
    pub build: Build,
    pub class: TargetClass,
    /// The module, or the reason why those targets cannot have one.
    pub interface: Result<Arc<ModuleInterface>, Reason>,
    /// The same kernels as PTX that names its source lines. Only explanations need it.
    pub listing: Option<BlobId>,
    /// The texts of the source and its own headers. Only the dashboard needs them.
    pub sources: Option<BlobId>,
}

/// The elements of a `.npy` file, in little-endian order and without the header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DataFile {
    pub blob: BlobId,
    pub element: ElementType,
    pub length: u64,
}

/// Where a program's source is, as its benchmark says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Origin {
    Folder(String),
    Repository {
        /// A URL or a path.
        location: String,
        revision: String,
    },
}

/// A program's source in git, and the commit that its revision stood for at the last lookup.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repository {
    /// The URL or path as the benchmark has it.
    pub location: String,
    pub revision: String,
    /// The location, with a path made absolute.
    pub url: String,
    pub commit: String,
    /// It is empty unless the revision is a branch.
    pub branch: String,
    /// Why a schedule could not look the revision up. The program's cells then fail.
    pub problem: Option<String>,
}

impl Repository {
    pub fn origin(&self) -> Origin {
        Origin::Repository {
            location: self.location.clone(),
            revision: self.revision.clone(),
        }
    }
}

/// Narrows a matrix to the cells that feed one series, as a bisection needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Narrowing {
    /// The name in the benchmark's file.
    pub benchmark: String,
    /// A cell stays unless it has another value for one of these axes.
    pub axes: Axes,
    /// The UUID of the card that must run the cells.
    pub uuid: Option<String>,
}
