//! Alerts as people and programs read them.

use std::collections::BTreeSet;
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Result, params};
use warpfleet_matrix::describe_cell;
use warpfleet_matrix::number::{counted, percent, short_commit};
use warpfleet_proto::v1;
use warpfleet_results::plain;

use super::alerts::AlertId;
use super::json;
use super::results::ResultKey;
use crate::scheduler::RunId;

pub const FEW_CELLS: u32 = 10;
pub const MANY_CELLS: u32 = 1000;
const PAGE_ALERTS: u32 = 100;
const MOST_EVENTS: u32 = 50;

pub fn get(connection: &Connection, id: AlertId, most_cells: u32) -> Result<Option<v1::Alert>> {
    let mut statement = connection.prepare_cached(
        "SELECT *, (SELECT count(*) FROM alert_cells WHERE alert_id = ?1) AS cell_count,
                (SELECT coalesce(max(confirmed), 1) FROM alert_cells WHERE alert_id = ?1) AS confirmed
         FROM alerts WHERE id = ?1",
    )?;
    let alert = statement.query_row([id], |row| {
        let (targets_hit, mut spared) = (
            targets_hit(connection, id)?,
            json::<BTreeSet<String>>(row, "examined")?,
        );
        targets_hit
            .iter()
            .for_each(|target| _ = spared.remove(target));
        let alert = v1::Alert {
            id,
            kind: row.get("kind")?,
            state: row.get("state")?,
            cause: row.get("cause")?,
            confirmed: row.get("confirmed")?,
            summary: String::new(),
            project: row.get("project")?,
            run: row.get("run_id")?,
            schedule: row.get("schedule")?,
            commit_before: row.get("commit_before")?,
            commit_after: row.get("commit_after")?,
            evidence: json(row, "evidence")?,
            targets_hit,
            targets_spared: spared.into_iter().collect(),
            raised_at: row.get("raised_at")?,
            cell_count: row.get("cell_count")?,
            cells: cells(connection, id, 0..most_cells as usize)?
                .into_iter()
                .map(|(cell, _)| cell)
                .collect(),
            events: events(connection, id)?,
            bisected_commit: row.get("bisected_commit")?,
        };
        let evidence = alert
            .cells
            .first()
            .map_or(&alert.evidence, |first| &first.evidence)
            .clone();
        Ok(v1::Alert {
            summary: summary(&alert, row.get("statement")?),
            evidence,
            ..alert
        })
    });
    alert.optional()
}

pub fn page(connection: &Connection, request: v1::ListAlertsRequest) -> Result<Vec<v1::Alert>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM alerts WHERE id < ?1 AND (?2 OR state IN ('open', 'acknowledged'))
           AND (?3 IS NULL OR id IN (SELECT alert_id FROM alert_events
                                      WHERE run_id <= ?3 AND at >= (SELECT submitted_at FROM runs WHERE id = ?3)))
         ORDER BY id DESC LIMIT ?4",
    )?;
    let values = params![
        request.before.unwrap_or(AlertId::MAX),
        request.all,
        request.run,
        PAGE_ALERTS
    ];
    statement
        .query_map(values, |row| get(connection, row.get(0)?, FEW_CELLS))?
        .filter_map(Result::transpose)
        .collect()
}

/// Those that are open or acknowledged.
pub fn open(connection: &Connection) -> Result<Vec<v1::Alert>> {
    let mut statement = connection.prepare_cached(
        "SELECT id FROM alerts INDEXED BY open_alerts WHERE state IN ('open', 'acknowledged') ORDER BY id DESC",
    )?;
    statement
        .query_map([], |row| get(connection, row.get(0)?, FEW_CELLS))?
        .filter_map(Result::transpose)
        .collect()
}

pub fn count(connection: &Connection) -> Result<usize> {
    connection
        .query_row("SELECT count(*) FROM alerts", [], |row| {
            row.get::<_, u32>(0)
        })
        .map(|count| count as usize)
}

/// Of all alerts, newest first.
pub fn at(connection: &Connection, rows: Range<usize>) -> Result<Vec<v1::Alert>> {
    let mut statement =
        connection.prepare_cached("SELECT id FROM alerts ORDER BY id DESC LIMIT ? OFFSET ?")?;
    let alerts = statement.query_map([rows.len() as i64, rows.start as i64], |row| {
        get(connection, row.get(0)?, FEW_CELLS)
    })?;
    alerts.filter_map(Result::transpose).collect()
}

pub fn raised_by(connection: &Connection, run: RunId) -> Result<Vec<AlertId>> {
    let query = "SELECT DISTINCT alert_id FROM alert_events WHERE run_id = ? AND event != 'recovered' LIMIT ?";
    connection
        .prepare_cached(query)?
        .query_map(params![run, PAGE_ALERTS], |row| row.get(0))?
        .collect()
}

