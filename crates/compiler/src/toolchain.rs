//! The compilers of this machine, and the choice between them.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use warpfleet_matrix::Error;
use warpfleet_model::{BlobId, Build};

use crate::advice::{self, INSTALL_ADVICE};
use crate::compilation::Compilation;
use crate::files::read_source;
use crate::fingerprint::fingerprint;
use crate::installation::{self, NVRTC_NAMES, NVRTC_VARIABLE};
use crate::log;
use crate::nvcc::Nvcc;
use crate::nvrtc::{Copies, Nvrtc, NvrtcJob};
use crate::options::Options;
use crate::second_opinion::{Failure, SecondOpinions};

pub struct Toolchain {
    pub(crate) nvrtc: Option<Nvrtc>,
    /// The folders of CUDA's own headers, which NVRTC must be told of.
    pub(crate) include_folders: Vec<PathBuf>,
    pub(crate) nvcc: Option<Nvcc>,
    fingerprint: OnceLock<BlobId>,
    second_opinions: SecondOpinions,
    nvrtc_copies: Copies,
}

impl Toolchain {
    /// Fails only if `WARPFLEET_NVRTC` is wrong, or if a library that was found cannot be loaded.
    pub fn find() -> Result<Self, String> {
        let nvcc = installation::find_nvcc();
        let library = installation::find_nvrtc(nvcc.as_deref()).map_err(|given| {
            let given = given.display();
            format!("{NVRTC_VARIABLE} names {given}, where there is no NVRTC; to get it: {INSTALL_ADVICE}")
        })?;
        let Some(library) = library else {
            return Ok(Self {
                nvrtc: load_nvrtc_by_name(),
                include_folders: Vec::new(),
                nvcc: nvcc.map(Nvcc::new),
                fingerprint: OnceLock::new(),
                second_opinions: SecondOpinions::default(),
                nvrtc_copies: Copies::default(),
            });
        };
        Ok(Self {
            nvrtc: Some(Nvrtc::load(&library)?),
            include_folders: installation::include_folders(&library),
            nvcc: nvcc.map(Nvcc::new),
            fingerprint: OnceLock::new(),
            second_opinions: SecondOpinions::default(),
            nvrtc_copies: Copies::default(),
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

    /// Says what CUDA's headers offer or, as the error, which of them NVRTC lacks and how to get them.
    pub fn describe_headers(&self) -> Result<&'static str, String> {
        let missing = installation::missing_headers(&self.include_folders);
        if missing.is_empty() {
            return Ok(if self.nvrtc.as_ref().is_some_and(Nvrtc::compiles_cub) {
                "half precision, cooperative groups, CUB and tensor cores"
            } else {
                "half precision, cooperative groups and tensor cores; CUB needs NVRTC 12.6 or nvcc"
            });
        }

        let advice = match &self.nvrtc {
            Some(nvrtc) => advice::for_headers(&nvrtc.path, &nvrtc.release(), &missing),
            None => INSTALL_ADVICE.into(),
        };
        Err(format!("NVRTC lacks {}: {advice}", missing.join(", ")))
    }

    /// Says what to do if a GPU of this architecture is too old for the preferred compiler.
    pub fn advice_if_too_old(&self, architecture: u32) -> Option<String> {
        let (name, supported) = match (&self.nvrtc, &self.nvcc) {
            (Some(nvrtc), _) => (nvrtc.name(), nvrtc.architectures.as_slice()),
            (None, Some(nvcc)) => (nvcc.name(), nvcc.architectures()),
            (None, None) => return None,
        };
        let oldest = *supported.iter().min()?;
        (architecture < oldest).then(|| advice::for_old_gpu(&name, oldest, architecture))
    }

    /// Changes whenever one of the compilers or of CUDA's headers does.
    pub(crate) fn fingerprint(&self) -> BlobId {
        *self.fingerprint.get_or_init(|| {
            let mut paths = self.include_folders.clone();
            paths.extend(self.nvrtc.as_ref().map(|nvrtc| nvrtc.path.clone()));
            paths.extend(self.nvcc.as_ref().map(|nvcc| nvcc.path.clone()));
            fingerprint(&paths, usize::MAX)
        })
    }

    /// The files and folders in the user's `folders` that have a namesake among CUDA's headers. CUDA's own
    /// headers include these instead, although no file of the user's names them.
    pub(crate) fn overriding_headers(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        let mut overriding = Vec::new();
        for folder in folders {
            for entry in Path::new(".")
                .join(folder)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
            {
                let name = entry.file_name();
                if self
                    .include_folders
                    .iter()
                    .any(|own| own.join(&name).exists())
                {
                    overriding.push(entry.path());
                }
            }
        }
        overriding.sort();
        overriding
    }

    /// Whether a cached compilation still holds, as far as the cache's key does not tell.
    pub(crate) fn is_current(&self, compilation: &Compilation, build: &Build, target: u32) -> bool {
        let Some(earlier_inputs) = &compilation.nvcc_inputs else {
            return true;
        };
        let inputs = self
            .nvcc
            .as_ref()
            .and_then(|nvcc| nvcc.hash_of_inputs(&build.source, &Options::of(build), target));
        inputs.as_ref() == Some(earlier_inputs)
    }

    /// Names the architecture that the preferred compiler takes for a target. It is empty without a compiler.
    pub(crate) fn architecture_for(&self, options: &Options, target: u32) -> String {
        if let Some(nvrtc) = self.nvrtc_for(options) {
            options.architecture_for(target, &nvrtc.architectures, nvrtc.version.major as u32)
        } else if let Some(nvcc) = &self.nvcc {
            nvcc.architecture_for(options, target)
        } else {
            String::new()
        }
    }

    fn nvrtc_for(&self, options: &Options) -> Option<&Nvrtc> {
        self.nvrtc.as_ref().filter(|_| !options.wants_nvcc)
    }

    /// NVRTC is several times faster, so nvcc gets only what NVRTC cannot compile.
    pub(crate) fn compile(&self, build: &Build, target: u32) -> Result<Compilation, Error> {
        let options = Options::of(build);
        if options.wants_nvcc && self.nvcc.is_none() {
            return Err(Error::new(
                "`compiler` asks for nvcc, and there is none in WARPFLEET_NVCC, PATH or a toolkit",
            ));
        }
        let mut nvrtc_error = None;
        if let Some(nvrtc) = self.nvrtc_for(&options) {
            let job = NvrtcJob {
                nvrtc,
                copies: &self.nvrtc_copies,
                build,
                options: &options,
                architecture: self.architecture_for(&options, target),
                include_folders: &self.include_folders,
            };
            match retry_without_plain_names(build, |kernels| job.compile(kernels)) {
                Err(error) if !log::exceeds_shared_memory(&error) => nvrtc_error = Some(error),
                result => return result,
            }
        }

        let Some(nvcc) = &self.nvcc else {
            return Err(nvrtc_error.unwrap_or_else(|| {
                Error::new(format!(
                    "compiling {} takes NVRTC, which needs no GPU. To get it:\n  {INSTALL_ADVICE}\n  \
                     or set WARPFLEET_NVRTC to a CUDA toolkit's folder",
                    build.source
                ))
            }));
        };
        let compile_with_nvcc = || {
            retry_without_plain_names(build, |kernels| {
                nvcc.compile(&build.source, &options, target, kernels)
            })
        };
        match (nvrtc_error, &self.nvrtc) {
            (Some(error), Some(nvrtc)) => {
                let first = Failure {
                    compiler: nvrtc.name(),
                    error,
                };
                self.second_opinions.ask(build, first, || {
                    compile_with_nvcc().map_err(|error| Failure {
                        compiler: nvcc.name(),
                        error,
                    })
                })
            }
            _ => {
                read_source(&build.source).map_err(Error::new)?;
                compile_with_nvcc()
            }
        }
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
