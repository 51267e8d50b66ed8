//! One benchmark along one axis, with a line for each target.

use maud::{Markup, html};
use rusqlite::Connection;
use warpfleet_matrix::Metric;
use warpfleet_proto::v1;
use warpfleet_results::Results;

use super::results_of;
use crate::dashboard::parts::frame::{self, Choice};
use crate::dashboard::parts::sweep::{Settings, Sweep};
use crate::dashboard::parts::words;
use crate::dashboard::view::{Page, Problem, View, address};
use crate::store::browse::{self, Selection};

const RUNS_OFFERED: u32 = 6;
const MOST_ROWS: usize = 100;
/// As the value of an axis: all of its values, side by side.
const EACH: &str = "*";

/// A built-in, its question, and the options of the picture that answers it from the built-in's own axes.
const QUESTIONS: [(&str, &str, &str); 5] = [
    (
        "pitch",
        "Why did aligning the rows make it slower?",
        "x=pitch&values=relative&scale=linear&axis.blocks=8",
    ),
    (
        "bank-conflicts",
        "Why do 32-way conflicts cost only 4×?",
        "x=degree&values=relative&scale=log",
    ),
    (
        "shuffle",
        "Why 16 results per clock and SM, where the guide says 32?",
        "x=operands&metric=results_per_clock_and_sm&scale=linear&axis.width=32&axis.value_bytes=4",
    ),
    (
        "uniform-work",
        "Should every thread compute the common value, or one?",
        "x=who&values=relative&scale=log",
    ),
    (
        "gather",
        "Why did moving half of my loads to shared memory gain nothing?",
        "x=table&values=relative&scale=linear&axis.blocks=256&axis.in_flight=1",
    ),
];

fn index(names: &[String]) -> Markup {
    let link = |name: &String| Choice {
        label: html! { (name) },
        address: address("/architectures", [("benchmark", name.as_str())]),
        is_chosen: false,
    };
    let lacking = Vec::from_iter(
        QUESTIONS
            .iter()
            .map(|(name, ..)| *name)
            .filter(|name| !names.iter().any(|known| known == name)),
    );
    html! {
        h1 { "Across architectures" }
        p.lead { "One benchmark along one axis, with a line for each GPU and profile." }
        (frame::choices("Benchmark", names.iter().map(link)))
        h2 { "Five questions" }
        ul.questions { @for (name, question, options) in QUESTIONS { li {
            @if lacking.contains(&name) { (question) } @else { a href={ "/architectures?benchmark=" (name) "&" (options) } { (question) } }
            " " code { (name) }
        } } }
        @if !lacking.is_empty() {
            (frame::empty("A question becomes a picture once its benchmark has run. That needs no GPU:", &format!("warpfleet run {}", lacking.join(" "))))
        }
    }
}

/// An axis that the run did not vary needs no choice, so a shared address suits any run of its benchmark.
fn settings<'a>(view: &View, sweep: &Sweep<'a>, metric: Metric) -> Result<Settings<'a>, Problem> {
    let mut settings = sweep.everything(metric);
    if view.option("x").is_some() {
        settings = sweep.along(
            Some(view.choice("x", &Vec::from_iter(sweep.axes.keys().copied()))?),
            metric,
        );
    }
    for (axis, held) in &mut settings.others {
        let values = Vec::from_iter(
            [EACH]
                .into_iter()
                .chain(sweep.axes[axis].iter().map(String::as_str)),
        );
        *held = Some(view.choice(&format!("axis.{axis}"), &values)?)
            .filter(|&value| value != EACH)
            .map(Into::into);
    }
    let is_relative = view.choice("values", &["absolute", "relative"])? == "relative";
    let is_log = view.choice("scale", &["log", "linear"])? == "log";
    Ok(sweep.narrowed(
        Settings {
            is_relative,
            is_log,
            ..settings
        },
        |axis| view.option(&format!("axis.{axis}")).is_none(),
    ))
}

fn results_in(connection: &Connection, run: i64, benchmark: &str) -> Result<Results, Problem> {
    results_of(
        connection,
        run,
        Selection {
            run,
            benchmark: Some(benchmark),
            target: None,
        }
        .results(connection)?,
    )
}

/// Of the newest run that has what the address asks for. Tracked runs go first, so that an experiment on a few cells does
/// not displace the whole picture.
fn usual_results(
    connection: &Connection,
    view: &View,
    benchmark: &str,
    runs: &[v1::Run],
) -> Result<Option<Results>, Problem> {
    let (tracked, others): (Vec<_>, Vec<_>) = runs
        .iter()
        .partition(|run| run.tracked && run.state == "done");
    let (mut first, mut flat) = (None, None);
    for run in tracked.into_iter().take(1).chain(others) {
        let results = results_in(connection, run.id, benchmark)?;
        let sweep = Sweep::new(&results, benchmark);
        if sweep.cells.is_empty() {
            continue;
        }
        let varies = view
            .option("x")
            .is_none_or(|x| sweep.varying().any(|(axis, _)| axis == x));
        match (settings(view, &sweep, Metric::TIME).is_ok(), varies) {
            (true, true) => return Ok(Some(results)),
            (true, false) => flat.get_or_insert(results),
            (false, _) => first.get_or_insert(results),
        };
    }
    Ok(flat.or(first))
}

