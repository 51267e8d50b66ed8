//! One result: its samples, environment and counters, and what limits it.

use maud::{Markup, html};
use rusqlite::Connection;
use serde_json::json;
use warpfleet_matrix::number::duration;
use warpfleet_matrix::{METRICS, Metric, MetricSource, describe_cell};
use warpfleet_results::Measurement;

use super::{explanation, results_of};
use crate::dashboard::explainer::Explained;
use crate::dashboard::parts::chart::{Chart, Dot, Line, Scale, Unit};
use crate::dashboard::parts::words;
use crate::dashboard::view::{Page, Problem, View, address};
use crate::store::browse;
use crate::store::results::ResultKey;

fn samples(view: &View, target: &str, samples_ns: &[f64]) -> Result<Markup, Problem> {
    let numbered = || (1u32..).zip(samples_ns.iter().copied());
    let exports = view.offer("samples", vec!["sample", "time_ns"], || {
        Ok(numbered()
            .map(|(sample, time_ns)| json!({"sample": sample, "time_ns": time_ns}))
            .collect())
    })?;
    let dot = |(sample, y): (u32, f64)| Dot {
        x: f64::from(sample - 1),
        y,
        title: format!("Sample {sample}: {}", duration(y)),
        ..Dot::default()
    };
    let chart = Chart {
        description: "The samples in the order in which they were taken".into(),
        x: Scale::of_labels(numbered().map(|(sample, _)| sample.to_string())).thinned(60),
        x_title: "sample".into(),
        y_title: "time".into(),
        unit: Unit::Nanoseconds,
        is_log: false,
        starts_at_zero: false,
        lines: vec![Line {
            target: target.into(),
            pieces: vec![numbered().map(dot).collect()],
        }],
        marks: Vec::new(),
    };
    Ok(
        html! { @if !samples_ns.is_empty() { h2 { "Samples" } (chart.draw()) p.below { (exports) } } },
    )
}

fn headline(measurement: &Measurement, method: &str, is_of_program: bool) -> Markup {
    html! {
        strong.time { (duration(measurement.time_ns)) }
        @match &measurement.sampling {
            Some(sampling) => {
                " ± " (duration(sampling.interval_ns)) ", measured from a " (method) " cache"
                @if !sampling.precision_met { "; the budget ended before the precision was reached" }
                @if let Some(disturbance) = &sampling.disturbance { "; " (words::badge("disturbed")) " " (disturbance) }
            }
            None if is_of_program => { ", as its program timed it (" (method) ")" }
            None => { " emulated" @if measurement.extrapolated { " from a sample of the work" } }
        }
        @if measurement.checked { "; its output was checked" } @else if !is_of_program { "; its output was not checked" }
    }
}

pub fn page(
    connection: &Connection,
    view: &View,
    key: ResultKey,
    explained: Option<&Explained>,
) -> Result<Page, Problem> {
    let id = key.cell;
    let missing = || {
        Problem::missing(format!(
            "Run {} has no result for a cell {}. The run's page lists its results.",
            id.run, id.number
        ))
    };
    let (result, series) = browse::result_of(connection, key)?.ok_or_else(missing)?;
    let results = results_of(connection, id.run, vec![result])?;
    let (cell, nothing) = (&results.cells[0], Measurement::default());
    let (target, measurement) = (
        &results.target_of(cell).name,
        cell.outcome.measurement().unwrap_or(&nothing),
    );
    let figures = |sources: &[MetricSource]| {
        let metrics = METRICS
            .iter()
            .filter(|metric| sources.contains(&metric.source) && **metric != Metric::TIME);
        Vec::from_iter(
            metrics.filter_map(|&metric| Some((metric.title, results.figure(cell, metric)?))),
        )
    };
    let (rates, counters) = (
        figures(&[MetricSource::Derived, MetricSource::Resource]),
        figures(&[MetricSource::Counter]),
    );
    let is_of_program = results
        .benchmarks
        .iter()
        .any(|it| it.name == cell.result.benchmark && it.program.is_some());
    let environment = Vec::from_iter(
        measurement
            .environment
            .iter()
            .map(|(name, fact)| (name, &**fact)),
    );
    let (title, run) = (
        describe_cell(&cell.result.benchmark, &cell.axes),
        id.run.to_string(),
    );
    let body = html! {
        p.crumbs {
            a href={ "/runs/" (run) } { "Run " (run) } ", " (words::time(&cell.result.ended_at)) ", by " (cell.result.agent)
            @if let Some(series) = series { " · " a href={ "/series/" (series) } { "History" } }
            " · " a href=(address("/architectures", [("benchmark", cell.result.benchmark.as_str()), ("run", &run)])) { "Across architectures" }
        }
        h1 { (title) }
        p.lead {
            (words::target(target)) " "
            @match cell.outcome.reason() {
                Some(reason) => { (words::badge(cell.outcome.status())) " " (words::message(&reason.text)) }
                None => { (headline(measurement, &cell.result.method, is_of_program)) }
            }
        }
        @if let Some(reason) = cell.outcome.reason().filter(|reason| !reason.log.is_empty()) { h2 { "The end of its log" } (words::log(reason)) }
        @if !is_of_program { (explanation::section(view, target, cell.time_ns(), explained)?) }
        (samples(view, target, &measurement.samples_ns)?)
        div.columns.thirds {
            @if !rates.is_empty() { section { h2 { "Rates and resources" } (view.pairs("figures", &rates)?) } }
            @if !counters.is_empty() { section { h2 { "Counters" } (view.pairs("counters", &counters)?) } }
            @if !environment.is_empty() { section { h2 { "Environment" } (view.pairs("environment", &environment)?) } }
        }
    };
    Ok(Page {
        is_live: explained.is_none() && !is_of_program,
        ..Page::new(title, body)
    })
}
