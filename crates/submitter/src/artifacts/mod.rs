//! Makes the modules, data files and source archives that launches need from local files, each once.

mod compiled;
mod npy;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use warpfleet_compiler::{
    ExportedCheckout, ModuleOutcome, Notify, PrebuiltModule, ToolchainSearch, read_bytes,
};
use warpfleet_matrix::{Artifacts, Cell, Cells, Error, Unavailable};
use warpfleet_model::{
    BlobId, Blobs, Build, DataFile, MAX_BLOB_BYTES, ModuleInterface, Origin, Repository, Source,
    Submission, SubmittedModule, Target, TargetClass,
};

use self::compiled::CompiledModules;
pub use self::compiled::{ModuleKey, without_instances};
use crate::archive;

/// Sources are compiled beforehand, so that the compilations can run in parallel. Everything else is
/// made when a cell first asks for it through `Artifacts`, which is why it is kept in `RefCell`s.
#[derive(Default)]
pub struct LocalArtifacts {
    /// Every target gets PTX that names its source lines.
    pub is_for_explaining: bool,
    /// Every target gets its usual module, but with its source lines.
    pub has_line_info: bool,
    /// A folder that holds a commit's files and no others.
    pub export: Option<ExportedCheckout>,
    pub repositories: Vec<Repository>,
    pub toolchain_search: ToolchainSearch,

    blobs: RefCell<Blobs>,
    compiled: CompiledModules,
    /// The PTX files and cubins, by path.
    prebuilt: RefCell<BTreeMap<String, PrebuiltModule>>,
    /// What each class of targets gets of a prebuilt module. It may be unable to load it, or have it assembled.
    prebuilt_by_class: RefCell<BTreeMap<ModuleKey, ModuleOutcome>>,
    /// The `.npy` files, by path.
    data_files: RefCell<BTreeMap<String, DataFile>>,
    /// The source folders of programs, by path.
    folders: RefCell<BTreeMap<String, ArchivedFolder>>,
    /// Sentences that say what was left out of the folders.
    notes: RefCell<Vec<String>>,
}

struct ArchivedFolder {
    blob: BlobId,
    files: Vec<PathBuf>,
}

impl LocalArtifacts {
    pub fn for_explaining() -> Self {
        Self {
            is_for_explaining: true,
            ..Self::default()
        }
    }

    /// Compiles every source that the listed cells need.
    pub fn compile(
        &mut self,
        cells: &Cells,
        list: &[Cell],
        notify: Notify<'_>,
    ) -> Result<(), Error> {
        let mut wanted = BTreeSet::new();
        for &cell in list {
            wanted.extend(self.modules_to_compile(cells, cell)?);
        }
        let search = std::mem::take(&mut self.toolchain_search);
        self.compiled = CompiledModules::compile(
            wanted,
            search,
            self.export.as_ref(),
            self.blobs.get_mut(),
            notify,
        )?;
        if !self.compiled.has_broken_builds() {
            return Ok(());
        }

        // The error of a broken build must name a cell that uses that build, so such a cell is resolved first.
        for &cell in list {
            let modules = self.modules_to_compile(cells, cell)?;
            if modules
                .iter()
                .any(|key| self.compiled.is_broken(&key.build))
            {
                cells.resolve(cell.number, self)?;
            }
        }
        Ok(())
    }

    fn modules_to_compile(&self, cells: &Cells, cell: Cell) -> Result<Vec<ModuleKey>, Error> {
        let target = &cells.targets[cell.target];
        let mut keys = Vec::new();
        for build in cells.builds(cell, self)? {
            if Build::is_compiled(&build.source) {
                keys.push(self.key_for(build, target));
            }
        }
        Ok(keys)
    }

    /// Names the module that is really made when a cell on `target` asks for `build`.
    fn key_for(&self, build: Build, target: &Target) -> ModuleKey {
        let key = ModuleKey {
            build,
            class: TargetClass::of(target),
        };
        if self.is_for_explaining {
            key.listing()
        } else if self.has_line_info {
            key.with_line_info()
        } else {
            key
        }
    }

    /// Compiles each module again, as PTX that names its source lines. A module that fails is left out.
    pub fn compile_listings(&self) -> BTreeMap<ModuleKey, Arc<[u8]>> {
        self.compiled.compile_listings()
    }

    /// Gives one build for each CUDA source and set of options that was compiled.
    pub fn compiled_sources(&self) -> BTreeSet<Build> {
        self.compiled
            .modules
            .keys()
            .filter(|key| !Build::is_triton(&key.build.source))
            .map(|key| without_instances(&key.build))
            .collect()
    }

    /// The user's files that each of Triton's builds has imported.
    pub fn python_files(&self) -> &BTreeMap<Build, BTreeSet<PathBuf>> {
        &self.compiled.python_files
    }

    pub fn archived_files(&self) -> Vec<PathBuf> {
        let folders = self.folders.borrow();
        folders
            .values()
            .flat_map(|folder| folder.files.clone())
            .collect()
    }

    pub fn take_notes(&self) -> Vec<String> {
        self.notes.take()
    }

