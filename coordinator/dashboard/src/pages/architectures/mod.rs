//! One benchmark along one axis, with a line for each target.

mod options;
mod questions;

use indexmap::IndexSet;
use maud::{Markup, html};
use warpfleet_model::{Metric, Run, RunId, RunState};
use warpfleet_results::Results;
use warpfleet_store::Connection;
use warpfleet_store::browse::{self, Selection};

use super::loading::run_with_results;
use crate::html::{url, values};
use crate::parts::sweep::Sweep;
use crate::problem::Problem;
use crate::view::controls::{self, Choice};
use crate::view::{Page, View};

const RUNS_OFFERED: u32 = 6;
const MAX_ROWS: usize = 100;

pub fn page(connection: &Connection, view: &View) -> Result<Page, Problem> {
    let Some(benchmark) = view.option("benchmark") else {
        return Ok(questions::index_page(&browse::benchmark_names(connection)?));
    };

    let recent_runs = browse::runs_with(connection, benchmark, RUNS_OFFERED)?;
    let mut results = match view.number("run")? {
        Some(run) => load_results(connection, run, benchmark)?,
        None => default_results(connection, view, benchmark, &recent_runs)?
            .ok_or_else(|| no_result(benchmark, ""))?,
    };
    results.complete();

    let body = if results.has_repeats() {
        repeats_notice(benchmark, results.run.id)
    } else {
        sweep_body(view, &results, benchmark, &recent_runs)?
    };
    Ok(Page::new(benchmark, body))
}

fn no_result(benchmark: &str, place: &str) -> Problem {
    Problem::not_found(format!(
        "There is no result of “{benchmark}”{place}. `warpfleet run` makes some."
    ))
}

fn load_results(connection: &Connection, run: RunId, benchmark: &str) -> Result<Results, Problem> {
    let selection = Selection {
        run,
        benchmark: Some(benchmark),
        target: None,
    };
    run_with_results(connection, run, selection.results(connection)?)
}

/// The results of the newest run that has what the address asks for, or else of one that comes
/// close.
///
/// The newest finished tracked run is tried first, so that a later experiment on a few cells does
/// not replace the full sweep.
fn default_results(
    connection: &Connection,
    view: &View,
    benchmark: &str,
    recent_runs: &[Run],
) -> Result<Option<Results>, Problem> {
    let (tracked, others): (Vec<&Run>, Vec<&Run>) = recent_runs
        .iter()
        .partition(|run| run.counts_in_history() && run.state == RunState::Done);

    let mut with_constant_x_axis = None;
    let mut with_unfitting_options = None;
    for run in tracked.into_iter().take(1).chain(others) {
        let results = load_results(connection, run.id, benchmark)?;
        let sweep = Sweep::new(&results, benchmark);
        if sweep.is_empty() {
            continue;
        }

        let options_fit = options::read_settings(view, &sweep, Metric::TIME).is_ok();
        let x_axis_varies = view
            .option("x")
            .is_none_or(|axis| sweep.varying_axes().contains(&axis));
        if !options_fit {
            with_unfitting_options.get_or_insert(results);
        } else if !x_axis_varies {
            with_constant_x_axis.get_or_insert(results);
        } else {
            return Ok(Some(results));
        }
    }
    Ok(with_constant_x_axis.or(with_unfitting_options))
}

fn repeats_notice(benchmark: &str, run: RunId) -> Markup {
    html! {
        h1 { (benchmark) }
        p {
            a href=(url::run(run)) { "Run " (run) }
            " repeats cells, perhaps of two revisions, so no one picture fits it. "
            "Its page has each result."
        }
    }
}

fn sweep_body(
    view: &View,
    results: &Results,
    benchmark: &str,
    recent_runs: &[Run],
) -> Result<Markup, Problem> {
    let run = &results.run;
    let sweep = Sweep::new(results, benchmark);
    let presentation = match results
        .benchmarks
        .iter()
        .find(|known| known.name == benchmark)
    {
        Some(presentation) if !sweep.is_empty() => presentation,
        _ => return Err(no_result(benchmark, &format!(" in run {}", run.id))),
    };

    let metric = options::read_metric(view)?;
    let settings = options::read_settings(view, &sweep, metric)?;
    let export_links = view.offer("figures", &["target", "value"], || sweep.records(&settings))?;

    Ok(html! {
        (breadcrumbs(run))
        h1 {
            (benchmark)
            @if let Some(question) = questions::answered_by(view, benchmark) { ": " (question) }
        }
        @if !presentation.description.is_empty() {
            p.lead { (presentation.description) }
        }
        @if let Some(chart) = sweep.chart(view, &settings) {
            (chart)
        } @else {
            p {
                "Nothing can be drawn: the chosen cells lack this figure, "
                "or it is 0 on a relative or logarithmic scale."
            }
        }
        (sweep.constant_axes(&settings))
        div.controls {
            (options::controls(view, &sweep, &settings, presentation))
            (run_control(benchmark, run.id, recent_runs))
        }
        (sweep.winners(view))
        h2 { "Figures" }
        (sweep.grid(view, &settings, MAX_ROWS))
        p.below { (export_links) }
        (sweep.reasons())
    })
}

fn breadcrumbs(run: &Run) -> Markup {
    html! {
        p.crumbs {
            a href="/architectures" { "All benchmarks" }
            " · "
            a href=(url::run(run.id)) { "Run " (run.id) }
            @if !run.project.is_empty() { " of the project " (run.project) }
            ", " (values::time(run.submitted_at))
        }
    }
}

fn run_control(benchmark: &str, shown: RunId, recent_runs: &[Run]) -> Markup {
    let mut ids: IndexSet<RunId> = recent_runs.iter().map(|run| run.id).collect();
    ids.insert(shown);

    let mut choices = Vec::new();
    for id in ids {
        choices.push(Choice {
            label: html! { (id) },
            url: url::architectures(benchmark, id),
            is_chosen: id == shown,
        });
    }
    controls::choices("Run", &choices)
}
