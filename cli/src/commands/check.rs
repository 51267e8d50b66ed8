//! The commands that only read files: `check` and `benchmarks`.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::{Map, json};
use warpfleet_matrix::number::counted;
use warpfleet_matrix::{Request, built_in, not_among};
use warpfleet_submitter::Draft;

use super::site::Site;
use crate::arguments::{Global, Matrix};
use crate::failure::Failure;
use crate::output::{self, Format, Listing};

pub async fn check(global: &Global, matrix: &Matrix) -> Result<(), Failure> {
    let draft = Draft::load(matrix.request())?;
    let site = match global.fleet_url() {
        Some(url) => Site::fleet(global, &url, &matrix.profiles).await?.0,
        None => Site::machine(draft.plan.may_use_gpus(), &matrix.profiles)
            .await?
            .with_host(&draft.plan, &Default::default()),
    };
    let prepared = site.prepare(draft)?;
    let mut counts: IndexMap<_, (usize, BTreeSet<_>)> = IndexMap::new();
    for &cell in &prepared.list {
        let (cells, targets) = counts
            .entry(prepared.cells.benchmark_of(cell.number))
            .or_default();
        *cells += 1;
        targets.insert(cell.target);
    }
    let records = counts
        .iter()
        .map(|(name, (cells, targets))| json!({"benchmark": name, "cells": cells, "targets": targets.len()}));
    let (records, cells): (Vec<_>, _) = (records.collect(), prepared.list.len());
    let targets: Vec<_> = prepared
        .cells
        .targets
        .iter()
        .map(|target| &target.name)
        .collect();
    if global.format == Format::Json {
        return Ok(output::print_json(
            &json!({"name": prepared.cells.plan.name, "cells": cells, "targets": targets, "benchmarks": records}),
        )?);
    }
    Listing {
        name: "benchmarks",
        columns: &["benchmark", "cells", "targets"],
        records,
        if_empty: "",
    }
    .print(global.format)?;
    if global.format != Format::Csv {
        let (cells, targets) = (counted(cells, "cell"), counted(targets.len(), "target"));
        output::print(|out| writeln!(out, "\nValid: {cells} on {targets}."))?;
    }
    Ok(())
}

pub fn benchmarks(global: &Global, name: Option<String>) -> Result<(), Failure> {
    let mut roots: Vec<_> = built_in::NAMES.iter().map(|&name| name.into()).collect();
    if let Some(name) = name {
        let file = built_in::path(&name).and_then(|path| built_in::file(&path));
        let file =
            file.ok_or_else(|| Failure::BadInput(not_among("benchmark", &name, built_in::NAMES)))?;
        if global.format == Format::Table {
            return Ok(output::print(|out| out.write_all(file.as_bytes()))?);
        }
        roots = vec![name];
    }
    let plan = Draft::load(Request {
        roots,
        ..Request::default()
    })?
    .plan;
    let records = plan.benchmarks().into_iter().map(|benchmark| {
        let axes: Map<_, _> = plan
            .axes_of(&benchmark.name)
            .into_iter()
            .map(|(name, values)| (name, values.into()))
            .collect();
        json!({"name": benchmark.name, "description": benchmark.description, "axes": axes})
    });
    let listing = Listing {
        name: "benchmarks",
        columns: &["name", "description", "axes"],
        records: records.collect(),
        if_empty: "",
    };
    Ok(listing.print(global.format)?)
}
