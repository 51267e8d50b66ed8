//! Checks a launch against its modules and the profile, and lays out its memory.

use std::collections::HashMap;
use std::sync::Arc;

use warpfleet_model::{Blobs, Buffer, Call, ElementType, Fill, Launch, Reason, ReasonCode};
use warpfleet_ptx::{Function, Space, Variable};

use crate::decode::parameter_offsets;
use crate::lanes::WARP_SIZE;
use crate::machine::{Addresses, GlobalMemory, address_of_region};
use crate::model::Placement;
use crate::modules::{Loaded, Modules};
use crate::profile::Hardware;
use crate::program::Program;
use crate::rules::{Occupancy, Usage};

const MAX_REGIONS: usize = 1 << 16;
const MAX_PARAMETER_BYTES: u64 = 32_764;
const MAX_SYMBOL_BYTES: u64 = 256 << 20;
const CONSTANT_BYTES: u64 = 64 << 10;

/// A call that is ready to execute.
pub struct Step<'a> {
    pub call: &'a Call,
    pub program: Arc<Program>,
    pub occupancy: Occupancy,
    pub placement: Placement,
    pub addresses: Addresses,
    parameters: Vec<u8>,
}

pub struct Plan<'a> {
    pub launch: &'a Launch,
    pub blobs: &'a Blobs,
    pub hardware: &'a Hardware,
    /// The launch's buffers, then each module's variables and each call's parameters.
    regions: Vec<Buffer>,
    /// Each with the region of its first variable.
    modules: Vec<(Arc<Loaded>, usize)>,
    /// For each of the launch's buffers, the region that holds it: its own, or a variable's.
    pub homes: Vec<usize>,
    pub steps: Vec<Step<'a>>,
}

fn bad_launch(text: String) -> Reason {
    Reason::new(ReasonCode::BadLaunch, text)
}

fn zeroed(name: &str, bytes: u64) -> Buffer {
    Buffer {
        name: name.to_owned(),
        element: ElementType::U8,
        length: bytes,
        fill: Fill::Constant(0),
        is_symbol: false,
    }
}

impl<'a> Plan<'a> {
    /// Plans the setup calls, and `calls` after them.
    pub fn new(
        launch: &'a Launch,
        calls: &'a [Call],
        blobs: &'a Blobs,
        hardware: &'a Hardware,
        cache: &Modules,
    ) -> Result<Self, Reason> {
        hardware.device.admit(launch)?;
        let (regions, modules, homes, steps) =
            (launch.buffers.clone(), Vec::new(), Vec::new(), Vec::new());
        let mut plan = Self {
            launch,
            blobs,
            hardware,
            regions,
            modules,
            homes,
            steps,
        };
        for call in launch.calls() {
            if plan
                .modules
                .iter()
                .all(|(loaded, _)| loaded.id != call.module)
            {
                plan.add_module(cache.load(call.module, blobs)?)?;
            }
        }
        plan.homes = (0..launch.buffers.len())
            .map(|index| plan.home_of(index))
            .collect::<Result<_, _>>()?;
        for call in launch.setup.iter().chain(calls) {
            plan.add_step(call)?;
        }
        if plan.regions.len() > MAX_REGIONS {
            let text =
                format!("the launch has more than {MAX_REGIONS} buffers, variables and calls");
            return Err(Reason::new(ReasonCode::UnsupportedByEmulator, text));
        }
        Ok(plan)
    }

    fn add_module(&mut self, loaded: Arc<Loaded>) -> Result<(), Reason> {
        let variables = &loaded.module.variables;
        let bytes = |space| {
            variables
                .iter()
                .filter(|variable| variable.space == space)
                .map(Variable::bytes)
                .fold(0, u64::saturating_add)
        };
        if bytes(Space::Const) > CONSTANT_BYTES {
            return Err(Reason::new(
                ReasonCode::BadModule,
                format!("the module has more than {CONSTANT_BYTES} bytes of constants"),
            ));
        }
        if bytes(Space::Global) > self.hardware.device.memory_bytes {
            return Err(Reason::new(
                ReasonCode::BuffersTooLarge,
                "the module's variables are larger than the device's memory",
            ));
        }
        let first = self.regions.len();
        self.regions.extend(
            variables
                .iter()
                .map(|variable| zeroed(&variable.name, variable.bytes())),
        );
        self.modules.push((loaded, first));
        Ok(())
    }

