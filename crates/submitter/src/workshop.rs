//! Makes each module, data file and source archive once, and packs them for the coordinator.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use warpfleet_matrix::{Artifacts, Build, Cell, Cells, DataFile, Error, Origin, Unavailable};
use warpfleet_model::{BlobId, Blobs, ModuleInterface, Reason, Source, Target};
use warpfleet_proto::{MAX_BLOB_BYTES, v1};

use crate::modules::{self, Audience, Fit};
use crate::{compile, cubin, files, folder, npy};

/// Any of them makes the compiler name source lines.
const LINE_OPTIONS: [&str; 4] = ["-lineinfo", "--generate-line-info", "-G", "--device-debug"];

/// A module for some targets, or why they cannot have one.
pub type Made = Result<Arc<ModuleInterface>, Reason>;

#[derive(Default)]
pub struct Workshop {
    /// Every target gets PTX that names its source lines.
    pub is_for_explaining: bool,
    blobs: RefCell<Blobs>,
    /// PTX files and cubins, by path.
    ready_made: RefCell<BTreeMap<String, (Arc<ModuleInterface>, Fit)>>,
    /// What was compiled, and the targets that a ready-made module does not fit.
    by_audience: RefCell<BTreeMap<(Build, Audience), Made>>,
    /// Builds that compile for none of their targets.
    broken: BTreeMap<Build, Error>,
    data_files: RefCell<BTreeMap<String, DataFile>>,
    /// By path, each with its files.
    pub folders: RefCell<BTreeMap<String, (BlobId, Vec<PathBuf>)>>,
    /// A folder that holds a commit's files and no others.
    pub export: Option<PathBuf>,
    /// Of what was left out of the folders.
    pub notes: RefCell<Vec<String>>,
    pub repositories: Vec<v1::Repository>,
}

impl Workshop {
    pub fn for_explaining() -> Self {
        Self {
            is_for_explaining: true,
            ..Self::default()
        }
    }

    /// What is really made when a cell asks for `build`.
    fn order(&self, build: &Build, mut audience: Audience) -> (Build, Audience) {
        let mut build = build.clone();
        if self.is_for_explaining {
            let has_lines = build
                .options
                .iter()
                .any(|option| LINE_OPTIONS.contains(&option.trim()));
            build
                .options
                .extend((!has_lines).then(|| LINE_OPTIONS[0].into()));
            audience.is_emulated = true;
        }
        (build, audience)
    }

    /// Compiles all that the cells need, side by side.
    pub fn compile(
        &mut self,
        cells: &Cells,
        list: &[Cell],
        tell: &(dyn Fn(&str) + Sync),
    ) -> Result<(), Error> {
        let mut wanted: BTreeMap<Build, BTreeSet<Audience>> = BTreeMap::new();
        for &cell in list {
            for build in cells
                .builds(cell, self)?
                .into_iter()
                .filter(|build| Build::is_compiled(&build.source))
            {
                let (build, audience) =
                    self.order(&build, Audience::of(&cells.targets[cell.target]));
                wanted.entry(build).or_default().insert(audience);
            }
        }
        self.make(&wanted, tell)?;
        // A broken build's error must name a cell of its own, and not the first that shares it.
        for &cell in list.iter().filter(|_| !self.broken.is_empty()) {
            let audience = Audience::of(&cells.targets[cell.target]);
            if cells
                .builds(cell, self)?
                .iter()
                .any(|build| self.broken.contains_key(&self.order(build, audience).0))
            {
                cells.resolve(cell.number, self)?;
            }
        }
        Ok(())
    }

    /// Each module that was compiled, made again as PTX that names its source lines. What fails is left out.
    pub fn listings(&self) -> BTreeMap<(Build, Audience), Arc<[u8]>> {
        let (mut twin, mut wanted) = (Self::for_explaining(), BTreeMap::<_, BTreeSet<_>>::new());
        let made = self.by_audience.borrow();
        let compiled = made
            .iter()
            .filter(|((build, _), made)| made.is_ok() && Build::is_compiled(&build.source));
        let orders: Vec<_> = compiled
            .map(|(own, _)| (own, twin.order(&own.0, own.1)))
            .collect();
        orders.iter().for_each(|(_, (build, audience))| {
            _ = wanted.entry(build.clone()).or_default().insert(*audience)
        });
        _ = twin.make(&wanted, &|_| {});
        let (listed, blobs) = (twin.by_audience.into_inner(), twin.blobs.into_inner());
        let listing = |order| {
            Some(
                blobs
                    .get(listed.get(order)?.as_ref().ok()?.blob)
                    .ok()?
                    .clone(),
            )
        };
        orders
            .iter()
            .filter_map(|(own, order)| Some(((*own).clone(), listing(order)?)))
            .collect()
    }

