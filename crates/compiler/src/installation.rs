//! Finds where NVRTC, CUDA's headers and nvcc are installed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const INSTALL_ADVICE: &str = "pip install nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 nvidia-cuda-nvcc-cu12";
/// Each of these headers shows whether one set of CUDA's headers is installed.
pub const HEADER_SETS: [&str; 4] = [
    "cuda_fp16.h",
    "cooperative_groups.h",
    "cub/block/block_reduce.cuh",
    "crt/mma.h",
];

/// The file names of NVRTC's releases, newest first.
pub(crate) const NVRTC_NAMES: [&str; 4] = [
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "libnvrtc.so.11.2",
    "libnvrtc.so",
];
/// Where NVRTC lies below a toolkit, a conda environment or a folder of Python packages.
const LIBRARY_FOLDERS: [&str; 5] = [
    "",
    "lib64",
    "lib",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cu13/lib",
];
/// Where CUDA's headers lie, as seen from NVRTC's folder.
const INCLUDE_FOLDERS: [&str; 5] = [
    "../include",
    "../include/cccl",
    "../../cuda_runtime/include",
    "../../cuda_cccl/include",
    "../../cuda_nvcc/include",
];

pub(crate) fn find_nvcc() -> Option<PathBuf> {
    if let Some(path) = path_variable("WARPFLEET_NVCC") {
        return path.is_file().then_some(path);
    }
    let search_path = env::var_os("PATH").unwrap_or_default();
    let toolkit_folders = toolkits().into_iter().map(|toolkit| toolkit.join("bin"));
    env::split_paths(&search_path)
        .chain(toolkit_folders)
        .map(|folder| folder.join("nvcc"))
        .find(|path| path.is_file())
}

/// Fails only if `WARPFLEET_NVRTC` names a place that has no NVRTC.
pub(crate) fn find_nvrtc(nvcc: Option<&Path>) -> Result<Option<PathBuf>, String> {
    let Some(given) = path_variable("WARPFLEET_NVRTC") else {
        return Ok(search_for_nvrtc(nvcc));
    };
    if given.is_file() {
        return Ok(Some(given));
    }
    match nvrtc_below(&given) {
        Some(library) => Ok(Some(library)),
        None => Err(format!(
            "WARPFLEET_NVRTC names {}, where there is no NVRTC; to get it: {INSTALL_ADVICE}",
            given.display()
        )),
    }
}

/// Lists the folders of CUDA's headers that were installed together with this NVRTC library.
pub(crate) fn include_folders(nvrtc: &Path) -> Vec<PathBuf> {
    let Some(library_folder) = real_folder_of(nvrtc) else {
        return Vec::new();
    };
    INCLUDE_FOLDERS
        .iter()
        .filter_map(|folder| library_folder.join(folder).canonicalize().ok())
        .collect()
}

fn search_for_nvrtc(nvcc: Option<&Path>) -> Option<PathBuf> {
    let mut roots = toolkits();
    if let Some(nvcc_folder) = nvcc.and_then(real_folder_of)
        && let Some(toolkit) = nvcc_folder.parent()
    {
        roots.push(toolkit.into());
    }
    // Python is asked last, because starting it takes time.
    first_nvrtc_below(&roots).or_else(|| first_nvrtc_below(&python_package_folders()))
}

fn first_nvrtc_below(roots: &[PathBuf]) -> Option<PathBuf> {
    roots.iter().find_map(|root| nvrtc_below(root))
}

fn nvrtc_below(root: &Path) -> Option<PathBuf> {
    for folder in LIBRARY_FOLDERS {
        for name in NVRTC_NAMES {
            let library = root.join(folder).join(name);
            if library.is_file() {
                return Some(library);
            }
        }
    }
    None
}

fn toolkits() -> Vec<PathBuf> {
    let mut toolkits: Vec<_> = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(path_variable)
        .collect();
    toolkits.push("/usr/local/cuda".into());
    toolkits
}

fn python_package_folders() -> Vec<PathBuf> {
    let script = "import sys; print(*sys.path, sep='\\n')";
    let Ok(output) = Command::new("python3").args(["-c", script]).output() else {
        return Vec::new();
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter(|line| !line.is_empty())
        .map(PathBuf::from)
        .collect()
}

/// An empty variable counts as one that is not set.
fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// The folder that holds the file, once symbolic links are followed.
fn real_folder_of(file: &Path) -> Option<PathBuf> {
    Some(file.canonicalize().ok()?.parent()?.to_owned())
}
