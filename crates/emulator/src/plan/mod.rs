//! Checks a launch against its modules and the profile, and gives everything in global memory its
//! region.

mod call;
mod memory;

use std::sync::Arc;

use warpfleet_model::{Blobs, Buffer, Call, ElementType, Fill, Launch, Reason, ReasonCode};
use warpfleet_ptx::{Space, Variable};

pub use call::PlannedCall;

use crate::modules::{LoadedModule, ModuleCache};
use crate::profile::Hardware;

const MAX_REGIONS: usize = 1 << 16;
const MAX_SYMBOL_BYTES: u64 = 256 << 20;
const MAX_CONSTANT_BYTES: u64 = 64 << 10;

pub struct Plan<'a> {
    pub launch: &'a Launch,
    pub blobs: &'a Blobs,
    pub hardware: &'a Hardware,
    /// First come the launch's buffers, then each module's variables, then each call's parameters.
    regions: Vec<Buffer>,
    modules: Vec<PlacedModule>,
    /// The region that holds each of the launch's buffers. A buffer that fills a module's variable
    /// has that variable's region.
    pub buffer_regions: Vec<usize>,
    /// The setup calls, and then the calls that the plan was made for.
    pub calls: Vec<PlannedCall<'a>>,
}

#[derive(Clone)]
struct PlacedModule {
    loaded: Arc<LoadedModule>,
    /// The module's variables have consecutive regions, starting with this one.
    first_region: usize,
}

impl<'a> Plan<'a> {
    /// Plans the launch's setup calls, and `calls` after them.
    pub fn new(
        launch: &'a Launch,
        calls: &'a [Call],
        blobs: &'a Blobs,
        hardware: &'a Hardware,
        cache: &ModuleCache,
    ) -> Result<Self, Reason> {
        let plan = Self::for_any_instructions(launch, calls, blobs, hardware, cache)?;
        for planned in &plan.calls {
            planned.program.check_emulator_support()?;
        }
        Ok(plan)
    }

    /// As `new`, but the kernels may have instructions that the emulator cannot execute.
    pub fn for_any_instructions(
        launch: &'a Launch,
        calls: &'a [Call],
        blobs: &'a Blobs,
        hardware: &'a Hardware,
        cache: &ModuleCache,
    ) -> Result<Self, Reason> {
        hardware.device.admit(launch)?;
        let mut plan = Self {
            launch,
            blobs,
            hardware,
            regions: launch.buffers.clone(),
            modules: Vec::new(),
            buffer_regions: Vec::new(),
            calls: Vec::new(),
        };

        // Placing the modules of all the launch's calls gives each of its plans the same layout.
        for call in launch.calls() {
            if plan.module_of(call).is_none() {
                plan.add_module(cache.load(call.module, blobs)?)?;
            }
        }
        for (index, buffer) in launch.buffers.iter().enumerate() {
            let region = if buffer.is_symbol {
                plan.region_of_symbol(buffer)?
            } else {
                index
            };
            plan.buffer_regions.push(region);
        }
        for call in launch.setup.iter().chain(calls) {
            plan.add_call(call)?;
        }

        if plan.regions.len() > MAX_REGIONS {
            let text =
                format!("the launch has more than {MAX_REGIONS} buffers, variables and calls");
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text));
        }
        Ok(plan)
    }

    pub fn timed_calls(&self) -> &[PlannedCall<'a>] {
        &self.calls[self.launch.setup.len()..]
    }

    pub fn region_name(&self, region: usize) -> Option<&str> {
        Some(&self.regions.get(region)?.name)
    }

    fn module_of(&self, call: &Call) -> Option<&PlacedModule> {
        self.modules
            .iter()
            .find(|module| module.loaded.id == call.module)
    }

    fn add_module(&mut self, loaded: Arc<LoadedModule>) -> Result<(), Reason> {
        let variables = &loaded.ptx.variables;
        if bytes_in_space(variables, Space::Const) > MAX_CONSTANT_BYTES {
            let text = format!("the module has more than {MAX_CONSTANT_BYTES} bytes of constants");
            return Err(Reason::new(ReasonCode::BadModule, text));
        }
        if bytes_in_space(variables, Space::Global) > self.hardware.device.memory_bytes {
            let text = "the module's variables are larger than the device's memory";
            return Err(Reason::new(ReasonCode::BuffersTooLarge, text));
        }

        let first_region = self.regions.len();
        for variable in variables {
            self.add_zeroed_region(&variable.name, variable.bytes());
        }
        self.modules.push(PlacedModule {
            loaded,
            first_region,
        });
        Ok(())
    }

    fn add_zeroed_region(&mut self, name: &str, bytes: u64) {
        self.regions
            .push(Buffer::new(name, ElementType::U8, bytes, Fill::Constant(0)));
    }

    /// The region of the global or constant variable called `name`, in each module that has one.
    fn variable_regions(&self, name: &str) -> Vec<usize> {
        let mut regions = Vec::new();
        for module in &self.modules {
            let position = module.loaded.ptx.variables.iter().position(|variable| {
                variable.name == name && matches!(variable.space, Space::Const | Space::Global)
            });
            if let Some(index) = position {
                regions.push(module.first_region + index);
            }
        }
        regions
    }

    /// The region of the variable that `buffer` fills.
    fn region_of_symbol(&self, buffer: &Buffer) -> Result<usize, Reason> {
        let name = &buffer.name;
        let Some(&region) = self.variable_regions(name).first() else {
            return Err(bad_launch(format!("the module has no variable `{name}`")));
        };

        let given = buffer.bytes();
        let capacity = self.regions[region].bytes();
        if given > capacity {
            let text = format!("`{name}` holds {capacity} bytes, but is given {given}");
            return Err(bad_launch(text));
        }
        if given > MAX_SYMBOL_BYTES {
            let text = format!(
                "the emulator fills no variable of more than {} MiB",
                MAX_SYMBOL_BYTES >> 20
            );
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text));
        }
        Ok(region)
    }
}

fn bytes_in_space(variables: &[Variable], space: Space) -> u64 {
    variables
        .iter()
        .filter(|variable| variable.space == space)
        .map(Variable::bytes)
        .fold(0, u64::saturating_add)
}

fn bad_launch(text: String) -> Reason {
    Reason::new(ReasonCode::BadLaunch, text)
}
