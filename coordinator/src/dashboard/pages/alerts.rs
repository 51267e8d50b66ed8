//! The list of alerts.

use maud::html;
use rusqlite::Connection;

use crate::dashboard::parts::table::Column;
use crate::dashboard::parts::{alert_card, frame};
use crate::dashboard::view::{Page, Problem, View};
use crate::store::alert_reports;

pub const COLUMNS: &[Column] = &[
    ("Alert", "id", "url"),
    ("State", "state", ""),
    ("Change", "change", ""),
    ("Summary", "summary", "url"),
    ("Raised", "raised_at", ""),
];

pub fn page(connection: &Connection, view: &View) -> Result<Page, Problem> {
    let (shown, count) = (
        view.choice("show", &["open", "all"])?,
        alert_reports::count(connection)?,
    );
    let mut open = alert_reports::open(connection)?;
    alert_card::sort_worst_first(&mut open);
    let table = match shown {
        "open" => view.table("alerts", COLUMNS, &open, alert_card::record)?,
        _ => view.long_table("alerts", COLUMNS, count, |rows| {
            Ok(alert_reports::at(connection, rows)?
                .iter()
                .map(alert_card::record)
                .collect())
        })?,
    };
    let body = html! {
        h1 { "Alerts" }
        @if count == 0 {
            (frame::empty("There has been no alert. Tracked and scheduled runs raise them:", "warpfleet run nightly.toml --track"))
        } @else {
            (frame::switch(view, "Show", "show", shown, &[("open", "open, worst first"), ("all", "all, newest first")]))
            @if shown == "open" && open.is_empty() { p { "No alert is open." } }
        }
        (table)
    };
    Ok(Page::new("Alerts", body))
}
