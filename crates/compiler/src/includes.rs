//! Finds the headers that a source may include, without running a preprocessor.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use warpfleet_model::{BlobId, Build};

use crate::files::{MAX_SOURCE_BYTES, decode_lossily, read_bytes};
use crate::source::{DirectiveKind, HeaderName, SourceFile};

pub(crate) const MAX_FILES: usize = 5000;
/// These options bring in files that a search for `#include` would not find.
const OPAQUE_OPTIONS: [&str; 6] = [
    "-include",
    "--pre-include",
    "--include-path",
    "-isystem",
    "--options-file",
    "-optf",
];

/// Hashes the source and its headers as one. The hash is the same in every checkout of the same files.
pub(crate) fn source_hash(build: &Build) -> Option<BlobId> {
    let sorted_hashes: BTreeSet<BlobId> = source_files(build)?.into_values().collect();
    let bytes: Vec<u8> = sorted_hashes
        .into_iter()
        .flat_map(|BlobId(hash)| hash)
        .collect();
    Some(BlobId::of(&bytes))
}

/// Hashes the source and each header of the user's that it might include, whatever its `#if`s say.
///
/// The keys are canonical paths. Returns `None` if the files cannot be known.
pub fn source_files(build: &Build) -> Option<BTreeMap<PathBuf, BlobId>> {
    if has_opaque_option(&build.options) {
        return None;
    }
    let search_folders = search_folders(build);

    let mut hashes = BTreeMap::new();
    let mut unread = vec![PathBuf::from(&build.source)];
    while let Some(path) = unread.pop() {
        let canonical_path = path.canonicalize().ok()?;
        if hashes.contains_key(&canonical_path) {
            continue;
        }
        let bytes = read_bytes(path.to_str()?, MAX_SOURCE_BYTES).ok()?;
        hashes.insert(canonical_path, BlobId::of(&bytes));
        if hashes.len() >= MAX_FILES {
            return None;
        }

        let own_folder = path.with_file_name("");
        for header in included_headers(decode_lossily(&bytes))? {
            for folder in search_folders.iter().chain([&own_folder]) {
                let candidate = folder.join(&header);
                if candidate.is_file() {
                    unread.push(candidate);
                }
            }
        }
    }
    Some(hashes)
}

pub(crate) fn has_opaque_option(options: &[String]) -> bool {
    options.iter().any(|option| is_opaque(option))
}

fn is_opaque(option: &str) -> bool {
    // The folder of a bare `-I` is in the next option.
    option == "-I"
        || OPAQUE_OPTIONS
            .iter()
            .any(|opaque| option.starts_with(opaque))
}

pub(crate) fn search_folders(build: &Build) -> Vec<PathBuf> {
    let mut folders: Vec<_> = build
        .options
        .iter()
        .filter_map(|option| option.strip_prefix("-I"))
        .map(|folder| PathBuf::from(folder.trim_start_matches([' ', '='])))
        .collect();
    folders.push(PathBuf::from(&build.source).with_file_name(""));
    folders
}

/// Lists the headers in `#include` and `__has_include`. Returns `None` if a macro names an included one.
fn included_headers(source: String) -> Option<Vec<String>> {
    let file = SourceFile::new("", source);
    let mut headers = Vec::new();
    for directive in &file.directives {
        match &directive.kind {
            DirectiveKind::Include(Some(header)) => headers.push(header.name.clone()),
            _ if directive.keyword.starts_with("include") => return None,
            _ => {}
        }
    }
    for after_keyword in file.text.split("__has_include").skip(1) {
        let operand = after_keyword.trim_start().trim_start_matches('(');
        headers.extend(HeaderName::parse(operand.trim_start()).map(|header| header.name));
    }
    Some(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_found_unless_a_macro_names_one() {
        let text = "/* why */ #include <a.h>\n  #  include\"sub/b.cuh\" // why\n#if __has_include(<c.h>)\n// #include \"no.h\"\n";
        assert_eq!(
            included_headers(text.into()).unwrap(),
            ["a.h", "sub/b.cuh", "c.h"]
        );
        assert_eq!(included_headers("#include CONFIG_HEADER".into()), None);
    }
}
