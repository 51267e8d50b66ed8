//! The compilers of this machine, and the choice between them.

use std::path::{Path, PathBuf};

use warpfleet_matrix::Error;
use warpfleet_model::Build;

use crate::compilation::Compilation;
use crate::files::read_source;
use crate::installation::{self, INSTALL_ADVICE, NVRTC_NAMES};
use crate::nvcc::Nvcc;
use crate::nvrtc::{Nvrtc, NvrtcJob};
use crate::options::Options;

pub struct Toolchain {
    pub(crate) nvrtc: Option<Nvrtc>,
    /// The folders of CUDA's own headers, which NVRTC must be told of.
    pub(crate) include_folders: Vec<PathBuf>,
    pub(crate) nvcc: Option<Nvcc>,
}

impl Toolchain {
    /// Fails only if `WARPFLEET_NVRTC` is wrong, or if a library that was found cannot be loaded.
    pub fn find() -> Result<Self, String> {
        let nvcc = installation::find_nvcc();
        let Some(library) = installation::find_nvrtc(nvcc.as_deref())? else {
            return Ok(Self {
                nvrtc: load_nvrtc_by_name(),
                include_folders: Vec::new(),
                nvcc: nvcc.map(Nvcc::new),
            });
        };
        Ok(Self {
            nvrtc: Some(Nvrtc::load(&library)?),
            include_folders: installation::include_folders(&library),
            nvcc: nvcc.map(Nvcc::new),
        })
    }

    /// Gives NVRTC's version and path, if it was found.
    pub fn describe_nvrtc(&self) -> Option<String> {
        let nvrtc = self.nvrtc.as_ref()?;
        Some(format!("{} in {}", nvrtc.name(), nvrtc.path.display()))
    }

    /// Gives nvcc's version and path, if it was found.
    pub fn describe_nvcc(&self) -> Option<String> {
        let nvcc = self.nvcc.as_ref()?;
        Some(format!("{} in {}", nvcc.name(), nvcc.path.display()))
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.include_folders
            .iter()
            .any(|folder| folder.join(name).is_file())
    }

    /// The paths of both compilers and of CUDA's header folders.
    pub(crate) fn installed_paths(&self) -> Vec<&Path> {
        let mut paths = Vec::new();
        if let Some(nvrtc) = &self.nvrtc {
            paths.push(nvrtc.path.as_path());
        }
        if let Some(nvcc) = &self.nvcc {
            paths.push(nvcc.path.as_path());
        }
        paths.extend(self.include_folders.iter().map(PathBuf::as_path));
        paths
    }

    /// Names the architecture that the preferred compiler takes for a target. It is empty without a compiler.
    pub(crate) fn architecture_for(&self, options: &Options, target: u32) -> String {
        if let Some(nvrtc) = &self.nvrtc {
            options.architecture_for(target, &nvrtc.architectures, nvrtc.version.major as u32)
        } else if let Some(nvcc) = &self.nvcc {
            nvcc.architecture_for(options, target)
        } else {
            String::new()
        }
    }

    /// NVRTC is several times faster, so nvcc gets only what NVRTC cannot compile.
    pub(crate) fn compile(&self, build: &Build, target: u32) -> Result<Compilation, Error> {
        let source = read_source(&build.source).map_err(Error::new)?;
        let options = Options::of(build);

        if let Some(nvrtc) = &self.nvrtc {
            let job = NvrtcJob {
                nvrtc,
                source: &source,
                path: &build.source,
                options: &options,
                architecture: self.architecture_for(&options, target),
                include_folders: &self.include_folders,
            };
            let result = retry_without_plain_names(build, |kernels| job.compile(kernels));
            if result.is_ok() || self.nvcc.is_none() {
                return result;
            }
        }

        let Some(nvcc) = &self.nvcc else {
            return Err(Error::new(format!(
                "compiling {} takes NVRTC, which needs no GPU. To get it:\n  {INSTALL_ADVICE}\n  \
                 or set WARPFLEET_NVRTC to a CUDA toolkit's folder",
                build.source
            )));
        };
        retry_without_plain_names(build, |kernels| {
            nvcc.compile(&build.source, &options, target, kernels)
        })
    }
}

/// Lets the system's loader search for NVRTC.
fn load_nvrtc_by_name() -> Option<Nvrtc> {
    NVRTC_NAMES
        .iter()
        .find_map(|name| Nvrtc::load(Path::new(name)).ok())
}

/// Compiles with all of the kernels' names, and again with only the templates' if a name is refused.
///
/// The compiler needs only the templates' names. Leaving the other names out lets a misspelt one be
/// reported later, at its line in the benchmark file and with a list of the module's kernels.
fn retry_without_plain_names(
    build: &Build,
    compile: impl Fn(&[String]) -> Result<Compilation, Error>,
) -> Result<Compilation, Error> {
    let mut templates = build.instances.clone();
    templates.retain(|name| name.contains('<'));
    let has_plain_names = templates.len() < build.instances.len();

    match compile(&build.instances) {
        Err(error) if error.at.is_none() && has_plain_names => compile(&templates),
        result => result,
    }
}
