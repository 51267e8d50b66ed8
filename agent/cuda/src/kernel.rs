//! Prepares one call of a kernel, so that it can be queued many times.

use std::collections::BTreeMap;

use warpfleet_model::{Call, Device, Launch, Reason, ReasonCode};

use crate::driver::{
    Function, FunctionAttribute::*, LaunchConfig, Result, Stream, encode_tensor_map,
};

/// A kernel must opt in to use more shared memory than this.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
/// A kernel must opt in to use clusters of more blocks than this.
const PORTABLE_CLUSTER_BLOCKS: u64 = 8;
/// The driver reads this as -1, and then chooses the carve-out itself.
const DEFAULT_CARVE_OUT: u32 = u32::MAX;
const WARP_SIZE: u32 = 32;

pub struct Kernel {
    function: Function,
    config: LaunchConfig,
    arguments: Vec<Vec<u8>>,
    /// The carve-out is an attribute of the kernel. If its calls differ in that, each sets its own whenever it is queued.
    own_carve_out: Option<u32>,
    registers: u32,
    shared_bytes: u32,
    local_bytes: u32,
    blocks_per_sm: u32,
    occupancy: f64,
}

impl Kernel {
    /// Checks the call against the function's limits, and sets the attributes that the call needs.
    /// `addresses` has the device address of each of the launch's buffers.
    pub fn new(
        function: Function,
        call: &Call,
        launch: &Launch,
        addresses: &[u64],
        device: &Device,
    ) -> Result<Self> {
        let threads = call.threads_per_block() as u32;
        let registers = function.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?;
        let max_threads = function.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        if threads > max_threads {
            let name = &call.kernel;
            let text = format!(
                "with its {registers} registers and its launch bounds, \
                 `{name}` allows {max_threads} threads in a block, not {threads}"
            );
            return Err(Reason::new(ReasonCode::BlockTooLarge, text));
        }

        let static_shared_bytes = function.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let max_dynamic_bytes = max_dynamic_shared_bytes(call, launch);
        allow_shared_memory(&function, static_shared_bytes, max_dynamic_bytes, device)?;
        allow_cluster_size(&function, call)?;
        // A cached module still has the carve-out of the launch that last used it.
        let carve_out = call.carve_out.unwrap_or(DEFAULT_CARVE_OUT);
        function.set_attribute(
            CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
            carve_out,
        )?;
        let do_calls_differ =
            calls_of_same_kernel(call, launch).any(|other| other.carve_out != call.carve_out);

        let blocks_per_sm = function.resident_blocks_per_sm(threads, call.dynamic_shared_bytes)?;
        let resident_threads = blocks_per_sm * threads.next_multiple_of(WARP_SIZE);
        let local_bytes = function.attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?;
        let arguments = call
            .arguments
            .iter()
            .map(|argument| argument.resolve(addresses, encode_tensor_map))
            .collect::<Result<_>>()?;

        Ok(Self {
            function,
            config: LaunchConfig {
                grid: call.grid,
                block: call.block,
                dynamic_shared_bytes: call.dynamic_shared_bytes,
                grouping: call.grouping,
            },
            arguments,
            own_carve_out: do_calls_differ.then_some(carve_out),
            registers,
            shared_bytes: static_shared_bytes + call.dynamic_shared_bytes,
            local_bytes,
            blocks_per_sm,
            occupancy: f64::from(resident_threads) / f64::from(device.max_threads_per_sm),
        })
    }
}

fn calls_of_same_kernel<'a>(call: &Call, launch: &'a Launch) -> impl Iterator<Item = &'a Call> {
    launch
        .calls()
        .filter(|other| other.module == call.module && other.kernel == call.kernel)
}

/// Returns the most dynamic shared memory that any call of this kernel uses. The limit is an
/// attribute of the kernel, so it must suit all of the kernel's calls.
fn max_dynamic_shared_bytes(call: &Call, launch: &Launch) -> u32 {
    calls_of_same_kernel(call, launch)
        .map(|other| other.dynamic_shared_bytes)
        .max()
        .unwrap_or_default()
}

fn allow_shared_memory(
    function: &Function,
    static_bytes: u32,
    dynamic_bytes: u32,
    device: &Device,
) -> Result<()> {
    let needed = static_bytes + dynamic_bytes;
    let limit = device.max_shared_bytes_per_block;
    if needed > limit {
        let text =
            format!("{needed} bytes of shared memory are more than this device's limit of {limit}");
        return Err(Reason::new(ReasonCode::TooMuchSharedMemory, text));
    }

    let allowed = needed.max(DEFAULT_SHARED_BYTES) - static_bytes;
    if function.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)? != allowed {
        function.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, allowed)?;
    }
    Ok(())
}

fn allow_cluster_size(function: &Function, call: &Call) -> Result<()> {
    let Some(sides) = call.grouping.cluster else {
        return Ok(());
    };

    let blocks = sides
        .into_iter()
        .map(u64::from)
        .fold(1, u64::saturating_mul);
    if blocks > PORTABLE_CLUSTER_BLOCKS {
        function.set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
    }
    Ok(())
}

/// Launches the kernels in order, without waiting for them.
pub fn queue(kernels: &[Kernel], stream: Stream) -> Result<()> {
    for kernel in kernels {
        if let Some(carve_out) = kernel.own_carve_out {
            kernel.function.set_attribute(
                CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                carve_out,
            )?;
        }
        stream.launch(&kernel.function, kernel.config, &kernel.arguments)?;
    }
    Ok(())
}

/// Reports the resources that the kernels use. Each figure is the worst among the kernels.
pub fn resources(kernels: &[Kernel]) -> BTreeMap<String, f64> {
    let registers = highest(kernels, |kernel| kernel.registers.into());
    let shared_bytes = highest(kernels, |kernel| kernel.shared_bytes.into());
    let local_bytes = highest(kernels, |kernel| kernel.local_bytes.into());
    let blocks_per_sm = lowest(kernels, |kernel| kernel.blocks_per_sm.into());
    let occupancy = lowest(kernels, |kernel| kernel.occupancy);

    BTreeMap::from([
        ("registers".into(), registers),
        ("shared_bytes".into(), shared_bytes),
        ("local_bytes".into(), local_bytes),
        ("blocks_per_sm".into(), blocks_per_sm),
        ("occupancy".into(), occupancy),
    ])
}

fn highest(kernels: &[Kernel], figure: fn(&Kernel) -> f64) -> f64 {
    kernels.iter().map(figure).fold(0.0, f64::max)
}

fn lowest(kernels: &[Kernel], figure: fn(&Kernel) -> f64) -> f64 {
    kernels.iter().map(figure).fold(f64::MAX, f64::min)
}
