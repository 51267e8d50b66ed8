//! The modules that were compiled for a submission, in as few compilations as possible.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use warpfleet_compiler::{
    ExportedCheckout, ModuleOutcome, Notify, ToolchainSearch, compile_all, compile_triton_calls,
    with_line_info,
};
use warpfleet_matrix::{Error, Unavailable};
use warpfleet_model::{Blobs, Build, ModuleInterface, TargetClass};

/// Names the module that one build gives for one class of targets.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleKey {
    pub build: Build,
    pub class: TargetClass,
}

impl ModuleKey {
    /// Names the same kernels as PTX for the emulator, with their source lines.
    pub fn listing(mut self) -> Self {
        self.class.is_emulated = true;
        self.with_line_info()
    }

    pub fn with_line_info(mut self) -> Self {
        self.build = with_line_info(self.build);
        self
    }
}

#[derive(Default)]
pub struct CompiledModules {
    pub modules: BTreeMap<ModuleKey, ModuleOutcome>,
    /// The builds that compile for none of their targets.
    broken: BTreeMap<Build, Error>,
    /// Triton gives these along with its modules.
    triton_listings: BTreeMap<ModuleKey, Arc<[u8]>>,
    /// The canonical paths of the user's files that each of Triton's builds has imported.
    pub python_files: BTreeMap<Build, BTreeSet<PathBuf>>,
}

impl CompiledModules {
    pub fn compile(
        wanted: BTreeSet<ModuleKey>,
        search: ToolchainSearch,
        export: Option<&ExportedCheckout>,
        blobs: &mut Blobs,
        notify: Notify<'_>,
    ) -> Result<Self, Error> {
        let (triton, cuda) = wanted
            .into_iter()
            .partition(|key| Build::is_triton(&key.build.source));
        let mut compiled = Self::compile_cuda(&cuda, search, blobs, notify)?;
        if !compiled.has_broken_builds() {
            compiled.add_triton(triton, export, blobs, notify)?;
        }
        Ok(compiled)
    }

    fn add_triton(
        &mut self,
        wanted: BTreeSet<ModuleKey>,
        export: Option<&ExportedCheckout>,
        blobs: &mut Blobs,
        notify: Notify<'_>,
    ) -> Result<(), Error> {
        let mut classes_by_build: BTreeMap<Build, BTreeSet<TargetClass>> = BTreeMap::new();
        for key in wanted {
            classes_by_build
                .entry(key.build)
                .or_default()
                .insert(key.class);
        }
        for (build, outcome) in compile_triton_calls(&classes_by_build, export, blobs, notify)? {
            let modules = outcome.unwrap_or_else(|error| {
                self.broken.insert(build.clone(), error);
                BTreeMap::new()
            });
            for (class, module) in modules {
                let key = ModuleKey {
                    build: build.clone(),
                    class,
                };
                self.python_files
                    .entry(build.clone())
                    .or_default()
                    .extend(module.files);
                self.triton_listings
                    .extend(module.listing.map(|listing| (key.clone(), listing)));
                self.modules.insert(key, module.outcome);
            }
        }
        Ok(())
    }

    fn compile_cuda(
        wanted: &BTreeSet<ModuleKey>,
        search: ToolchainSearch,
        blobs: &mut Blobs,
        notify: Notify<'_>,
    ) -> Result<Self, Error> {
        let merged_builds = merge_plain_builds(wanted.iter().map(|key| &key.build).collect());
        let mut classes_by_build: BTreeMap<Build, BTreeSet<TargetClass>> = BTreeMap::new();
        for key in wanted {
            let merged = merged_builds[&key.build].clone();
            classes_by_build
                .entry(merged)
                .or_default()
                .insert(key.class);
        }
        let outcomes = compile_all(&classes_by_build, search, blobs, notify)?;

        let mut compiled = Self::default();
        for key in wanted {
            match outcomes.get(&merged_builds[&key.build]) {
                Some(Ok(modules)) => {
                    if let Some(module) = modules.get(&key.class) {
                        compiled.modules.insert(key.clone(), module.clone());
                    }
                }
                Some(Err(error)) => {
                    compiled.broken.insert(key.build.clone(), error.clone());
                }
                None => {}
            }
        }
        Ok(compiled)
    }

    pub fn has_broken_builds(&self) -> bool {
        !self.broken.is_empty()
    }

    pub fn is_broken(&self, build: &Build) -> bool {
        self.broken.contains_key(build)
    }

    pub fn get(&self, key: &ModuleKey) -> Result<Arc<ModuleInterface>, Unavailable> {
        if let Some(outcome) = self.modules.get(key) {
            return outcome.clone().map_err(Unavailable::Skipped);
        }
        // If the very first build is broken, the others are not compiled, and they report that build's
        // error.
        let error = match self.broken.get(&key.build).or(self.broken.values().next()) {
            Some(error) => error.clone(),
            None => Error::new("the source was not compiled"),
        };
        Err(Unavailable::Invalid(error))
    }

    /// Compiles each module again, as PTX that names its source lines. A module that fails is left out.
    pub fn compile_listings(&self) -> BTreeMap<ModuleKey, Arc<[u8]>> {
        let mut listing_keys = BTreeMap::new();
        for (key, outcome) in &self.modules {
            if outcome.is_ok() && !Build::is_triton(&key.build.source) {
                listing_keys.insert(key, key.clone().listing());
            }
        }
        let wanted = listing_keys.values().cloned().collect();
        let mut blobs = Blobs::default();
        let compiled = Self::compile_cuda(&wanted, ToolchainSearch::default(), &mut blobs, &|_| {})
            .unwrap_or_default();

        let mut listings = self.triton_listings.clone();
        for (key, listing_key) in listing_keys {
            if let Some(Ok(interface)) = compiled.modules.get(&listing_key)
                && let Ok(ptx) = blobs.get(interface.blob)
            {
                listings.insert(key.clone(), ptx.clone());
            }
        }
        listings
    }
}

/// Keeps the source and the options, which decide what files a build reads.
pub fn without_instances(build: &Build) -> Build {
    Build {
        source: build.source.clone(),
        options: build.options.clone(),
        instances: Vec::new(),
    }
}

/// Maps each build to the build that is compiled in its place.
///
/// A compilation yields every kernel that is no template. So the builds that name only such kernels
/// share one compilation, if they have the same source and options.
fn merge_plain_builds(builds: BTreeSet<&Build>) -> BTreeMap<&Build, Build> {
    let mut plain_kernels: BTreeMap<Build, BTreeSet<String>> = BTreeMap::new();
    for build in builds.iter().filter(|build| !names_templates(build)) {
        let kernels = plain_kernels.entry(without_instances(build)).or_default();
        kernels.extend(build.instances.iter().cloned());
    }

    let mut merged_builds = BTreeMap::new();
    for build in builds {
        let mut merged = build.clone();
        if !names_templates(build) {
            merged.instances = plain_kernels[&without_instances(build)]
                .iter()
                .cloned()
                .collect();
        }
        merged_builds.insert(build, merged);
    }
    merged_builds
}

fn names_templates(build: &Build) -> bool {
    build.instances.iter().any(|kernel| kernel.contains('<'))
}
