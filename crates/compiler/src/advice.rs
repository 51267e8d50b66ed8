//! Tells the user what to install, given what is installed already.

use std::fmt;
use std::path::Path;

use crate::installation::{self, HEADER_SETS, NVRTC_VARIABLE};
use crate::python_packages::{install_command, own_package_folder};

pub const INSTALL_ADVICE: InstallAdvice = InstallAdvice;

const NVRTC_PACKAGES: &str =
    "nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 nvidia-cuda-nvcc-cu12";

/// CUDA 12 compiles for this architecture and later ones, and CUDA 11 for the three before it.
const OLDEST_OF_CUDA_12: u32 = 50;

/// Displays as the command that installs NVRTC and CUDA's headers where this binary finds them.
#[derive(Clone, Copy)]
pub struct InstallAdvice;

impl fmt::Display for InstallAdvice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&pip_install(NVRTC_PACKAGES))
    }
}

impl From<InstallAdvice> for String {
    fn from(advice: InstallAdvice) -> Self {
        advice.to_string()
    }
}

/// Gives the command that installs `packages` into the environment of Warpfleet's wheel, or else into the user's.
pub fn pip_install(packages: &str) -> String {
    match own_package_folder().as_deref().and_then(install_command) {
        Some(install) => format!("{install} {packages}"),
        None => format!("pip install {packages}"),
    }
}

/// Says how to get the `missing` ones of `HEADER_SETS` for the NVRTC at `library`, whose version is `release`.
pub(crate) fn for_headers(library: &Path, release: &str, missing: &[&str]) -> String {
    if !installation::is_nvrtc_chosen() {
        return pip_command(library, release, missing).unwrap_or_else(|| INSTALL_ADVICE.into());
    }
    if let Some(complete) = installation::search_for_complete_nvrtc() {
        let complete = complete.display();
        return format!("unset {NVRTC_VARIABLE}, which hides the complete NVRTC in {complete}");
    }
    pip_command(library, release, missing)
        .unwrap_or_else(|| format!("unset {NVRTC_VARIABLE}, and {INSTALL_ADVICE}"))
}

/// Gives the command that completes an NVRTC from pip, in its own folder and with headers of its own release.
fn pip_command(library: &Path, release: &str, missing: &[&str]) -> Option<String> {
    // The library is in `nvidia/cuda_nvrtc/lib` or in `nvidia/cu13/lib`.
    let nvidia = library
        .ancestors()
        .nth(3)
        .filter(|folder| folder.ends_with("nvidia"))?;
    let package_folder = nvidia.parent()?;

    let packages = header_packages(release, missing)?;
    if let Some(install) = install_command(package_folder) {
        return Some(format!("{install} {packages}"));
    }
    let folder = package_folder.display();
    Some(format!(
        "in the Python environment of {folder}, run pip install {packages}"
    ))
}

/// Names the packages that have the `missing` headers in this release, as arguments for pip.
fn header_packages(release: &str, missing: &[&str]) -> Option<String> {
    let sets = HEADER_SETS
        .iter()
        .filter(|set| missing.contains(&set.header));

    if let major @ ("11" | "12") = release.split('.').next()? {
        let mut packages: Vec<_> = sets
            .map(|set| format!("'{}-cu{major}=={release}.*'", set.package))
            .collect();
        packages.dedup();
        return Some(packages.join(" "));
    }

    // The package of CCCL has version numbers of its own, and `cuda-toolkit` knows which belongs to a release.
    let mut extras: Vec<_> = sets.map(|set| set.extra_since_13).collect();
    extras.dedup();
    Some(format!("'cuda-toolkit[{}]=={release}.*'", extras.join(",")))
}

/// Says what to do about a GPU that is older than all that `compiler` supports.
pub(crate) fn for_old_gpu(compiler: &str, oldest_supported: u32, gpu: u32) -> String {
    let major = if gpu >= OLDEST_OF_CUDA_12 { 12 } else { 11 };
    let packages = NVRTC_PACKAGES.replace("cu12", &format!("cu{major}"));
    format!(
        "{compiler} compiles for sm_{oldest_supported} and later, and this GPU is sm_{gpu}; use CUDA {major}: \
         run `pip install {packages}` in a virtual environment, and set {NVRTC_VARIABLE} to its folder"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_headers_of_cuda_13_are_named_by_the_toolkit_s_release() {
        let missing = HEADER_SETS.map(|set| set.header);

        assert_eq!(
            header_packages("13.4", &missing).unwrap(),
            "'cuda-toolkit[cudart,cccl,crt]==13.4.*'"
        );
    }
}
