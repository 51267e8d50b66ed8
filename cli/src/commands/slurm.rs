//! `slurm`: starts agents as Slurm jobs.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::arguments::{Global, Programs, Slurm};
use crate::connection::variable;
use crate::failure::Failure;
use crate::note;
use crate::output::Listing;

/// The agent's command line comes as arguments, so no user's text is ever shell code.
const SCRIPT: &str = r#"#!/bin/sh
# Slurm leaves this unset in a job that has no GPU, and CUDA would then show them all.
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-}"
# Slurm numbers GPUs by bus, and CUDA by speed unless it is told.
export CUDA_DEVICE_ORDER=PCI_BUS_ID
# In the shell's place, the agent gets the signal that is sent to the shell.
exec "$@"
"#;

/// sbatch(1) says that its signal may come this much too soon.
const SIGNAL_SLACK: Duration = Duration::from_secs(60);
/// Slurm holds the signal's time in 16 bits.
const LONGEST_DRAIN: Duration = Duration::from_hours(18);

pub fn slurm(global: &Global, options: &Slurm) -> Result<(), Failure> {
    let arguments = [
        job_options(options)?,
        vec!["/dev/stdin".into()],
        agent_command(global, options)?,
    ]
    .concat();
    let mut records = Vec::new();
    let ending =
        (0..options.agents).try_for_each(|_| sbatch(&arguments).map(|job| records.push(job)));
    // Jobs that were queued before a refusal will run, so their ids are printed either way.
    if !records.is_empty() {
        let printed = Listing {
            name: "jobs",
            columns: &["job", "cluster"],
            records,
            if_empty: "",
        }
        .print(global.format);
        return ending.and(printed.map_err(Failure::from));
    }
    ending
}

fn job_options(options: &Slurm) -> Result<Vec<OsString>, Failure> {
    let bad = |text: &str| Err(Failure::BadInput(text.into()));
    if options.drain_before > LONGEST_DRAIN {
        return bad("--drain-before can be 18h at most");
    }
    if options.time <= options.drain_before + SIGNAL_SLACK {
        return bad(
            "--time must exceed --drain-before by more than a minute, or the agents may drain as they start",
        );
    }
    if options
        .sbatch_options
        .first()
        .is_some_and(|word| !word.as_encoded_bytes().starts_with(b"-"))
    {
        return bad("only options of sbatch can follow `--`, such as --partition=gpu");
    }
    let minutes = options.time.as_millis().div_ceil(60_000);
    let mut words = Vec::from(["--job-name=warpfleet", "--nodes=1"].map(OsString::from));
    words.push(format!("--time={minutes}").into());
    words.extend((options.gpus > 0).then(|| format!("--gres=gpu:{}", options.gpus).into()));
    // The last of two options wins, so the user's replace those above and not those below.
    words.extend(options.sbatch_options.iter().cloned());
    // An option of theirs that lacks its value takes this one, which is Slurm's default anyway.
    words.push("--ntasks=1".into());
    // `B:` signals the agent alone, and spares the GPU worker that is to finish its cell.
    words.push(format!("--signal=B:TERM@{}", options.drain_before.as_secs()).into());
    words.push("--parsable".into());
    Ok(words)
}

fn agent_command(global: &Global, options: &Slurm) -> Result<Vec<OsString>, Failure> {
    if options
        .profiles
        .with_built_ins(&options.emulate)?
        .is_empty()
        && options.gpus == 0
        && options.programs.offer_host.is_none()
    {
        return Err(Failure::BadInput(
            "with --gpus 0 there is nothing to offer; --emulate adds profiles".into(),
        ));
    }
    let mut words = vec![std::env::current_exe()?.into(), "agent".into()];
    words.push(format!("--coordinator={}", coordinator(global)?).into());
    words.extend(credential_options(global)?);
    words.push(format!("--leave-when-idle={}s", options.leave_when_idle.as_secs()).into());
    words.extend(
        options
            .threads
            .map(|threads| format!("--threads={threads}").into()),
    );
    words.extend(
        options
            .emulate
            .iter()
            .map(|pattern| format!("--emulate={pattern}").into()),
    );
    for path in &options.profiles.profile_files {
        words.push(file_option("--profile", path.as_ref())?);
    }
    words.extend(program_options(&options.programs)?);
    Ok(words)
}

