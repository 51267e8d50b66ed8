//! Finds the tools on this host that can read a GPU's counters.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use warpfleet_compiler::{pip_install, python_package_folders, toolkits};

/// A variable with this value turns its tool off.
const OFF: &str = "off";

/// Where `ncu` lies below a folder of `PATH`, a toolkit or Nsight Compute's own folder.
const NCU_PLACES: [&str; 2] = ["ncu", "bin/ncu"];
/// Where CUPTI lies below a toolkit, a conda environment or a folder of Python packages.
const CUPTI_FOLDERS: [&str; 6] = [
    "",
    "lib64",
    "lib",
    "extras/CUPTI/lib64",
    "nvidia/cu13/lib",
    "nvidia/cuda_cupti/lib",
];
const CUPTI_NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];

#[derive(Clone, PartialEq)]
pub enum CountingTool {
    /// The path is that of `ncu`.
    NsightCompute(PathBuf),
    /// The path is that of the library.
    Cupti(PathBuf),
}

impl fmt::Display for CountingTool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NsightCompute(path) => write!(formatter, "Nsight Compute at {}", path.display()),
            Self::Cupti(path) => write!(formatter, "CUPTI at {}", path.display()),
        }
    }
}

/// Lists the tools in the order in which to try them. Nsight Compute comes first, because it gives source
/// lines. Any of them may be too old for the card or too new for the driver. If there is none, the error
/// says how to get one.
pub fn find_counting_tools() -> Result<Vec<CountingTool>, String> {
    let programs = find("WARPFLEET_NCU", ncu_roots, programs_below)?;
    let libraries = find_cupti()?;

    let mut tools = Vec::from_iter(programs.into_iter().map(CountingTool::NsightCompute));
    tools.extend(libraries.into_iter().map(CountingTool::Cupti));
    if tools.is_empty() {
        return Err(format!(
            "the GPU's host has neither Nsight Compute nor CUPTI; there, `{}`, or name one in WARPFLEET_NCU or WARPFLEET_CUPTI",
            pip_install("nvidia-cuda-cupti-cu12")
        ));
    }
    Ok(tools)
}

/// Fails only if `WARPFLEET_CUPTI` names a place that has none.
pub fn find_cupti() -> Result<Vec<PathBuf>, String> {
    find("WARPFLEET_CUPTI", cupti_roots, libraries_below)
}

/// Looks where `variable` says, or else below the usual roots.
fn find(
    variable: &str,
    usual_roots: fn() -> Vec<PathBuf>,
    candidates_below: fn(&Path) -> Vec<PathBuf>,
) -> Result<Vec<PathBuf>, String> {
    let given = env::var_os(variable).filter(|value| !value.is_empty());
    let roots = match &given {
        Some(value) if value.eq_ignore_ascii_case(OFF) => return Ok(Vec::new()),
        Some(value) => vec![value.into()],
        None => usual_roots(),
    };

    let mut files = Vec::new();
    let mut real_files = Vec::new();
    for root in roots {
        let candidates = if root.is_file() {
            vec![root]
        } else {
            candidates_below(&root)
        };
        for candidate in candidates {
            if let Ok(real) = candidate.canonicalize()
                && real.is_file()
                && !real_files.contains(&real)
            {
                real_files.push(real);
                files.extend(std::path::absolute(candidate));
            }
        }
    }

    match given {
        Some(value) if files.is_empty() => Err(format!(
            "{variable} names {}, where that tool is not",
            value.display()
        )),
        _ => Ok(files),
    }
}

fn ncu_roots() -> Vec<PathBuf> {
    let mut roots = folders_in("PATH");
    roots.extend(toolkits());
    roots
}

fn cupti_roots() -> Vec<PathBuf> {
    let mut roots = toolkits();
    roots.extend(folders_in("LD_LIBRARY_PATH"));
    roots.push(format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into());
    roots.extend(python_package_folders());
    roots
}

fn folders_in(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    let folders = env::split_paths(&value);
    folders.filter(|folder| folder.is_absolute()).collect()
}

/// npm-check-updates has a command `ncu` too, which lies among Node's modules.
fn programs_below(root: &Path) -> Vec<PathBuf> {
    let mut programs = Vec::from(NCU_PLACES.map(|place| root.join(place)));
    programs.retain(|program| {
        let real = program.canonicalize().unwrap_or_default();
        !real.iter().any(|part| part == "node_modules")
    });
    programs
}

fn libraries_below(root: &Path) -> Vec<PathBuf> {
    let mut libraries = Vec::new();
    for folder in CUPTI_FOLDERS {
        libraries.extend(CUPTI_NAMES.map(|name| root.join(folder).join(name)));
    }
    libraries
}
