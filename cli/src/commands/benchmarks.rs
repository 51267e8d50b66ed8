//! `benchmarks`: lists the built-in benchmarks, or prints the file of one.

use indexmap::IndexMap;
use serde::Serialize;
use warpfleet_matrix::{Request, built_in};
use warpfleet_model::AxisValue;
use warpfleet_submitter::Draft;
use warpfleet_wording::not_among;

use crate::context::Context;
use crate::failure::Failure;
use crate::output::{self, Column, Field, Format, Listing};

#[derive(Serialize)]
struct BenchmarkRecord {
    name: String,
    description: String,
    /// All values of each axis, by the axis' name.
    axes: IndexMap<String, Vec<AxisValue>>,
}

pub fn benchmarks(context: &Context, name: Option<String>) -> Result<(), Failure> {
    let Some(name) = name else {
        let all = built_in::NAMES.iter().map(|&name| name.into()).collect();
        return list(all, context.format);
    };
    let Some(file) = built_in::path(&name).and_then(|path| built_in::file(&path)) else {
        return Err(Failure::BadInput(not_among(
            "benchmark",
            &name,
            built_in::NAMES,
        )));
    };
    match context.format {
        Format::Table => Ok(output::print_verbatim(file)?),
        format => list(vec![name], format),
    }
}

fn list(names: Vec<String>, format: Format) -> Result<(), Failure> {
    let request = Request {
        roots: names,
        ..Request::default()
    };
    let plan = Draft::load(request)?.plan;

    let mut records = Vec::new();
    for benchmark in plan.benchmarks() {
        let axes = plan.axes_of(&benchmark.name).into_iter();
        records.push(BenchmarkRecord {
            name: benchmark.name.clone(),
            description: benchmark.description.clone(),
            axes: axes.map(|axis| (axis.name, axis.values)).collect(),
        });
    }

    let listing = Listing::<BenchmarkRecord> {
        name: "benchmarks",
        columns: vec![
            Column::new("name", |benchmark| Field::text(&benchmark.name)),
            Column::new("description", |benchmark| {
                Field::text(&benchmark.description)
            }),
            Column::new("axes", axes_field),
        ],
        if_empty: "",
    };
    Ok(listing.print(&records, format)?)
}

fn axes_field(benchmark: &BenchmarkRecord) -> Field {
    let mut pairs = Vec::new();
    for (name, values) in &benchmark.axes {
        let values: Vec<String> = values.iter().map(AxisValue::to_string).collect();
        pairs.push((name, values.join(",")));
    }
    Field::pairs(pairs)
}
