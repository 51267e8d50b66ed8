//! One alert in full.

use std::io;

use serde_json::json;
use warpfleet_proto::v1;

use super::{Format, Listing, local_time, print, print_json};

const CELL_COLUMNS: &[&str] = &[
    "benchmark",
    "axes",
    "target",
    "before_ns",
    "after_ns",
    "change",
    "best_before",
    "best_after",
    "confirmed",
    "recovered",
];

pub fn alert_text(alert: &v1::Alert) -> String {
    format!("Alert {} ({}): {}", alert.id, alert.state, alert.summary)
}

pub fn print_alert(alert: &v1::Alert, format: Format) -> io::Result<()> {
    let record = |cell: &v1::AlertCell| {
        let mut record = json!(cell);
        record["change"] = json!(
            cell.before_ns
                .zip(cell.after_ns)
                .map(|(before_ns, after_ns)| after_ns / before_ns - 1.0)
        );
        record
    };
    let cells = Listing {
        name: "cells",
        columns: CELL_COLUMNS,
        records: alert.cells.iter().map(record).collect(),
        if_empty: "",
    };
    let list = |lines: Vec<String>| {
        print(|out| {
            lines
                .iter()
                .try_for_each(|line| writeln!(out, "{}", format.item(line)))
        })
    };
    match format {
        Format::Json => return print_json(&json!(alert)),
        Format::Csv => return cells.print(format),
        _ => print(|out| writeln!(out, "{}\n", format.prose(&alert_text(alert))))?,
    }
    list(
        alert
            .evidence
            .iter()
            .cloned()
            .chain(alert.reach())
            .collect(),
    )?;
    if !alert.cells.is_empty() {
        print(|out| writeln!(out))?;
        cells.print(format)?;
    }
    print(|out| writeln!(out))?;
    let event = |v1::AlertEvent {
                     at,
                     event,
                     note,
                     author,
                 }: &v1::AlertEvent| {
        let by = author
            .as_ref()
            .map(|author| format!(" by {author}"))
            .unwrap_or_default();
        format!(
            "{} {event}{by}{}{note}",
            local_time(at),
            if note.is_empty() { "" } else { ": " }
        )
    };
    list(alert.events.iter().map(event).collect())
}
