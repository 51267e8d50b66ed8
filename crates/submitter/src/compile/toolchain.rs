//! Finds NVRTC, CUDA's headers and nvcc, and chooses between the two compilers.

use std::path::{Path, PathBuf};
use std::process::Command;

use warpfleet_cuda::nvrtc::Nvrtc;
use warpfleet_matrix::{Build, Error};

use super::nvcc::Nvcc;
use super::{Options, Product, nvrtc};
use crate::files;

pub const INSTALL_ADVICE: &str = "pip install nvidia-cuda-nvrtc-cu12 nvidia-cuda-runtime-cu12 nvidia-cuda-cccl-cu12 nvidia-cuda-nvcc-cu12";
/// One header out of each package.
pub const HEADER_SETS: [&str; 4] = [
    "cuda_fp16.h",
    "cooperative_groups.h",
    "cub/block/block_reduce.cuh",
    "crt/mma.h",
];
pub(super) const MAX_SOURCE_BYTES: usize = 16 << 20;

/// Newest first.
const NVRTC_NAMES: [&str; 4] = [
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "libnvrtc.so.11.2",
    "libnvrtc.so",
];
/// Below a toolkit, a conda environment or a folder of Python packages.
const LIBRARY_FOLDERS: [&str; 5] = [
    "",
    "lib64",
    "lib",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cu13/lib",
];
/// From the library's folder.
const INCLUDE_FOLDERS: [&str; 5] = [
    "../include",
    "../include/cccl",
    "../../cuda_runtime/include",
    "../../cuda_cccl/include",
    "../../cuda_nvcc/include",
];

pub struct Toolchain {
    pub(super) nvrtc: Option<(Nvrtc, PathBuf)>,
    pub(super) include_folders: Vec<PathBuf>,
    pub(super) nvcc: Option<Nvcc>,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(Into::into)
}

fn python_folders() -> Vec<PathBuf> {
    let output = Command::new("python3")
        .args(["-c", "import sys; print(*sys.path, sep='\\n')"])
        .output();
    let listed = output
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    listed
        .lines()
        .filter(|line| !line.is_empty())
        .map(Into::into)
        .collect()
}

fn nvrtc_below(root: &Path) -> Option<PathBuf> {
    LIBRARY_FOLDERS
        .iter()
        .flat_map(|folder| NVRTC_NAMES.map(|name| root.join(folder).join(name)))
        .find(|path| path.is_file())
}

impl Toolchain {
    /// Fails only if `WARPFLEET_NVRTC` or a library that was found is of no use.
    pub fn find() -> Result<Self, String> {
        let toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"]
            .into_iter()
            .filter_map(variable);
        let toolkits: Vec<_> = toolkits.chain(["/usr/local/cuda".into()]).collect();
        let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .collect::<Vec<_>>();
        let folders = on_path
            .into_iter()
            .chain(toolkits.iter().map(|toolkit| toolkit.join("bin")));
        let nvcc = variable("WARPFLEET_NVCC").or_else(|| {
            folders
                .map(|folder| folder.join("nvcc"))
                .find(|path| path.is_file())
        });
        let nvcc = nvcc.filter(|path| path.is_file());

        let library = match variable("WARPFLEET_NVRTC") {
            Some(file) if file.is_file() => Some(file),
            Some(root) => Some(nvrtc_below(&root).ok_or_else(|| {
                format!(
                    "WARPFLEET_NVRTC names {}, where there is no NVRTC; to get it: {INSTALL_ADVICE}",
                    root.display()
                )
            })?),
            None => {
                let beside_nvcc =
                    nvcc.as_ref().and_then(|nvcc| Some(nvcc.canonicalize().ok()?.parent()?.parent()?.to_owned()));
                let roots =
                    toolkits.into_iter().chain(beside_nvcc).chain(std::iter::once_with(python_folders).flatten());
                roots.into_iter().find_map(|root| nvrtc_below(&root))
            }
        };
        let nvrtc = match &library {
            Some(path) => Some((Nvrtc::load(path)?, path.clone())),
            None => NVRTC_NAMES
                .iter()
                .find_map(|name| Some((Nvrtc::load(name.as_ref()).ok()?, name.into()))),
        };
        let home =
            library.and_then(|library| Some(library.canonicalize().ok()?.parent()?.to_owned()));
        let include_folders = home
            .iter()
            .flat_map(|home| INCLUDE_FOLDERS.map(|folder| home.join(folder).canonicalize()))
            .flatten();
        Ok(Self {
            nvrtc,
            include_folders: include_folders.collect(),
            nvcc: nvcc.map(Nvcc::new),
        })
    }

    /// Its version and its place.
    pub fn describe_nvrtc(&self) -> Option<String> {
        self.nvrtc
            .as_ref()
            .map(|(nvrtc, path)| format!("{} in {}", nvrtc::name(nvrtc), path.display()))
    }

    pub fn describe_nvcc(&self) -> Option<String> {
        self.nvcc
            .as_ref()
            .map(|nvcc| format!("{} in {}", nvcc.name(), nvcc.path.display()))
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.include_folders
            .iter()
            .any(|folder| folder.join(name).is_file())
    }

    pub(super) fn architecture_for(&self, options: &Options, own: u32) -> String {
        match (&self.nvrtc, &self.nvcc) {
            (Some((nvrtc, _)), _) => {
                options.architecture_for(own, &nvrtc.architectures, nvrtc.version.0 as u32)
            }
            (None, Some(nvcc)) => nvcc.architecture_for(options, own),
            (None, None) => String::new(),
        }
    }

    /// NVRTC is several times faster, so nvcc gets only what NVRTC cannot compile.
    pub(super) fn compile(&self, build: &Build, own: u32) -> Result<Product, Error> {
        // A comment in another encoding is no reason to refuse a source.
        let bytes = files::read_bytes(&build.source, MAX_SOURCE_BYTES).map_err(Error::new)?;
        let (source, options) = (encoding_rs::UTF_8.decode(&bytes).0, Options::of(build));
        let by_nvrtc = self.nvrtc.as_ref().map(|(compiler, _)| {
            let architecture = self.architecture_for(&options, own);
            let job = nvrtc::Job {
                compiler,
                source: &source,
                path: &build.source,
                options: &options,
                architecture,
            };
            with_known_names(build, |names| job.compile(names, &self.include_folders))
        });
        match (by_nvrtc, &self.nvcc) {
            (Some(Ok(product)), _) => Ok(product),
            (_, Some(nvcc)) => with_known_names(build, |names| {
                nvcc.compile(&build.source, &options, own, names)
            }),
            (Some(Err(error)), None) => Err(error),
            (None, None) => Err(Error::new(format!(
                "compiling {} takes NVRTC, which needs no GPU. To get it:\n  {INSTALL_ADVICE}\n  \
                 or set WARPFLEET_NVRTC to a CUDA toolkit's folder",
                build.source
            ))),
        }
    }
}

/// Only templates must be named to the compiler. Leaving the other names out on a second try lets a misspelt one be
/// reported at its own line, with the kernels that there are.
fn with_known_names(
    build: &Build,
    compile: impl Fn(&[String]) -> Result<Product, Error>,
) -> Result<Product, Error> {
    let templates: Vec<_> = build
        .instances
        .iter()
        .filter(|name| name.contains('<'))
        .cloned()
        .collect();
    match compile(&build.instances) {
        Err(error) if error.at.is_none() && templates.len() < build.instances.len() => {
            compile(&templates)
        }
        compiled => compiled,
    }
}
