//! Finds out which modules a cell's calls need, and gets their interfaces.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpfleet_model::{
    Arithmetic, Build, KernelSignature, ModuleInterface, Reason, Symbol, Target, has_extension,
};

use super::Resolver;
use crate::artifacts::Unavailable;
use crate::benchmark::CallSpec;
use crate::error::{Location, Result};
use crate::paths::resolve_path;

pub(crate) struct NeededBuild<'a> {
    pub build: Build,
    /// Where the benchmark first names the source, or else the Triton kernel.
    at: &'a Location,
    /// The paths of all sources that the calls list, of which the build's is the first.
    sources: Vec<String>,
}

pub(super) struct LoadedModule {
    /// The paths of all sources that the calls list. The build's is the first that the target can load.
    sources: Vec<String>,
    build: Build,
    interface: Arc<ModuleInterface>,
}

impl<'a> Resolver<'a> {
    /// There is one build for each source, so that the calls share the module's variables. Only Triton has one for each
    /// call. The build of the first timed call comes first.
    pub fn needed_builds(&mut self) -> Result<Vec<NeededBuild<'a>>> {
        let variant = self.variant;
        let reference = variant.check.iter().map(|check| &check.reference);
        let mut builds: Vec<NeededBuild> = Vec::new();
        for steps in [&variant.timed, &variant.setup]
            .into_iter()
            .chain(reference)
        {
            self.visit_calls(steps, &mut 0, &mut |resolver, call| {
                resolver.add_build(call, &mut builds)
            })?;
        }

        for needed in &mut builds {
            needed.build.instances.sort();
            needed.build.instances.dedup();
        }
        Ok(builds)
    }

    fn add_build(&mut self, call: &'a CallSpec, builds: &mut Vec<NeededBuild<'a>>) -> Result<()> {
        let sources = self.source_paths(call)?;
        if Build::is_triton(&sources[0]) {
            let build = self.triton_build(call, sources[0].clone())?;
            if !builds.iter().any(|needed| needed.build == build) {
                let at = &call.kernel.at;
                builds.push(NeededBuild { build, at, sources });
            }
            return Ok(());
        }

        let known = builds.iter().position(|needed| needed.sources == sources);
        let needed = match known {
            Some(index) => &mut builds[index],
            None => builds.push_mut(self.new_build(sources, &call.sources[0].at)?),
        };
        if Build::is_compiled(&needed.build.source) {
            needed.build.instances.push(call.kernel.render(self.scope)?);
        }
        Ok(())
    }

    pub(super) fn source_paths(&self, call: &CallSpec) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for source in &call.sources {
            let path = resolve_path(&self.benchmark.path, &source.render(self.scope)?);
            if call.sources.len() > 1 && !is_prebuilt(&path) {
                return Err(source.at.error(format!(
                    "a list of sources holds .cubin and .ptx files, not `{path}`"
                )));
            }
            paths.push(path);
        }
        Ok(paths)
    }

    fn new_build(&self, sources: Vec<String>, at: &'a Location) -> Result<NeededBuild<'a>> {
        let source = sources[0].clone();
        let options = if Build::is_compiled(&source) {
            self.benchmark
                .compile
                .options(&self.benchmark.path, self.scope)?
        } else if is_prebuilt(&source) {
            Vec::new()
        } else {
            return Err(at.error(format!(
                "a source is a .cu, .py, .ptx or .cubin file, not `{source}`"
            )));
        };
        let build = Build {
            source,
            options,
            instances: Vec::new(),
        };
        Ok(NeededBuild { build, at, sources })
    }

    /// Returns the reason why the cell is skipped, if the target cannot have one of the modules.
    pub fn load_modules(&mut self, target: &Target) -> Result<Option<Reason>> {
        for needed in self.needed_builds()? {
            match self.load_first(needed, target)? {
                Ok(module) => self.modules.push(module),
                Err(reason) => return Ok(Some(reason)),
            }
        }
        Ok(None)
    }

    /// Loads the first source that the target can, or gives the reason why it cannot load the last.
    fn load_first(
        &self,
        needed: NeededBuild<'_>,
        target: &Target,
    ) -> Result<Result<LoadedModule, Reason>> {
        let NeededBuild {
            mut build,
            at,
            sources,
        } = needed;
        let mut later_sources = sources[1..].iter();
        loop {
            match self.artifacts.module(&build, target) {
                Ok(interface) => {
                    return Ok(Ok(LoadedModule {
                        sources,
                        build,
                        interface,
                    }));
                }
                Err(Unavailable::Skipped(reason)) => match later_sources.next() {
                    Some(source) => build.source.clone_from(source),
                    None => return Ok(Err(reason)),
                },
                Err(Unavailable::Invalid(mut error)) => {
                    error.at.get_or_insert_with(|| at.clone());
                    return Err(error);
                }
            }
        }
    }

    pub(super) fn module_of(
        &self,
        sources: &[String],
        call: &CallSpec,
    ) -> Result<Arc<ModuleInterface>> {
        interface_of(
            self.modules.iter().find(|module| module.sources == sources),
            call,
        )
    }

    pub(super) fn module_built_from(
        &self,
        build: &Build,
        call: &CallSpec,
    ) -> Result<Arc<ModuleInterface>> {
        interface_of(
            self.modules.iter().find(|module| module.build == *build),
            call,
        )
    }

    /// The `__constant__` and `__device__` variables of all modules.
    pub(super) fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        self.modules
            .iter()
            .flat_map(|module| &module.interface.symbols)
    }

    fn timed_kernels(&self) -> impl Iterator<Item = &KernelSignature> {
        self.modules.iter().flat_map(move |module| {
            let blob = module.interface.blob;
            module.interface.kernels.iter().filter(move |kernel| {
                let mut timed = self.launch.timed.iter();
                timed.any(|call| call.module == blob && call.kernel == kernel.entry)
            })
        })
    }

    /// The most that a timed kernel spills, if the assembler has reported on any.
    pub(super) fn most_spilled_bytes(&self) -> Option<u32> {
        self.timed_kernels()
            .filter_map(|kernel| Some(kernel.assembled?.spilled_bytes))
            .max()
    }

    /// The kind of multiply-add in the timed kernels, once they have been resolved.
    pub fn arithmetic(&self) -> Option<Arithmetic> {
        self.timed_kernels()
            .filter_map(|kernel| kernel.arithmetic)
            .reduce(Arithmetic::with)
    }

    /// Says what the module of the first timed call was made from.
    pub fn provenance(&self) -> BTreeMap<String, String> {
        let Some(LoadedModule {
            build, interface, ..
        }) = self.modules.first()
        else {
            return BTreeMap::new();
        };
        let mut provenance = BTreeMap::from([
            ("kernel_hash".into(), interface.blob.to_string()),
            ("source_hash".into(), interface.source_hash.clone()),
            ("compiler".into(), interface.compiler.clone()),
            ("compiler_options".into(), build.options.join(" ")),
        ]);
        provenance.retain(|_, value| !value.is_empty());
        provenance
    }
}

fn interface_of(module: Option<&LoadedModule>, call: &CallSpec) -> Result<Arc<ModuleInterface>> {
    match module {
        Some(module) => Ok(module.interface.clone()),
        None => Err(call.sources[0].at.error("the source was not prepared")),
    }
}

fn is_prebuilt(path: &str) -> bool {
    Build::is_cubin(path) || has_extension(path, "ptx")
}
