//! Writes a first benchmark file for a kernel, from the launch in its source as far as there is one.
//!
//! A source goes through `preprocess`, `declarations` and `launches`, and a compiled module through `modules`. Both
//! give what `kernel` describes. `benchmark_file` guesses the rest, and marks each guess.

mod arguments;
mod benchmark_file;
mod declarations;
mod formula;
mod geometry;
mod host_code;
mod kernel;
mod launches;
mod ledger;
mod modules;
mod order;
mod preprocess;
mod triton;
mod types;

use std::path::Path;

use warpfleet_compiler::source::parse;
use warpfleet_compiler::{draft_for_triton, kernel_signatures, read_bytes};
use warpfleet_matrix::{Error, Location};
use warpfleet_model::Build;
use warpfleet_wording::not_among;

use self::benchmark_file::Paths;
use self::declarations::Source;
use self::kernel::{Kernel, Launch};

pub struct Starter {
    /// The text of the benchmark file.
    pub text: String,
    pub kernel: String,
    pub other_kernels: Vec<String>,
    /// What the file marks as guessed.
    pub guesses: Vec<String>,
}

/// Writes the benchmark file for the `wanted` kernel of the source at `path`, or else for its first kernel.
///
/// `source_key` is the source's path as the new file should write it.
pub fn starter(path: &str, source_key: &str, wanted: Option<&str>) -> Result<Starter, Error> {
    if Build::is_triton(path) {
        let draft = draft_for_triton(path, source_key, wanted)?;
        return Ok(Starter {
            text: draft.text,
            kernel: draft.kernel,
            other_kernels: draft.other_kernels,
            guesses: draft.guesses,
        });
    }

    let in_file = |message: String| Location::new(path, None).error(message);
    let mut paths = Paths {
        source: source_key,
        include_folders: Vec::new(),
    };
    if !Build::is_compiled(path) {
        let bytes = read_bytes(path, warpfleet_ptx::MAX_SOURCE_BYTES).map_err(Error::new)?;
        let signatures = kernel_signatures(path, &bytes)?;
        let names: Vec<_> = signatures
            .iter()
            .map(|signature| signature.name.clone())
            .collect();
        let index = choose_kernel(&names, wanted).map_err(in_file)?;
        let text = if Build::is_cubin(path) {
            "".into()
        } else {
            String::from_utf8_lossy(&bytes)
        };
        let (kernel, launch) = modules::read(path, &text, &signatures[index]).map_err(in_file)?;
        return write(kernel, &launch, &Source::default(), &paths, names).map_err(in_file);
    }

    let preprocessed = preprocess::preprocess(path).map_err(Error::new)?;
    let tree = parse(&preprocessed.text);
    let source = Source::new(&preprocessed, &tree);
    let names: Vec<_> = source
        .kernels
        .iter()
        .map(|&kernel| source.qualified_name(kernel))
        .collect();
    let definition = source.kernels[choose_kernel(&names, wanted).map_err(in_file)?];
    let kernel = source.kernel(definition);
    let launch = launches::read(&source, definition, &kernel);
    for folder in &preprocessed.include_folders {
        paths
            .include_folders
            .push(folder_key(folder, path, source_key));
    }
    write(kernel, &launch, &source, &paths, names).map_err(in_file)
}

fn write(
    kernel: Kernel,
    launch: &Launch,
    source: &Source<'_>,
    paths: &Paths<'_>,
    mut names: Vec<String>,
) -> Result<Starter, String> {
    let file = benchmark_file::write(&kernel, launch, source, paths).ok_or_else(|| {
        format!(
            "the launch of `{}` has a size that is zero or too large",
            kernel.name
        )
    })?;
    names.retain(|name| *name != kernel.name);
    names.dedup();
    Ok(Starter {
        text: file.text,
        kernel: kernel.name,
        other_kernels: names,
        guesses: file.guesses,
    })
}

/// The wanted name may leave out the kernel's namespaces.
fn choose_kernel(names: &[String], wanted: Option<&str>) -> Result<usize, String> {
    let Some(wanted) = wanted else {
        if names.is_empty() {
            return Err(
                "there is no `__global__` function with a body in it, or in its own headers".into(),
            );
        }
        return Ok(0);
    };
    let in_any_namespace = format!("::{wanted}");
    let exact = names.iter().position(|name| name == wanted);
    exact
        .or_else(|| {
            names
                .iter()
                .position(|name| name.ends_with(&in_any_namespace))
        })
        .ok_or_else(|| not_among("kernel", wanted, names))
}

/// Gives a folder's path as the new file should write it, by way of the source's folder.
fn folder_key(folder: &Path, source: &str, source_key: &str) -> String {
    let source_folder = Path::new(".")
        .join(source)
        .with_file_name("")
        .canonicalize();
    let from_source = source_folder
        .ok()
        .and_then(|own| pathdiff::diff_paths(folder, own));
    let mut key = Path::new(source_key).with_file_name("");
    for part in from_source.as_deref().unwrap_or(folder) {
        if part == ".." && key.file_name().is_some() {
            key.pop();
        } else {
            key.push(part);
        }
    }
    match key.as_os_str().is_empty() {
        true => ".".into(),
        false => key.to_string_lossy().into(),
    }
}
