//! `doctor`: says what this machine can run, and how to get what it lacks.

use serde::Serialize;
use warpfleet_agent::{Card, ComputeMode, Machine};
use warpfleet_compiler::{INSTALL_ADVICE, Toolchain, find_triton, ptxas_path};
use warpfleet_emulator::Profile;
use warpfleet_model::Target;
use warpfleet_wording::counted;

use crate::arguments::Programs;
use crate::console::note;
use crate::context::Context;
use crate::execution::programs;
use crate::failure::Failure;
use crate::output::{Column, Field, Format, Listing};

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
    fn first_line(&self) -> &str {
        self.detail.lines().next().unwrap_or_default()
    }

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
    findings.extend(gpus(&mut machine).await);
    if !machine.gpus.is_empty() {
        findings.push(counters());
    }
    findings.extend(compilers(&machine.gpus));
    findings.push(triton());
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
            Column::new("detail", |finding| Field::text(finding.first_line())),
        ],
        if_empty: "",
    };
    listing.print(&findings, context.format)?;

    // A table would wrap the commands of a cure, and so spoil them for pasting.
    if matches!(context.format, Format::Table | Format::Markdown) {
        for finding in &findings {
            if let Some((_, cure)) = finding.detail.split_once('\n') {
                note(format!("\n{cure}"));
            }
        }
    }
    Ok(())
}

fn emulator() -> Finding {
    let profiles = counted(Profile::built_in().len(), "profile");
    let detail = format!("{profiles}; runs built-ins and PTX with nothing else installed");
    Finding::ok("emulator", detail)
}

async fn gpus(machine: &mut Machine) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(problem) = &machine.gpu_problem {
        findings.push(Finding::missing(
            "GPU",
            format!("{problem}, so only profiles run here"),
        ));
    }
    for gpu in machine.gpus.clone() {
        let detail = format!(
            "{}, compute capability {}, {} MiB, {}",
            gpu.name,
            gpu.device.compute_capability,
            gpu.device.memory_bytes >> 20,
            gpu.uuid.as_deref().unwrap_or_default()
        );
        if let Some(problem) = Machine::why_unusable(&gpu).await {
            findings.push(Finding::missing("GPU", format!("{detail}; {problem}")));
            continue;
        }
        findings.push(match machine.describe_card(&gpu).await {
            Some(card) => with_state_of(&card, detail),
            None => Finding::missing("GPU", format!("{detail}; the driver has lost it")),
        });
    }
    findings
}

fn counters() -> Finding {
    match warpfleet_agent::find_counting_tools() {
        Ok(tools) => {
            let tools: Vec<String> = tools.iter().map(ToString::to_string).collect();
            let detail = format!(
                "{}; `warpfleet explain stream` tries the permission",
                tools.join(", ")
            );
            Finding::ok("counters", detail)
        }
        Err(advice) => Finding::missing("counters", advice),
    }
}

fn with_state_of(card: &Card, mut detail: String) -> Finding {
    if card.compute_mode == ComputeMode::ExclusiveProcess {
        detail += "; in exclusive-process mode, so cells wait while another process holds it";
    }
    if card.drives_display {
        detail += "; it drives a display, so results are disturbed while the screen is redrawn";
    }
    Finding::ok("GPU", detail)
}

fn compilers(gpus: &[Target]) -> Vec<Finding> {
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

    let ptxas = match ptxas_path() {
        Some(path) => Finding::ok("ptxas", path.display().to_string()),
        None => Finding::missing(
            "ptxas",
            "makes the emulated times of .ptx files more accurate; it comes with Triton and with the CUDA toolkit",
        ),
    };

    let mut findings = vec![nvrtc, headers(&toolchain), nvcc, ptxas];
    let oldest_gpu = gpus.iter().map(|gpu| gpu.device.compute_capability).min();
    if let Some(advice) = oldest_gpu.and_then(|gpu| toolchain.advice_if_too_old(gpu.number())) {
        findings.push(Finding::missing("older NVRTC", advice));
    }
    findings
}

fn triton() -> Finding {
    match find_triton() {
        Ok(description) => Finding::ok("Triton", description),
        Err(problem) => Finding::missing("Triton", format!("only for .py files: {problem}")),
    }
}

fn headers(toolchain: &Toolchain) -> Finding {
    match toolchain.describe_headers() {
        Ok(offer) => Finding::ok("CUDA headers", offer),
        Err(problem) => Finding::missing("CUDA headers", problem),
    }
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
