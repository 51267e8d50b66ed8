//! Compiled modules on disk, by the content of everything that went into them. A cache that fails only costs time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;
use warpfleet_matrix::{Build, Error};
use warpfleet_model::BlobId;

use super::toolchain::MAX_SOURCE_BYTES;
use super::{Options, Product, Toolchain};
use crate::files::read_bytes;

const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const MOST_HEADERS: usize = 5000;
/// They bring in files behind the back of `#include`.
const OPAQUE_OPTIONS: [&str; 6] = [
    "-include",
    "--pre-include",
    "--include-path",
    "-isystem",
    "--options-file",
    "-optf",
];

pub(super) fn get_or_make(
    build: &Build,
    own: u32,
    toolchain: &Toolchain,
    make: impl FnOnce() -> Result<Product, Error>,
) -> Result<Product, Error> {
    let entry = || {
        Some(
            dirs::cache_dir()?
                .join("warpfleet/modules")
                .join(key(build, own, toolchain)?.to_string()),
        )
    };
    let Some(path) = entry() else { return make() };
    if let Some(product) = load(&path) {
        return Ok(product);
    }
    let product = make()?;
    // A file may have been saved while it was being compiled.
    if entry().as_ref() == Some(&path) {
        _ = store(&path, &product);
    }
    Ok(product)
}

/// An entry starts with the hash of the rest, since a damaged cubin would not always fail to load.
fn load(path: &Path) -> Option<Product> {
    let bytes = std::fs::read(path).ok()?;
    let (hash, rest) = bytes.split_first_chunk()?;
    Product::decode(rest)
        .ok()
        .filter(|_| BlobId::of(rest).0 == *hash)
}

fn store(path: &Path, product: &Product) -> std::io::Result<()> {
    let (folder, bytes) = (path.with_file_name(""), product.encode_to_vec());
    std::fs::create_dir_all(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(&[&BlobId::of(&bytes).0, &bytes[..]].concat())?;
    file.persist(path)?;
    static SWEEP: std::sync::Once = std::sync::Once::new();
    SWEEP.call_once(|| {
        let age =
            |entry: &std::fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        let old = folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| age(entry) > Some(KEPT_FOR));
        old.for_each(|entry| _ = std::fs::remove_file(entry.path()));
    });
    Ok(())
}

/// `None` if what the build reads cannot be known.
fn key(build: &Build, own: u32, toolchain: &Toolchain) -> Option<BlobId> {
    let (nvrtc, nvcc) = (toolchain.nvrtc.as_ref(), toolchain.nvcc.as_ref());
    // Installed files are told apart by their dates, which costs less than reading them.
    let installed = nvrtc
        .map(|(_, path)| path)
        .into_iter()
        .chain(nvcc.map(|nvcc| &nvcc.path))
        .chain(&toolchain.include_folders);
    let installed: Vec<_> = installed
        .map(|path| {
            (
                path,
                path.metadata()
                    .and_then(|metadata| metadata.modified())
                    .ok(),
            )
        })
        .collect();
    let versions = (
        env!("CARGO_PKG_VERSION"),
        nvrtc.map(|(nvrtc, _)| nvrtc.version),
    );
    let architecture = (
        toolchain.architecture_for(&Options::of(build), own),
        nvcc.map(|_| own),
    );
    Some(BlobId::of(
        format!(
            "{:?}",
            (versions, installed, architecture, build, sources(build)?)
        )
        .as_bytes(),
    ))
}

/// The same in every checkout of the same files.
pub(super) fn source_hash(build: &Build) -> Option<BlobId> {
    let hashes: BTreeSet<_> = sources(build)?.into_values().map(|hash| hash.0).collect();
    Some(BlobId::of(Vec::from_iter(hashes).as_flattened()))
}

/// The hashes of the source and of every header of the user's that it might include, whatever its `#if`s say.
pub fn sources(build: &Build) -> Option<BTreeMap<PathBuf, BlobId>> {
    if build.options.iter().any(|option| {
        OPAQUE_OPTIONS
            .iter()
            .any(|opaque| option.starts_with(opaque))
    }) {
        return None;
    }
    let source = PathBuf::from(&build.source);
    let folders = build
        .options
        .iter()
        .filter_map(|option| option.strip_prefix("-I"))
        .map(PathBuf::from);
    let folders: Vec<_> = folders.chain([source.with_file_name("")]).collect();
    let (mut hashes, mut unread) = (BTreeMap::new(), vec![source]);
    while let Some(path) = unread.pop().filter(|_| hashes.len() < MOST_HEADERS) {
        let real = path.canonicalize().ok()?;
        if hashes.contains_key(&real) {
            continue;
        }
        let bytes = read_bytes(path.to_str()?, MAX_SOURCE_BYTES).ok()?;
        hashes.insert(real, BlobId::of(&bytes));
        for name in included(&encoding_rs::UTF_8.decode(&bytes).0)? {
            let candidates = folders
                .iter()
                .map(|folder| folder.join(name))
                .chain([path.with_file_name("").join(name)]);
            unread.extend(candidates.filter(|candidate| candidate.is_file()));
        }
    }
    (hashes.len() < MOST_HEADERS).then_some(hashes)
}

/// `None` if a macro names a header.
fn included(text: &str) -> Option<Vec<&str>> {
    let directives = text.lines().filter_map(|line| {
        line.trim_start()
            .strip_prefix('#')?
            .trim_start()
            .strip_prefix("include")
    });
    let probes = text
        .split("__has_include")
        .skip(1)
        .map(|rest| rest.trim_start().trim_start_matches('('));
    let name = |rest| {
        str::trim_start(rest)
            .strip_prefix(['"', '<'])?
            .split(['"', '>'])
            .next()
    };
    directives
        .map(name)
        .chain(probes.map(name).filter(Option::is_some))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_found_unless_a_macro_names_one() {
        let text = "#include <a.h>\n  #  include\"sub/b.cuh\" // why\n#if __has_include(<c.h>)\n// #include \"no.h\"\n";
        assert_eq!(included(text), Some(vec!["a.h", "sub/b.cuh", "c.h"]));
        assert_eq!(included("#include CONFIG_HEADER"), None);
    }
}
