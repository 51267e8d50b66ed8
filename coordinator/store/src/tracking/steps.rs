//! The steps that reviews have settled. A series' present level begins at its last step.

use rusqlite::{Connection, Row, named_params};
use warpfleet_model::{AlertId, BeforeAfter, ChangeCause, ResultId, SeriesId, UtcTime};

use crate::SqlResult;
use crate::sql::{RowExt, Sql};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub series: SeriesId,
    /// The position of the first point at the new level.
    pub position: UtcTime,
    /// The results on either side that were compared.
    pub results: BeforeAfter<Option<ResultId>>,
    /// The card's UUID, or the emulator's version.
    pub source: String,
    /// Only that card has a new level.
    pub is_of_card: bool,
    /// It is `None` if the series merely starts afresh here.
    pub settlement: Option<Settlement>,
    pub alert: Option<AlertId>,
}

/// How large a step is, and why it came.
#[derive(Clone, Debug, PartialEq)]
pub struct Settlement {
    pub times_ns: BeforeAfter<f64>,
    pub cause: ChangeCause,
    pub is_drift: bool,
    pub commits: BeforeAfter<Option<String>>,
}

impl Step {
    /// Later results are not compared with those before `position`.
    pub fn fresh_start(series: SeriesId, position: UtcTime, result: ResultId) -> Self {
        Self {
            series,
            position,
            results: BeforeAfter {
                before: None,
                after: Some(result),
            },
            source: String::new(),
            is_of_card: false,
            settlement: None,
            alert: None,
        }
    }
}

pub fn insert(connection: &Connection, step: &Step) -> SqlResult<()> {
    let settlement = step.settlement.as_ref();
    let mut statement = connection.prepare_cached(
        "INSERT INTO steps (series_id, position, result_id, earlier_result_id, source, of_card,
                            before_ns, after_ns, cause, drift, commit_before, commit_after, alert_id)
         VALUES (:series_id, :position, :result_id, :earlier_result_id, :source, :of_card,
                 :before_ns, :after_ns, :cause, :drift, :commit_before, :commit_after, :alert_id)",
    )?;
    statement.execute(named_params! {
        ":series_id": Sql(step.series),
        ":position": Sql(step.position),
        ":result_id": Sql(step.results.after),
        ":earlier_result_id": Sql(step.results.before),
        ":source": step.source,
        ":of_card": step.is_of_card,
        ":before_ns": settlement.map(|known| known.times_ns.before),
        ":after_ns": settlement.map(|known| known.times_ns.after),
        ":cause": Sql(settlement.map(|known| &known.cause)),
        ":drift": settlement.is_some_and(|known| known.is_drift),
        ":commit_before": settlement.map(|known| &known.commits.before),
        ":commit_after": settlement.map(|known| &known.commits.after),
        ":alert_id": Sql(step.alert),
    })?;
    Ok(())
}

/// Deletes the steps for which an alert names this series.
pub fn delete_of_alert(connection: &Connection, series: SeriesId, alert: AlertId) -> SqlResult<()> {
    let mut statement =
        connection.prepare_cached("DELETE FROM steps WHERE series_id = ? AND alert_id = ?")?;
    statement.execute((Sql(series), Sql(alert)))?;
    Ok(())
}

/// The oldest step comes first.
pub fn of_series(connection: &Connection, series: SeriesId) -> SqlResult<Vec<Step>> {
    let mut statement = connection
        .prepare_cached("SELECT * FROM steps WHERE series_id = ? ORDER BY position, rowid")?;
    statement.query_map([Sql(series)], read_step)?.collect()
}

fn read_step(row: &Row<'_>) -> SqlResult<Step> {
    let settlement = match row.decode("cause")? {
        Some(cause) => Some(Settlement {
            times_ns: BeforeAfter {
                before: row.get("before_ns")?,
                after: row.get("after_ns")?,
            },
            cause,
            is_drift: row.get("drift")?,
            commits: BeforeAfter {
                before: row.get("commit_before")?,
                after: row.get("commit_after")?,
            },
        }),
        None => None,
    };
    Ok(Step {
        series: row.decode("series_id")?,
        position: row.decode("position")?,
        results: BeforeAfter {
            before: row.decode("earlier_result_id")?,
            after: row.decode("result_id")?,
        },
        source: row.get("source")?,
        is_of_card: row.get("of_card")?,
        settlement,
        alert: row.decode("alert_id")?,
    })
}
