//! One alert: its evidence, its triage, its cells and its events.

mod differences;
mod reproduction;

use maud::{Markup, html};
use serde::Serialize;
use warpfleet_model::{Alert, AlertCell, AlertEvent, AlertId, AlertState, BeforeAfter};
use warpfleet_store::alert_reports::{self, FEW_CELLS, StoredAlertCell};
use warpfleet_store::{Connection, provenance};

use crate::explainer::Explainer;
use crate::html::{Badge, url, values};
use crate::kernel::StoredKernel;
use crate::parts::alert_card;
use crate::problem::Problem;
use crate::view::{Column, Field, Page, View};

pub fn page(
    connection: &Connection,
    view: &View,
    id: AlertId,
    explainer: &dyn Explainer,
) -> Result<Page, Problem> {
    let Some(alert) = alert_reports::get(connection, id, FEW_CELLS)? else {
        return Err(Problem::not_found(format!(
            "There is no alert {id}. “Alerts” above lists them."
        )));
    };
    let first_cell = alert_reports::cells(connection, id, 0..1)?.pop();

    let title = format!("Alert {id}");
    let body = html! {
        p.crumbs {
            (title) " " (Badge::from(alert.state)) " raised " (values::time(alert.raised_at))
            @if let Some(run) = alert.run {
                " by " a href=(url::run(run)) { "run " (run) }
            }
        }
        h1.sentence { (alert.summary) }
        div.columns {
            (evidence_section(&alert))
            section {
                h2 { "Triage" }
                (triage_form(&alert))
            }
        }
        @if alert.cell_count > 0 {
            h2 { "Cells" }
        }
        (cell_table(connection, view, &alert)?)
        @if let Some(cell) = &first_cell {
            (first_cell_details(connection, view, &alert, cell, explainer)?)
        }
        h2 { "Events" }
        (event_table(view, &alert.events)?)
    };
    Ok(Page::new(title, body))
}

fn evidence_section(alert: &Alert) -> Markup {
    html! {
        section {
            @if !alert.evidence.is_empty() {
                h2 { "Evidence" }
                (alert_card::evidence(alert))
            }
            (alert_card::targets(alert))
            @if let Some(cell) = alert.cells.first() {
                p { a href=(url::series(cell.series)) { "History of this cell" } }
            } @else if alert.schedule.is_some() {
                p {
                    a href="/schedules" { "Schedules" }
                    " · "
                    a href="/fleet" { "Fleet" }
                }
            }
        }
    }
}

fn triage_form(alert: &Alert) -> Markup {
    let buttons = match alert.state {
        AlertState::Open => buttons_of_active_alert("Acknowledge"),
        AlertState::Acknowledged => buttons_of_active_alert("Add the note"),
        AlertState::Accepted | AlertState::Dismissed => button(AlertState::Open, "Reopen"),
        AlertState::Recovered => {
            return html! { p.muted { "It has recovered, and closed itself." } };
        }
    };
    let last_noted_event = alert.events.iter().rfind(|event| !event.note.is_empty());

    html! {
        form method="post" action=(url::alert(alert.id)) {
            @if let Some(event) = last_noted_event {
                blockquote { (event.note) }
            }
            label for="note" { "Note" }
            textarea #note name="note" rows="2" maxlength="1000" {}
            div.buttons { (buttons) }
        }
    }
}

fn buttons_of_active_alert(acknowledge_label: &str) -> Markup {
    html! {
        (button(AlertState::Acknowledged, acknowledge_label))
        (button(AlertState::Accepted, "Accept as the new level"))
        (button(AlertState::Dismissed, "Dismiss"))
    }
}

fn button(new_state: AlertState, label: &str) -> Markup {
    html! {
        button name="state" value=(new_state) { (label) }
    }
}

#[derive(Serialize)]
struct CellRecord {
    #[serde(flatten)]
    cell: AlertCell,
    change: Option<f64>,
    /// Why the cell has no time, if it has none.
    reason: Option<String>,
    history_url: String,
    url: String,
}

impl CellRecord {
    fn new(stored: StoredAlertCell) -> Self {
        let cell = stored.cell;
        let reason = match cell.after_ns {
            Some(_) => None,
            None => cell.evidence.first().cloned(),
        };
        Self {
            change: cell.times_ns().map(BeforeAfter::relative_change),
            reason,
            history_url: url::series(cell.series),
            url: url::result(stored.result_key),
            cell,
        }
    }
}

fn cell_table(connection: &Connection, view: &View, alert: &Alert) -> Result<Markup, Problem> {
    let columns: &[Column<CellRecord>] = &[
        Column::new("Benchmark", "benchmark", |row| {
            Field::text(&row.cell.benchmark).link(&row.history_url)
        }),
        Column::new("Axes", "axes", |row| {
            Field::text(&row.cell.axes).link(&row.history_url)
        }),
        Column::new("Target", "target", |row| {
            Field::target(row.cell.target.as_str())
        }),
        Column::new("Before", "before_ns", |row| {
            Field::duration(row.cell.before_ns)
        }),
        Column::new("After", "after_ns", |row| {
            Field::duration(row.cell.after_ns).link(&row.url)
        }),
        Column::new("Change", "change", |row| Field::change(row.change)),
        Column::new("Best before", "best_before", |row| {
            Field::optional_text(row.cell.best_before.as_ref())
        }),
        Column::new("Best after", "best_after", |row| {
            Field::optional_text(row.cell.best_after.as_ref())
        }),
        Column::new("Confirmed", "confirmed", |row| {
            Field::flag(row.cell.confirmed)
        }),
        Column::new("Recovered", "recovered", |row| {
            Field::flag(row.cell.recovered)
        }),
        Column::new("Now", "now_ns", |row| Field::duration(row.cell.now_ns)),
        Column::new("Dropped", "dropped", |row| Field::flag(row.cell.dropped)),
        Column::new("Why", "reason", |row| {
            Field::message(row.reason.as_deref()).link(&row.url)
        }),
    ];
    view.long_table("cells", columns, alert.cell_count as usize, |rows| {
        let cells = alert_reports::cells(connection, alert.id, rows)?;
        Ok(cells.into_iter().map(CellRecord::new).collect())
    })
}

/// The first cell's log, what has changed since its last good result, and how to reproduce it.
fn first_cell_details(
    connection: &Connection,
    view: &View,
    alert: &Alert,
    cell: &StoredAlertCell,
    explainer: &dyn Explainer,
) -> Result<Markup, Problem> {
    let bad = provenance::of_result(connection, cell.result)?;
    let last_good = match cell.earlier_result {
        Some(result) => Some(provenance::of_result(connection, result)?),
        None => None,
    };
    let kernel = StoredKernel::load(connection, bad.cell).ok();

    Ok(html! {
        @if let Err(reason) = &bad.outcome {
            @if !reason.log.is_empty() {
                h2 { "The end of the first cell's log" }
                (values::log(reason))
            }
        }
        (differences::section(connection, view, last_good.as_ref(), &bad, kernel.as_ref())?)
        @if let Some(kernel) = &kernel {
            (reproduction::section(alert, kernel, &bad, explainer))
        }
    })
}

fn event_table(view: &View, events: &[AlertEvent]) -> Result<Markup, Problem> {
    let columns: &[Column<AlertEvent>] = &[
        Column::new("When", "at", |event| Field::time_of_day(event.at)),
        Column::new("Event", "event", |event| Field::text(&event.kind)),
        Column::new("By", "author", |event| {
            Field::optional_text(event.author.as_ref())
        }),
        Column::new("Note", "note", |event| Field::text(&event.note)),
    ];
    view.table("events", columns, events)
}