    /// The regions of the variables called `name`.
    fn variables<'p>(&'p self, name: &'p str) -> impl Iterator<Item = usize> + 'p {
        let is_it = move |variable: &Variable| {
            variable.name == name && matches!(variable.space, Space::Const | Space::Global)
        };
        self.modules.iter().filter_map(move |(loaded, first)| {
            Some(first + loaded.module.variables.iter().position(is_it)?)
        })
    }

    fn home_of(&self, index: usize) -> Result<usize, Reason> {
        let buffer @ Buffer {
            name,
            is_symbol: true,
            ..
        } = &self.launch.buffers[index]
        else {
            return Ok(index);
        };
        let home = self
            .variables(name)
            .next()
            .ok_or_else(|| bad_launch(format!("the module has no variable `{name}`")))?;
        match (buffer.bytes(), self.regions[home].bytes()) {
            (given, held) if given > held => Err(bad_launch(format!(
                "`{name}` holds {held} bytes, but is given {given}"
            ))),
            (given, _) if given > MAX_SYMBOL_BYTES => {
                let text = format!(
                    "the emulator fills no variable of more than {} MiB",
                    MAX_SYMBOL_BYTES >> 20
                );
                Err(Reason::new(ReasonCode::UnsupportedByEmulator, text))
            }
            _ => Ok(home),
        }
    }

    fn add_step(&mut self, call: &'a Call) -> Result<(), Reason> {
        if call.blocks() == 0 || call.threads_per_block() == 0 {
            return Err(bad_launch(format!(
                "`{}` is called with an empty grid or block",
                call.kernel
            )));
        }
        if call.blocks() == u64::MAX {
            return Err(Reason::new(
                ReasonCode::GridTooLarge,
                "the grid has 2^64 blocks or more",
            ));
        }
        let module = self
            .modules
            .iter()
            .find(|(loaded, _)| loaded.id == call.module)
            .cloned();
        let (loaded, first_variable) = module
            .ok_or_else(|| bad_launch(format!("`{}` is no call of this launch", call.kernel)))?;
        let (kernel, program) = loaded.kernel(&call.kernel)?;
        program.admit(self.hardware.device.compute_capability)?;
        let usage = usage(call, kernel, &program, self.hardware)?;
        let occupancy = Occupancy::of(usage, self.hardware)?;
        let spilled_bytes = self.spilled_bytes(call, &program, occupancy.registers);
        let placement = Placement::of(
            call,
            occupancy,
            usage.shared_bytes,
            spilled_bytes,
            self.hardware,
        );
        if call.grouping.cooperative && call.registers.is_some() && placement.wave < call.blocks() {
            let text = format!(
                "a cooperative launch needs all its blocks resident, and only {} fit",
                placement.wave
            );
            return Err(Reason::new(ReasonCode::GridTooLarge, text));
        }
        let parameters = self.parameters(call, kernel)?;
        let addresses = Addresses {
            parameters: self.regions.len(),
            first_variable,
        };
        self.regions
            .push(zeroed("the parameters", parameters.len() as u64));
        self.steps.push(Step {
            call,
            program,
            occupancy,
            placement,
            addresses,
            parameters,
        });
        Ok(())
    }

    /// The assembler's report has the most that any timed kernel spills, which is this one's if it is short of registers.
    fn spilled_bytes(&self, call: &Call, program: &Program, registers: u32) -> u32 {
        let is_only_kernel = self
            .launch
            .timed
            .iter()
            .all(|other| other.kernel == call.kernel);
        match self.launch.spilled_bytes {
            Some(bytes) if is_only_kernel || program.estimated_registers > registers => bytes,
            Some(_) => 0,
            None => program.estimated_spilled_bytes(registers),
        }
    }

