//! Checks one call against its kernel and the device, and prepares it for execution.

use std::sync::Arc;

use warpfleet_model::{Call, Reason, ReasonCode};
use warpfleet_ptx::Function;

use super::memory::encode_tensor_map;
use super::{Plan, bad_launch};

use crate::cluster::Cluster;
use crate::decode::parameter_offsets;
use crate::lanes::WARP_SIZE;
use crate::listing::Listing;
use crate::machine::{Budget, CallRegions, GlobalMemory, Machine};
use crate::occupancy::{BlockUsage, Occupancy};
use crate::placement::Placement;
use crate::profile::Hardware;
use crate::program::Program;
use crate::tensor_cost;

const MAX_PARAMETER_BYTES: u64 = 32_764;

pub struct PlannedCall<'a> {
    pub call: &'a Call,
    pub program: Arc<Program>,
    pub listing: Listing,
    pub occupancy: Occupancy,
    pub placement: Placement,
    pub regions: CallRegions,
    pub(super) parameter_bytes: Vec<u8>,
}

impl PlannedCall<'_> {
    /// The kernel's name as it is in the source.
    pub fn kernel_name(&self) -> String {
        warpfleet_ptx::cpp_name(&self.call.kernel)
    }

    pub fn machine<'m, 'g>(
        &'m self,
        plan: &Plan,
        memory: &'m mut GlobalMemory<'g>,
        budget: Budget<'m>,
    ) -> Result<Machine<'m, 'g>, Reason> {
        let sm_count = plan.hardware.device.sm_count;
        Machine::new(
            &self.program,
            self.call,
            &self.placement,
            self.regions,
            memory,
            sm_count,
            budget,
        )
    }
}

impl<'a> Plan<'a> {
    pub(super) fn add_call(&mut self, call: &'a Call) -> Result<(), Reason> {
        check_grid(call)?;
        let Some(module) = self.module_of(call).cloned() else {
            let text = format!("`{}` is no call of this launch", call.kernel);
            return Err(bad_launch(text));
        };
        let kernel = module.loaded.kernel(&call.kernel)?;
        let program = module
            .loaded
            .program(kernel, self.hardware.device.compute_capability)?;
        program.check_device_support(self.hardware.device.compute_capability)?;
        check_tensor_cores(&program, self.hardware)?;
        check_launch_bounds(call, kernel)?;

        let usage = block_usage(call, kernel, &program, self.hardware);
        let occupancy = Occupancy::of(usage, self.hardware)?;
        let spilled_bytes = self.spilled_bytes(call, &program, occupancy.registers);
        let cluster = Cluster {
            shape: cluster_shape(call, kernel, self.hardware)?,
            warps_per_block: usage.warps as usize,
            shared_bytes: usage.shared_bytes,
        };
        let placement = Placement::of(call, occupancy, cluster, spilled_bytes, self.hardware);
        check_cooperative_launch(call, &placement)?;

        let parameter_bytes = self.parameter_bytes(call, kernel)?;
        let regions = CallRegions {
            parameters: self.regions.len(),
            first_variable: module.first_region,
        };
        self.add_zeroed_region("the parameters", parameter_bytes.len() as u64);
        self.calls.push(PlannedCall {
            call,
            listing: Listing::of(&program, self.hardware),
            program,
            occupancy,
            placement,
            regions,
            parameter_bytes,
        });
        Ok(())
    }

    /// The assembler's report holds only the most that any timed kernel spills. That figure is
    /// taken for this kernel if it is the only one, or if it seems to be short of registers.
    fn spilled_bytes(&self, call: &Call, program: &Program, registers: u32) -> u32 {
        let Some(reported) = self.launch.spilled_bytes else {
            return program.estimated_spilled_bytes(registers);
        };
        let is_only_kernel = self
            .launch
            .timed
            .iter()
            .all(|other| other.kernel == call.kernel);
        if is_only_kernel || program.estimated_registers > registers {
            reported
        } else {
            0
        }
    }

    /// Lays out the call's arguments as the kernel's parameters, with the buffers' addresses.
    fn parameter_bytes(&self, call: &Call, kernel: &Function) -> Result<Vec<u8>, Reason> {
        let name = &kernel.name;
        if call.arguments.len() != kernel.parameters.len() {
            return Err(bad_launch(format!(
                "`{name}` takes {} arguments, not {}",
                kernel.parameters.len(),
                call.arguments.len()
            )));
        }

        let addresses = self.buffer_addresses();
        let mut bytes = Vec::new();
        for (index, offset) in parameter_offsets(kernel).enumerate() {
            let parameter = &kernel.parameters[index];
            let argument = &call.arguments[index];
            if argument.bytes.len() as u64 != parameter.bytes() {
                return Err(bad_launch(format!(
                    "`{}` takes {} bytes, not {}",
                    parameter.name,
                    parameter.bytes(),
                    argument.bytes.len()
                )));
            }
            if offset.saturating_add(parameter.bytes()) > MAX_PARAMETER_BYTES {
                return Err(bad_launch(format!(
                    "the parameters of `{name}` take more than {MAX_PARAMETER_BYTES} bytes"
                )));
            }
            bytes.resize(offset as usize, 0);
            let Ok(resolved) = argument.resolve(&addresses, encode_tensor_map);
            bytes.extend(resolved);
        }
        Ok(bytes)
    }
}

