//! Finds the targets of a fleet that patterns such as `gpu:*` stand for.

use warpfleet_model::{EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX, Target};
use warpfleet_wording::not_among;
use wildmatch::WildMatch;

use crate::document::Fields;
use crate::error::{Location, Result};

pub(crate) const MAX_PATTERNS: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub text: String,
    pub at: Location,
}

/// A pattern must match the whole name. A bare `h100` matches neither `gpu:h100` nor `emulated:h100`, so
/// that an emulated time is never taken for a measured one.
pub fn matches_target(pattern: &str, target: &str) -> bool {
    WildMatch::new_case_insensitive(pattern.trim()).matches(target)
}

impl Pattern {
    /// Reads the key `targets`, which may be absent.
    pub fn read_all(fields: &Fields<'_>) -> Result<Vec<Self>> {
        if let Some(node) = fields.get("targets")
            && node.items().is_empty()
        {
            return Err(node.error("`targets` is empty; leave it out to take every target"));
        }
        fields.list("targets", MAX_PATTERNS, |node| {
            Ok(Self {
                text: node.name()?,
                at: node.at(),
            })
        })
    }

    pub fn may_match_gpus(&self) -> bool {
        !self.has_prefix(EMULATED_PREFIX) && !self.names_hosts()
    }

    pub fn names_hosts(&self) -> bool {
        self.has_prefix(HOST_PREFIX)
    }

    fn has_prefix(&self, prefix: &str) -> bool {
        self.text.trim().to_lowercase().starts_with(prefix)
    }

    fn is_every_gpu(&self) -> bool {
        self.text
            .trim()
            .eq_ignore_ascii_case(&format!("{GPU_PREFIX}*"))
    }

    fn matches(&self, target: &Target) -> bool {
        matches_target(&self.text, &target.name)
    }
}

/// The indices of the targets that any of the patterns matches, or of all targets if there is no pattern.
pub(crate) fn select(
    patterns: &[Pattern],
    fleet: &[Target],
    warnings: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let mut chosen = Vec::new();
    for (index, target) in fleet.iter().enumerate() {
        if patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(target)) {
            chosen.push(index);
        }
    }

    for pattern in patterns {
        if fleet.iter().any(|target| pattern.matches(target)) {
            continue;
        }
        // `gpu:*` may match nothing, so that one matrix serves machines with and without a GPU.
        if pattern.is_every_gpu() && !chosen.is_empty() {
            let warning = format!(
                "`{}` matches nothing, because the fleet has no GPU",
                pattern.text
            );
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
            continue;
        }

        let mut known: Vec<_> = fleet.iter().map(|target| &target.name).collect();
        known.dedup();
        return Err(pattern.at.error(not_among("target", &pattern.text, known)));
    }
    Ok(chosen)
}
