//! A GPU model, an emulated profile or a machine, under the name that matrices use.

use serde::{Deserialize, Serialize};

use crate::Device;

pub const EMULATED_PREFIX: &str = "emulated:";
pub const GPU_PREFIX: &str = "gpu:";
pub const HOST_PREFIX: &str = "host:";

/// What kind of device a target's name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetKind {
    Emulated,
    Gpu,
    Host,
    /// An imported history may name its targets in any way.
    Unknown,
}

impl TargetKind {
    pub fn of(target_name: &str) -> Self {
        if target_name.starts_with(EMULATED_PREFIX) {
            Self::Emulated
        } else if target_name.starts_with(GPU_PREFIX) {
            Self::Gpu
        } else if target_name.starts_with(HOST_PREFIX) {
            Self::Host
        } else {
            Self::Unknown
        }
    }
}

/// A target by name alone: one that an agent offers, or one that cells wait for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TargetKey {
    pub target: String,
    /// The UUID of one card. Cells without one may run on any card of the model.
    pub uuid: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// Such as `emulated:gtx-480` or `gpu:a100-sxm4-80gb`.
    pub name: String,
    pub device: Device,
    /// One card of the model, where it matters which.
    pub uuid: Option<String>,
}

impl Target {
    pub fn emulated(profile: &str, device: Device) -> Self {
        Self {
            name: format!("{EMULATED_PREFIX}{profile}"),
            device,
            uuid: None,
        }
    }

    /// Names the target after the device. The driver's name for a MIG instance includes the instance's
    /// size, so each size is a target of its own.
    pub fn gpu(device: Device, uuid: String) -> Self {
        let lower = device.name.to_lowercase();
        let words = lower
            .split(|c: char| !c.is_ascii_alphanumeric())
            .filter(|&word| !matches!(word, "" | "nvidia"));
        Self {
            name: format!("{GPU_PREFIX}{}", words.collect::<Vec<_>>().join("-")),
            device,
            uuid: Some(uuid),
        }
    }

    /// For programs that need no GPU.
    pub fn host(name: &str) -> Self {
        let device = Device {
            name: name.into(),
            max_grid: [1; 3],
            ..Device::default()
        };
        Self {
            name: format!("{HOST_PREFIX}{name}"),
            device,
            uuid: None,
        }
    }

    pub fn key(&self) -> TargetKey {
        TargetKey {
            target: self.name.clone(),
            uuid: self.uuid.clone(),
        }
    }

    pub fn is_host(&self) -> bool {
        TargetKind::of(&self.name) == TargetKind::Host
    }

    pub fn is_emulated(&self) -> bool {
        TargetKind::of(&self.name) == TargetKind::Emulated
    }

    /// A sort key that puts the oldest architecture first.
    pub fn age(&self) -> impl Ord + use<> {
        (
            self.device.compute_capability,
            self.device.peak_gb_per_s as u64,
            self.name.clone(),
            self.uuid.clone(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_the_drivers_name_as_a_slug() {
        let slug = |name: &str| {
            Target::gpu(
                Device {
                    name: name.into(),
                    ..Device::default()
                },
                String::new(),
            )
            .name
        };
        assert_eq!(slug("NVIDIA A100-SXM4-80GB"), "gpu:a100-sxm4-80gb");
        assert_eq!(slug("Tesla V100-PCIE-16GB"), "gpu:tesla-v100-pcie-16gb");
        assert_eq!(
            slug("NVIDIA H100 80GB HBM3 MIG 1g.10gb"),
            "gpu:h100-80gb-hbm3-mig-1g-10gb"
        );
    }
}
