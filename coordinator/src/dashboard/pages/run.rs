//! One run: how far it has come, what it waits for, and its results.

use maud::html;
use rusqlite::Connection;
use serde_json::json;

use super::{cell_address, find_run, runs};
use crate::dashboard::live::WaitingByRun;
use crate::dashboard::parts::heat_map::HeatMap;
use crate::dashboard::parts::{gaps, words};
use crate::dashboard::view::{Page, Problem, View};
use crate::scheduler::RunId;
use crate::store::alert_reports;
use crate::store::browse::{self, Brief, Selection};

fn record(
    Brief {
        key,
        best,
        benchmark,
        axes,
        target,
        outcome,
        expected_ns,
        series,
    }: Brief,
) -> serde_json::Value {
    let measurement = outcome.measurement();
    let (time_ns, sampling) = (
        measurement.map(|it| it.time_ns),
        measurement.and_then(|it| it.sampling.as_ref()),
    );
    json!({
        "benchmark": benchmark, "axes": axes, "emulated": words::is_emulated(&target), "target": target, "status": outcome.status(),
        "time_ns": time_ns, "interval_ns": sampling.map(|it| it.interval_ns), "disturbance": sampling.map(|it| &it.disturbance),
        "change": time_ns.zip(expected_ns).map(|(time_ns, expected_ns)| time_ns / expected_ns - 1.0),
        "repeats_run": measurement.and_then(|it| it.environment.get("repeats_run")),
        "best": best, "url": cell_address(key), "history_url": series.map(|series| format!("/series/{series}")),
    })
}

pub fn page(
    connection: &Connection,
    view: &View,
    id: RunId,
    waiting: &WaitingByRun,
) -> Result<Page, Problem> {
    let run = find_run(connection, id)?;
    let selection = Selection {
        run: id,
        benchmark: view.option("benchmark"),
        target: view.option("target"),
    };
    let columns = [
        ("Benchmark", "benchmark", "url"),
        ("Axes", "axes", "url"),
        ("Target", "target", ""),
        ("Repeats run", "repeats_run", ""),
        ("Status", "status", ""),
        ("Time", "time_ns", ""),
        ("Interval", "interval_ns", ""),
        ("Against its level", "change", "history_url"),
        ("Best of its tuning", "best", ""),
        ("Disturbed by", "disturbance", ""),
    ];
    let count = selection.count(connection)?;
    let results = view.long_table("results", &columns, count, |rows| {
        Ok(selection
            .briefs(connection, rows)?
            .into_iter()
            .map(record)
            .collect())
    })?;
    let runs = std::slice::from_ref(&run);
    let (map, gaps) = (
        HeatMap::of(connection, runs)?,
        gaps::of(connection, runs, waiting)?,
    );
    let raised = alert_reports::raised_by(connection, id)?;
    let title = format!("Run {id}: {}", run.name);
    let body = html! {
        h1 { (title) }
        p.lead {
            (words::badge(&run.state)) " "
            @if run.state == "running" { progress value=(runs::progress(&run)) aria-label="Cells that have ended" {} " " }
            (run.ok) " ok, " (run.skipped) " skipped and " (run.failed) " failed of " (run.cells)
            @if let Some(before) = browse::run_before(connection, &run)? { " · " a href={ "/compare?before=" (before) "&after=" (id) } { "Compare with run " (before) } }
        }
        (words::run_facts(&run))
        @if !raised.is_empty() { p { "It raised or extended" @for alert in raised { " " a href={ "/alerts/" (alert) } { "alert " (alert) } } "." } }
        @if !gaps.is_empty() { h2 { "What did not run" } }
        (gaps::table(view, &gaps)?)
        @if map.total().cells > 0 { h2 { "Benchmarks against architectures" } }
        (map.draw(view)?)
        h2 { "Results" }
        @if selection.benchmark.or(selection.target).is_some() {
            p { "Only " (Vec::from_iter(selection.benchmark.into_iter().chain(selection.target)).join(" on ")) ". " a href=(view.path) { "Show all" } }
        }
        @if count == 0 { p.muted { "No such cell has ended." } }
        (results)
    };
    Ok(Page {
        is_live: run.state == "running",
        ..Page::new(title, body)
    })
}
