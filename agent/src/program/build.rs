//! Turns a program's source into a built tree in the cache.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use flate2::read::GzDecoder;
use warpfleet_model::{
    BlobId, Blobs, ComputeCapability, Program, Reason, ReasonCode, Source, Target,
};

use super::cache::Entry;
use super::limits::Limits;
use super::sandbox::{Purpose, Sandbox};
use super::supervisor::{Stdout, Supervisor};
use super::{ProgramError, Programs};
use crate::link::Revocation;

/// While a git fetch runs, its time and its disk use are checked this often.
const FETCH_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_VERSION_CHARS: usize = 100;

pub struct BuildPlan {
    /// The hash of everything that decides what the build makes, as far as that can be known.
    pub key: BlobId,
    /// The compilers' versions, such as `c++ 12.2.0, nvcc 13.0.88`.
    pub toolchain: Option<String>,
    program: Program,
    blobs: Blobs,
    architecture: Option<ComputeCapability>,
}

impl BuildPlan {
    /// Blocks while it asks the compilers for their versions.
    pub fn new(sandbox: &Sandbox, program: Program, blobs: Blobs, target: &Target) -> Self {
        // A program without build steps is the same for every GPU and every compiler.
        let mut architecture = None;
        let mut toolchain = None;
        if !program.build.is_empty() {
            toolchain = describe_toolchain(sandbox);
            if !target.is_host() {
                architecture = Some(target.device.compute_capability);
            }
        }

        let inputs = (
            &program.source,
            &program.build,
            architecture,
            &toolchain,
            sandbox.inherited_variables(),
        );
        Self {
            key: BlobId::of(format!("{inputs:?}").as_bytes()),
            toolchain,
            program,
            blobs,
            architecture,
        }
    }

    /// Gets the source, runs the build's steps in sandboxes, and puts the tree into the cache. Blocks.
    pub fn execute(
        &self,
        programs: &Programs,
        revocation: &Revocation,
    ) -> Result<Entry, ProgramError> {
        let scratch = programs.cache.create_scratch()?;
        let limits = programs.limits_from_now(self.program.build_limit);
        self.get_source(&scratch, &limits, revocation)?;
        limits.check_disk("the source", &scratch)?;

        for step in &self.program.build {
            let purpose = Purpose::Build(self.architecture);
            let arguments = programs.sandbox.arguments(&scratch, &purpose, step)?;
            let executable = step.first().map_or("", String::as_str);
            let supervisor = Supervisor {
                name: &format!("the build's `{executable}`"),
                failure_code: ReasonCode::BuildFailed,
                scratch: &scratch,
                stdout: Stdout::Log,
                limits: &limits,
                revocation,
            };
            supervisor.run(arguments)?;
        }
        Ok(programs.cache.keep(scratch, self.key)?)
    }

    fn get_source(
        &self,
        scratch: &Entry,
        limits: &Limits,
        revocation: &Revocation,
    ) -> Result<(), ProgramError> {
        match &self.program.source {
            Source::Nothing => Ok(()),
            Source::Archive(id) => {
                let archive = self.blobs.get(*id)?;
                Ok(unpack(archive, &scratch.tree(), limits.disk_bytes)?)
            }
            Source::Git { url, commit } => {
                let fetching = revocation
                    .token
                    .run_until_cancelled(fetch(url, commit, scratch, limits));
                match tokio::runtime::Handle::current().block_on(fetching) {
                    Some(result) => Ok(result?),
                    None => Err(ProgramError::Cancelled),
                }
            }
        }
    }
}

fn describe_toolchain(sandbox: &Sandbox) -> Option<String> {
    let mut compilers = Vec::new();
    for name in ["c++", "nvcc"] {
        if let Some(version) = compiler_version(name, sandbox) {
            compilers.push(format!("{name} {version}"));
        }
    }
    if compilers.is_empty() {
        None
    } else {
        Some(compilers.join(", "))
    }
}

/// Runs the compiler with the variables that a build gets, so that the same one is found.
fn compiler_version(name: &str, sandbox: &Sandbox) -> Option<String> {
    let output = Command::new(name)
        .arg("--version")
        .env_clear()
        .envs(sandbox.inherited_variables())
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    // nvcc writes its version as `V13.0.88`.
    let version = printed
        .split_whitespace()
        .map(|word| word.trim_start_matches('V'))
        .find(|word| is_version_number(word))?;
    Some(version.chars().take(MAX_VERSION_CHARS).collect())
}

fn is_version_number(word: &str) -> bool {
    word.split('.').count() == 3
        && word
            .chars()
            .all(|character| character.is_ascii_digit() || character == '.')
}

fn unpack(archive: &[u8], folder: &Path, max_bytes: u64) -> Result<(), Reason> {
    let mut archive = tar::Archive::new(GzDecoder::new(archive).take(max_bytes));
    let unpacked = archive.unpack(folder);

    let has_reached_limit = archive.into_inner().limit() == 0;
    if has_reached_limit {
        return Err(Reason::new(
            ReasonCode::OutputLimit,
            "the source is larger than the agent's --program-disk",
        ));
    }
    unpacked.map_err(|error| {
        Reason::new(
            ReasonCode::FetchFailed,
            format!("the source cannot be unpacked: {error}"),
        )
    })
}

async fn fetch(url: &str, commit: &str, scratch: &Entry, limits: &Limits) -> Result<(), Reason> {
    let tree = scratch.tree();
    let mut fetching = std::pin::pin!(warpfleet_git::check_out(url, commit, &tree));
    loop {
        if let Ok(result) = tokio::time::timeout(FETCH_CHECK_INTERVAL, &mut fetching).await {
            return result.map_err(|problem| {
                Reason::new(ReasonCode::FetchFailed, format!("the agent {problem}"))
            });
        }
        limits.check_time("the fetch")?;
        limits.check_disk("the fetch", scratch)?;
    }
}
