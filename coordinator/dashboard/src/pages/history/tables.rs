//! The tables of a series' points, changes and alerts.

use std::error::Error;
use std::io;

use maud::Markup;
use serde::Serialize;
use warpfleet_model::{Axes, Change, RunId, SeriesId, UtcTime};
use warpfleet_results::stream::Visit;
use warpfleet_store::Connection;
use warpfleet_store::alert_reports::{self, FEW_CELLS};
use warpfleet_store::browse::series::{self, Entry};
use warpfleet_store::series::StoredSeries;

use super::History;
use crate::html::url;
use crate::parts::alert_table;
use crate::parts::change_cause::{self, CauseFields};
use crate::problem::Problem;
use crate::view::{Column, Field, View};

const MAX_ALERTS: u32 = 10;

#[derive(Serialize)]
struct PointRecord<'a> {
    at: UtcTime,
    benchmark: &'a str,
    axes: &'a Axes,
    target: &'a str,
    emulated: bool,
    time_ns: f64,
    interval_ns: Option<f64>,
    commit: Option<String>,
    driver: Option<String>,
    uuid: Option<String>,
    disturbed: bool,
    run: Option<RunId>,
    url: Option<String>,
    run_url: Option<String>,
    best: Option<Axes>,
}

impl<'a> PointRecord<'a> {
    /// `entry` belongs to `series`, which is the page's own series or an overlaid one. The axes
    /// always come from the page's own series, so that all records spell them alike.
    fn new(history: &'a History, series: &'a StoredSeries, entry: &Entry) -> Self {
        let emulated = series.identity.is_emulated();
        let run = entry.result.map(|key| key.cell.run);
        Self {
            at: entry.at,
            benchmark: &history.series.identity.benchmark,
            axes: &history.series.identity.axes,
            target: &series.identity.target,
            emulated,
            time_ns: entry.time_ns,
            interval_ns: entry.interval_ns,
            commit: entry.commit.clone(),
            driver: entry.driver.clone(),
            uuid: (!emulated).then(|| entry.source.clone()),
            disturbed: entry.is_disturbed,
            run,
            url: entry.result.map(url::result),
            run_url: run.map(url::run),
            best: entry.best.clone(),
        }
    }
}

/// The table has the points of the chart's own line, newest first.
pub(super) fn results(
    connection: &Connection,
    view: &View,
    history: &History,
) -> Result<Markup, Problem> {
    let columns: &[Column<PointRecord<'_>>] = &[
        Column::new("When", "at", |row| {
            Field::time_of_day(row.at).link(&row.url)
        }),
        Column::new("Time", "time_ns", |row| {
            Field::duration(row.time_ns).link(&row.url)
        }),
        Column::new("Interval", "interval_ns", |row| {
            Field::duration_margin(row.interval_ns)
        }),
        Column::new("Best", "best", |row| {
            Field::optional_text(row.best.as_ref())
        }),
        Column::new("Commit", "commit", |row| {
            Field::commit(row.commit.as_deref())
        }),
        Column::new("Driver", "driver", |row| {
            Field::optional_text(row.driver.as_ref())
        }),
        Column::new("Card", "uuid", |row| Field::uuid(row.uuid.as_deref())),
        Column::new("Disturbed", "disturbed", |row| Field::flag(row.disturbed)),
        Column::new("Run", "run", |row| {
            Field::optional_text(row.run).link(&row.run_url)
        }),
    ];
    view.table_with_export(
        "results",
        columns,
        history.entries.len(),
        |rows| {
            let mut records = Vec::new();
            for entry in history.entries.iter().rev().take(rows.end).skip(rows.start) {
                records.push(PointRecord::new(history, &history.series, entry));
            }
            Ok(records)
        },
        &|visit| visit_all_points(connection, history, visit).map_err(io::Error::other),
    )
}

/// An export has every point of every line, whatever range the chart shows.
fn visit_all_points<'a>(
    connection: &Connection,
    history: &'a History,
    visit: Visit<'_, PointRecord<'a>>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    for exported in std::iter::once(&history.series).chain(history.overlays()) {
        series::visit_entries(connection, exported.id, None, u32::MAX, |entry| {
            let record = PointRecord::new(history, exported, &entry);
            visit(&record).map_err(Box::<dyn Error + Send + Sync>::from)
        })?;
    }
    Ok(())
}

#[derive(Serialize)]
struct ChangeRecord<'a> {
    at: UtcTime,
    before_ns: f64,
    after_ns: f64,
    change: f64,
    drift: bool,
    commit_before: Option<&'a str>,
    commit_after: Option<&'a str>,
    #[serde(flatten)]
    cause: CauseFields,
}

impl AsRef<CauseFields> for ChangeRecord<'_> {
    fn as_ref(&self) -> &CauseFields {
        &self.cause
    }
}

/// The table has the newest change first.
pub(super) fn changes(view: &View, changes: &[Change]) -> Result<Markup, Problem> {
    let mut records = Vec::new();
    for change in changes.iter().rev() {
        records.push(ChangeRecord {
            at: change.at,
            before_ns: change.times_ns.before,
            after_ns: change.times_ns.after,
            change: change.times_ns.relative_change(),
            drift: change.is_drift,
            commit_before: change.commits.before.as_deref(),
            commit_after: change.commits.after.as_deref(),
            cause: CauseFields::new(change),
        });
    }

    let mut columns: Vec<Column<ChangeRecord<'_>>> = vec![
        Column::new("When", "at", |row| Field::time_of_day(row.at)),
        Column::new("Before", "before_ns", |row| Field::duration(row.before_ns)),
        Column::new("After", "after_ns", |row| Field::duration(row.after_ns)),
        Column::new("Change", "change", |row| Field::change(row.change)),
        Column::new("Drift", "drift", |row| Field::flag(row.drift)),
        Column::new("From commit", "commit_before", |row| {
            Field::commit(row.commit_before)
        }),
        Column::new("To commit", "commit_after", |row| {
            Field::commit(row.commit_after)
        }),
    ];
    columns.extend(change_cause::columns());
    view.titled_table("Changes", "changes", &columns, &records)
}

pub(super) fn alerts(
    connection: &Connection,
    view: &View,
    id: SeriesId,
) -> Result<Markup, Problem> {
    let mut alerts = Vec::new();
    for alert in series::alerts_of(connection, id, MAX_ALERTS)? {
        alerts.extend(alert_reports::get(connection, alert, FEW_CELLS)?);
    }
    view.titled_table(
        "Alerts",
        "alerts",
        &alert_table::columns(),
        &alert_table::records(alerts),
    )
}