fn check_grid(call: &Call) -> Result<(), Reason> {
    if call.blocks() == 0 || call.threads_per_block() == 0 {
        let text = format!("`{}` is called with an empty grid or block", call.kernel);
        return Err(bad_launch(text));
    }
    // `blocks` saturates, so this value means that the product overflowed.
    if call.blocks() == u64::MAX {
        let text = "the grid has 2^64 blocks or more";
        return Err(Reason::new(ReasonCode::GridTooLarge, text));
    }
    Ok(())
}

fn check_tensor_cores(program: &Program, hardware: &Hardware) -> Result<(), Reason> {
    for op in &program.ops {
        if let Some(product) = op.product()
            && tensor_cost::rate_of(product, hardware) <= 0.0
        {
            let text = format!(
                "{}: this device has no tensor cores for {}",
                op.origin,
                product.a.number()
            );
            return Err(Reason::new(ReasonCode::UnsupportedByDevice, text));
        }
    }
    Ok(())
}

fn check_launch_bounds(call: &Call, kernel: &Function) -> Result<(), Reason> {
    let name = &kernel.name;
    if let Some(required) = kernel.required_block
        && required != call.block
    {
        return Err(bad_launch(format!(
            "`{name}` was compiled for blocks of {required:?}, not {:?}",
            call.block
        )));
    }

    let threads = call.threads_per_block();
    if let Some(bound) = max_threads_per_block(kernel)
        && threads > bound
    {
        let text = format!(
            "{threads} threads in a block are more than the {bound} that `{name}` was compiled for"
        );
        return Err(Reason::new(ReasonCode::BlockTooLarge, text));
    }
    Ok(())
}

/// The launch or the kernel may give the shape.
fn cluster_shape(call: &Call, kernel: &Function, hardware: &Hardware) -> Result<[u32; 3], Reason> {
    let name = &kernel.name;
    let shape = match (call.grouping.cluster, kernel.required_cluster) {
        (Some(given), Some(required)) if given != required => {
            return Err(bad_launch(format!(
                "`{name}` was compiled for clusters of {required:?}, not {given:?}"
            )));
        }
        (given, required) => given.or(required).unwrap_or([1; 3]),
    };

    let blocks = shape
        .into_iter()
        .map(u64::from)
        .fold(1, u64::saturating_mul);
    if blocks > 1 && hardware.device.compute_capability.major < 9 {
        let text = format!(
            "the clusters of `{name}` need compute capability 9.0, and this device has {}",
            hardware.device.compute_capability
        );
        return Err(Reason::new(ReasonCode::UnsupportedByDevice, text));
    }
    if !(1..=Cluster::MAX_BLOCKS).contains(&blocks) {
        return Err(bad_launch(format!(
            "a cluster has from 1 to {} blocks, not {blocks}",
            Cluster::MAX_BLOCKS
        )));
    }
    if (0..3).any(|axis| !call.grid[axis].is_multiple_of(shape[axis])) {
        return Err(bad_launch(format!(
            "the grid {:?} of `{name}` does not divide into clusters of {shape:?}",
            call.grid
        )));
    }
    Ok(shape)
}

/// Refuses a cooperative launch whose blocks cannot all be resident. It does so only if the kernel's true
/// register count is known, because an estimate could refuse a call that would fit.
fn check_cooperative_launch(call: &Call, placement: &Placement) -> Result<(), Reason> {
    let resident = placement.blocks_per_wave * placement.cluster.blocks() as u64;
    if call.grouping.cooperative && call.registers.is_some() && resident < call.blocks() {
        let text =
            format!("a cooperative launch needs all its blocks resident, and only {resident} fit");
        return Err(Reason::new(ReasonCode::GridTooLarge, text));
    }
    Ok(())
}

/// The limit that the kernel's launch bounds set, if it has any.
fn max_threads_per_block(kernel: &Function) -> Option<u64> {
    let sizes = kernel.max_block.or(kernel.required_block)?;
    Some(
        sizes
            .into_iter()
            .map(u64::from)
            .fold(1, u64::saturating_mul),
    )
}

fn block_usage(
    call: &Call,
    kernel: &Function,
    program: &Program,
    hardware: &Hardware,
) -> BlockUsage {
    // Launch bounds make the assembler spill rather than use more registers than they allow.
    let min_blocks = u64::from(kernel.min_blocks_per_sm.unwrap_or(1));
    let resident_threads = max_threads_per_block(kernel)
        .unwrap_or(1)
        .saturating_mul(min_blocks)
        .max(1);
    let allowed_registers = (u64::from(hardware.limits.registers_per_sm) / resident_threads) as u32;
    let estimated_registers = program
        .estimated_registers
        .min(allowed_registers)
        .min(kernel.max_registers.unwrap_or(u32::MAX));

    BlockUsage {
        warps: call.threads_per_block().div_ceil(WARP_SIZE as u64) as u32,
        registers_per_thread: call.registers.unwrap_or(estimated_registers),
        registers_are_estimated: call.registers.is_none(),
        shared_bytes: program.shared_bytes_with(call.dynamic_shared_bytes),
        carve_out_percent: call.carve_out,
    }
}
