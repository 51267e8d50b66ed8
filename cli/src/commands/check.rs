//! `check`: validates a matrix and counts its cells, without running anything.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::Serialize;
use warpfleet_submitter::{Draft, Prepared};
use warpfleet_wording::counted;

use crate::arguments::{Matrix, Programs};
use crate::console::warn_of;
use crate::context::Context;
use crate::execution::Site;
use crate::failure::Failure;
use crate::output::{self, Column, Field, Format, Listing};

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    cells: usize,
    targets: Vec<&'a str>,
    benchmarks: Vec<BenchmarkCounts<'a>>,
}

#[derive(Serialize)]
struct BenchmarkCounts<'a> {
    benchmark: &'a str,
    cells: usize,
    targets: usize,
}

pub async fn check(context: &Context, matrix: &Matrix) -> Result<(), Failure> {
    let draft = Draft::load(matrix.request())?;
    let mut site = match context.fleet_url() {
        Some(url) => Site::fleet_at(context, &url, &matrix.profiles).await?,
        None => Site::machine(draft.plan.may_use_gpus(), &matrix.profiles).await?,
    };
    site.offer_host_if_needed(&draft.plan, &Programs::default());
    let prepared = site.prepare(draft)?;

    let targets = &prepared.cells.targets;
    let report = Report {
        name: &prepared.cells.plan.name,
        cells: prepared.list.len(),
        targets: targets.iter().map(|target| target.name.as_str()).collect(),
        benchmarks: count_by_benchmark(&prepared),
    };
    print(&report, context.format)?;
    warn_of(&prepared.cells.plan.guess_warnings());
    Ok(())
}

fn count_by_benchmark(prepared: &Prepared) -> Vec<BenchmarkCounts<'_>> {
    let mut targets_of_cells: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for cell in &prepared.list {
        let benchmark = prepared.cells.benchmark_of(cell.number);
        targets_of_cells
            .entry(benchmark)
            .or_default()
            .push(cell.target);
    }

    let mut counts = Vec::new();
    for (benchmark, targets) in targets_of_cells {
        counts.push(BenchmarkCounts {
            benchmark,
            cells: targets.len(),
            targets: BTreeSet::from_iter(targets).len(),
        });
    }
    counts
}

fn print(report: &Report<'_>, format: Format) -> std::io::Result<()> {
    if format == Format::Json {
        return output::print_json(report);
    }

    let listing = Listing::<BenchmarkCounts<'_>> {
        name: "benchmarks",
        columns: vec![
            Column::new("benchmark", |counts| Field::text(counts.benchmark)),
            Column::new("cells", |counts| Field::number(counts.cells)),
            Column::new("targets", |counts| Field::number(counts.targets)),
        ],
        if_empty: "",
    };
    listing.print(&report.benchmarks, format)?;

    if format.is_for_people() {
        let cells = counted(report.cells, "cell");
        let targets = counted(report.targets.len(), "target");
        output::print(|out| writeln!(out, "\nValid: {cells} on {targets}."))?;
    }
    Ok(())
}
