//! `changes`: lists the lasting steps and drifts in the series.

use std::io;
use std::rc::Rc;

use serde::Serialize;
use warpfleet_model::{AlertId, Change, ChangeCause, Novelty, UtcTime};
use warpfleet_results::stream::Visit;

use super::{NO_SERIES, Row, serialize_short_time, series_columns};
use crate::arguments::SeriesFilter;
use crate::client::SpooledChanges;
use crate::context::Context;
use crate::failure::Failure;
use crate::output::{Column, Field, Listing};

#[derive(Serialize)]
struct ChangeFields {
    #[serde(serialize_with = "serialize_short_time")]
    at: UtcTime,
    before_ns: f64,
    after_ns: f64,
    change: f64,
    drift: bool,
    commit_before: Option<String>,
    commit_after: Option<String>,
    coincides_with: Option<Novelty>,
    cause: Option<ChangeCause>,
    alert: Option<AlertId>,
}

impl From<Change> for ChangeFields {
    fn from(change: Change) -> Self {
        Self {
            at: change.at,
            before_ns: change.times_ns.before,
            after_ns: change.times_ns.after,
            change: change.times_ns.relative_change(),
            drift: change.is_drift,
            commit_before: change.commits.before,
            commit_after: change.commits.after,
            coincides_with: change.coincides_with,
            cause: change.cause,
            alert: change.alert,
        }
    }
}

pub async fn changes(context: &Context, filter: &SeriesFilter) -> Result<(), Failure> {
    let client = context.client().await?;
    let changes = client.changes(filter).await?;
    let has_series = !changes.is_empty() || client.has_series(filter).await?;

    let listing = Listing {
        name: "changes",
        columns: columns(changes.methods.len()),
        if_empty: if has_series { "No changes." } else { NO_SERIES },
    };
    Ok(listing.print_streamed(&|visit| visit_rows(&changes, visit), context.format)?)
}

fn visit_rows(changes: &SpooledChanges, visit: Visit<'_, Row<ChangeFields>>) -> io::Result<()> {
    for series in changes.iter() {
        let series = series?;
        let identity = Rc::new(series.identity);
        for change in series.changes {
            visit(&Row {
                series: identity.clone(),
                entry: change.into(),
            })?;
        }
    }
    Ok(())
}

fn columns(method_count: usize) -> Vec<Column<Row<ChangeFields>>> {
    let mut columns: Vec<Column<Row<ChangeFields>>> =
        vec![Column::new("at", |row| Field::TimeOfDay(row.entry.at))];
    columns.extend(series_columns(method_count));
    columns.append(&mut vec![
        Column::named("before", "before_ns", |row| {
            Field::DurationNs(row.entry.before_ns)
        }),
        Column::named("after", "after_ns", |row| {
            Field::DurationNs(row.entry.after_ns)
        }),
        Column::new("change", |row| Field::Share(row.entry.change)),
        Column::new("drift", |row| Field::Flag(row.entry.drift)),
        Column::named("commit after", "commit_after", |row| {
            Field::optional(row.entry.commit_after.as_deref(), Field::commit)
        }),
        Column::named("with a new", "coincides_with", |row| {
            Field::optional(row.entry.coincides_with.as_ref(), Field::text)
        }),
        Column::new("cause", |row| {
            Field::optional(row.entry.cause.as_ref(), Field::text)
        }),
        Column::new("alert", |row| {
            Field::optional(row.entry.alert, Field::number)
        }),
    ]);
    columns
}
