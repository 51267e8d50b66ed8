//! Turns a program's source into a built tree in the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use flate2::read::GzDecoder;
use warpfleet_model::{
    BlobId, Blobs, ComputeCapability, Program, Reason, ReasonCode, Source, Target,
};

use super::cache::Entry;
use super::limits::Limits;
use super::record::BuildRecord;
use super::sandbox::{Purpose, Sandbox};
use super::supervisor::{Stdout, Supervisor};
use super::trace::{Trace, Tracer};
use super::{ProgramError, Programs};
use crate::link::Revocation;

/// While a git fetch runs, its time and its disk use are checked this often.
const FETCH_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_VERSION_CHARS: usize = 100;
/// The fields of /proc/cpuinfo that decide what `-march=native` means, on x86 and on Arm.
const PROCESSOR_FIELDS: [&str; 4] = ["model name", "flags", "CPU part", "Features"];

/// A finished build. It stays in the cache for as long as this lives.
pub struct BuiltProgram {
    pub entry: Entry,
    /// What a result's environment says about the build.
    pub facts: BTreeMap<String, String>,
}

pub struct BuildPlan {
    /// The hash of all that is known to decide the build before it runs. Its `BuildRecord` has the rest.
    pub key: BlobId,
    /// The compilers' versions, such as `c++ 12.2.0, nvcc 13.0.88`.
    toolchain: Option<String>,
    /// Names the run that wants the build. No other process uses the same name.
    run: String,
    program: Program,
    blobs: Blobs,
    architecture: Option<ComputeCapability>,
}

impl BuildPlan {
    /// Blocks while it asks the compilers for their versions.
    pub fn new(
        sandbox: &Sandbox,
        program: Program,
        blobs: Blobs,
        target: &Target,
        run: String,
    ) -> Self {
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
            sandbox.shared_paths(),
            sandbox.builds_have_network(),
            describe_processor(),
        );
        Self {
            key: BlobId::of(format!("{inputs:?}").as_bytes()),
            toolchain,
            run,
            program,
            blobs,
            architecture,
        }
    }

    /// Looks in the cache for a build whose inputs are unchanged. Blocks.
    pub fn find_cached(&self, programs: &Programs) -> io::Result<Option<BuiltProgram>> {
        let files = programs.sandbox.shared_files();
        for entry in programs.cache.find(self.key)? {
            if let Some(record) = BuildRecord::read_if_current(&entry, &self.run, &files) {
                entry.mark_as_used()?;
                return Ok(Some(self.built(entry, record)));
            }
        }
        Ok(None)
    }

    /// Gets the source, runs the build's steps in sandboxes, and puts the tree into the cache. Blocks.
    pub fn execute(
        &self,
        programs: &Programs,
        revocation: &Revocation,
    ) -> Result<BuiltProgram, ProgramError> {
        let tracer = programs
            .can_trace
            .then(|| Tracer::new(programs.sandbox.shared_files()));
        let mut outcome = self.build_in_scratch(programs, revocation, tracer.as_ref());
        let mut trace = tracer.map(Tracer::finish);

        // LeakSanitizer and debuggers do not work under a tracer.
        if matches!(outcome, Err(ProgramError::Failed(_)))
            && trace.take_if(|trace| trace.has_used_ptrace).is_some()
        {
            outcome = self.build_in_scratch(programs, revocation, None);
        }

        let scratch = outcome?;
        let record = self.record(trace, &programs.sandbox);
        record.write(&scratch)?;
        Ok(self.built(programs.cache.keep(scratch, self.key)?, record))
    }

    fn build_in_scratch(
        &self,
        programs: &Programs,
        revocation: &Revocation,
        tracer: Option<&Tracer>,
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
                tracer,
            };
            supervisor.run(arguments)?;
        }
        Ok(scratch)
    }

    fn record(&self, trace: Option<Trace>, sandbox: &Sandbox) -> BuildRecord {
        if self.program.build.is_empty() {
            return BuildRecord::default();
        }
        let Some(trace) = trace.filter(|trace| !trace.has_gaps) else {
            return BuildRecord {
                only_for_run: Some(self.run.clone()),
                ..BuildRecord::default()
            };
        };

        let may_have_downloaded = trace.has_connected && sandbox.builds_have_network();
        let inputs = trace.inputs.finish();
        BuildRecord {
            digest: Some(inputs.digest()),
            inputs,
            only_for_run: may_have_downloaded.then(|| self.run.clone()),
        }
    }

    fn built(&self, entry: Entry, record: BuildRecord) -> BuiltProgram {
        let mut facts = BTreeMap::new();
        if let Some(toolchain) = &self.toolchain {
            facts.insert("toolchain".into(), toolchain.clone());
        }
        if let Some(digest) = record.digest {
            facts.insert("build_inputs".into(), digest);
        }
        BuiltProgram { entry, facts }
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
                    .run_until_cancelled(self.fetch(url, commit, scratch, limits));
                match tokio::runtime::Handle::current().block_on(fetching) {
                    Some(result) => Ok(result?),
                    None => Err(ProgramError::Cancelled),
                }
            }
        }
    }

    async fn fetch(
        &self,
        url: &str,
        commit: &str,
        scratch: &Entry,
        limits: &Limits,
    ) -> Result<(), Reason> {
        let tree = scratch.tree();
        let mut fetching = std::pin::pin!(async {
            warpfleet_git::check_out(url, commit, &tree).await?;
            if !self.program.build.is_empty() {
                warpfleet_git::date_by_remote_history(&tree).await?;
            }
            Ok::<(), String>(())
        });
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
}

/// Hosts with different processors may share a cache, as in a home folder on NFS.
fn describe_processor() -> BTreeSet<String> {
    let listing = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    listing
        .lines()
        .filter(|line| PROCESSOR_FIELDS.iter().any(|field| line.starts_with(field)))
        .map(String::from)
        .collect()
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
