//! Reads alerts with their cells and events, for clients, the dashboard and webhooks.

use std::collections::BTreeSet;
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Row, Rows, named_params, params};
use warpfleet_model::{Alert, AlertCell, AlertEvent, AlertId, ResultId, ResultKey, RunId};

use super::alert_cells::cell_counts;
use crate::SqlResult;
use crate::fleet::result_rows::read_result_key;
use crate::sql::{RowExt, Sql};

/// The most cells that are included with an alert in a list or a notification.
pub const FEW_CELLS: u32 = 10;
/// The most cells that are included when a single alert is requested.
pub const MANY_CELLS: u32 = 1000;
const PAGE_ALERTS: u32 = 100;
const MAX_EVENTS: u32 = 50;

pub fn get(connection: &Connection, id: AlertId, max_cells: u32) -> SqlResult<Option<Alert>> {
    let mut statement = connection.prepare_cached(
        "SELECT *,
             (SELECT count(*) FROM alert_cells WHERE alert_id = ?1) AS cell_count,
             (SELECT coalesce(max(confirmed), 1) FROM alert_cells WHERE alert_id = ?1) AS confirmed
         FROM alerts WHERE id = ?1",
    )?;
    let alert = statement.query_row([Sql(id)], |row| read_alert(connection, row, max_cells));
    alert.optional()
}

fn read_alert(connection: &Connection, row: &Row<'_>, max_cells: u32) -> SqlResult<Alert> {
    let id = row.decode("id")?;

    let mut targets_hit = Vec::new();
    let mut targets_recovered = Vec::new();
    let mut targets_spared: BTreeSet<String> = row.json("examined")?;
    for target in alerted_targets(connection, id)? {
        targets_spared.remove(&target.name);
        if target.has_recovered {
            targets_recovered.push(target.name);
        } else if target.has_open_cells {
            targets_hit.push(target.name);
        }
    }

    let stored_cells = cells(connection, id, 0..max_cells as usize)?;
    let cells: Vec<AlertCell> = stored_cells.into_iter().map(|stored| stored.cell).collect();
    let evidence = match cells.first() {
        Some(worst) => worst.evidence.clone(),
        None => row.json("evidence")?,
    };

    let mut alert = Alert {
        id,
        kind: row.decode("kind")?,
        state: row.decode("state")?,
        cause: row.decode("cause")?,
        confirmed: row.get("confirmed")?,
        summary: String::new(),
        project: row.get("project")?,
        run: row.decode("run_id")?,
        schedule: row.get("schedule")?,
        commit_before: row.get("commit_before")?,
        commit_after: row.get("commit_after")?,
        evidence,
        targets_hit,
        targets_recovered,
        targets_spared: targets_spared.into_iter().collect(),
        raised_at: row.decode("raised_at")?,
        cell_count: row.get("cell_count")?,
        cells,
        events: events(connection, id)?,
        bisected_commit: row.get("bisected_commit")?,
    };
    alert.summary = alert.summarize(
        row.get_ref("statement")?.as_str()?,
        cell_counts(connection, id)?.open,
    );
    Ok(alert)
}

/// Reads the alert of each row's `id`.
fn read_listed(connection: &Connection, mut rows: Rows<'_>) -> SqlResult<Vec<Alert>> {
    let mut alerts = Vec::new();
    while let Some(row) = rows.next()? {
        if let Some(alert) = get(connection, row.decode("id")?, FEW_CELLS)? {
            alerts.push(alert);
        }
    }
    Ok(alerts)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct AlertQuery {
    /// Alerts that are no longer active are listed too.
    pub all: bool,
    /// Lists only the alerts that have changed, since this run was submitted, because of this run
    /// or an earlier one.
    pub run: Option<RunId>,
    pub before: Option<AlertId>,
}

/// The newest alert comes first.
pub fn page(connection: &Connection, query: &AlertQuery) -> SqlResult<Vec<Alert>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM alerts
         WHERE id < :before AND (:all OR state IN ('open', 'acknowledged'))
           AND (:run IS NULL OR id IN (
               SELECT alert_id FROM runs JOIN alert_events ON alert_events.id > coalesce(last_event_before, 0)
               WHERE runs.id = :run AND run_id <= :run
                 AND (last_event_before NOT NULL OR at >= submitted_at)))
         ORDER BY id DESC LIMIT :limit",
    )?;
    let rows = statement.query(named_params! {
        ":before": Sql(query.before.unwrap_or(AlertId(i64::MAX))),
        ":all": query.all,
        ":run": Sql(query.run),
        ":limit": PAGE_ALERTS,
    })?;
    read_listed(connection, rows)
}

/// The alerts that are open or acknowledged, newest first.
pub fn active(connection: &Connection) -> SqlResult<Vec<Alert>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM alerts INDEXED BY open_alerts
         WHERE state IN ('open', 'acknowledged') ORDER BY id DESC",
    )?;
    read_listed(connection, statement.query([])?)
}

pub fn count(connection: &Connection) -> SqlResult<usize> {
    let count: u32 = connection.query_row("SELECT count(*) FROM alerts", [], |row| row.get(0))?;
    Ok(count as usize)
}

