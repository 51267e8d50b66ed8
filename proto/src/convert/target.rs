//! Targets and devices on the wire.

use warpfleet_model::{
    ComputeCapability, Device, EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX, Target,
};

use super::{Malformed, ensure, required};
use crate::v1;

const MAX_NAME_BYTES: usize = 200;

impl From<[u32; 3]> for v1::Shape {
    fn from([x, y, z]: [u32; 3]) -> Self {
        Self { x, y, z }
    }
}

impl TryFrom<v1::Shape> for [u32; 3] {
    type Error = Malformed;

    fn try_from(v1::Shape { x, y, z }: v1::Shape) -> Result<Self, Malformed> {
        ensure(x > 0 && y > 0 && z > 0, "a shape has a side of 0")?;
        Ok([x, y, z])
    }
}

impl From<&Target> for v1::Target {
    fn from(target: &Target) -> Self {
        Self {
            name: target.name.clone(),
            device: Some((&target.device).into()),
            uuid: target.uuid.clone(),
        }
    }
}

impl TryFrom<v1::Target> for Target {
    type Error = Malformed;

    fn try_from(v1::Target { name, device, uuid }: v1::Target) -> Result<Self, Malformed> {
        let device = required(device, "target's device")?;
        ensure(
            has_kind_and_model(&name),
            "a target's name is emulated:PROFILE, gpu:MODEL or host:NAME",
        )?;
        ensure(
            is_short_line(&name)
                && is_short_line(&device.name)
                && uuid.as_deref().is_none_or(is_short_line),
            "a target's names must be short lines",
        )?;
        Ok(Self {
            name,
            device: device.try_into()?,
            uuid,
        })
    }
}

fn has_kind_and_model(target_name: &str) -> bool {
    let model = [EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX]
        .into_iter()
        .find_map(|prefix| target_name.strip_prefix(prefix));
    model.is_some_and(|model| !model.is_empty())
}

fn is_short_line(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && !text.contains(char::is_control)
}

impl From<&Device> for v1::Device {
    fn from(device: &Device) -> Self {
        Self {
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
        }
    }
}

impl TryFrom<v1::Device> for Device {
    type Error = Malformed;

    fn try_from(device: v1::Device) -> Result<Self, Malformed> {
        ensure(
            device.peak_gb_per_s.is_finite(),
            "a device's bandwidth must be a number",
        )?;
        Ok(Self {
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
        })
    }
}
