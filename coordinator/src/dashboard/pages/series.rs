//! The way to a series: the benchmarks, the newest changes, and one benchmark's series.

use maud::html;
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::dashboard::parts::{frame, words};
use crate::dashboard::view::{Page, Problem, View, address};
use crate::store::browse_series::{self, Recent};
use crate::store::series::{Identity, Series};
use crate::store::{changes, points};

const RECENT_CHANGES: u32 = 20;

fn record(series: &Series, fields: Value) -> Value {
    let Identity {
        project,
        benchmark,
        axes,
        target,
        method,
    } = &series.identity;
    let mut record = json!({
        "project": project, "benchmark": benchmark, "axes": axes, "target": target, "emulated": words::is_emulated(target),
        "method": method, "url": format!("/series/{}", series.id),
    });
    fields
        .as_object()
        .into_iter()
        .flatten()
        .for_each(|(name, value)| record[name] = value.clone());
    record
}

pub fn page(connection: &Connection, view: &View) -> Result<Page, Problem> {
    if let Some(benchmark) = view.option("benchmark") {
        return of_benchmark(connection, view, benchmark);
    }
    let (benchmarks, changes) = (
        browse_series::benchmarks(connection)?,
        browse_series::recent_changes(connection, RECENT_CHANGES)?,
    );
    let columns = [
        ("Project", "project", ""),
        ("Benchmark", "benchmark", "url"),
        ("Series", "series", ""),
        ("Targets", "targets", ""),
    ];
    let benchmark_table =
        view.table("benchmarks", &columns, &benchmarks, |(project, benchmark, series, targets)| {
            let url = address("/series", [("project", project.as_str()), ("benchmark", benchmark)]);
            json!({"project": project, "benchmark": benchmark, "series": series, "targets": targets, "url": url})
        })?;
    let columns = [
        ("When", "at", ""),
        ("Benchmark", "benchmark", "url"),
        ("Axes", "axes", "url"),
        ("Target", "target", ""),
        ("Before", "before_ns", ""),
        ("After", "after_ns", ""),
        ("Change", "change", ""),
        ("Commit", "commit", ""),
    ];
    let change_table = view.table("changes", &columns, &changes, |Recent { series, at, times_ns: [before_ns, after_ns], commit }| {
        record(series, json!({"at": at, "before_ns": before_ns, "after_ns": after_ns, "change": after_ns / before_ns - 1.0, "commit": commit}))
    })?;
    let body = html! {
        h1 { "History" }
        @if benchmarks.is_empty() {
            (frame::empty("There are no series yet. Tracked runs and imports feed them:", "warpfleet run nightly.toml --track\nwarpfleet import history.csv"))
        }
        (benchmark_table)
        @if !changes.is_empty() { h2 { "Newest changes" } }
        (change_table)
    };
    Ok(Page::new("History", body))
}

fn of_benchmark(connection: &Connection, view: &View, benchmark: &str) -> Result<Page, Problem> {
    let mut series = browse_series::of_benchmark(connection, view.option("project"), benchmark)?;
    if series.is_empty() {
        return Err(Problem::missing(format!(
            "No series is of a benchmark “{benchmark}”. “History” above lists them."
        )));
    }
    let targets = indexmap::IndexSet::<_>::from_iter(
        series.iter().map(|series| series.identity.target.clone()),
    );
    let chosen = view.choice(
        "target",
        &Vec::from_iter(
            ["all"]
                .into_iter()
                .chain(targets.iter().map(String::as_str)),
        ),
    )?;
    series.retain(|series| chosen == "all" || series.identity.target == chosen);
    let columns = [
        ("Series", "benchmark", "url"),
        ("Project", "project", ""),
        ("Axes", "axes", "url"),
        ("Target", "target", ""),
        ("Method", "method", ""),
        ("Newest", "time_ns", ""),
        ("Measured", "at", ""),
        ("Last change", "change", ""),
        ("Changed", "changed_at", ""),
    ];
    let table = view.long_table("series", &columns, series.len(), |rows| {
        let record = |series: &Series| {
            let (newest, change) = (points::latest(connection, series.id, 1)?.pop(), changes::of_series(connection, series.id)?.pop());
            Ok(record(series, json!({
                "time_ns": newest.as_ref().map(|point| point.time_ns), "at": newest.map(|point| point.at),
                "change": change.as_ref().map(|change| change.after_ns / change.before_ns - 1.0), "changed_at": change.map(|change| change.at),
            })))
        };
        series[rows].iter().map(record).collect()
    })?;
    let values = Vec::from_iter(
        [("all", "all")].into_iter().chain(
            targets
                .iter()
                .map(|target| (target.as_str(), target.as_str())),
        ),
    );
    Ok(Page::new(
        benchmark,
        html! { h1 { "Series of " (benchmark) } (frame::switch(view, "Target", "target", chosen, &values)) (table) },
    ))
}
