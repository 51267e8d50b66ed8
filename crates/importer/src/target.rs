//! The one spelling of a target. It must agree with an agent's, or a history would not join its series.

use warpfleet_model::{Device, EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX, Target};

use crate::error::quoted;
use crate::limits;

const PREFIXES: [&str; 3] = [GPU_PREFIX, EMULATED_PREFIX, HOST_PREFIX];

/// "GPU: NVIDIA A100" becomes `gpu:a100`. A target of no known kind stays as it is.
pub(crate) fn canonical(text: &str) -> Result<String, String> {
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
    let (prefix, name) = (format!("{}:", kind.trim().to_lowercase()), name.trim());
    let target = match prefix.as_str() {
        GPU_PREFIX => {
            Target::gpu(
                Device {
                    name: name.into(),
                    ..Device::default()
                },
                String::new(),
            )
            .name
        }
        EMULATED_PREFIX => format!("{prefix}{}", name.to_lowercase()),
        HOST_PREFIX => format!("{prefix}{name}"),
        _ => text.trim().into(),
    };
    if target == prefix {
        Err(format!(
            "the target {} names no model or host",
            quoted(text)
        ))
    } else {
        Ok(target)
    }
}

pub(crate) fn is_of_known_kind(target: &str) -> bool {
    PREFIXES.iter().any(|prefix| target.starts_with(prefix))
}
