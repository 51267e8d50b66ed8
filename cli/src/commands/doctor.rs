//! `doctor`: what this machine can run, and how to get what it lacks.

use serde_json::{Value, json};
use warpfleet_agent::Machine;
use warpfleet_emulator::Profile;
use warpfleet_matrix::number::counted;
use warpfleet_submitter::{HEADER_SETS, INSTALL_ADVICE, Toolchain};

use super::fleet;
use crate::arguments::{Global, Programs};
use crate::connection;
use crate::failure::Failure;
use crate::output::Listing;

fn finding(part: &str, state: Result<String, String>) -> Value {
    let status = if state.is_ok() { "ok" } else { "missing" };
    json!({"part": part, "status": status, "detail": state.unwrap_or_else(|advice| advice)})
}

pub async fn doctor(global: &Global) -> Result<(), Failure> {
    let profiles = counted(Profile::built_in().len(), "profile");
    let mut records = vec![finding(
        "emulator",
        Ok(format!(
            "{profiles}; runs built-ins and PTX with nothing else installed"
        )),
    )];
    let mut machine = Machine::discover(Vec::new()).await;
    records.extend(
        machine
            .gpu_problem
            .iter()
            .map(|problem| finding("GPU", Err(format!("{problem}, so only profiles run here")))),
    );
    records.extend(machine.gpus.iter().map(|gpu| {
        let (device, uuid) = (&gpu.device, gpu.uuid.as_deref().unwrap_or_default());
        finding(
            "GPU",
            Ok(format!(
                "{}, compute capability {}, {} MiB, {uuid}",
                gpu.name,
                device.compute_capability,
                device.memory_bytes >> 20
            )),
        )
    }));
    records.extend(compilers());
    let sandbox = Programs::default()
        .equip_for_command(global, &mut machine)
        .map_err(|failure| failure.to_string());
    records.push(finding(
        "sandbox",
        sandbox.map(|()| "bubblewrap; runs programs with --allow-programs".into()),
    ));
    records.push(match global.fleet_url() {
        Some(url) => {
            let targets = async {
                fleet::known_targets(&mut connection::client(global.connect(&url).await?)).await
            };
            let state = targets
                .await
                .map(|targets| format!("{url}, with {}", counted(targets.len(), "target")));
            finding("coordinator", state.map_err(|failure| failure.to_string()))
        }
        None => finding(
            "database",
            database(global)
                .await
                .map_err(|failure| failure.to_string()),
        ),
    });
    Ok(Listing {
        name: "findings",
        columns: &["part", "status", "detail"],
        records,
        if_empty: "",
    }
    .print(global.format)?)
}

fn compilers() -> Vec<Value> {
    let toolchain = match Toolchain::find() {
        Ok(toolchain) => toolchain,
        Err(problem) => return vec![finding("NVRTC", Err(problem))],
    };
    let headers = match HEADER_SETS
        .into_iter()
        .filter(|header| !toolchain.has_header(header))
        .collect::<Vec<_>>()
    {
        missing if missing.is_empty() => {
            Ok("half precision, cooperative groups, CUB and tensor cores".into())
        }
        missing => Err(format!(
            "NVRTC lacks {}: {INSTALL_ADVICE}",
            missing.join(", ")
        )),
    };
    let no_nvcc = "only for .cu files with host code in them; it comes with the CUDA toolkit";
    vec![
        finding(
            "NVRTC",
            toolchain
                .describe_nvrtc()
                .ok_or_else(|| format!("compiles .cu files: {INSTALL_ADVICE}")),
        ),
        finding("CUDA headers", headers),
        finding(
            "nvcc",
            toolchain.describe_nvcc().ok_or_else(|| no_nvcc.into()),
        ),
    ]
}

async fn database(global: &Global) -> Result<String, Failure> {
    let path = global.database()?;
    if !path.exists() {
        return Ok(format!("{} will be made by the first run", path.display()));
    }
    global.client().await.map(|_| path.display().to_string())
}
