//! The cells of alerts: which series an alert is about, and whether each has recovered.

use std::collections::BTreeSet;

use rusqlite::{Connection, Row, named_params};
use warpfleet_model::{
    AlertCellId, AlertId, Axes, BeforeAfter, Method, ResultId, RunId, SeriesId, UtcTime,
};

use crate::SqlResult;
use crate::sql::{Json, RowExt, Sql};

#[derive(Clone, Debug)]
pub struct NewCell {
    pub series: SeriesId,
    /// The card's UUID, or the emulator's version.
    pub source: String,
    /// The result that shows the fault.
    pub result: ResultId,
    /// The last good result, if there is one.
    pub earlier_result: Option<ResultId>,
    pub at: UtcTime,
    /// A cell that failed has no times.
    pub times_ns: Option<BeforeAfter<f64>>,
    pub is_confirmed: bool,
    /// A sibling card was not affected, so only this card is blamed and the series keeps its level.
    pub is_of_card: bool,
    pub evidence: Vec<String>,
}

/// If the alert already has this cell, `after_ns` is updated and `before_ns` is kept, so that a drift
/// shows in full.
pub(super) fn add_cell(connection: &Connection, alert: AlertId, cell: &NewCell) -> SqlResult<()> {
    if update_cell(connection, alert, cell)? {
        return Ok(());
    }

    let mut statement = connection.prepare_cached(
        "INSERT INTO alert_cells (alert_id, series_id, source, result_id, earlier_result_id, position,
                                  before_ns, after_ns, confirmed, of_card, evidence)
         VALUES (:alert_id, :series_id, :source, :result_id, :earlier_result_id, :at,
                 :before_ns, :after_ns, :confirmed, :of_card, :evidence)",
    )?;
    statement.execute(named_params! {
        ":alert_id": Sql(alert),
        ":series_id": Sql(cell.series),
        ":source": cell.source,
        ":result_id": Sql(cell.result),
        ":earlier_result_id": Sql(cell.earlier_result),
        ":at": Sql(cell.at),
        ":before_ns": cell.times_ns.map(|times| times.before),
        ":after_ns": cell.times_ns.map(|times| times.after),
        ":confirmed": cell.is_confirmed,
        ":of_card": cell.is_of_card,
        ":evidence": Json(&cell.evidence),
    })?;
    Ok(())
}

/// Returns false if the alert has no such cell, or only one that has recovered.
fn update_cell(connection: &Connection, alert: AlertId, cell: &NewCell) -> SqlResult<bool> {
    // The `+` keeps SQLite from using the index on `alert_id`. The index on `series_id` is faster,
    // since an alert can have very many cells.
    let mut statement = connection.prepare_cached(
        "UPDATE alert_cells
         SET result_id = :result_id, position = :at, after_ns = :after_ns, confirmed = :confirmed,
             evidence = :evidence
         WHERE +alert_id = :alert_id AND series_id = :series_id AND source = :source
           AND NOT recovered",
    )?;
    let updated = statement.execute(named_params! {
        ":result_id": Sql(cell.result),
        ":at": Sql(cell.at),
        ":after_ns": cell.times_ns.map(|times| times.after),
        ":confirmed": cell.is_confirmed,
        ":evidence": Json(&cell.evidence),
        ":alert_id": Sql(alert),
        ":series_id": Sql(cell.series),
        ":source": cell.source,
    })?;
    Ok(updated > 0)
}

/// One row of `alert_cells`: a series that an alert names, on one card or emulator version.
#[derive(Clone, Debug)]
pub struct AlertedCell {
    pub id: AlertCellId,
    /// The card's UUID, or the emulator's version.
    pub source: String,
    pub at: UtcTime,
    /// A cell that failed has no times.
    pub times_ns: Option<BeforeAfter<f64>>,
    pub earlier_result: Option<ResultId>,
    /// Another card of the model was not affected.
    pub is_of_card: bool,
    /// The alert's cause is the environment.
    pub is_of_environment: bool,
    pub has_recovered: bool,
    /// The alert's topic, if the alert is active and its cause is unknown.
    pub unexplained_topic: Option<String>,
}