fn program_options(programs: &Programs) -> Result<Vec<OsString>, Failure> {
    let Programs {
        allow_programs,
        offer_host,
        program_paths,
        program_memory,
        program_disk,
        build_network,
    } = programs;
    programs.require_allowed_for_host()?;
    let options = [
        allow_programs.then(|| "--allow-programs".into()),
        offer_host.as_ref().map(|name| {
            name.as_ref()
                .map_or("--offer-host".into(), |name| format!("--offer-host={name}"))
        }),
        program_memory.map(|bytes| format!("--program-memory={bytes}")),
        program_disk.map(|bytes| format!("--program-disk={bytes}")),
        build_network.then(|| "--build-network".into()),
    ];
    let mut words = Vec::from_iter(options.into_iter().flatten().map(OsString::from));
    for path in program_paths {
        words.extend(["--program-path".into(), std::path::absolute(path)?.into()]);
    }
    Ok(words)
}

/// A fault in the URL or the credentials shows now, and not after hours in Slurm's queue.
fn coordinator(global: &Global) -> Result<String, Failure> {
    let unnamed = || {
        Failure::BadInput("name the agents' coordinator with --credentials or --coordinator".into())
    };
    let url = global.fleet_url().ok_or_else(unnamed)?;
    let endpoint = global
        .credentials
        .credentials()?
        .endpoint(&url)
        .map_err(Failure::BadInput)?;
    if endpoint
        .uri()
        .host()
        .is_some_and(warpfleet_proto::is_loopback)
    {
        note(format!(
            "{url} is loopback, so only jobs on the coordinator's own host will reach it."
        ));
    }
    Ok(url)
}

/// Slurm stores a job's arguments and its environment, so secrets go by path alone.
fn credential_options(global: &Global) -> Result<Vec<OsString>, Failure> {
    let [credentials_file, token_file, ca_file] = global.credential_files();
    if token_file.is_none() && variable("WARPFLEET_TOKEN").is_some() {
        return Err(Failure::BadInput(
            "Slurm would store WARPFLEET_TOKEN with the job; unset it, and use --credentials or --token-file".into(),
        ));
    }
    let files = [
        ("--credentials", credentials_file),
        ("--token-file", token_file),
        ("--ca-file", ca_file),
    ];
    files
        .into_iter()
        .filter_map(|(option, path)| Some(file_option(option, &path?)))
        .collect()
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

/// A job inherits sbatch's environment, which must not give it a token, another agent's name or this host's GPUs.
fn is_withheld(name: &str) -> bool {
    name == "CUDA_VISIBLE_DEVICES" || (name.starts_with("WARPFLEET_") && name != "WARPFLEET_LOG")
}

/// Queues one job. What sbatch has to say goes straight to standard error.
fn sbatch(arguments: &[OsString]) -> Result<serde_json::Value, Failure> {
    let mut command = Command::new("sbatch");
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    command
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(is_withheld)));
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Failure::Failed("there is no sbatch on the PATH; run this on a login node".into())
        }
        _ => Failure::Failed(format!("cannot start sbatch: {error}")),
    })?;
    // An sbatch that refuses its options never reads the script, and its status says so.
    _ = child
        .stdin
        .take()
        .map(|mut input| input.write_all(SCRIPT.as_bytes()));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(Failure::Failed(format!(
            "sbatch refused a job ({})",
            output.status
        )));
    }
    // A site's wrapper may print lines of its own.
    let text = String::from_utf8_lossy(&output.stdout);
    let job = text.lines().rev().map(str::trim).find_map(|line| {
        let (job, cluster) = line
            .split_once(';')
            .map_or((line, None), |(job, cluster)| (job, Some(cluster)));
        Some(json!({"job": job.parse::<u32>().ok()?, "cluster": cluster}))
    });
    job.ok_or_else(|| Failure::Failed(format!("sbatch printed no job id, but {:?}", text.trim())))
}
