//! Keeps compilations on disk, under a hash of everything that went into them.
//!
//! A failure of the cache only costs time, so none is reported.

use std::fs::{self, DirEntry};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use prost::Message;
use warpfleet_matrix::Error;
use warpfleet_model::{BlobId, Build};

use crate::compilation::Compilation;
use crate::fingerprint::fingerprint;
use crate::includes::{search_folders, source_files};
use crate::options::Options;
use crate::toolchain::Toolchain;

/// This is raised whenever the compiler is given another text for the same files.
const REVISION: u32 = 3;
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Old entries are removed once in a process, after it has first stored an entry.
static REMOVE_OLD_ENTRIES: Once = Once::new();

pub fn get_or_compile(
    build: &Build,
    architecture: u32,
    toolchain: &Toolchain,
    compile: impl FnOnce() -> Result<Compilation, Error>,
) -> Result<Compilation, Error> {
    let Some(path) = entry_path(build, architecture, toolchain) else {
        return compile();
    };
    if let Some(compilation) = load(&path)
        && toolchain.is_current(&compilation, build, architecture)
    {
        return Ok(compilation);
    }

    let compilation = compile()?;
    // The key is computed again, because a source may have been saved while it was being compiled.
    if entry_path(build, architecture, toolchain).as_ref() == Some(&path) {
        _ = store(&path, &compilation);
    }
    Ok(compilation)
}

/// `key` must be a hash of everything that `make` depends on.
pub fn get_or_make(key: BlobId, make: impl FnOnce() -> Option<Compilation>) -> Option<Compilation> {
    let Some(path) = path_of(key) else {
        return make();
    };
    load(&path).or_else(|| make().inspect(|made| _ = store(&path, made)))
}

/// An entry starts with the hash of its contents, since a damaged cubin would not always fail to load.
fn load(path: &Path) -> Option<Compilation> {
    let bytes = fs::read(path).ok()?;
    let (hash, contents) = bytes.split_first_chunk()?;
    if BlobId::of(contents) != BlobId(*hash) {
        return None;
    }
    Compilation::decode(contents).ok()
}

fn store(path: &Path, compilation: &Compilation) -> io::Result<()> {
    let folder = path.with_file_name("");
    fs::create_dir_all(&folder)?;

    let contents = compilation.encode_to_vec();
    let BlobId(hash) = BlobId::of(&contents);
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(&hash)?;
    file.write_all(&contents)?;
    file.persist(path)?;

    REMOVE_OLD_ENTRIES.call_once(|| remove_old_entries(&folder));
    Ok(())
}

fn remove_old_entries(folder: &Path) {
    let Ok(entries) = folder.read_dir() else {
        return;
    };
    for entry in entries.flatten() {
        if age(&entry).is_some_and(|age| age > MAX_AGE) {
            _ = fs::remove_file(entry.path());
        }
    }
}

fn age(entry: &DirEntry) -> Option<Duration> {
    entry.metadata().ok()?.modified().ok()?.elapsed().ok()
}

fn entry_path(build: &Build, architecture: u32, toolchain: &Toolchain) -> Option<PathBuf> {
    path_of(key(build, architecture, toolchain)?)
}

fn path_of(key: BlobId) -> Option<PathBuf> {
    Some(
        dirs::cache_dir()?
            .join("warpfleet/modules")
            .join(key.to_string()),
    )
}

/// Hashes the debug form of all inputs. Returns `None` if the files that the build reads cannot be known.
fn key(build: &Build, architecture: u32, toolchain: &Toolchain) -> Option<BlobId> {
    let nvrtc_version = toolchain
        .nvrtc
        .as_ref()
        .map(|nvrtc| (nvrtc.version.major, nvrtc.version.minor));
    let versions = (env!("CARGO_PKG_VERSION"), REVISION, nvrtc_version);

    let overriding_headers = toolchain.overriding_headers(&search_folders(build));
    let installed = [
        toolchain.fingerprint(),
        fingerprint(&overriding_headers, usize::MAX),
    ];

    // nvcc compiles what NVRTC cannot, and may choose another architecture than NVRTC does.
    let chosen_architecture = toolchain.architecture_for(&Options::of(build), architecture);
    let architecture_for_nvcc = toolchain.nvcc.is_some().then_some(architecture);
    let architectures = (chosen_architecture, architecture_for_nvcc);

    let inputs = (
        versions,
        installed,
        architectures,
        build,
        source_files(build)?,
    );
    Some(BlobId::of(format!("{inputs:?}").as_bytes()))
}
