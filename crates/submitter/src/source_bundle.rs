//! Bundles a kernel's source and its headers or imports into one blob, so that the dashboard can show them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use prost::Message;
use warpfleet_compiler::{read_text, source_files};
use warpfleet_matrix::built_in;
use warpfleet_model::Build;

const MAX_BUNDLE_BYTES: usize = 1 << 20;

/// The blob's format. It is that of the message `Sources` in submission.proto.
#[derive(Message)]
struct Bundle {
    /// The files' texts, by their paths from the source's folder.
    #[prost(btree_map = "string, string", tag = 1)]
    texts: BTreeMap<String, String>,
}

/// Returns `None` for a user's PTX file or cubin, whose sources are not known. A Triton kernel comes with the
/// files that it has `imported`.
pub fn encode(build: &Build, imported: Option<&BTreeSet<PathBuf>>) -> Option<Vec<u8>> {
    let texts = if let Some(files) = imported {
        source_and_others(build, files.clone())?
    } else if Build::is_compiled(&build.source) {
        source_and_others(
            build,
            source_files(build)
                .unwrap_or_default()
                .into_keys()
                .collect(),
        )?
    } else {
        built_in_source(&build.source)?
    };
    Some(Bundle { texts }.encode_to_vec())
}

/// Finds the `.cu` file from which a built-in's PTX was made.
fn built_in_source(ptx_path: &str) -> Option<BTreeMap<String, String>> {
    let source = Path::new(ptx_path).with_extension("cu");
    let text = built_in::file(source.to_str()?)?;
    let name = source.file_name()?.to_str()?;
    Some(BTreeMap::from([(name.into(), text.into())]))
}

/// Takes the source first, and then the other files that are nearest to it, for as long as they fit.
fn source_and_others(
    build: &Build,
    mut others: BTreeSet<PathBuf>,
) -> Option<BTreeMap<String, String>> {
    let source = Path::new(&build.source).canonicalize().ok()?;
    let folder = source.parent()?;
    others.remove(&source);

    let mut files = vec![source.clone()];
    files.extend(others);
    files.sort_by_cached_key(|file| {
        pathdiff::diff_paths(file, folder).map(|path| path.components().count())
    });

    let mut texts = BTreeMap::new();
    let mut bytes_left = MAX_BUNDLE_BYTES;
    for file in files {
        if let Ok(text) = read_text(file.to_str()?, bytes_left) {
            bytes_left = bytes_left.saturating_sub(text.len());
            let name = pathdiff::diff_paths(&file, folder)?;
            texts.insert(name.to_str()?.into(), text);
        }
    }
    Some(texts)
}
