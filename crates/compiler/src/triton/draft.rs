//! Has Python write a first benchmark file for a Triton kernel.

use serde::{Deserialize, Serialize};
use warpfleet_matrix::{Error, Location};

use super::python::{self, Context, Target};
use super::{CacheFolder, canonical_source};

/// A file may list other configurations for each GPU. These are the properties of an H100 SXM.
const TARGET: Target = Target {
    architecture: 90,
    sm_count: 132,
    max_shared_bytes: 227 << 10,
};

#[derive(Deserialize)]
pub struct TritonDraft {
    pub text: String,
    pub kernel: String,
    pub other_kernels: Vec<String>,
    pub guesses: Vec<String>,
}

#[derive(Serialize)]
struct Task<'a> {
    source_key: &'a str,
}

/// Drafts the file for the `wanted` kernel, or else for the first. `source_key` is the path as the file should write it.
pub fn draft_for_triton(
    path: &str,
    source_key: &str,
    wanted: Option<&str>,
) -> Result<TritonDraft, Error> {
    let context = Context {
        source: canonical_source(path)?,
        include_folders: Vec::new(),
        kernel: wanted.unwrap_or_default().into(),
        target: TARGET,
    };
    let cache = CacheFolder::new()?;
    let mut answers = python::answer_all(&context, &[Task { source_key }], None, &cache.path)?;
    answers.remove(0).outcome.map_err(|failure| {
        let mut error = failure.to_error();
        error.at.get_or_insert_with(|| Location::new(path, None));
        error
    })
}
