//! Builds the `warpfleet agent` command that each job runs.
//!
//! All of it is validated here, so that a mistake shows now and not after hours in Slurm's queue.

use std::ffi::OsString;
use std::path::Path;

use warpfleet_proto::is_loopback;

use crate::arguments::{Programs, Slurm};
use crate::console::note;
use crate::context::{Context, CredentialPaths};
use crate::execution::{profiles, programs};
use crate::failure::Failure;
use crate::system::variable;

pub fn agent_command(context: &Context, options: &Slurm) -> Result<Vec<OsString>, Failure> {
    let has_profiles = !profiles::matching(&options.profiles, &options.emulate)?.is_empty();
    if !has_profiles && options.gpus == 0 && options.programs.offer_host.is_none() {
        return Err(Failure::BadInput(
            "with --gpus 0 there is nothing to offer; --emulate adds profiles".into(),
        ));
    }

    let mut words: Vec<OsString> = vec![std::env::current_exe()?.into(), "agent".into()];
    words.push(format!("--coordinator={}", coordinator_url(context)?).into());
    words.extend(credential_options(&context.credential_paths)?);
    words.push(format!("--leave-when-idle={}s", options.leave_when_idle.as_secs()).into());
    if let Some(threads) = options.threads {
        words.push(format!("--threads={threads}").into());
    }
    for pattern in &options.emulate {
        words.push(format!("--emulate={pattern}").into());
    }
    for path in &options.profiles.profile_files {
        words.push(file_option("--profile", path.as_ref())?);
    }
    words.extend(program_options(&options.programs)?);
    Ok(words)
}

fn coordinator_url(context: &Context) -> Result<String, Failure> {
    let Some(url) = context.fleet_url() else {
        return Err(Failure::BadInput(
            "name the agents' coordinator with --credentials or --coordinator".into(),
        ));
    };
    let credentials = context.credentials.for_grpc()?;
    let endpoint = credentials.endpoint(&url).map_err(Failure::BadInput)?;
    if endpoint.uri().host().is_some_and(is_loopback) {
        note(format!(
            "{url} is loopback, so only jobs on the coordinator's own host will reach it."
        ));
    }
    Ok(url)
}

/// Slurm stores a job's arguments and its environment, so secrets are passed only as paths.
fn credential_options(paths: &CredentialPaths) -> Result<Vec<OsString>, Failure> {
    if paths.token.is_none() && variable("WARPFLEET_TOKEN").is_some() {
        return Err(Failure::BadInput(
            "Slurm would store WARPFLEET_TOKEN with the job; unset it, and use --credentials or --token-file".into(),
        ));
    }

    let mut words = Vec::new();
    if let Some(path) = &paths.credentials {
        words.push(file_option("--credentials", path)?);
    }
    if let Some(path) = &paths.token {
        words.push(file_option("--token-file", path)?);
    }
    if let Some(path) = &paths.authority {
        words.push(file_option("--ca-file", path)?);
    }
    Ok(words)
}

fn program_options(options: &Programs) -> Result<Vec<OsString>, Failure> {
    programs::validate(options)?;
    // Naming every field makes the compiler point here when an option is added.
    let Programs {
        allow_programs,
        offer_host,
        program_paths,
        program_memory,
        program_disk,
        build_network,
    } = options;

    let mut words: Vec<OsString> = Vec::new();
    if *allow_programs {
        words.push("--allow-programs".into());
    }
    match offer_host {
        Some(Some(name)) => words.push(format!("--offer-host={name}").into()),
        Some(None) => words.push("--offer-host".into()),
        None => {}
    }
    if let Some(bytes) = program_memory {
        words.push(format!("--program-memory={bytes}").into());
    }
    if let Some(bytes) = program_disk {
        words.push(format!("--program-disk={bytes}").into());
    }
    if *build_network {
        words.push("--build-network".into());
    }
    for path in program_paths {
        words.push("--program-path".into());
        words.push(std::path::absolute(path)?.into());
    }
    Ok(words)
}

fn file_option(option: &str, path: &Path) -> Result<OsString, Failure> {
    if !path.is_file() || path.starts_with("/dev/stdin") || path.starts_with("/dev/fd") {
        return Err(Failure::BadInput(format!(
            "{option}: {} is no file that a job could read later",
            path.display()
        )));
    }
    let mut word = OsString::from(format!("{option}="));
    word.push(std::path::absolute(path)?);
    Ok(word)
}
