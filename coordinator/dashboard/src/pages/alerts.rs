//! The list of alerts.

use maud::html;
use warpfleet_store::{Connection, alert_reports};

use crate::html::frame;
use crate::parts::{alert_card, alert_table};
use crate::problem::Problem;
use crate::view::{OptionValue, Page, View, controls};

#[derive(Clone, Copy, PartialEq)]
enum Filter {
    Active,
    All,
}

const FILTERS: [Filter; 2] = [Filter::Active, Filter::All];

impl OptionValue for Filter {
    fn text(&self) -> &str {
        match self {
            Self::Active => "open",
            Self::All => "all",
        }
    }

    fn label(&self) -> &str {
        match self {
            Self::Active => "open, worst first",
            Self::All => "all, newest first",
        }
    }
}

pub fn page(connection: &Connection, view: &View) -> Result<Page, Problem> {
    let filter = view.choice("show", &FILTERS)?;
    let total = alert_reports::count(connection)?;
    let columns = alert_table::columns();

    let table = match filter {
        Filter::Active => {
            let mut alerts = alert_reports::active(connection)?;
            alert_card::sort_worst_first(&mut alerts);
            let records = alert_table::records(alerts);
            html! {
                @if records.is_empty() && total > 0 {
                    p { "No alert is open." }
                }
                (view.table("alerts", &columns, &records)?)
            }
        }
        Filter::All => view.long_table("alerts", &columns, total, |rows| {
            Ok(alert_table::records(alert_reports::at(connection, rows)?))
        })?,
    };

    let body = html! {
        h1 { "Alerts" }
        @if total == 0 {
            (frame::hint(
                "There has been no alert. Tracked and scheduled runs raise them:",
                "warpfleet run nightly.toml --track",
            ))
        } @else {
            (controls::switch(view, "Show", "show", filter, &FILTERS))
        }
        (table)
    };
    Ok(Page::new("Alerts", body))
}
