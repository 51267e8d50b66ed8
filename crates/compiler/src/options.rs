//! A build's compiler options, and the choice of the architecture to compile for.

use warpfleet_matrix::NVCC_OPTION;
use warpfleet_model::Build;

/// Architectures have variants with all of their features, such as `sm_90a`, from this one on.
const FIRST_WITH_SPECIFIC_FEATURES: u32 = 90;
/// Compilers know those variants from this CUDA release on.
const FIRST_RELEASE_WITH_SPECIFIC_FEATURES: u32 = 12;

/// Any of these options makes the compiler name source lines.
const LINE_INFO_OPTIONS: [&str; 4] = ["-lineinfo", "--generate-line-info", "-G", "--device-debug"];

pub fn with_line_info(mut build: Build) -> Build {
    let mut options = build.options.iter();
    if !options.any(|option| LINE_INFO_OPTIONS.contains(&option.trim())) {
        build.options.push("-lineinfo".into());
    }
    build
}

pub struct Options {
    /// Every option except the one that names an architecture.
    pub arguments: Vec<String>,
    /// The architecture that the build asks for, which overrides each target's own.
    architecture: Option<String>,
    pub wants_nvcc: bool,
}

impl Options {
    pub fn of(build: &Build) -> Self {
        let mut arguments = Vec::new();
        let mut architecture = None;
        for option in &build.options {
            let option = as_one_argument(option);
            match option.split_once('=') {
                Some(("-arch" | "--gpu-architecture", name)) => {
                    architecture = Some(name.replace("compute_", "sm_"));
                }
                _ if option == NVCC_OPTION => {}
                // Device code is always optimised. nvcc applies these to host code, and NVRTC refuses them.
                None if matches!(option.as_str(), "-O1" | "-O2" | "-O3") => {}
                _ => arguments.push(option),
            }
        }
        Self {
            arguments,
            architecture,
            wants_nvcc: build.options.iter().any(|option| option == NVCC_OPTION),
        }
    }

    /// Names the newest `supported` architecture that is no newer than `target`, as in `sm_86`, or else
    /// the oldest. An architecture that the build asks for overrides this choice.
    ///
    /// An exact match gets all of the GPU's features, as in `sm_90a`.
    pub fn architecture_for(&self, target: u32, supported: &[u32], compiler_major: u32) -> String {
        if let Some(architecture) = &self.architecture {
            return architecture.clone();
        }
        let newest_that_fits = supported.iter().filter(|&&number| number <= target).max();
        let oldest = supported.iter().min();
        let nearest = *newest_that_fits.or(oldest).unwrap_or(&target);

        let has_specific_features = nearest == target
            && target >= FIRST_WITH_SPECIFIC_FEATURES
            && compiler_major >= FIRST_RELEASE_WITH_SPECIFIC_FEATURES;
        let suffix = if has_specific_features { "a" } else { "" };
        format!("sm_{nearest}{suffix}")
    }
}

/// People put a space between an option and its value, as on a command line, but the compiler gets
/// the two as one argument.
fn as_one_argument(option: &str) -> String {
    let is_joined = option.starts_with("-D") || option.starts_with("-I") || option.contains('=');
    if is_joined {
        option.into()
    } else {
        option.replacen(' ', "=", 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(given: &[&str]) -> Options {
        Options::of(&Build {
            source: String::new(),
            options: given.iter().map(|&option| option.into()).collect(),
            instances: vec![],
        })
    }

    #[test]
    fn a_target_gets_the_nearest_architecture() {
        let nearest = [13, 75, 89, 90, 120]
            .map(|target| options(&[]).architecture_for(target, &[50, 75, 86, 90], 12));
        assert_eq!(nearest, ["sm_50", "sm_75", "sm_86", "sm_90a", "sm_90"]);
        assert_eq!(options(&[]).architecture_for(90, &[90], 11), "sm_90");
        assert_eq!(
            options(&["-arch compute_80"]).architecture_for(90, &[80, 90], 12),
            "sm_80"
        );
    }

    #[test]
    fn options_may_be_written_as_for_nvcc() {
        let given = options(&[
            "-O3",
            "--maxrregcount 32",
            "-DT=unsigned int",
            "-Imy folder",
        ]);
        assert_eq!(
            given.arguments,
            ["--maxrregcount=32", "-DT=unsigned int", "-Imy folder"]
        );
    }
}
