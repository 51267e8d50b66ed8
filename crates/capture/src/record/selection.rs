//! Which launches the user wants.

use warpfleet_ptx::cpp_name;
use wildmatch::WildMatch;

use crate::names::short_name;

/// A benchmark file may have as many calls.
pub const MAX_RUN_LAUNCHES: u32 = 512;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Without patterns, every kernel is wanted.
    pub patterns: Vec<String>,
    /// Only the launch of each kernel with this number, from 1, is wanted. Without it, the first launch of each shape is.
    pub occurrence: Option<u64>,
    /// This many launches in a row, from the first that is wanted, become one benchmark.
    pub run_launches: Option<u32>,
}

impl Selection {
    /// A shape's number is known only once the program has ended, which is too late to start a snapshot by it.
    pub fn validate(&self) -> Result<(), String> {
        let numbered = self
            .patterns
            .iter()
            .find(|pattern| without_number(pattern) != *pattern);
        match numbered {
            Some(pattern) if self.occurrence.is_some() || self.run_launches.is_some() => {
                Err(format!(
                    "--occurrence and --launches count a kernel's launches of all shapes, so write `{}` in place of `{pattern}`",
                    without_number(pattern)
                ))
            }
            _ => Ok(()),
        }
    }

    /// A pattern may match the short name, with or without what follows its dot, the C++ name or the mangled one.
    pub(crate) fn wants_kernel(&self, mangled: &str) -> bool {
        let short = short_name(mangled);
        let function = short.split('.').next().unwrap_or_default();
        let names = [&short, function, &cpp_name(mangled), mangled];
        self.patterns.is_empty()
            || self.patterns.iter().any(|pattern| {
                let pattern = WildMatch::new_case_insensitive(without_number(pattern.trim()));
                names.iter().any(|name| pattern.matches(name))
            })
    }

    /// A pattern such as `gemm-2of3` wants only one of its kernel's shapes. Which that is shows once the program has ended.
    pub(crate) fn wants_benchmark(&self, name: &str, mangled: &str) -> bool {
        let (numbered, plain): (Vec<String>, Vec<String>) = self
            .patterns
            .iter()
            .cloned()
            .partition(|pattern| without_number(pattern) != pattern);
        let is_named = numbered
            .iter()
            .any(|pattern| WildMatch::new_case_insensitive(pattern).matches(name));
        is_named
            || (!plain.is_empty()
                && Self {
                    patterns: plain,
                    ..Self::default()
                }
                .wants_kernel(mangled))
    }
}

fn without_number(pattern: &str) -> &str {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    match pattern.rsplit_once('-') {
        Some((name, suffix))
            if suffix
                .split_once("of")
                .is_some_and(|(own, all)| is_number(own) && is_number(all)) =>
        {
            name
        }
        _ => pattern,
    }
}