/// Measured before emulated, then worst first.
fn targets_hit(connection: &Connection, id: AlertId) -> Result<Vec<String>> {
    let mut statement = connection.prepare_cached(
        "SELECT target FROM alert_cells JOIN series ON series.id = series_id WHERE alert_id = ?
         GROUP BY target ORDER BY target LIKE 'emulated:%', max(after_ns / before_ns) DESC, target",
    )?;
    statement.query_map([id], |row| row.get(0))?.collect()
}

/// The result that put a cell into an alert, and the last good one.
pub struct Witness {
    pub result: i64,
    pub key: ResultKey,
    pub earlier_result: Option<i64>,
}

/// A measured cell goes before an emulated one, since it is the better witness.
pub fn cells(
    connection: &Connection,
    id: AlertId,
    rows: Range<usize>,
) -> Result<Vec<(v1::AlertCell, Witness)>> {
    let mut statement = connection.prepare_cached(
        "SELECT alert_cells.*, series.*, run_id, cell, row, coalesce(best, '') AS best_after,
                coalesce((SELECT best FROM results WHERE id = earlier_result_id), '') AS best_before
         FROM (SELECT alert_cells.id AS chosen, row_number() OVER (ORDER BY recovered, target LIKE 'emulated:%', after_ns / before_ns DESC, alert_cells.id) AS rank
               FROM alert_cells JOIN series ON series.id = series_id WHERE alert_id = ? ORDER BY rank LIMIT ? OFFSET ?)
         JOIN alert_cells ON alert_cells.id = chosen JOIN series ON series.id = alert_cells.series_id
         JOIN results ON results.id = result_id ORDER BY rank",
    )?;
    let rows = statement.query_map(params![id, rows.len() as i64, rows.start as i64], |row| {
        let key = ResultKey::read(row)?;
        let witness = Witness {
            result: row.get("result_id")?,
            key,
            earlier_result: row.get("earlier_result_id")?,
        };
        let cell = v1::AlertCell {
            series: row.get("series_id")?,
            benchmark: row.get("benchmark")?,
            axes_json: row.get("axes")?,
            target: row.get("target")?,
            before_ns: row.get("before_ns")?,
            after_ns: row.get("after_ns")?,
            confirmed: row.get("confirmed")?,
            recovered: row.get("recovered")?,
            evidence: json(row, "evidence")?,
            best_before_json: row.get("best_before")?,
            best_after_json: row.get("best_after")?,
        };
        Ok((cell, witness))
    })?;
    rows.collect()
}

pub(super) fn event(row: &rusqlite::Row<'_>) -> Result<v1::AlertEvent> {
    Ok(v1::AlertEvent {
        at: row.get("at")?,
        event: row.get("event")?,
        note: row.get("note")?,
        author: row.get("author")?,
    })
}

fn events(connection: &Connection, id: AlertId) -> Result<Vec<v1::AlertEvent>> {
    let mut statement = connection.prepare_cached(
        "SELECT * FROM (SELECT * FROM alert_events WHERE alert_id = ? ORDER BY id DESC LIMIT ?) ORDER BY id",
    )?;
    statement
        .query_map(params![id, MOST_EVENTS], event)?
        .collect()
}

fn summary(alert: &v1::Alert, statement: String) -> String {
    let Some(worst) = alert.cells.first() else {
        return statement;
    };
    let cell = describe_cell(
        &worst.benchmark,
        &serde_json::from_str(&worst.axes_json).unwrap_or_default(),
    );
    let what = match worst.before_ns.zip(worst.after_ns) {
        Some((before_ns, after_ns)) => format!("is {} slower", percent(after_ns / before_ns - 1.0)),
        None => "has no result".into(),
    };
    let extent = match alert.cell_count {
        1 => String::new(),
        count => format!(
            " (one of {count} cells on {})",
            counted(alert.targets_hit.len(), "target")
        ),
    };
    let doubt = if alert.confirmed {
        ""
    } else {
        " Not confirmed: it could not be measured again."
    };
    let best = serde_json::from_str(&worst.best_after_json)
        .map(|best| format!(" at its best ({})", plain(&best)));
    let bisected = alert
        .bisected_commit
        .as_deref()
        .map(|commit| format!(" Bisected to {}.", short_commit(commit)));
    let [best, bisected] = [best.ok(), bisected].map(Option::unwrap_or_default);
    format!(
        "{cell}{best} {what} on {}{extent}. {statement}{doubt}{bisected}",
        worst.target
    )
}
