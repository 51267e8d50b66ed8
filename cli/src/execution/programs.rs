//! Lets this machine build and run programs, as far as the options allow that.

use std::path::{Path, PathBuf};

use warpfleet_agent::{Machine, ProgramSettings, host_name};
use warpfleet_model::Target;

use crate::arguments::Programs;
use crate::context::Context;
use crate::failure::Failure;
use crate::system::folders::data_folder;
use crate::system::variable;

const DEFAULT_DISK_BYTES: u64 = 20 << 30;

/// This machine as a target for programs that need no GPU.
pub fn host_target(options: &Programs) -> Target {
    let name = options.offer_host.clone().flatten();
    Target::host(&name.unwrap_or_else(host_name))
}

pub fn validate(options: &Programs) -> Result<(), Failure> {
    if options.offer_host.is_some() && !options.allow_programs {
        return Err(Failure::BadInput(
            "a host runs nothing but programs, so --offer-host needs --allow-programs".into(),
        ));
    }
    Ok(())
}

/// Gives the machine a sandbox. Builds are kept in `state_folder`, which no program may see.
pub fn enable(
    context: &Context,
    options: &Programs,
    machine: &mut Machine,
    state_folder: &Path,
) -> Result<(), Failure> {
    let mut shared = options.program_paths.clone();
    shared.retain(|path| !path.as_os_str().is_empty());
    let settings = ProgramSettings {
        cache: state_folder.join("programs"),
        shared,
        secrets: secret_paths(context, state_folder),
        memory_bytes: options.program_memory,
        disk_bytes: options.program_disk.unwrap_or(DEFAULT_DISK_BYTES),
        builds_have_network: options.build_network,
    };
    let programs = tokio::task::block_in_place(|| warpfleet_agent::Programs::allow(settings));

    machine.programs = Some(programs.map_err(Failure::BadInput)?);
    machine.host = options.offer_host.is_some().then(|| host_target(options));
    Ok(())
}

/// Does what `enable` does for an agent inside a command, which keeps its builds in the user's cache folder.
pub fn enable_for_command(
    context: &Context,
    options: &Programs,
    machine: &mut Machine,
) -> Result<(), Failure> {
    let Some(cache) = dirs::cache_dir() else {
        return Err(Failure::Failed(
            "there is no cache folder for builds, because HOME is not set".into(),
        ));
    };
    enable(context, options, machine, &cache.join("warpfleet"))
}

/// The files and folders that the sandbox must hide.
fn secret_paths(context: &Context, state_folder: &Path) -> Vec<PathBuf> {
    let systemd_credentials = variable("CREDENTIALS_DIRECTORY").map(PathBuf::from);
    let paths = [
        context.credential_paths.credentials.clone(),
        context.credential_paths.token.clone(),
        systemd_credentials,
        data_folder().ok(),
        context.database().ok(),
        Some(state_folder.to_owned()),
    ];
    paths.into_iter().flatten().collect()
}
