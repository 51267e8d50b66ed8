//! What a submission carries for people to read later: its sources, and PTX that names their lines.

use std::collections::HashMap;
use std::path::Path;

use prost::Message;
use warpfleet_matrix::{Build, built_in};
use warpfleet_proto::v1;

use crate::modules::Audience;
use crate::{Prepared, compile, read_text};

const MAX_SOURCES_BYTES: usize = 1 << 20;

impl Prepared {
    /// Compiles a second time. Line numbers in the modules themselves would make a new comment look like a new kernel.
    pub fn add_reading_matter(&mut self) {
        let (listings, mut bundles) = (self.workshop.listings(), HashMap::new());
        for module in self
            .submission
            .modules
            .iter_mut()
            .filter(|module| module.skipped.is_none())
        {
            let (source, options) = (module.source.clone(), module.options.clone());
            let build = Build {
                source,
                options,
                instances: module.instances.clone(),
            };
            let bundle = bundles.entry((build.source.clone(), build.options.clone()));
            let bundle = bundle.or_insert_with(|| {
                sources(&build).map(|sources| self.blobs.insert(sources.encode_to_vec()))
            });
            module.sources = bundle.map(|id| id.0.into()).unwrap_or_default();
            let audience = Audience {
                architecture: module.architecture,
                is_emulated: module.for_profiles,
            };
            if let Some(listing) = listings.get(&(build, audience)) {
                module.listing = self.blobs.insert(listing.clone()).0.into();
            }
        }
    }
}

/// The source first, then the headers that are nearest to it.
fn sources(build: &Build) -> Option<v1::Sources> {
    let source = Path::new(&build.source);
    if !Build::is_compiled(&build.source) {
        let original = source.with_extension("cu");
        let text = built_in::file(original.to_str()?)?;
        return Some(v1::Sources {
            texts: [(original.file_name()?.to_str()?.into(), text.into())].into(),
        });
    }
    let source = source.canonicalize().ok()?;
    let files = compile::sources(build)
        .into_iter()
        .flat_map(|hashes| hashes.into_keys())
        .filter(|file| *file != source);
    let mut files: Vec<_> = [source.clone()].into_iter().chain(files).collect();
    let name = |file: &Path| pathdiff::diff_paths(file, source.parent()?);
    files.sort_by_cached_key(|file| name(file).map(|name| name.components().count()));
    let (mut sources, mut room) = (v1::Sources::default(), MAX_SOURCES_BYTES);
    for file in files {
        if let Ok(text) = read_text(file.to_str()?, room) {
            room = room.saturating_sub(text.len());
            sources.texts.insert(name(&file)?.to_str()?.into(), text);
        }
    }
    Some(sources)
}