    fn make(
        &mut self,
        wanted: &BTreeMap<Build, BTreeSet<Audience>>,
        tell: &(dyn Fn(&str) + Sync),
    ) -> Result<(), Error> {
        let compiled_as = join_plain_builds(wanted.keys());
        let mut joined: BTreeMap<Build, BTreeSet<Audience>> = BTreeMap::new();
        for (build, audiences) in wanted {
            joined
                .entry(compiled_as[build].clone())
                .or_default()
                .extend(audiences);
        }
        let outcomes = BTreeMap::from_iter(compile::all(&joined, self.blobs.get_mut(), tell)?);
        for (build, audiences) in wanted {
            match outcomes.get(&compiled_as[build]) {
                Some(Ok(made)) => {
                    for (audience, made) in made
                        .iter()
                        .filter(|(audience, _)| audiences.contains(audience))
                    {
                        self.by_audience
                            .get_mut()
                            .insert((build.clone(), *audience), made.clone());
                    }
                }
                Some(Err(error)) => drop(self.broken.insert(build.clone(), error.clone())),
                None => {}
            }
        }
        Ok(())
    }

    /// One for each source and set of options that was compiled.
    pub fn builds(&self) -> BTreeSet<Build> {
        let made = self.by_audience.borrow();
        let compiled = made
            .keys()
            .map(|(build, _)| build)
            .filter(|build| Build::is_compiled(&build.source));
        compiled
            .map(|build| Build {
                instances: Vec::new(),
                ..build.clone()
            })
            .collect()
    }

    fn ready_made(&self, path: &str) -> Result<(Arc<ModuleInterface>, Fit), Error> {
        if let Some(known) = self.ready_made.borrow().get(path) {
            return Ok(known.clone());
        }
        let mut blobs = self.blobs.borrow_mut();
        let (interface, fit) = if Build::is_cubin(path) {
            let bytes: Arc<[u8]> = files::read_bytes(path, cubin::MAX_BYTES)
                .map_err(Error::new)?
                .into();
            cubin::read(&bytes, blobs.insert(bytes.clone()))
                .map_err(|cause| Error::new(format!("cannot use {path}: {cause}")))?
        } else {
            let text =
                files::read_text(path, warpfleet_ptx::MAX_SOURCE_BYTES).map_err(Error::new)?;
            let module = modules::parse(path, &text)?;
            (
                modules::interface(&module, blobs.insert(text.into_bytes())),
                Fit::Ptx(module.target),
            )
        };
        Ok(self
            .ready_made
            .borrow_mut()
            .entry(path.into())
            .or_insert((interface.into(), fit))
            .clone())
    }

    /// Lists what was made in `submission`, and gives its bytes.
    pub fn pack(&self, submission: &mut v1::Submission) -> Blobs {
        for (source, (interface, _)) in self.ready_made.borrow().iter() {
            submission.modules.push(v1::Module {
                source: source.clone(),
                ..interface.as_ref().into()
            });
        }
        for (
            (
                build,
                Audience {
                    architecture,
                    is_emulated,
                },
            ),
            made,
        ) in self.by_audience.borrow().clone()
        {
            let made = match made {
                Ok(interface) => interface.as_ref().into(),
                Err(reason) => v1::Module {
                    skipped: Some(reason.into()),
                    ..v1::Module::default()
                },
            };
            let Build {
                source,
                options,
                instances,
            } = build;
            submission.modules.push(v1::Module {
                source,
                options,
                instances,
                architecture,
                for_profiles: is_emulated,
                ..made
            });
        }
        for (
            path,
            DataFile {
                blob,
                element,
                length,
            },
        ) in self.data_files.borrow().clone()
        {
            submission.data_files.insert(
                path,
                v1::DataFile {
                    blob: blob.0.into(),
                    element: element.to_string(),
                    length,
                },
            );
        }
        submission.folders = self
            .folders
            .borrow()
            .iter()
            .map(|(path, (blob, _))| (path.clone(), blob.0.into()))
            .collect();
        submission.repositories.clone_from(&self.repositories);
        self.blobs.borrow().clone()
    }
}

