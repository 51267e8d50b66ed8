//! Lists a captured program's kernels: for people, as a CSV file, and as a program's rows.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use bytesize::ByteSize;
use serde::Serialize;
use warpfleet_capture::{Benchmark, Fate, KernelReport, MATRIX_FILE};
use warpfleet_results::csv;
use warpfleet_wording::{counted, percent};

use super::listing::write_table;
use super::{Column, Field, Format};
use crate::arguments::Capture;

/// Beyond these, only the chosen kernels are listed.
const ALWAYS_LISTED: usize = 12;
const MAX_LISTED: usize = 60;

pub struct CaptureSummary<'a> {
    pub options: &'a Capture,
    /// How many of the program's processes have used CUDA.
    pub processes: usize,
    pub untimed_launches: usize,
    pub kernels: &'a [KernelReport],
    /// The size of the files.
    pub bytes: u64,
}

fn benchmark_of(kernel: &KernelReport) -> Option<&Benchmark> {
    match &kernel.fate {
        Fate::Written(benchmark) => Some(benchmark),
        _ => None,
    }
}

impl CaptureSummary<'_> {
    pub fn to_text(&self) -> io::Result<String> {
        if self.processes == 0 {
            return Ok("warpfleet: the program did not use CUDA, so nothing was captured. If it did, see that its environment is passed on, and that TMPDIR may hold libraries.".into());
        }
        if self.kernels.is_empty() {
            return Ok("warpfleet: no launch was seen, so nothing was captured.".into());
        }

        let is_listed = |(rank, kernel): &(usize, &KernelReport)| {
            *rank < ALWAYS_LISTED || !matches!(kernel.fate, Fate::NotChosen)
        };
        let listed = Vec::from_iter(
            self.kernels
                .iter()
                .enumerate()
                .filter(is_listed)
                .map(|(_, kernel)| kernel)
                .take(MAX_LISTED),
        );
        let mut table = Vec::new();
        write_table(
            &mut table,
            Format::Table,
            &columns(),
            &|visit| listed.iter().copied().try_for_each(visit),
            "",
        )?;
        let mut text = format!("\n{}", String::from_utf8_lossy(&table));
        if listed.len() < self.kernels.len() {
            text += &format!(
                "and {} more, which kernels.csv lists\n",
                self.kernels.len() - listed.len()
            );
        }

        text += "\n";
        for kernel in listed {
            let remarks = match &kernel.fate {
                Fate::NotChosen => Vec::new(),
                Fate::Failed(why) => vec![format!("{} was not captured: {why}.", kernel.name)],
                Fate::Written(benchmark) => benchmark
                    .remarks
                    .iter()
                    .map(|remark| format!("{}: {remark}.", kernel.name))
                    .collect(),
            };
            text.extend(
                remarks
                    .iter()
                    .map(|remark| Format::Table.list_item(remark) + "\n"),
            );
        }
        if self.untimed_launches > 0 {
            let remark = format!(
                "The shares leave out {} of the launches, whose times were lost or which the driver refused.",
                self.untimed_launches
            );
            text += &(Format::Table.list_item(&remark) + "\n");
        }
        Ok(text + &self.conclusion())
    }

    fn conclusion(&self) -> String {
        let written = Vec::from_iter(
            self.kernels
                .iter()
                .filter(|kernel| benchmark_of(kernel).is_some()),
        );
        if written.is_empty() {
            let is_any_chosen = self
                .kernels
                .iter()
                .any(|kernel| !matches!(kernel.fate, Fate::NotChosen));
            return if is_any_chosen {
                "No benchmark was written."
            } else {
                "No launch matches --kernel and --occurrence, so no benchmark was written."
            }
            .into();
        }
        let share = percent(written.iter().map(|kernel| kernel.share).sum());
        if self.options.rows.is_some() {
            return format!(
                "Timed {}, which take {share} of the program's GPU time.",
                counted(written.len(), "kernel")
            );
        }

        let folder = &self.options.output;
        let mut sentences = format!(
            "Wrote {} to {} ({}), for {share} of the kernels' time. The files hold the program's data and code, so share them only as you would share those.",
            counted(written.len(), "benchmark"),
            folder.display(),
            ByteSize(self.bytes)
        );
        if !self.options.sources.is_empty()
            && !written
                .iter()
                .filter_map(|kernel| benchmark_of(kernel))
                .any(|benchmark| benchmark.follows_source)
        {
            sentences += " None of them follows a file that --source names.";
        }
        let command = |verb, file: &str| {
            format!(
                "  warpfleet {verb} {}",
                shlex::try_quote(&folder.join(file).to_string_lossy()).unwrap_or_default()
            )
        };
        format!(
            "{}\n{}\n{}",
            Format::Table.prose(&sentences),
            command("run", MATRIX_FILE),
            command("explain", &format!("{}.toml", written[0].name))
        )
    }
}