pub fn page(connection: &Connection, view: &View) -> Result<Page, Problem> {
    let names = browse::benchmark_names(connection)?;
    let Some(benchmark) = view.option("benchmark") else {
        return Ok(Page::new("Across architectures", index(&names)));
    };
    let runs = browse::runs_with(connection, benchmark, RUNS_OFFERED)?;
    let missing = |place: String| {
        Problem::missing(format!(
            "There is no result of “{benchmark}”{place}. `warpfleet run` makes some."
        ))
    };
    let mut results = match view.number("run")? {
        Some(run) => results_in(connection, run, benchmark)?,
        None => usual_results(connection, view, benchmark, &runs)?
            .ok_or_else(|| missing(String::new()))?,
    };
    results.complete();
    let run = results.run.id;
    if results.has_repeats() {
        let body = html! {
            h1 { (benchmark) }
            p { a href={ "/runs/" (run) } { "Run " (run) } " repeats cells, perhaps of two revisions, so no one picture fits it. Its page has each result." }
        };
        return Ok(Page::new(benchmark, body));
    }
    let sweep = Sweep::new(&results, benchmark);
    let presentation = results
        .benchmarks
        .iter()
        .find(|it| it.name == benchmark)
        .filter(|_| !sweep.cells.is_empty());
    let presentation = presentation.ok_or_else(|| missing(format!(" in run {run}")))?;
    let metric = Metric::named(view.option("metric").unwrap_or("time")).map_err(Problem::bad)?;
    let settings = settings(view, &sweep, metric)?;

    let shown = presentation
        .show
        .iter()
        .filter_map(|name| Metric::named(name).ok());
    let metrics = indexmap::IndexSet::<_>::from_iter(
        [Metric::TIME]
            .into_iter()
            .chain(shown)
            .chain([metric])
            .map(|it| (it.name, it.title)),
    );
    let run_choice = |id: i64| Choice {
        label: html! { (id) },
        address: address(
            &view.path,
            [("benchmark", benchmark), ("run", &id.to_string())],
        ),
        is_chosen: id == run,
    };
    let run_ids = indexmap::IndexSet::<_>::from_iter(runs.iter().map(|run| run.id).chain([run]));
    let question = QUESTIONS
        .iter()
        .find(|(name, _, options)| *name == benchmark && view.with(&[], &[]).contains(options));
    let chart = sweep.chart(view, &settings);
    let exports = view.offer("figures", vec!["target", "value"], || {
        Ok(sweep.records(&settings))
    })?;
    let body = html! {
        p.crumbs { a href="/architectures" { "All benchmarks" } " · " a href={ "/runs/" (run) } { "Run " (run) } @if !results.run.project.is_empty() { " of the project " (results.run.project) } ", " (words::time(&results.run.submitted_at)) }
        h1 { (benchmark) @if let Some((_, question, _)) = question { ": " (question) } }
        @if !presentation.description.is_empty() { p.lead { (presentation.description) } }
        @if !chart.0.starts_with("<figure") { p { "Nothing can be drawn: the chosen cells lack this figure, or it is 0 on a relative or logarithmic scale." } }
        (chart)
        div.controls {
            (frame::switch(view, "Along", "x", settings.x.unwrap_or_default(), &Vec::from_iter(sweep.varying().map(|(axis, _)| (axis, axis)))))
            @for (axis, held) in &settings.others {
                @let values = Vec::from_iter([(EACH, "each")].into_iter().chain(sweep.axes[axis].iter().map(|value| (value.as_str(), value.as_str()))));
                (frame::switch(view, axis, &format!("axis.{axis}"), held.as_deref().unwrap_or(EACH), &values))
            }
            (frame::switch(view, "Values", "values", if settings.is_relative { "relative" } else { "absolute" }, &[("absolute", "absolute"), ("relative", "relative")]))
            (frame::switch(view, "Scale", "scale", if settings.is_log { "log" } else { "linear" }, &[("linear", "linear"), ("log", "logarithmic")]))
            (frame::switch(view, "Figure", "metric", metric.name, &Vec::from_iter(metrics)))
            (frame::choices("Run", run_ids.into_iter().map(run_choice)))
        }
        (sweep.winners(view))
        h2 { "Figures" }
        (sweep.grid(view, &settings, MOST_ROWS))
        p.below { (exports) }
        (sweep.reasons())
    };
    Ok(Page::new(benchmark, body))
}
