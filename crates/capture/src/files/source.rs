//! Points a captured call at the source file of its kernel, so that its benchmark follows edits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use warpfleet_compiler::{ToolchainSearch, compile_all, source_files};
use warpfleet_model::{Blobs, Build, Call, Target, TargetClass};
use warpfleet_ptx::cpp_name;

use super::CallCode;
use super::triton::Compilation;
use crate::code::ParameterFacts;
use crate::names::short_name;
use crate::replay::{Replay, ReplayedKernel};

/// The user's sources, and how they are compiled.
#[derive(Default)]
pub struct SourceFiles {
    pub files: Vec<PathBuf>,
    pub include_folders: Vec<PathBuf>,
    pub options: Vec<String>,
}

impl SourceFiles {
    /// The compiler's options for a benchmark file in `folder`.
    pub(crate) fn options_in(&self, folder: &Path) -> Vec<String> {
        let includes = self
            .include_folders
            .iter()
            .map(|include| format!("-I{}", seen_from(folder, include)));
        self.options.iter().cloned().chain(includes).collect()
    }

    pub fn has_python(&self) -> bool {
        self.files.iter().any(|file| is_python(file))
    }

    /// Says for each call where a benchmark file in `folder` takes its kernel from.
    pub(crate) fn code_of(
        &self,
        replay: &Replay,
        target: &Target,
        folder: &Path,
        triton_notes: &Path,
    ) -> Result<Vec<CallCode>, String> {
        let mut code = Vec::new();
        for (call, kernel) in replay.launch.timed.iter().zip(&replay.kernels) {
            code.push(match Compilation::of(&kernel.code, triton_notes) {
                Some(compilation)
                    if self
                        .files
                        .iter()
                        .any(|file| real_path(file) == real_path(&compilation.file)) =>
                {
                    CallCode::Triton {
                        path: seen_from(folder, &compilation.file),
                        keys: compilation.call_text(call, &replay.launch.buffers)?,
                    }
                }
                Some(_) => CallCode::Captured,
                None => self.cuda_code_of(call, kernel, target, folder)?,
            });
        }
        Ok(code)
    }

    /// Fails if a source mentions the kernel, but does not give one with the same parameters.
    fn cuda_code_of(
        &self,
        call: &Call,
        kernel: &ReplayedKernel,
        target: &Target,
        folder: &Path,
    ) -> Result<CallCode, String> {
        let name = cpp_name(&call.kernel).replace("(anonymous namespace)::", "");
        let short = short_name(&call.kernel);
        let function = short.split('.').next().unwrap_or_default();

        let mut result = Ok(CallCode::Captured);
        for file in self.files.iter().filter(|file| !is_python(file)) {
            let build = Build {
                source: file.to_string_lossy().into(),
                options: self.options_in(Path::new(".")),
                instances: vec![name.clone()],
            };
            if !mentions(&build, function) {
                continue;
            }
            result = compiled_parameters(build, call, kernel, target).map(|parameters| {
                CallCode::Source {
                    path: seen_from(folder, file),
                    kernel: name.clone(),
                    parameters,
                }
            });
            if result.is_ok() {
                break;
            }
        }
        result
    }
}

/// Whether the source or one of its own headers has this word, which spares compiling it for a library's kernel.
fn mentions(build: &Build, word: &str) -> bool {
    let Some(files) = source_files(build) else {
        return true;
    };
    files
        .keys()
        .filter_map(|path| fs::read(path).ok())
        .any(|bytes| {
            let mut words = bytes.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
            words.any(|own| own == word.as_bytes())
        })
}

/// The kernel's parameters, with the kinds that its source gives them.
fn compiled_parameters(
    build: Build,
    call: &Call,
    kernel: &ReplayedKernel,
    target: &Target,
) -> Result<Vec<ParameterFacts>, String> {
    let name = build.instances[0].clone();
    let source = build.source.clone();
    let wanted = BTreeMap::from([(build, BTreeSet::from([TargetClass::of(target)]))]);
    let outcomes = compile_all(
        &wanted,
        ToolchainSearch::default(),
        &mut Blobs::default(),
        &|_| {},
    )
    .map_err(|error| error.to_string())?;

    for modules in outcomes.into_values() {
        for module in modules.map_err(|error| error.to_string())?.into_values() {
            let interface = module.map_err(|reason| reason.text)?;
            let sizes = Vec::from_iter(
                call.arguments
                    .iter()
                    .map(|argument| argument.bytes.len() as u64),
            );
            let named = interface
                .kernels
                .iter()
                .filter(|compiled| compiled.name == name);
            if let Some(compiled) = named.into_iter().find(|compiled| {
                compiled
                    .parameters
                    .iter()
                    .map(|parameter| parameter.bytes)
                    .eq(sizes.iter().copied())
            }) {
                let mut parameters = kernel.parameters.clone();
                for (facts, parameter) in parameters.iter_mut().zip(&compiled.parameters) {
                    facts.kind = parameter.kind;
                }
                return Ok(parameters);
            }
        }
    }
    Err(format!(
        "{source} has no kernel `{name}` with these parameters"
    ))
}

/// A relative path lets the benchmark file work in any checkout.
fn seen_from(folder: &Path, path: &Path) -> String {
    let relative = pathdiff::diff_paths(real_path(path), real_path(folder))
        .filter(|relative| !relative.as_os_str().is_empty());
    relative
        .unwrap_or_else(|| ".".into())
        .to_string_lossy()
        .into()
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn is_python(path: &Path) -> bool {
    Build::is_triton(&path.to_string_lossy())
}
