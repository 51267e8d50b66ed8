//! Which of the fleet's targets a pattern means.

use warpfleet_model::{EMULATED_PREFIX, GPU_PREFIX, HOST_PREFIX, Target};
use wildmatch::WildMatch;

use crate::error::{Location, Result, not_among};

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub text: String,
    pub at: Location,
}

/// A bare `h100` matches neither kind of target, lest an emulated time be taken for a measured one.
pub fn matches_target(pattern: &str, target: &str) -> bool {
    WildMatch::new_case_insensitive(pattern.trim()).matches(target)
}

impl Pattern {
    pub fn may_match_gpus(&self) -> bool {
        !self.starts_with(EMULATED_PREFIX) && !self.names_hosts()
    }

    pub fn names_hosts(&self) -> bool {
        self.starts_with(HOST_PREFIX)
    }

    fn starts_with(&self, kind: &str) -> bool {
        self.text.trim().to_lowercase().starts_with(kind)
    }
}

/// The indices into `fleet` that any of the patterns matches; all of them if there is no pattern.
pub(crate) fn select(
    patterns: &[Pattern],
    fleet: &[Target],
    warnings: &mut Vec<String>,
) -> Result<Vec<usize>> {
    let is_chosen = |target: &Target| {
        patterns
            .iter()
            .any(|pattern| matches_target(&pattern.text, &target.name))
    };
    let chosen: Vec<_> = (0..fleet.len())
        .filter(|&index| patterns.is_empty() || is_chosen(&fleet[index]))
        .collect();
    for pattern in patterns {
        if fleet
            .iter()
            .any(|target| matches_target(&pattern.text, &target.name))
        {
            continue;
        }
        // One matrix should serve machines with and without a GPU.
        if pattern
            .text
            .trim()
            .eq_ignore_ascii_case(&format!("{GPU_PREFIX}*"))
            && !chosen.is_empty()
        {
            let warning = format!(
                "`{}` matches nothing, because the fleet has no GPU",
                pattern.text
            );
            warnings.extend((!warnings.contains(&warning)).then_some(warning));
            continue;
        }
        let mut known: Vec<_> = fleet.iter().map(|target| &target.name).collect();
        known.dedup();
        return Err(pattern.at.error(not_among("target", &pattern.text, known)));
    }
    Ok(chosen)
}