/// What each build is compiled as. Any compilation yields every kernel that is no template, so one serves them all.
fn join_plain_builds<'a>(
    builds: impl Iterator<Item = &'a Build> + Clone,
) -> BTreeMap<&'a Build, Build> {
    let is_plain = |build: &Build| build.instances.iter().all(|name| !name.contains('<'));
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for build in builds.clone().filter(|build| is_plain(build)) {
        names
            .entry((&build.source, &build.options))
            .or_default()
            .extend(&build.instances);
    }
    let joined = |build: &'a Build| match names
        .get(&(&build.source, &build.options))
        .filter(|_| is_plain(build))
    {
        Some(names) => Build {
            instances: names.iter().map(|&name| name.clone()).collect(),
            ..build.clone()
        },
        None => build.clone(),
    };
    builds.map(|build| (build, joined(build))).collect()
}

impl Artifacts for Workshop {
    fn module(&self, build: &Build, target: &Target) -> Result<Arc<ModuleInterface>, Unavailable> {
        let order @ (build, audience) = &self.order(build, Audience::of(target));
        if Build::is_compiled(&build.source) {
            let made = self.by_audience.borrow().get(order).cloned();
            // Compiling stops at the first broken build, so the others share its error.
            let error = || {
                self.broken
                    .get(build)
                    .or(self.broken.values().next())
                    .cloned()
            };
            let broken = || {
                Unavailable::Invalid(
                    error().unwrap_or_else(|| Error::new("the source was not compiled")),
                )
            };
            return made.ok_or_else(broken)?.map_err(Unavailable::Skipped);
        }
        let (interface, fit) = self
            .ready_made(&build.source)
            .map_err(Unavailable::Invalid)?;
        fit.admit(*audience).map(|()| interface).map_err(|reason| {
            self.by_audience
                .borrow_mut()
                .insert(order.clone(), Err(reason.clone()));
            Unavailable::Skipped(reason)
        })
    }

    fn data(&self, path: &str) -> Result<DataFile, String> {
        if let Some(&known) = self.data_files.borrow().get(path) {
            return Ok(known);
        }
        let file = files::read_bytes(path, MAX_BLOB_BYTES as usize)?;
        let (element, data) =
            npy::elements(&file).map_err(|cause| format!("cannot use {path}: {cause}"))?;
        drop(file);
        let length = (data.len() / element.bytes()) as u64;
        let made = DataFile {
            blob: self.blobs.borrow_mut().insert(data),
            element,
            length,
        };
        Ok(*self
            .data_files
            .borrow_mut()
            .entry(path.into())
            .or_insert(made))
    }

    fn source(&self, origin: &Origin) -> Result<Source, Unavailable> {
        let invalid = |text: String| Unavailable::Invalid(Error::new(text));
        match origin {
            Origin::Folder(path) => {
                let mut folders = self.folders.borrow_mut();
                if !folders.contains_key(path) {
                    let folder::Packed {
                        archive,
                        files,
                        notes,
                    } = folder::pack(path, self.export.as_deref()).map_err(invalid)?;
                    self.notes.borrow_mut().extend(notes);
                    folders.insert(
                        path.clone(),
                        (self.blobs.borrow_mut().insert(archive), files),
                    );
                }
                Ok(Source::Archive(folders[path].0))
            }
            Origin::Repository { location, revision } => {
                let known = self
                    .repositories
                    .iter()
                    .find(|known| (&known.location, &known.revision) == (location, revision));
                let known = known.ok_or_else(|| {
                    invalid(format!("{revision} of {location} was not looked up"))
                })?;
                Ok(Source::Git {
                    url: known.url.clone(),
                    commit: known.commit.clone(),
                })
            }
        }
    }
}
