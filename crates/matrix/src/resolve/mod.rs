//! One cell of a benchmark, made into a launch for one device.

mod argument;
mod check;
mod fill;

use std::collections::BTreeSet;
use std::sync::Arc;

use warpfleet_model::{Call, Grouping, KernelSignature, Launch, ModuleInterface, Reason, Target};

use crate::artifacts::{Artifacts, Build, Unavailable};
use crate::benchmark::{self, ArgumentKind, Benchmark, CallSpec, Variant};
use crate::document::{has_extension, path_from};
use crate::error::{Error, Location, Result, not_among};
use crate::expression::{Expression, Scope};

pub(crate) struct Resolver<'a> {
    benchmark: &'a Benchmark,
    variant: &'a Variant,
    scope: &'a Scope<'a>,
    artifacts: &'a dyn Artifacts,
    pub launch: Launch,
    /// Where each of the launch's buffers is described.
    buffer_origins: Vec<&'a benchmark::BufferSpec>,
    pub modules: Vec<(Build, Arc<ModuleInterface>)>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        benchmark: &'a Benchmark,
        variant: &'a Variant,
        scope: &'a Scope<'a>,
        artifacts: &'a dyn Artifacts,
    ) -> Result<Self> {
        let cache = benchmark.cache.as_ref().map(|cache| {
            benchmark::cache(&cache.render(scope)?).map_err(|message| cache.at.error(message))
        });
        let launch = Launch {
            cache: cache.transpose()?.unwrap_or_default(),
            timing: benchmark.timing,
            ..Launch::default()
        };
        Ok(Self {
            benchmark,
            variant,
            scope,
            artifacts,
            launch,
            buffer_origins: Vec::new(),
            modules: Vec::new(),
        })
    }

    fn source(&self, call: &CallSpec) -> Result<String> {
        Ok(path_from(
            &self.benchmark.path,
            &call.source.render(self.scope)?,
        ))
    }

    /// One for each source, so that the calls share its variables.
    pub fn builds(&self) -> Result<Vec<(Build, &'a Location)>> {
        let mut builds: Vec<(Build, &Location)> = Vec::new();
        for call in self.variant.calls() {
            let source = self.source(call)?;
            let is_compiled = Build::is_compiled(&source);
            if !is_compiled && !Build::is_cubin(&source) && !has_extension(&source, "ptx") {
                return Err(call.source.at.error(format!(
                    "a source is a .cu, .ptx or .cubin file, not `{source}`"
                )));
            }
            let index = builds
                .iter()
                .position(|(build, _)| build.source == source)
                .unwrap_or(builds.len());
            if index == builds.len() {
                let options = if is_compiled {
                    self.benchmark
                        .compile
                        .options(&self.benchmark.path, self.scope)?
                } else {
                    Vec::new()
                };
                builds.push((
                    Build {
                        source,
                        options,
                        instances: Vec::new(),
                    },
                    &call.source.at,
                ));
            }
            if is_compiled {
                builds[index]
                    .0
                    .instances
                    .push(call.kernel.render(self.scope)?);
            }
        }
        for (build, _) in &mut builds {
            build.instances = BTreeSet::from_iter(build.instances.drain(..))
                .into_iter()
                .collect();
        }
        Ok(builds)
    }

    /// Completes `self.launch`, unless the target has no use for one of its modules.
    pub fn resolve(&mut self, target: &Target) -> Result<Result<(), Reason>> {
        for (build, at) in self.builds()? {
            match self.artifacts.module(&build, target) {
                Ok(module) => self.modules.push((build, module)),
                Err(Unavailable::Skipped(reason)) => return Ok(Err(reason)),
                Err(Unavailable::Invalid(error)) => {
                    return Err(Error {
                        at: error.at.or(Some(at.clone())),
                        ..error
                    });
                }
            }
        }
        let symbols = self.modules.iter().flat_map(|(_, module)| &module.symbols);
        self.launch.variables = symbols.map(|symbol| symbol.name.clone()).collect();
        self.launch.setup = self.calls(&self.variant.setup)?;
        self.launch.timed = self.calls(&self.variant.timed)?;
        let kernels = self
            .modules
            .iter()
            .flat_map(|(_, module)| module.kernels.iter().map(|kernel| (module.blob, kernel)));
        let is_timed = |(blob, kernel): &(_, &KernelSignature)| {
            self.launch
                .timed
                .iter()
                .any(|call| call.module == *blob && call.kernel == kernel.entry)
        };
        self.launch.spilled_bytes = kernels
            .filter(is_timed)
            .filter_map(|(_, kernel)| Some(kernel.assembled?.spilled_bytes))
            .max();
        self.launch.check = self
            .variant
            .check
            .as_ref()
            .map(|check| self.check(check))
            .transpose()?;
        self.constants().map(Ok)
    }

    fn calls(&mut self, calls: &'a [CallSpec]) -> Result<Vec<Call>> {
        calls.iter().map(|call| self.call(call)).collect()
    }

    fn call(&mut self, call: &'a CallSpec) -> Result<Call> {
        let source = self.source(call)?;
        let module = self
            .modules
            .iter()
            .find(|(build, _)| build.source == source)
            .map(|(_, module)| module.clone());
        let module = module.ok_or_else(|| call.source.at.error("the source was not prepared"))?;
        let name = call.kernel.render(self.scope)?;
        let mut matches = module
            .kernels
            .iter()
            .filter(|kernel| kernel.name == name || kernel.entry == name);
        let kernel = matches.next().ok_or_else(|| {
            let known = module.kernels.iter().map(|kernel| &kernel.name);
            call.kernel.at.error(not_among("kernel", &name, known))
        })?;
        if let Some(other) = matches.find(|other| other.entry != kernel.entry) {
            let (a, b) = (&kernel.entry, &other.entry);
            return Err(call
                .kernel
                .at
                .error(format!("`{name}` is overloaded: write `{a}` or `{b}`")));
        }
        let (grid, cluster) = (
            self.shape(&call.grid, "a grid's side")?,
            self.shape(&call.cluster, "a cluster's side")?,
        );
        if let Some(side) = (0..3).find(|&side| grid[side] % cluster[side] != 0) {
            let (blocks, each) = (grid[side], cluster[side]);
            return Err(call.cluster[0].at.error(format!(
                "{blocks} blocks do not divide into clusters of {each}"
            )));
        }
        let optional = |expression: &Option<Expression>, what, most: u32| {
            expression.as_ref().map_or(Ok(0), |expression| {
                expression.whole(self.scope, what, 0..=most)
            })
        };
        Ok(Call {
            module: module.blob,
            kernel: kernel.entry.clone(),
            grid,
            block: self.shape(&call.block, "a block's side")?,
            dynamic_shared_bytes: optional(&call.shared_bytes, "`shared_bytes`", u32::MAX)?,
            registers: Some(optional(&call.registers, "`registers`", 255)?)
                .filter(|&count| count > 0)
                .or(kernel.assembled.map(|assembled| assembled.registers)),
            grouping: Grouping {
                cooperative: call.cooperative,
                cluster: Some(cluster).filter(|&sides| sides != [1; 3]),
            },
            arguments: self.arguments(call, kernel)?,
        })
    }

    fn shape(&self, sides: &[Expression], what: &str) -> Result<[u32; 3]> {
        let mut shape = [1; 3];
        for (side, expression) in shape.iter_mut().zip(sides) {
            *side = expression.whole(self.scope, what, 1..=u32::MAX)?;
        }
        Ok(shape)
    }

    fn constants(&mut self) -> Result<()> {
        for constant in &self.benchmark.constants {
            let ArgumentKind::Buffer(spec) = &constant.kind else {
                continue;
            };
            let index = self.buffer(constant, spec)?;
            let buffer = &mut self.launch.buffers[index];
            buffer.is_symbol = true;
            let symbols = || self.modules.iter().flat_map(|(_, module)| &module.symbols);
            let Some(room) = symbols()
                .filter(|symbol| symbol.name == buffer.name)
                .map(|symbol| symbol.bytes)
                .min()
            else {
                let known = symbols().map(|symbol| &symbol.name);
                return Err(constant.at.error(not_among(
                    "__constant__ or __device__ variable",
                    &buffer.name,
                    known,
                )));
            };
            if buffer.bytes() > room {
                return Err(constant.at.error(format!(
                    "`{}` holds {room} bytes, not {}",
                    buffer.name,
                    buffer.bytes()
                )));
            }
        }
        Ok(())
    }
}