    pub fn blobs(&self) -> Blobs {
        self.blobs.borrow().clone()
    }

    /// Lists everything that was made in `submission`.
    pub fn add_to(&self, submission: &mut Submission) {
        for (path, module) in self.prebuilt.borrow().iter() {
            let build = Build {
                source: path.clone(),
                options: Vec::new(),
                instances: Vec::new(),
            };
            let key = ModuleKey {
                build,
                class: TargetClass::ALL_OTHERS,
            };
            submission
                .modules
                .push(submitted_module(key, Ok(module.interface.clone())));
        }

        let mut by_class = self.compiled.modules.clone();
        let prebuilt = self.prebuilt.borrow();
        for (key, outcome) in self.prebuilt_by_class.borrow().iter() {
            if !matches!(outcome, Ok(own) if Arc::ptr_eq(own, &prebuilt[&key.build.source].interface))
            {
                by_class.insert(key.clone(), outcome.clone());
            }
        }
        for (key, outcome) in by_class {
            submission.modules.push(submitted_module(key, outcome));
        }

        for (path, folder) in self.folders.borrow().iter() {
            submission.folders.insert(path.clone(), folder.blob);
        }
        submission.data_files.clone_from(&self.data_files.borrow());
        submission.repositories.clone_from(&self.repositories);
    }

    fn prebuilt_module(&self, path: &str) -> Result<PrebuiltModule, Error> {
        if let Some(module) = self.prebuilt.borrow().get(path) {
            return Ok(module.clone());
        }
        let module = PrebuiltModule::read(path, &mut self.blobs.borrow_mut())?;
        self.prebuilt
            .borrow_mut()
            .insert(path.into(), module.clone());
        Ok(module)
    }

    fn folder_source(&self, path: &str) -> Result<Source, String> {
        if let Some(folder) = self.folders.borrow().get(path) {
            return Ok(Source::Archive(folder.blob));
        }
        let export_folder = self.export.as_ref().map(|export| export.folder.as_path());
        let archive = archive::pack(path, export_folder)?;
        self.notes.borrow_mut().extend(archive.notes);

        let blob = self.blobs.borrow_mut().insert(archive.bytes);
        let folder = ArchivedFolder {
            blob,
            files: archive.files,
        };
        self.folders.borrow_mut().insert(path.into(), folder);
        Ok(Source::Archive(blob))
    }

    fn git_source(&self, location: &str, revision: &str) -> Result<Source, String> {
        let repository = self
            .repositories
            .iter()
            .find(|known| known.location == location && known.revision == revision)
            .ok_or_else(|| format!("{revision} of {location} was not looked up"))?;
        Ok(Source::Git {
            url: repository.url.clone(),
            commit: repository.commit.clone(),
        })
    }
}

fn submitted_module(key: ModuleKey, interface: ModuleOutcome) -> SubmittedModule {
    SubmittedModule {
        build: key.build,
        class: key.class,
        interface,
        listing: None,
        sources: None,
    }
}

impl Artifacts for LocalArtifacts {
    fn module(&self, build: &Build, target: &Target) -> Result<Arc<ModuleInterface>, Unavailable> {
        let key = self.key_for(build.clone(), target);
        if Build::is_compiled(&build.source) {
            return self.compiled.get(&key);
        }

        let module = self
            .prebuilt_module(&build.source)
            .map_err(Unavailable::Invalid)?;
        let mut by_class = self.prebuilt_by_class.borrow_mut();
        if !by_class.contains_key(&key) {
            // A built-in benchmark gives the same answer on every host, whichever assembler that has.
            let is_built_in = warpfleet_matrix::built_in::file(&build.source).is_some();
            let assembled = || {
                if is_built_in {
                    return None;
                }
                module
                    .assembled_for(key.class, &mut self.blobs.borrow_mut())
                    .map(Arc::new)
            };
            let outcome = module
                .admit(key.class)
                .map(|()| assembled().unwrap_or(module.interface.clone()));
            by_class.insert(key.clone(), outcome);
        }
        by_class[&key].clone().map_err(Unavailable::Skipped)
    }

    fn data(&self, path: &str) -> Result<DataFile, String> {
        if let Some(&known) = self.data_files.borrow().get(path) {
            return Ok(known);
        }
        let file = read_bytes(path, MAX_BLOB_BYTES as usize)?;
        let array = npy::parse(&file).map_err(|cause| format!("cannot use {path}: {cause}"))?;
        // The file may be large, and making the blob copies its elements once more.
        drop(file);

        let data_file = DataFile {
            element: array.element,
            length: (array.bytes.len() / array.element.bytes()) as u64,
            blob: self.blobs.borrow_mut().insert(array.bytes),
        };
        self.data_files.borrow_mut().insert(path.into(), data_file);
        Ok(data_file)
    }

    fn source(&self, origin: &Origin) -> Result<Source, Unavailable> {
        let source = match origin {
            Origin::Folder(path) => self.folder_source(path),
            Origin::Repository { location, revision } => self.git_source(location, revision),
        };
        source.map_err(|message| Unavailable::Invalid(Error::new(message)))
    }
}