/// The series' entries in all alerts, whatever their state.
pub fn alerted_cells(connection: &Connection, series: SeriesId) -> SqlResult<Vec<AlertedCell>> {
    let mut statement = connection.prepare_cached(
        "SELECT alert_cells.*, cause IS 'environment' AS of_environment,
                iif(cause = 'unknown' AND state IN ('open', 'acknowledged'), topic, NULL)
                    AS unexplained_topic
         FROM alert_cells JOIN alerts ON alerts.id = alert_id WHERE series_id = ?",
    )?;
    statement
        .query_map([Sql(series)], read_alerted_cell)?
        .collect()
}

fn read_alerted_cell(row: &Row<'_>) -> SqlResult<AlertedCell> {
    let times_ns: BeforeAfter<Option<f64>> = BeforeAfter {
        before: row.get("before_ns")?,
        after: row.get("after_ns")?,
    };
    Ok(AlertedCell {
        id: row.decode("id")?,
        source: row.get("source")?,
        at: row.decode("position")?,
        times_ns: times_ns.both(),
        earlier_result: row.decode("earlier_result_id")?,
        is_of_card: row.get("of_card")?,
        is_of_environment: row.get("of_environment")?,
        has_recovered: row.get("recovered")?,
        unexplained_topic: row.get("unexplained_topic")?,
    })
}

/// Marks the cell as recovered. Returns its alert if all of that alert's cells have now recovered.
pub fn recover_cell(connection: &Connection, cell: AlertCellId) -> SqlResult<Option<AlertId>> {
    let mut update = connection
        .prepare_cached("UPDATE alert_cells SET recovered = 1 WHERE id = ? RETURNING alert_id")?;
    let alert: AlertId = update.query_row([Sql(cell)], |row| row.decode(0))?;

    let mut remaining = connection
        .prepare_cached("SELECT 1 FROM alert_cells WHERE alert_id = ? AND recovered = 0")?;
    let was_last = !remaining.exists([Sql(alert)])?;
    Ok(was_last.then_some(alert))
}

/// The cells of `failing` alerts that succeed in this run, but whose results now go to another
/// series.
///
/// That happens when a failing program reports rows again, since each row has a series of its own.
/// It also happens when a failing configuration rejoins the series of its tuning axes.
pub fn mended_elsewhere(connection: &Connection, run: RunId) -> SqlResult<Vec<AlertCellId>> {
    let mut statement = connection.prepare(
        "WITH open AS MATERIALIZED (
             SELECT alert_cells.id AS alerted, series.* FROM runs JOIN alerts USING (project)
             JOIN alert_cells ON alert_id = alerts.id JOIN series ON series.id = series_id
             WHERE runs.id = :run AND kind = 'failing' AND NOT recovered AND position < runs.ended_at
               AND series.id NOT IN (
                   SELECT series_id FROM results WHERE run_id = :run AND series_id NOT NULL))
         SELECT alerted, open.axes AS failed_axes, results.axes AS result_axes
         FROM open CROSS JOIN results ON results.run_id = :run
         JOIN run_targets ON run_targets.run_id = :run AND position = target_position
                         AND run_targets.name = open.target
         WHERE (open.method = :program_method AND program = open.benchmark)
            OR ((results.benchmark, results.method) = (open.benchmark, open.method)
                AND status != 'failed')",
    )?;
    let mut rows = statement.query(named_params! {
        ":run": Sql(run),
        ":program_method": Sql(Method::Program),
    })?;

    let mut mended = BTreeSet::new();
    while let Some(row) = rows.next()? {
        let failed_axes: Axes = row.decode("failed_axes")?;
        let result_axes: Axes = row.decode("result_axes")?;
        if result_axes.covers(&failed_axes) {
            mended.insert(row.decode("alerted")?);
        }
    }
    Ok(mended.into_iter().collect())
}