/// The alerts at these positions in the list of all alerts, where the newest comes first.
pub fn at(connection: &Connection, positions: Range<usize>) -> SqlResult<Vec<Alert>> {
    let mut statement =
        connection.prepare_cached("SELECT id FROM alerts ORDER BY id DESC LIMIT ? OFFSET ?")?;
    let rows = statement.query([positions.len() as i64, positions.start as i64])?;
    read_listed(connection, rows)
}

/// The alerts that the run has raised or extended.
pub fn raised_by(connection: &Connection, run: RunId) -> SqlResult<Vec<AlertId>> {
    let mut statement = connection.prepare_cached(
        "SELECT DISTINCT alert_id FROM alert_events
         WHERE run_id = ? AND event IN ('raised', 'extended', 'reopened') LIMIT ?",
    )?;
    let values = params![Sql(run), PAGE_ALERTS];
    statement.query_map(values, |row| row.decode(0))?.collect()
}

struct AlertedTarget {
    name: String,
    has_open_cells: bool,
    has_recovered: bool,
}

/// Real targets come before emulated ones, and within each the worst comes first.
fn alerted_targets(connection: &Connection, id: AlertId) -> SqlResult<Vec<AlertedTarget>> {
    let mut statement = connection.prepare_cached(
        "SELECT target, max(NOT recovered AND NOT dropped), min(recovered)
         FROM alert_cells JOIN series ON series.id = series_id WHERE alert_id = ? GROUP BY target
         ORDER BY target LIKE 'emulated:%', max(coalesce(now_ns, after_ns) / before_ns) DESC, target",
    )?;
    let targets = statement.query_map([Sql(id)], |row| {
        Ok(AlertedTarget {
            name: row.get(0)?,
            has_open_cells: row.get(1)?,
            has_recovered: row.get(2)?,
        })
    })?;
    targets.collect()
}

/// An alert's cell, with the results that it rests on.
#[derive(Clone, Debug)]
pub struct StoredAlertCell {
    pub cell: AlertCell,
    /// The result that put the cell into the alert.
    pub result: ResultId,
    pub result_key: ResultKey,
    /// The last good result, if there is one.
    pub earlier_result: Option<ResultId>,
}

/// The cells at these positions in the alert. Dropped and recovered cells come last, measured cells come before
/// emulated ones because they are the better evidence, and otherwise the worst comes first.
pub fn cells(
    connection: &Connection,
    id: AlertId,
    positions: Range<usize>,
) -> SqlResult<Vec<StoredAlertCell>> {
    let mut statement = connection.prepare_cached(
        "SELECT alert_cells.*, series.*, run_id, cell, row, best AS best_after,
                (SELECT best FROM results WHERE id = earlier_result_id) AS best_before
         FROM (
             SELECT alert_cells.id AS chosen, row_number() OVER (
                 ORDER BY recovered, dropped, target LIKE 'emulated:%',
                          iif(recovered, after_ns, coalesce(now_ns, after_ns)) / before_ns DESC,
                          alert_cells.id
             ) AS rank
             FROM alert_cells JOIN series ON series.id = series_id
             WHERE alert_id = ? ORDER BY rank LIMIT ? OFFSET ?)
         JOIN alert_cells ON alert_cells.id = chosen
         JOIN series ON series.id = alert_cells.series_id
         JOIN results ON results.id = result_id
         ORDER BY rank",
    )?;
    let values = params![Sql(id), positions.len() as i64, positions.start as i64];
    statement.query_map(values, read_cell)?.collect()
}

fn read_cell(row: &Row<'_>) -> SqlResult<StoredAlertCell> {
    Ok(StoredAlertCell {
        cell: AlertCell {
            benchmark: row.get("benchmark")?,
            axes: row.decode("axes")?,
            target: row.get("target")?,
            before_ns: row.get("before_ns")?,
            after_ns: row.get("after_ns")?,
            now_ns: row.get("now_ns")?,
            confirmed: row.get("confirmed")?,
            recovered: row.get("recovered")?,
            dropped: row.get("dropped")?,
            evidence: row.json("evidence")?,
            series: row.decode("series_id")?,
            best_before: row.decode("best_before")?,
            best_after: row.decode("best_after")?,
        },
        result: row.decode("result_id")?,
        result_key: read_result_key(row)?,
        earlier_result: row.decode("earlier_result_id")?,
    })
}

/// The alert's most recent events, oldest first.
fn events(connection: &Connection, id: AlertId) -> SqlResult<Vec<AlertEvent>> {
    let mut statement = connection.prepare_cached(
        "SELECT * FROM (SELECT * FROM alert_events WHERE alert_id = ? ORDER BY id DESC LIMIT ?)
         ORDER BY id",
    )?;
    statement
        .query_map(params![Sql(id), MAX_EVENTS], read_event)?
        .collect()
}

pub(super) fn read_event(row: &Row<'_>) -> SqlResult<AlertEvent> {
    Ok(AlertEvent {
        at: row.decode("at")?,
        kind: row.decode("event")?,
        note: row.get("note")?,
        author: row.get("author")?,
    })
}
