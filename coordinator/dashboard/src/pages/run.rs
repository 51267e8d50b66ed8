//! One run: how far it has come, what it waits for, and its results.

use std::sync::Arc;

use maud::{Markup, html};
use serde::Serialize;
use warpfleet_model::{Axes, BeforeAfter, Measurement, ResultStatus, Run, RunId};
use warpfleet_store::browse::{self, Brief, Selection};
use warpfleet_store::{Connection, SqlResult, alert_reports};

use super::loading::find_run;
use super::runs::progress;
use crate::backend::WaitingByRun;
use crate::html::{Badge, url, values};
use crate::parts::gaps;
use crate::parts::heat_map::HeatMap;
use crate::problem::Problem;
use crate::view::{Column, Field, Page, View};

pub fn page(
    connection: &Connection,
    view: &View,
    id: RunId,
    waiting: &WaitingByRun,
) -> Result<Page, Problem> {
    let run = find_run(connection, id)?;
    // This section stands last, but is made first so that its table is exported by default.
    let results = result_section(connection, view, id)?;

    let runs = std::slice::from_ref(&run);
    let heat_map = HeatMap::of_runs(connection, runs)?;
    let gaps = gaps::of_runs(connection, runs, waiting)?;
    let raised_alerts = alert_reports::raised_by(connection, id)?;

    let title = format!("Run {id}: {}", run.name);
    let body = html! {
        h1 { (title) }
        (status_line(connection, &run)?)
        (values::notice(run.tracking_note()))
        (values::run_facts(&run))
        @if !raised_alerts.is_empty() {
            p {
                "It raised or extended"
                @for alert in raised_alerts {
                    " " a href=(url::alert(alert)) { "alert " (alert) }
                }
                "."
            }
        }
        @if !gaps.is_empty() {
            h2 { "What did not run" }
        }
        (gaps::table(view, &gaps)?)
        (heat_map.section(view)?)
        (results)
    };
    Ok(Page::new(title, body).live_if(run.is_running()))
}

fn status_line(connection: &Connection, run: &Run) -> SqlResult<Markup> {
    let earlier_run = browse::run_before(connection, run)?;
    Ok(html! {
        p.lead {
            (Badge::from(run.state)) " "
            @if let Some(share) = progress(run) {
                progress value=(share) aria-label="Cells that have ended" {}
                " "
            }
            (run.ok) " ok, " (run.skipped) " skipped and " (run.failed) " failed of " (run.cells)
            @if let Some(earlier) = earlier_run {
                " · "
                a href={ "/compare?before=" (earlier) "&after=" (run.id) } {
                    "Compare with run " (earlier)
                }
            }
        }
    })
}

fn result_section(connection: &Connection, view: &View, run: RunId) -> Result<Markup, Problem> {
    let selection = Selection {
        run,
        benchmark: view.option("benchmark"),
        target: view.option("target"),
    };
    let count = selection.count(connection)?;
    let table = view.long_table("results", &columns(), count, |rows| {
        let briefs = selection.briefs(connection, rows)?;
        Ok(briefs.into_iter().map(BriefRecord::new).collect())
    })?;

    let filters: Vec<&str> = selection
        .benchmark
        .into_iter()
        .chain(selection.target)
        .collect();
    Ok(html! {
        h2 { "Results" }
        @if !filters.is_empty() {
            p {
                "Only " (filters.join(" on ")) ". "
                a href=(view.path) { "Show all" }
            }
        }
        @if count == 0 {
            p.muted { "No such cell has ended." }
        }
        (table)
    })
}

#[derive(Serialize)]
struct BriefRecord {
    benchmark: String,
    axes: Axes,
    emulated: bool,
    target: String,
    status: ResultStatus,
    time_ns: Option<f64>,
    interval_ns: Option<f64>,
    disturbance: Option<String>,
    /// The change against the level of the result's series.
    change: Option<f64>,
    /// The number of the run whose cell this result measures again.
    repeats_run: Option<Arc<str>>,
    best: Option<Axes>,
    url: String,
    history_url: Option<String>,
}

impl BriefRecord {
    fn new(brief: Brief) -> Self {
        let measurement = brief.outcome.as_ref().ok();
        let sampling = measurement.and_then(|measurement| measurement.sampling.as_ref());
        let repeats_run =
            measurement.and_then(|measurement| measurement.environment.get("repeats_run"));
        let times_ns = BeforeAfter {
            before: brief.expected_ns,
            after: measurement.map(|measurement| measurement.time_ns),
        };

        Self {
            benchmark: brief.benchmark,
            axes: brief.axes,
            emulated: values::is_emulated(&brief.target),
            target: brief.target,
            status: ResultStatus::of(&brief.outcome),
            time_ns: times_ns.after,
            interval_ns: sampling.map(|sampling| sampling.interval_ns),
            disturbance: measurement
                .and_then(Measurement::disturbance)
                .map(String::from),
            change: times_ns.both().map(BeforeAfter::relative_change),
            repeats_run: repeats_run.cloned(),
            best: brief.best,
            url: url::result(brief.key),
            history_url: brief.series.map(url::series),
        }
    }
}

fn columns() -> Vec<Column<BriefRecord>> {
    vec![
        Column::new("Benchmark", "benchmark", |row| {
            Field::text(&row.benchmark).link(&row.url)
        }),
        Column::new("Axes", "axes", |row| Field::text(&row.axes).link(&row.url)),
        Column::new("Target", "target", |row| Field::target(row.target.as_str())),
        Column::new("Repeats run", "repeats_run", |row| {
            Field::optional_text(row.repeats_run.as_ref())
        }),
        Column::new("Status", "status", |row| Field::badge(row.status)),
        Column::new("Time", "time_ns", |row| Field::duration(row.time_ns)),
        Column::new("Interval", "interval_ns", |row| {
            Field::duration_margin(row.interval_ns)
        }),
        Column::new("Against its level", "change", |row| {
            Field::change(row.change).link(&row.history_url)
        }),
        Column::new("Best of its tuning", "best", |row| {
            Field::optional_text(row.best.as_ref())
        }),
        Column::new("Disturbed by", "disturbance", |row| {
            Field::optional_text(row.disturbance.as_ref())
        }),
    ]
}
