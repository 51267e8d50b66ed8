//! Resolves a kernel call: finds its kernel in the module, and evaluates its shape.

use warpfleet_model::{Build, Call, Grouping, KernelSignature, ModuleInterface};
use warpfleet_wording::not_among;

use super::Resolver;
use crate::benchmark::CallSpec;
use crate::error::Result;
use crate::expression::Expression;

const MAX_REGISTERS: u32 = 255;

impl<'a> Resolver<'a> {
    pub(super) fn call(&mut self, spec: &'a CallSpec) -> Result<Call> {
        let mut sources = self.source_paths(spec)?;
        if Build::is_triton(&sources[0]) {
            return self.triton_call(spec, sources.remove(0));
        }
        spec.triton.forbid()?;
        if spec.block.is_empty() {
            return Err(spec.kernel.at.error("the key `block` is missing"));
        }

        let module = self.module_of(&sources, spec)?;
        let name = spec.kernel.render(self.scope)?;
        let kernel =
            find_kernel(&module, &name).map_err(|message| spec.kernel.at.error(message))?;

        let grid = self.shape(&spec.grid, "a grid's side")?;
        let cluster = self.cluster(spec, grid)?;
        let block = self.shape(&spec.block, "a block's side")?;
        let dynamic_shared_bytes = match &spec.shared_bytes {
            Some(bytes) => bytes.integer_in(&self.call_scope, "`shared_bytes`", 0..=u32::MAX)?,
            None => 0,
        };

        Ok(Call {
            module: module.blob,
            kernel: kernel.entry.clone(),
            grid,
            block,
            dynamic_shared_bytes,
            registers: self.registers(spec, kernel)?,
            grouping: Grouping {
                cooperative: spec.cooperative,
                cluster,
            },
            carve_out: self.carve_out(spec)?,
            arguments: self.arguments(spec, kernel)?,
        })
    }

    /// As in CUDA, -1 leaves the choice to the driver.
    pub(super) fn carve_out(&self, spec: &CallSpec) -> Result<Option<u32>> {
        let Some(expression) = &spec.carve_out else {
            return Ok(None);
        };
        let percent: i32 =
            expression.integer_in(&self.call_scope, "`carve_out`, a percentage,", -1..=100)?;
        Ok(percent.try_into().ok())
    }

    /// A side that the file leaves out is 1.
    pub(super) fn shape(&self, sides: &[Expression], what: &str) -> Result<[u32; 3]> {
        let mut shape = [1; 3];
        for (side, expression) in shape.iter_mut().zip(sides) {
            *side = expression.integer_in(&self.call_scope, what, 1..=u32::MAX)?;
        }
        Ok(shape)
    }

    /// Clusters of a single block count as none.
    fn cluster(&self, spec: &CallSpec, grid: [u32; 3]) -> Result<Option<[u32; 3]>> {
        let cluster = self.shape(&spec.cluster, "a cluster's side")?;
        if cluster == [1; 3] {
            return Ok(None);
        }
        for (blocks, per_cluster) in grid.into_iter().zip(cluster) {
            if blocks % per_cluster != 0 {
                let message =
                    format!("{blocks} blocks do not divide into clusters of {per_cluster}");
                return Err(spec.cluster[0].at.error(message));
            }
        }
        Ok(Some(cluster))
    }

    /// The benchmark file's register count replaces the assembler's, unless the file gives 0.
    pub(super) fn registers(
        &self,
        spec: &CallSpec,
        kernel: &KernelSignature,
    ) -> Result<Option<u32>> {
        if let Some(expression) = &spec.registers {
            let count = expression.integer_in(self.scope, "`registers`", 0..=MAX_REGISTERS)?;
            if count > 0 {
                return Ok(Some(count));
            }
        }
        Ok(kernel.assembled.map(|assembled| assembled.registers))
    }
}

/// `name` may be the kernel's name in the source, or its mangled name.
fn find_kernel<'m>(module: &'m ModuleInterface, name: &str) -> Result<&'m KernelSignature, String> {
    let mut matches = module
        .kernels
        .iter()
        .filter(|kernel| kernel.name == name || kernel.entry == name);
    let Some(kernel) = matches.next() else {
        let known = module.kernels.iter().map(|kernel| &kernel.name);
        return Err(not_among("kernel", name, known));
    };
    if let Some(other) = matches.find(|other| other.entry != kernel.entry) {
        return Err(format!(
            "`{name}` is overloaded: write `{}` or `{}`",
            kernel.entry, other.entry
        ));
    }
    Ok(kernel)
}
