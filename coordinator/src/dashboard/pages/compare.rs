//! Two runs, cell by cell.

use maud::{Markup, html};
use rusqlite::Connection;
use warpfleet_matrix::moved_metrics;
use warpfleet_results::difference::{Difference, Differences, Side, Verdict, pair_up, wording};

use super::{cell_address, find_run, results_of};
use crate::dashboard::parts::frame;
use crate::dashboard::view::{Page, Problem, View};
use crate::scheduler::{CellId, RunId};
use crate::store::browse::{self, Selection};
use crate::store::results::ResultKey;
use crate::store::runs;

fn form(ids: [Option<RunId>; 2]) -> Markup {
    html! {
        form.inline action="/compare" {
            label { "Baseline run " input type="number" name="before" min="1" required value=[ids[0]]; }
            label { "New run " input type="number" name="after" min="1" required value=[ids[1]]; }
            button { "Compare" }
        }
    }
}

/// By default the newest run and the last one before it of the same matrix.
pub fn page(connection: &Connection, view: &View) -> Result<Page, Problem> {
    let after = match view.number("after")? {
        Some(id) => Some(find_run(connection, id)?),
        None => runs::get(connection, None)?,
    };
    let earlier = after
        .as_ref()
        .map(|after| browse::run_before(connection, after))
        .transpose()?
        .flatten();
    let ids = [
        view.number("before")?.or(earlier),
        after.map(|after| after.id),
    ];
    let body = match ids {
        [Some(before), Some(after)] => comparison(connection, view, [before, after])?,
        _ => frame::empty(
            "Name two runs, or run one matrix twice:",
            "warpfleet run nightly.toml",
        ),
    };
    Ok(Page::new(
        "Compare",
        html! { h1 { "Compare two runs" } (form(ids)) (body) },
    ))
}

fn comparison(connection: &Connection, view: &View, ids: [RunId; 2]) -> Result<Markup, Problem> {
    let load = |run| {
        results_of(
            connection,
            run,
            Selection {
                run,
                benchmark: None,
                target: None,
            }
            .times(connection)?,
        )
    };
    let runs = [load(ids[0])?, load(ids[1])?];
    let sides = runs
        .each_ref()
        .map(|results| Side::whole(results, format!("run {}", results.run.id)));
    let differences = Differences::new(
        &sides,
        pair_up(&sides, None).map_err(|error| Problem::bad(error.to_string()))?,
        None,
    );
    let record = |cell: &Difference<'_>| {
        let cells = [0, 1].map(|side| {
            cell.pair.cells[side].map(|own| ResultKey {
                cell: CellId {
                    run: ids[side],
                    number: own.result.cell,
                },
                row: own.result.row,
            })
        });
        // Only the rows that are shown have their counters read.
        let mut whole = Vec::new();
        for cell in cells.into_iter().flatten() {
            whole.extend(
                browse::result_of(connection, cell)?
                    .and_then(|(result, _)| result.outcome?.measurement().cloned()),
            );
        }
        let moved = match &whole[..] {
            [before, after] => moved_metrics(
                [&before.counters, &after.counters],
                [&before.resources, &after.resources],
            ),
            _ => Vec::new(),
        };
        let mut record = wording::record(&differences, cell, &moved);
        record["margin"] = cell
            .estimate
            .map(|estimate| (estimate.interval[1] - estimate.interval[0]) / 2.0)
            .filter(|&it| it > 0.0)
            .into();
        record["remarks"] = wording::remarks(cell, &moved).into();
        [record["before_url"], record["url"]] = cells.map(|cell| cell.map(cell_address).into());
        Ok(record)
    };
    let columns = [
        ("Verdict", "verdict", ""),
        ("Benchmark", "benchmark", ""),
        ("Axes", "axes", ""),
        ("Target", "target", ""),
        ("Before", "before_ns", "before_url"),
        ("After", "after_ns", "url"),
        ("Change", "change", ""),
        ("Interval", "margin", ""),
        ("What moved", "remarks", ""),
    ];
    let unfinished = runs
        .iter()
        .map(|results| &results.run)
        .find(|run| run.state != "done");
    let tone = match differences.cells.first() {
        Some(worst) if worst.verdict <= Verdict::Slower => "bad",
        _ if differences.compared() == 0 || unfinished.is_some() => "wary",
        _ => "good",
    };
    Ok(html! {
        section class={ "verdict " (tone) } {
            h2 { (wording::summary(&differences)) }
            @if let Some(run) = unfinished { p { "Run " (run.id) " is not complete: it is " (run.state) "." } }
        }
        (view.long_table("cells", &columns, differences.cells.len(), |rows| differences.cells[rows].iter().map(record).collect())?)
    })
}