    fn parameters(&self, call: &Call, kernel: &Function) -> Result<Vec<u8>, Reason> {
        let (name, wanted, given) = (&kernel.name, kernel.parameters.len(), call.arguments.len());
        if wanted != given {
            return Err(bad_launch(format!(
                "`{name}` takes {wanted} arguments, not {given}"
            )));
        }
        let addresses: Vec<_> = self
            .homes
            .iter()
            .map(|&home| address_of_region(home))
            .collect();
        let mut bytes = Vec::new();
        for ((argument, parameter), offset) in call
            .arguments
            .iter()
            .zip(&kernel.parameters)
            .zip(parameter_offsets(kernel))
        {
            let (wanted, given) = (parameter.bytes(), argument.bytes.len() as u64);
            if wanted != given {
                return Err(bad_launch(format!(
                    "`{}` takes {wanted} bytes, not {given}",
                    parameter.name
                )));
            }
            if offset.saturating_add(wanted) > MAX_PARAMETER_BYTES {
                return Err(bad_launch(format!(
                    "the parameters of `{name}` take more than {MAX_PARAMETER_BYTES} bytes"
                )));
            }
            bytes.resize(offset as usize, 0);
            bytes.extend(argument.resolve(&addresses));
        }
        Ok(bytes)
    }

    pub fn timed_steps(&self) -> &[Step<'a>] {
        &self.steps[self.launch.setup.len()..]
    }

    pub fn region_name(&self, region: usize) -> Option<&str> {
        self.regions.get(region).map(|buffer| buffer.name.as_str())
    }

    /// Memory as it is before the first call.
    pub fn fresh_memory(&self) -> Result<GlobalMemory<'_>, Reason> {
        let mut memory = GlobalMemory::new(&self.regions, self.blobs)?;
        for (loaded, first) in &self.modules {
            let variables = &loaded.module.variables;
            let indices: HashMap<_, _> = variables
                .iter()
                .map(|variable| &variable.name)
                .zip(0..)
                .collect();
            for (variable, address) in variables.iter().zip((*first..).map(address_of_region)) {
                memory.write_bytes(address, &variable.initial_bytes);
                for relocation in &variable.relocations {
                    // The address of a function stays 0: calls through pointers are refused anyway.
                    let Some(index) = indices.get(&relocation.symbol) else {
                        continue;
                    };
                    let target =
                        address_of_region(first + index).wrapping_add_signed(relocation.offset);
                    let bits =
                        (target & relocation.mask).unbounded_shr(relocation.mask.trailing_zeros());
                    let bytes = variable.element.bytes().min(8) as usize;
                    memory.write_bytes(
                        address + relocation.at_byte as u64,
                        &bits.to_le_bytes()[..bytes],
                    );
                }
            }
            memory.check_size()?;
        }
        for (index, buffer) in self
            .launch
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| buffer.is_symbol)
        {
            let bytes = memory.bytes(index, buffer.bytes());
            self.variables(&buffer.name)
                .for_each(|region| memory.write_bytes(address_of_region(region), &bytes));
            memory.check_size()?;
        }
        for step in &self.steps {
            memory.write_bytes(
                address_of_region(step.addresses.parameters),
                &step.parameters,
            );
        }
        Ok(memory)
    }
}

fn usage(
    call: &Call,
    kernel: &Function,
    program: &Program,
    hardware: &Hardware,
) -> Result<Usage, Reason> {
    let (name, threads) = (&kernel.name, call.threads_per_block());
    if let Some(required) = kernel
        .required_block
        .filter(|&required| required != call.block)
    {
        return Err(bad_launch(format!(
            "`{name}` was compiled for blocks of {required:?}, not {:?}",
            call.block
        )));
    }
    let bound = kernel.max_block.or(kernel.required_block).map(|sizes| {
        sizes
            .map(u64::from)
            .into_iter()
            .fold(1, u64::saturating_mul)
    });
    if let Some(bound) = bound.filter(|&bound| threads > bound) {
        let text = format!(
            "{threads} threads in a block are more than the {bound} that `{name}` was compiled for"
        );
        return Err(Reason::new(ReasonCode::BlockTooLarge, text));
    }
    // Launch bounds make the assembler spill rather than use more registers than they allow.
    let resident_threads = bound
        .unwrap_or(1)
        .saturating_mul(kernel.min_blocks_per_sm.unwrap_or(1).into())
        .max(1);
    let allowed = (u64::from(hardware.limits.registers_per_sm) / resident_threads) as u32;
    let estimate = program
        .estimated_registers
        .min(allowed)
        .min(kernel.max_registers.unwrap_or(u32::MAX));
    Ok(Usage {
        warps: threads.div_ceil(WARP_SIZE as u64) as u32,
        registers: call.registers.unwrap_or(estimate),
        is_estimate: call.registers.is_none(),
        shared_bytes: program.shared_bytes_with(call.dynamic_shared_bytes),
    })
}
