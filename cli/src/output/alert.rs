//! Prints one alert in full.

use std::io;

use serde::Serialize;
use warpfleet_model::{Alert, AlertCell, AlertEvent, BeforeAfter};

use super::column::local_time;
use super::{Column, Field, Format, Listing, print, print_json};

#[derive(Serialize)]
struct CellRecord<'a> {
    #[serde(flatten)]
    cell: &'a AlertCell,
    change: Option<f64>,
}

pub fn alert_headline(alert: &Alert) -> String {
    format!("Alert {} ({}): {}", alert.id, alert.state, alert.summary)
}

pub fn print_alert(alert: &Alert, format: Format) -> io::Result<()> {
    match format {
        Format::Json => print_json(alert),
        Format::Csv => print_cells(alert, format),
        Format::Table | Format::Markdown => print_for_people(alert, format),
    }
}

fn print_for_people(alert: &Alert, format: Format) -> io::Result<()> {
    print(|out| writeln!(out, "{}\n", format.prose(&alert_headline(alert))))?;
    print_list(&alert.evidence, format)?;
    print_list(&alert.target_sentences(), format)?;

    if !alert.cells.is_empty() {
        print(|out| writeln!(out))?;
        print_cells(alert, format)?;
    }

    print(|out| writeln!(out))?;
    let events: Vec<String> = alert.events.iter().map(describe_event).collect();
    print_list(&events, format)
}

fn print_list(items: &[String], format: Format) -> io::Result<()> {
    print(|out| {
        for item in items {
            writeln!(out, "{}", format.list_item(item))?;
        }
        Ok(())
    })
}

fn print_cells(alert: &Alert, format: Format) -> io::Result<()> {
    let mut records = Vec::new();
    for cell in &alert.cells {
        let change = cell.times_ns().map(BeforeAfter::relative_change);
        records.push(CellRecord { cell, change });
    }
    let listing = Listing {
        name: "cells",
        columns: cell_columns(),
        if_empty: "",
    };
    listing.print(&records, format)
}

fn cell_columns<'a>() -> Vec<Column<CellRecord<'a>>> {
    vec![
        Column::new("benchmark", |row| Field::text(&row.cell.benchmark)),
        Column::new("axes", |row| Field::text(&row.cell.axes)),
        Column::new("target", |row| Field::text(&row.cell.target)),
        Column::named("before", "before_ns", |row| {
            Field::optional(row.cell.before_ns, Field::DurationNs)
        }),
        Column::named("after", "after_ns", |row| {
            Field::optional(row.cell.after_ns, Field::DurationNs)
        }),
        Column::new("change", |row| Field::optional(row.change, Field::Share)),
        Column::named("best before", "best_before", |row| {
            Field::optional(row.cell.best_before.as_ref(), Field::text)
        }),
        Column::named("best after", "best_after", |row| {
            Field::optional(row.cell.best_after.as_ref(), Field::text)
        }),
        Column::new("confirmed", |row| Field::Flag(row.cell.confirmed)),
        Column::new("recovered", |row| Field::Flag(row.cell.recovered)),
        Column::named("now", "now_ns", |row| {
            Field::optional(row.cell.now_ns, Field::DurationNs)
        }),
        Column::new("dropped", |row| Field::Flag(row.cell.dropped)),
    ]
}

fn describe_event(event: &AlertEvent) -> String {
    let mut text = format!("{} {}", local_time(event.at), event.kind);
    if let Some(author) = &event.author {
        text += &format!(" by {author}");
    }
    if !event.note.is_empty() {
        text += &format!(": {}", event.note);
    }
    text
}
