//! Spells a target's name as an agent does. Otherwise an imported history would not join its series.

use warpfleet_model::{Device, EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX, Target, TargetKind};

use crate::error::quoted;
use crate::limits;

/// Turns "GPU: NVIDIA A100" into `gpu:a100`. A target of no known kind stays as it is.
pub(crate) fn normalize(text: &str) -> Result<String, String> {
    limits::check_name("the target", text)?;
    if text.contains('*') {
        return Err(format!(
            "the target {} is a pattern; name the one that was measured",
            quoted(text)
        ));
    }
    let Some((kind, name)) = text.split_once(':') else {
        return Ok(text.trim().into());
    };

    let prefix = format!("{}:", kind.trim().to_lowercase());
    let name = name.trim();
    let target = match prefix.as_str() {
        GPU_PREFIX => gpu_target_name(name),
        EMULATED_PREFIX => format!("{prefix}{}", name.to_lowercase()),
        HOST_PREFIX => format!("{prefix}{name}"),
        _ => text.trim().into(),
    };
    if target == prefix {
        return Err(format!(
            "the target {} names no model or host",
            quoted(text)
        ));
    }
    Ok(target)
}

fn gpu_target_name(model: &str) -> String {
    let device = Device {
        name: model.into(),
        ..Device::default()
    };
    Target::gpu(device, String::new()).name
}

pub(crate) fn is_of_known_kind(target: &str) -> bool {
    TargetKind::of(target) != TargetKind::Unknown
}
