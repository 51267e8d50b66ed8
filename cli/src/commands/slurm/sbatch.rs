//! Queues one job with `sbatch`.

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::process::{Command, Stdio};

use serde::Serialize;

use crate::failure::Failure;

/// The agent's command line comes as arguments, so no user's text is ever shell code.
const SCRIPT: &str = r#"#!/bin/sh
# Slurm leaves this unset in a job that has no GPU, and CUDA would then show them all.
export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-}"
# Slurm numbers GPUs by bus, and CUDA by speed unless it is told.
export CUDA_DEVICE_ORDER=PCI_BUS_ID
# In the shell's place, the agent gets the signal that is sent to the shell.
exec "$@"
"#;

#[derive(Serialize)]
pub struct Job {
    #[serde(rename = "job")]
    pub id: u32,
    pub cluster: Option<String>,
}

/// Queues a job that runs `job_command`. What sbatch has to say goes straight to standard error.
pub fn submit(options: &[OsString], job_command: &[OsString]) -> Result<Job, Failure> {
    let spawned = Command::new("sbatch")
        .args(options)
        .args(["--parsable", "/dev/stdin"])
        .args(job_command)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| !is_withheld(name)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    let mut child = spawned.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Failure::Failed("there is no sbatch on the PATH; run this on a login node".into())
        }
        _ => Failure::Failed(format!("cannot start sbatch: {error}")),
    })?;

    if let Some(mut input) = child.stdin.take() {
        // An sbatch that refuses its options never reads the script, and its status says so.
        _ = input.write_all(SCRIPT.as_bytes());
    }
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(Failure::Failed(format!(
            "sbatch refused a job ({})",
            output.status
        )));
    }

    // A site's wrapper around sbatch may print lines of its own.
    let text = String::from_utf8_lossy(&output.stdout);
    let job = text.lines().rev().find_map(|line| parse_job(line.trim()));
    job.ok_or_else(|| Failure::Failed(format!("sbatch printed no job id, but {:?}", text.trim())))
}

/// A job inherits sbatch's environment, which must not give it a token, another agent's name or this host's GPUs.
fn is_withheld(variable: &OsStr) -> bool {
    let name = variable.to_str().unwrap_or_default();
    name == "CUDA_VISIBLE_DEVICES" || (name.starts_with("WARPFLEET_") && name != "WARPFLEET_LOG")
}

/// With `--parsable`, sbatch prints `ID` or `ID;CLUSTER`.
fn parse_job(line: &str) -> Option<Job> {
    let mut parts = line.splitn(2, ';');
    Some(Job {
        id: parts.next()?.parse().ok()?,
        cluster: parts.next().map(String::from),
    })
}
