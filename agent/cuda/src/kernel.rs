//! One call, ready to be queued many times.

use std::collections::BTreeMap;

use warpfleet_model::{Call, Device, Launch, Reason, ReasonCode};

use crate::driver::{Function, FunctionAttribute::*, Result, Shape, Stream};

/// A kernel must ask for more shared memory, or for larger clusters, than these.
const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
const PORTABLE_CLUSTER_BLOCKS: u64 = 8;

pub struct Kernel {
    function: Function,
    shape: Shape,
    arguments: Vec<Vec<u8>>,
    registers: u32,
    shared_bytes: u32,
    local_bytes: u32,
    blocks_per_sm: u32,
    occupancy: f64,
}

impl Kernel {
    pub fn new(
        function: Function,
        call: &Call,
        launch: &Launch,
        addresses: &[u64],
        device: &Device,
    ) -> Result<Self> {
        let (name, threads) = (&call.kernel, call.threads_per_block() as u32);
        let (registers, most_threads) = (
            function.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            function.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        );
        if threads > most_threads {
            let text = format!(
                "with its {registers} registers and its launch bounds, `{name}` allows {most_threads} threads in a block, not {threads}"
            );
            return Err(Reason::new(ReasonCode::BlockTooLarge, text));
        }
        // The attribute belongs to the kernel, which other calls may share.
        let same_kernel = launch
            .calls()
            .filter(|other| other.module == call.module && other.kernel == call.kernel);
        let most_dynamic = same_kernel
            .map(|other| other.dynamic_shared_bytes)
            .max()
            .unwrap_or_default();
        let static_bytes = function.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        let (needed, limit) = (
            static_bytes + most_dynamic,
            device.max_shared_bytes_per_block,
        );
        if needed > limit {
            let text = format!(
                "{needed} bytes of shared memory are more than this device's limit of {limit}"
            );
            return Err(Reason::new(ReasonCode::TooMuchSharedMemory, text));
        }
        let allowed = needed.max(DEFAULT_SHARED_BYTES) - static_bytes;
        if function.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)? != allowed {
            function.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, allowed)?;
        }
        if call.grouping.cluster.is_some_and(|sides| {
            sides
                .into_iter()
                .map(u64::from)
                .fold(1, u64::saturating_mul)
                > PORTABLE_CLUSTER_BLOCKS
        }) {
            function.set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        }
        let blocks_per_sm = function.resident_blocks_per_sm(threads, call.dynamic_shared_bytes)?;
        Ok(Self {
            shape: Shape {
                grid: call.grid,
                block: call.block,
                dynamic_shared_bytes: call.dynamic_shared_bytes,
                grouping: call.grouping,
            },
            arguments: call
                .arguments
                .iter()
                .map(|argument| argument.resolve(addresses))
                .collect(),
            registers,
            shared_bytes: static_bytes + call.dynamic_shared_bytes,
            local_bytes: function.attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?,
            blocks_per_sm,
            occupancy: f64::from(blocks_per_sm * threads.next_multiple_of(32))
                / f64::from(device.max_threads_per_sm),
            function,
        })
    }
}

pub fn queue(kernels: &[Kernel], stream: Stream) -> Result<()> {
    kernels
        .iter()
        .try_for_each(|kernel| stream.launch(&kernel.function, kernel.shape, &kernel.arguments))
}

/// Of several kernels, the worst figure of each kind.
pub fn resources(kernels: &[Kernel]) -> BTreeMap<String, f64> {
    let most = |figure: fn(&Kernel) -> f64| kernels.iter().map(figure).fold(0.0, f64::max);
    let least = |figure: fn(&Kernel) -> f64| kernels.iter().map(figure).fold(f64::MAX, f64::min);
    let figures = [
        ("registers", most(|kernel| kernel.registers.into())),
        ("shared_bytes", most(|kernel| kernel.shared_bytes.into())),
        ("local_bytes", most(|kernel| kernel.local_bytes.into())),
        ("blocks_per_sm", least(|kernel| kernel.blocks_per_sm.into())),
        ("occupancy", least(|kernel| kernel.occupancy)),
    ];
    figures
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}
