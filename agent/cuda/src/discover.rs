//! The GPUs that this process can see.

use warpfleet_model::{ComputeCapability, Device, Target};

use crate::driver::{self, DeviceAttribute::*};

pub struct Gpu {
    pub target: Target,
    /// The newest CUDA that the driver supports.
    pub cuda_version: String,
    pub(crate) handle: driver::Device,
}

/// Fails with the reason if there is no usable driver.
pub fn discover() -> Result<Vec<Gpu>, String> {
    let (cuda_version, devices) = driver::initialise()?;
    let gpu = |handle| {
        describe(handle).map(|target| Gpu {
            target,
            cuda_version: cuda_version.clone(),
            handle,
        })
    };
    devices
        .into_iter()
        .map(gpu)
        .collect::<Result<_, _>>()
        .map_err(|reason| reason.text)
}

fn describe(handle: driver::Device) -> driver::Result<Target> {
    let get = |attribute| handle.attribute(attribute);
    // Data moves on both edges of the memory clock.
    let transfers_per_s = 2e3 * f64::from(get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?);
    let device = Device {
        name: handle.name()?,
        compute_capability: ComputeCapability::new(
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ),
        sm_count: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        clock_mhz: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000,
        memory_bytes: handle.memory_bytes()?,
        peak_gb_per_s: transfers_per_s
            * f64::from(get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?)
            / 8e9,
        l2_bytes: get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
        // What cuMemAllocPitch rounds to, and known without a context.
        pitch_alignment: get(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)?,
        max_threads_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_threads_per_sm: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        max_shared_bytes_per_block: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
            .max(get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?),
        max_grid: [
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
    };
    Ok(Target::gpu(device, handle.uuid()?.to_string()))
}
