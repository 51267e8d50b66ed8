//! From a program's source to a built tree in the cache.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use flate2::read::GzDecoder;
use warpfleet_model::{
    BlobId, Blobs, ComputeCapability, Program, Reason, ReasonCode, Source, Target,
};

use super::cache::Entry;
use super::sandbox::{Access, Sandbox};
use super::supervisor::{self, Limits};
use super::{Programs, Stopped};
use crate::link::Revocation;

const FETCH_CHECK: Duration = Duration::from_secs(1);
const MOST_VERSION_CHARS: usize = 100;

pub struct Recipe {
    /// Of all that decides what the build makes, as far as that can be known.
    pub key: BlobId,
    pub toolchain: Option<String>,
    program: Program,
    blobs: Blobs,
    architecture: Option<ComputeCapability>,
}

/// Such as `c++ 12.2.0, nvcc 13.0.88`.
fn toolchain(sandbox: &Sandbox) -> String {
    let version = |name| {
        let mut command = std::process::Command::new(name);
        let output = command
            .arg("--version")
            .env_clear()
            .envs(sandbox.inherited())
            .stdin(Stdio::null())
            .output()
            .ok()?;
        let said = String::from_utf8_lossy(&output.stdout);
        let number = said
            .split_whitespace()
            .map(|word| word.trim_start_matches('V'))
            .find(|word| {
                word.split('.').count() == 3
                    && word
                        .chars()
                        .all(|letter| letter.is_ascii_digit() || letter == '.')
            })?;
        Some(format!(
            "{name} {}",
            number.chars().take(MOST_VERSION_CHARS).collect::<String>()
        ))
    };
    Vec::from_iter(["c++", "nvcc"].into_iter().filter_map(version)).join(", ")
}

impl Recipe {
    pub fn new(sandbox: &Sandbox, program: Program, blobs: Blobs, target: &Target) -> Self {
        let is_built = !program.build.is_empty();
        let architecture =
            (is_built && !target.is_host()).then_some(target.device.compute_capability);
        let toolchain = is_built
            .then(|| toolchain(sandbox))
            .filter(|toolchain| !toolchain.is_empty());
        let inputs = format!(
            "{:?}",
            (
                &program.source,
                &program.build,
                architecture,
                &toolchain,
                sandbox.inherited()
            )
        );
        Self {
            key: BlobId::of(inputs.as_bytes()),
            toolchain,
            program,
            blobs,
            architecture,
        }
    }

    pub fn make(&self, programs: &Programs, revocation: &Revocation) -> Result<Entry, Stopped> {
        let (scratch, limits) = (
            programs.cache.scratch()?,
            programs.limits(self.program.build_limit),
        );
        match &self.program.source {
            Source::Nothing => {}
            Source::Archive(id) => {
                unpack(self.blobs.get(*id)?, &scratch.tree(), limits.disk_bytes)?
            }
            Source::Git { url, commit } => {
                let fetched = revocation
                    .token
                    .run_until_cancelled(fetch(url, commit, &scratch, &limits));
                tokio::runtime::Handle::current()
                    .block_on(fetched)
                    .ok_or(Stopped::Unwanted)??;
            }
        }
        limits.check_disk("the source", &scratch)?;
        for step in &self.program.build {
            let command =
                programs
                    .sandbox
                    .command(&scratch, &Access::Build(self.architecture), step)?;
            let what = format!("the build's `{}`", step.first().map_or("", String::as_str));
            supervisor::run(
                command,
                &what,
                ReasonCode::BuildFailed,
                &scratch,
                false,
                &limits,
                &revocation.flag,
            )?;
        }
        Ok(programs.cache.keep(scratch, self.key)?)
    }
}

fn unpack(archive: &[u8], folder: &Path, most_bytes: u64) -> Result<(), Reason> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive).take(most_bytes));
    let unpacked = archive.unpack(folder);
    match (unpacked, archive.into_inner().limit()) {
        (_, 0) => Err(Reason::new(
            ReasonCode::OutputLimit,
            "the source is larger than the agent's --program-disk",
        )),
        (Err(error), _) => Err(Reason::new(
            ReasonCode::FetchFailed,
            format!("the source cannot be unpacked: {error}"),
        )),
        (Ok(()), _) => Ok(()),
    }
}

async fn fetch(url: &str, commit: &str, scratch: &Entry, limits: &Limits) -> Result<(), Reason> {
    let tree = scratch.tree();
    let mut fetching = std::pin::pin!(warpfleet_git::check_out(url, commit, &tree));
    loop {
        if let Ok(fetched) = tokio::time::timeout(FETCH_CHECK, &mut fetching).await {
            return fetched
                .map_err(|why| Reason::new(ReasonCode::FetchFailed, format!("the agent {why}")));
        }
        limits
            .check_time("the fetch")
            .and_then(|()| limits.check_disk("the fetch", scratch))?;
    }
}