fn columns() -> Vec<Column<KernelReport>> {
    vec![
        Column::new("kernel", |kernel| Field::text(&kernel.name)),
        Column::new("share", |kernel| Field::number(percent(kernel.share))),
        Column::new("launches", |kernel| Field::number(kernel.launches)),
        Column::new("in the program", |kernel| {
            Field::optional(kernel.program_ns, Field::DurationNs)
        }),
        Column::new("replayed cold", |kernel| {
            Field::optional(benchmark_of(kernel), |benchmark| {
                Field::DurationNs(benchmark.time_ns)
            })
        }),
        Column::new("benchmark", |kernel| match &kernel.fate {
            Fate::NotChosen => Field::Empty,
            Fate::Failed(_) => Field::text("not captured"),
            Fate::Written(benchmark) => Field::text(describe(benchmark)),
        }),
    ]
}

fn describe(benchmark: &Benchmark) -> String {
    let check = if benchmark.is_checked {
        "checked"
    } else {
        "unchecked"
    };
    let code = match (benchmark.follows_source, benchmark.runs_on_profiles) {
        (true, _) => "source",
        (false, true) => "cubin and PTX",
        (false, false) => "cubin",
    };
    format!("{check}, {code}")
}

#[derive(Serialize)]
struct ListedKernel<'a> {
    name: &'a str,
    share: f64,
    launches: usize,
    program_ns: Option<f64>,
    replay_ns: Option<f64>,
    checked: Option<bool>,
    reason: Option<&'a str>,
    grid: String,
    block: String,
    kernel: &'a str,
}

#[derive(Serialize)]
struct Row<'a> {
    benchmark: &'a str,
    time_ns: Option<f64>,
    status: &'static str,
    reason: Option<&'a str>,
}

fn failure_of(kernel: &KernelReport) -> Option<&str> {
    match &kernel.fate {
        Fate::Failed(why) => Some(why),
        _ => None,
    }
}

pub fn write_kernel_list(path: &Path, kernels: &[KernelReport]) -> io::Result<()> {
    let shape = |[x, y, z]: [u32; 3]| format!("{x}x{y}x{z}");
    let records = kernels.iter().map(|kernel| ListedKernel {
        name: &kernel.name,
        share: kernel.share,
        launches: kernel.launches,
        program_ns: kernel.program_ns,
        replay_ns: benchmark_of(kernel).map(|benchmark| benchmark.time_ns),
        checked: benchmark_of(kernel).map(|benchmark| benchmark.is_checked),
        reason: failure_of(kernel),
        grid: shape(kernel.grid),
        block: shape(kernel.block),
        kernel: &kernel.kernel,
    });
    write_csv(path, &Vec::from_iter(records))
}

/// A kernel that cannot be captured is a skipped row.
pub fn write_kernel_rows(path: &Path, kernels: &[KernelReport]) -> io::Result<()> {
    let chosen = kernels
        .iter()
        .filter(|kernel| !matches!(kernel.fate, Fate::NotChosen));
    let rows = chosen.map(|kernel| Row {
        benchmark: &kernel.name,
        time_ns: benchmark_of(kernel).map(|benchmark| benchmark.time_ns),
        status: if benchmark_of(kernel).is_some() {
            "ok"
        } else {
            "skipped"
        },
        reason: failure_of(kernel),
    });
    write_csv(path, &Vec::from_iter(rows))
}

fn write_csv<R: Serialize>(path: &Path, records: &[R]) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    csv::write_records(&mut out, &|visit| records.iter().try_for_each(visit), &[])?;
    out.flush()
}
