//! Targets and devices on the wire.

use warpfleet_model::{
    ComputeCapability, Device, EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX, Target,
};

use crate::{Malformed, ensure, required, v1};

const MAX_NAME_BYTES: usize = 200;

impl From<[u32; 3]> for v1::Shape {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Self { x, y, z }
    }
}

impl TryFrom<v1::Shape> for [u32; 3] {
    type Error = Malformed;

    fn try_from(v1::Shape { x, y, z }: v1::Shape) -> Result<Self, Malformed> {
        ensure(x > 0 && y > 0 && z > 0, "a shape has a side of 0").map(|()| [x, y, z])
    }
}

impl From<&Target> for v1::Target {
    fn from(Target { name, device, uuid }: &Target) -> Self {
        let device = v1::Device {
            name: device.name.clone(),
            compute_capability_major: device.compute_capability.major,
            compute_capability_minor: device.compute_capability.minor,
            sm_count: device.sm_count,
            clock_mhz: device.clock_mhz,
            memory_bytes: device.memory_bytes,
            peak_gb_per_s: device.peak_gb_per_s,
            l2_bytes: device.l2_bytes,
            pitch_alignment: device.pitch_alignment,
            max_threads_per_block: device.max_threads_per_block,
            max_threads_per_sm: device.max_threads_per_sm,
            max_shared_bytes_per_block: device.max_shared_bytes_per_block,
            max_grid: Some(device.max_grid.into()),
        };
        Self {
            name: name.clone(),
            device: Some(device),
            uuid: uuid.clone(),
        }
    }
}

impl TryFrom<v1::Target> for Target {
    type Error = Malformed;

    fn try_from(v1::Target { name, device, uuid }: v1::Target) -> Result<Self, Malformed> {
        let device = required(device, "target's device")?;
        let model = [EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX]
            .into_iter()
            .find_map(|kind| name.strip_prefix(kind));
        ensure(
            model.is_some_and(|model| !model.is_empty()),
            "a target's name is emulated:PROFILE, gpu:MODEL or host:NAME",
        )?;
        let is_plain =
            |text: &String| text.len() <= MAX_NAME_BYTES && !text.contains(char::is_control);
        ensure(
            [&name, &device.name].into_iter().chain(&uuid).all(is_plain),
            "a target's names must be short lines",
        )?;
        ensure(
            device.peak_gb_per_s.is_finite(),
            "a device's bandwidth must be a number",
        )?;
        let device = Device {
            name: device.name,
            compute_capability: ComputeCapability::new(
                device.compute_capability_major,
                device.compute_capability_minor,
            ),
            sm_count: device.sm_count,
            clock_mhz: device.clock_mhz,
            memory_bytes: device.memory_bytes,
            peak_gb_per_s: device.peak_gb_per_s,
            l2_bytes: device.l2_bytes,
            pitch_alignment: device.pitch_alignment,
            max_threads_per_block: device.max_threads_per_block,
            max_threads_per_sm: device.max_threads_per_sm,
            max_shared_bytes_per_block: device.max_shared_bytes_per_block,
            max_grid: required(device.max_grid, "device's largest grid")?.try_into()?,
        };
        Ok(Self { name, device, uuid })
    }
}
