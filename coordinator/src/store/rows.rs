//! Makes results of a program's rows: each joins its own name and axes to those of its cell.

use std::collections::{HashMap, HashSet};

use warpfleet_matrix::{axes_key, contradiction, describe_cell};
use warpfleet_model::{Reason, ReasonCode};
use warpfleet_proto::v1;

use super::series::Axes;

/// Each gets a table of its own.
const MAX_NAMES: usize = 1000;
const MAX_NAME_BYTES: usize = 1024;

pub struct Row<'a> {
    pub benchmark: String,
    pub axes: Axes,
    pub method: &'a str,
    pub outcome: &'a v1::Outcome,
}

pub fn of_cell<'a>(
    prefix: &str,
    cell_axes: &Axes,
    rows: &'a v1::Rows,
) -> Result<Vec<Row<'a>>, Reason> {
    let bad = |text: String| Reason::new(ReasonCode::BadOutput, text);
    let (mut made, mut alike) = (Vec::new(), HashMap::<_, usize>::new());
    for v1::rows::Row {
        name,
        axes_json,
        method,
        outcome,
    } in &rows.rows
    {
        let is_name = |text: &str| {
            (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control)
        };
        let parts = serde_json::from_str::<Axes>(axes_json)
            .ok()
            .zip(outcome.as_ref())
            .filter(|_| is_name(name) && is_name(method));
        let (own_axes, outcome) =
            parts.ok_or_else(|| bad("a row has no proper name, axes or method".into()))?;
        if let Some(axis) = contradiction(&own_axes, cell_axes) {
            let row = describe_cell(name, &own_axes);
            return Err(bad(format!(
                "the row {row} has another `{axis}` than its cell; give the file's axis another name"
            )));
        }
        // CUB calls every one of its benchmarks `base`, so a row's name alone would mix them.
        let benchmark = if prefix.is_empty() || prefix == name {
            name.clone()
        } else {
            format!("{prefix}/{name}")
        };
        let axes: Axes = cell_axes.clone().into_iter().chain(own_axes).collect();
        *alike
            .entry((benchmark.clone(), axes_key(&axes)))
            .or_default() += 1;
        made.push(Row {
            benchmark,
            axes,
            method,
            outcome,
        });
    }
    let mut seen = HashSet::new();
    for Row {
        benchmark,
        axes,
        method,
        ..
    } in &mut made
    {
        // Tables tell results apart by their axes.
        if alike[&(benchmark.clone(), axes_key(axes))] > 1 {
            axes.insert("method".into(), (*method).into());
        }
        if !seen.insert((benchmark.clone(), axes_key(axes))) {
            return Err(bad(format!(
                "two rows come to {}",
                describe_cell(benchmark, axes)
            )));
        }
    }
    match HashSet::<_>::from_iter(made.iter().map(|row| &row.benchmark)).len() {
        ..=MAX_NAMES => Ok(made),
        _ => Err(bad(format!(
            "its rows have over {MAX_NAMES} names; put what varies into axes"
        ))),
    }
}
