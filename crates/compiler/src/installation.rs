//! Finds where NVRTC, CUDA's headers, nvcc and its assembler are installed.

use std::env;
use std::path::{Path, PathBuf};

use crate::python_packages::{
    installed_release, own_package_folder, python_package_folders, with_package_folders,
};

pub(crate) const NVRTC_VARIABLE: &str = "WARPFLEET_NVRTC";

/// A set of CUDA's headers that is installed as one.
pub(crate) struct HeaderSet {
    /// This header shows whether the set is installed.
    pub header: &'static str,
    /// The set's package on PyPI up to CUDA 12, without its suffix such as `-cu12`.
    pub package: &'static str,
    /// The set's extra of the package `cuda-toolkit`.
    pub extra_since_13: &'static str,
}

pub(crate) const HEADER_SETS: [HeaderSet; 4] = [
    HeaderSet {
        header: "cuda_fp16.h",
        package: "nvidia-cuda-runtime",
        extra_since_13: "cudart",
    },
    HeaderSet {
        header: "cooperative_groups.h",
        package: "nvidia-cuda-runtime",
        extra_since_13: "cudart",
    },
    HeaderSet {
        header: "cub/block/block_reduce.cuh",
        package: "nvidia-cuda-cccl",
        extra_since_13: "cccl",
    },
    HeaderSet {
        header: "crt/mma.h",
        package: "nvidia-cuda-nvcc",
        extra_since_13: "crt",
    },
];

/// The file names of NVRTC's releases, newest first.
pub(crate) const NVRTC_NAMES: [&str; 4] = [
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "libnvrtc.so.11.2",
    "libnvrtc.so",
];
/// Where NVRTC lies below a toolkit, a conda environment, a folder of Python packages or its `nvidia`.
const LIBRARY_FOLDERS: [&str; 7] = [
    "",
    "lib64",
    "lib",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cu13/lib",
    "cuda_nvrtc/lib",
    "cu13/lib",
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
        .chain(own_nvcc_folder())
        .map(|folder| folder.join("nvcc"))
        .find(|path| path.is_file())
}

/// Gives the folder of the nvcc that the wheel's extra for CUDA 13 brings, unless PyTorch has pinned the
/// headers to another release. nvcc refuses such headers, whereas NVRTC takes them.
fn own_nvcc_folder() -> Option<PathBuf> {
    let packages = own_package_folder()?;
    let nvcc_release = installed_release(&packages, "nvidia_cuda_nvcc")?;
    let headers_release = installed_release(&packages, "nvidia_cuda_runtime")?;
    (nvcc_release == headers_release).then(|| packages.join("nvidia/cu13/bin"))
}

/// Lists the assembler that came with NVRTC, then nvcc's, and then Triton's.
pub(crate) fn find_assemblers() -> Vec<PathBuf> {
    if let Some(path) = path_variable("WARPFLEET_PTXAS") {
        return path
            .canonicalize()
            .into_iter()
            .filter(|path| path.is_file())
            .collect();
    }

    let nvcc = find_nvcc();
    let nvrtc = find_nvrtc(nvcc.as_deref()).ok().flatten();
    let beside_headers = nvrtc
        .iter()
        .flat_map(|library| include_folders(library))
        .map(|folder| folder.join("../bin"));
    let in_triton = python_package_folders()
        .into_iter()
        .map(|folder| folder.join("triton/backends/nvidia/bin"));
    let folders = beside_headers
        .chain(nvcc.as_deref().and_then(real_folder_of))
        .chain(in_triton);
    let mut assemblers: Vec<_> = folders
        .filter_map(|folder| folder.join("ptxas").canonicalize().ok())
        .collect();
    assemblers.dedup();
    assemblers
}

/// Finds the NVRTC that has the most of CUDA's headers. Fails, with the variable's value, only if
/// `WARPFLEET_NVRTC` names a place that has no NVRTC.
pub(crate) fn find_nvrtc(nvcc: Option<&Path>) -> Result<Option<PathBuf>, PathBuf> {
    let Some(given) = path_variable(NVRTC_VARIABLE) else {
        return Ok(search_for_nvrtc(nvcc));
    };
    if given.is_file() {
        return Ok(Some(given));
    }
    let library = most_complete(nvrtcs_below(&with_package_folders(&given)));
    library.map(Some).ok_or(given)
}

/// Whether the user has named an NVRTC, so that no other is looked for.
pub(crate) fn is_nvrtc_chosen() -> bool {
    path_variable(NVRTC_VARIABLE).is_some()
}

/// Gives the NVRTC that would be found without `WARPFLEET_NVRTC`, if that one has all headers.
pub(crate) fn search_for_complete_nvrtc() -> Option<PathBuf> {
    search_for_nvrtc(find_nvcc().as_deref()).filter(|library| is_complete(library))
}

/// Names one header of each set that these folders lack.
pub(crate) fn missing_headers(include_folders: &[PathBuf]) -> Vec<&'static str> {
    let mut missing = Vec::new();
    for HeaderSet { header, .. } in HEADER_SETS {
        if !include_folders
            .iter()
            .any(|folder| folder.join(header).is_file())
        {
            missing.push(header);
        }
    }
    missing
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
    // The user has chosen the wheel's extra for Warpfleet, whereas a toolkit may merely be on the machine.
    let mut roots = Vec::from_iter(own_package_folder());
    roots.extend(toolkits());
    if let Some(nvcc_folder) = nvcc.and_then(real_folder_of)
        && let Some(toolkit) = nvcc_folder.parent()
    {
        roots.push(toolkit.into());
    }
    let mut libraries = nvrtcs_below(&roots);
    // Python is asked last, because starting it takes time.
    if !libraries.iter().any(|library| is_complete(library)) {
        libraries.extend(nvrtcs_below(&python_package_folders()));
    }
    most_complete(libraries)
}

fn is_complete(library: &Path) -> bool {
    missing_headers(&include_folders(library)).is_empty()
}

/// Among equals, the first wins.
fn most_complete(libraries: Vec<PathBuf>) -> Option<PathBuf> {
    libraries
        .into_iter()
        .min_by_key(|library| missing_headers(&include_folders(library)).len())
}

fn nvrtcs_below(roots: &[PathBuf]) -> Vec<PathBuf> {
    let mut libraries = Vec::new();
    for root in roots {
        for folder in LIBRARY_FOLDERS {
            let mut paths = NVRTC_NAMES.iter().map(|name| root.join(folder).join(name));
            libraries.extend(paths.find(|path| path.is_file()));
        }
    }
    libraries
}

/// The folders in which a CUDA toolkit or a conda environment may be.
pub fn toolkits() -> Vec<PathBuf> {
    let mut toolkits: Vec<_> = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
        .into_iter()
        .filter_map(path_variable)
        .collect();
    toolkits.push("/usr/local/cuda".into());
    toolkits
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
