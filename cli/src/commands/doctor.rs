//! `doctor`: says what this machine can run, and how to get what it lacks.

use serde::Serialize;
use warpfleet_agent::Machine;
use warpfleet_compiler::{HEADER_SETS, INSTALL_ADVICE, Toolchain};
use warpfleet_emulator::Profile;
use warpfleet_wording::counted;

use crate::arguments::Programs;
use crate::context::Context;
use crate::execution::programs;
use crate::failure::Failure;
use crate::output::{Column, Field, Listing};

#[derive(Serialize)]
struct Finding {
    part: &'static str,
    status: Status,
    /// What the part offers, or what to do about its absence.
    detail: String,
}

#[derive(Clone, Copy, strum::Display, Serialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Missing,
}

impl Finding {
    fn ok(part: &'static str, detail: impl ToString) -> Self {
        Self {
            part,
            status: Status::Ok,
            detail: detail.to_string(),
        }
    }

    fn missing(part: &'static str, advice: impl ToString) -> Self {
        Self {
            part,
            status: Status::Missing,
            detail: advice.to_string(),
        }
    }
}

pub async fn doctor(context: &Context) -> Result<(), Failure> {
    let mut machine = Machine::discover(Vec::new()).await;
    let mut findings = vec![emulator()];
    findings.extend(gpus(&machine));
    findings.extend(compilers());
    findings.push(sandbox(context, &mut machine));
    findings.push(match context.fleet_url() {
        Some(url) => coordinator(context, &url).await,
        None => database(context).await,
    });

    let listing = Listing::<Finding> {
        name: "findings",
        columns: vec![
            Column::new("part", |finding| Field::text(finding.part)),
            Column::new("status", |finding| Field::text(finding.status)),
            Column::new("detail", |finding| Field::text(&finding.detail)),
        ],
        if_empty: "",
    };
    Ok(listing.print(&findings, context.format)?)
}

fn emulator() -> Finding {
    let profiles = counted(Profile::built_in().len(), "profile");
    let detail = format!("{profiles}; runs built-ins and PTX with nothing else installed");
    Finding::ok("emulator", detail)
}

fn gpus(machine: &Machine) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(problem) = &machine.gpu_problem {
        findings.push(Finding::missing(
            "GPU",
            format!("{problem}, so only profiles run here"),
        ));
    }
    for gpu in &machine.gpus {
        let detail = format!(
            "{}, compute capability {}, {} MiB, {}",
            gpu.name,
            gpu.device.compute_capability,
            gpu.device.memory_bytes >> 20,
            gpu.uuid.as_deref().unwrap_or_default()
        );
        findings.push(Finding::ok("GPU", detail));
    }
    findings
}

fn compilers() -> Vec<Finding> {
    let toolchain = match Toolchain::find() {
        Ok(toolchain) => toolchain,
        Err(problem) => return vec![Finding::missing("NVRTC", problem)],
    };
    let nvrtc = match toolchain.describe_nvrtc() {
        Some(description) => Finding::ok("NVRTC", description),
        None => Finding::missing("NVRTC", format!("compiles .cu files: {INSTALL_ADVICE}")),
    };
    let nvcc = match toolchain.describe_nvcc() {
        Some(description) => Finding::ok("nvcc", description),
        None => Finding::missing(
            "nvcc",
            "only for .cu files with host code in them; it comes with the CUDA toolkit",
        ),
    };
    vec![nvrtc, headers(&toolchain), nvcc]
}

fn headers(toolchain: &Toolchain) -> Finding {
    let missing: Vec<&str> = HEADER_SETS
        .into_iter()
        .filter(|header| !toolchain.has_header(header))
        .collect();
    if missing.is_empty() {
        return Finding::ok(
            "CUDA headers",
            "half precision, cooperative groups, CUB and tensor cores",
        );
    }
    let advice = format!("NVRTC lacks {}: {INSTALL_ADVICE}", missing.join(", "));
    Finding::missing("CUDA headers", advice)
}

fn sandbox(context: &Context, machine: &mut Machine) -> Finding {
    match programs::enable_for_command(context, &Programs::default(), machine) {
        Ok(()) => Finding::ok("sandbox", "bubblewrap; runs programs with --allow-programs"),
        Err(failure) => Finding::missing("sandbox", failure),
    }
}

async fn coordinator(context: &Context, url: &str) -> Finding {
    let targets = match context.connect(url).await {
        Ok(client) => client.targets().await,
        Err(failure) => Err(failure),
    };
    match targets {
        Ok(targets) => Finding::ok(
            "coordinator",
            format!("{url}, with {}", counted(targets.len(), "target")),
        ),
        Err(failure) => Finding::missing("coordinator", failure),
    }
}

async fn database(context: &Context) -> Finding {
    let path = match context.database() {
        Ok(path) => path,
        Err(failure) => return Finding::missing("database", failure),
    };
    if !path.exists() {
        return Finding::ok(
            "database",
            format!("{} will be made by the first run", path.display()),
        );
    }
    match context.client().await {
        Ok(_) => Finding::ok("database", path.display()),
        Err(failure) => Finding::missing("database", failure),
    }
}
