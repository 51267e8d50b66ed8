//! A submission whose cells have all been checked, with the blobs that it names.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use warpfleet_compiler::{DroppedShared, source_files};
use warpfleet_matrix::{Cell, Cells, Error, Resolved};
use warpfleet_model::{Blobs, Submission};

use crate::artifacts::{LocalArtifacts, ModuleKey, without_instances};
use crate::source_bundle;

/// Examining a warning reads its source file again, so no more than this many are examined.
const MAX_EXAMINED_WARNINGS: usize = 1000;

pub struct Prepared {
    pub cells: Cells,
    pub list: Vec<Cell>,
    pub submission: Submission,
    /// The modules and the data that the submission names.
    pub blobs: Blobs,
    pub(crate) compiler_messages: Vec<String>,
    pub(crate) artifacts: LocalArtifacts,
}

/// What a run reads on the submitter's machine. All paths are canonical.
#[derive(Default)]
pub struct Inputs {
    /// All files that were read, as far as those can be known.
    pub files: BTreeSet<PathBuf>,
    /// Those of `files` that a compiler may have read.
    pub cuda_sources: BTreeSet<PathBuf>,
    /// The source folders of programs.
    pub folders: Vec<PathBuf>,
    /// A compiler may have read headers that `files` lacks.
    pub has_unknown_headers: bool,
}

impl Prepared {
    pub fn resolve(&self, cell: Cell) -> Result<Resolved, Error> {
        self.cells.resolve(cell.number, &self.artifacts)
    }

    pub fn dropped_shared(&self) -> Vec<DroppedShared> {
        self.compiler_messages
            .iter()
            .take(MAX_EXAMINED_WARNINGS)
            .filter_map(|message| DroppedShared::from_warning(message))
            .collect()
    }

    pub fn inputs(&self) -> Inputs {
        let Submission {
            documents,
            modules,
            data_files,
            folders,
            ..
        } = &self.submission;
        let sources = modules.iter().map(|module| &module.build.source);
        let named_paths = documents.keys().chain(data_files.keys()).chain(sources);
        let mut inputs = Inputs {
            files: canonical_paths(named_paths).collect(),
            folders: canonical_paths(folders.keys()).collect(),
            ..Inputs::default()
        };

        for build in self.artifacts.compiled_sources() {
            match source_files(&build) {
                Some(files) => inputs.cuda_sources.extend(files.into_keys()),
                None => inputs.has_unknown_headers = true,
            }
        }
        inputs.files.extend(inputs.cuda_sources.iter().cloned());
        inputs
            .files
            .extend(self.artifacts.python_files().values().flatten().cloned());
        inputs.files.extend(self.artifacts.archived_files());
        inputs
    }

    /// The canonical paths of all files that were read, as far as those can be known.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        self.inputs().files
    }

    /// Gives each module what people may want to read later: its sources, and PTX that names their lines.
    ///
    /// This compiles CUDA sources a second time. The timed modules have no line numbers, because adding a
    /// comment to a source would then change their hashes, and so look like a change to the kernel.
    pub fn add_sources_and_listings(&mut self) {
        let listings = self.artifacts.compile_listings();
        let mut bundles = HashMap::new();
        for module in &mut self.submission.modules {
            if module.interface.is_err() {
                continue;
            }
            let imported = self.artifacts.python_files().get(&module.build);
            module.sources = *bundles
                .entry((without_instances(&module.build), imported))
                .or_insert_with(|| {
                    let bundle = source_bundle::encode(&module.build, imported)?;
                    Some(self.blobs.insert(bundle))
                });

            let key = ModuleKey {
                build: module.build.clone(),
                class: module.class,
            };
            if let Some(listing) = listings.get(&key) {
                module.listing = Some(self.blobs.insert(listing.clone()));
            }
        }
    }
}

/// Leaves out what is no path, such as the name of a built-in's file.
fn canonical_paths<'a>(paths: impl Iterator<Item = &'a String>) -> impl Iterator<Item = PathBuf> {
    paths.filter_map(|path| Path::new(path).canonicalize().ok())
}
