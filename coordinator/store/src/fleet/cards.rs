//! The GPUs that have given results: their drivers, and how each compares with others of its model.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row, named_params, params};
use warpfleet_model::{AlertId, ResultId, UtcTime};

use crate::sql::{RowExt, Sql};
use crate::{SqlResult, now};

#[derive(Clone, Debug)]
pub struct Card {
    pub uuid: String,
    pub target: String,
    /// The host and the driver are those of the card's newest result.
    pub host: Option<String>,
    pub driver: Option<String>,
    pub standing: Option<CardStanding>,
}

/// How a card compares with the other cards of its model.
#[derive(Clone, Copy, Debug)]
pub struct CardStanding {
    /// The card's relative slowdown against its siblings: the median over the series that they
    /// share.
    pub slowdown: f64,
    pub series_count: u32,
    pub found_at: UtcTime,
}

/// Records the card that a new result's environment names. Writes only if something has changed.
pub(super) fn note_result(
    connection: &Connection,
    result: ResultId,
    environment: &BTreeMap<&str, &str>,
) -> SqlResult<()> {
    let Some(uuid) = environment.get("uuid") else {
        return Ok(());
    };
    let host = environment.get("host");
    let driver = environment.get("driver");

    let mut unchanged = connection
        .prepare_cached("SELECT 1 FROM cards WHERE uuid = ? AND host IS ? AND driver IS ?")?;
    if unchanged.exists(params![uuid, host, driver])? {
        return Ok(());
    }

    let mut upsert = connection.prepare_cached(
        "INSERT INTO cards (uuid, target, host, driver)
         SELECT :uuid, name, :host, :driver FROM results
         JOIN run_targets ON run_targets.run_id = results.run_id AND position = target_position
         WHERE id = :result
         ON CONFLICT DO UPDATE SET host = :host, driver = :driver",
    )?;
    upsert.execute(named_params! {
        ":uuid": uuid,
        ":host": host,
        ":driver": driver,
        ":result": Sql(result),
    })?;
    Ok(())
}

pub fn set_standing(
    connection: &Connection,
    uuid: &str,
    slowdown: f64,
    series_count: usize,
) -> SqlResult<()> {
    let mut statement = connection.prepare_cached(
        "UPDATE cards SET standing = ?, standing_series = ?, standing_at = ? WHERE uuid = ?",
    )?;
    statement.execute(params![slowdown, series_count as i64, Sql(now()), uuid])?;
    Ok(())
}

pub fn all(connection: &Connection) -> SqlResult<Vec<Card>> {
    let mut statement =
        connection.prepare_cached("SELECT * FROM cards ORDER BY target, host, uuid")?;
    statement.query_map([], read_card)?.collect()
}

fn read_card(row: &Row<'_>) -> SqlResult<Card> {
    let standing = match row.get("standing")? {
        Some(slowdown) => Some(CardStanding {
            slowdown,
            series_count: row.get("standing_series")?,
            found_at: row.decode("standing_at")?,
        }),
        None => None,
    };
    Ok(Card {
        uuid: row.get("uuid")?,
        target: row.get("target")?,
        host: row.get("host")?,
        driver: row.get("driver")?,
        standing,
    })
}

/// The active alerts that blame a card, by the card's UUID.
pub fn blamed(connection: &Connection) -> SqlResult<BTreeMap<String, AlertId>> {
    let mut statement = connection.prepare_cached(
        "SELECT (SELECT source FROM alert_cells WHERE alert_id = alerts.id) AS uuid, id
         FROM alerts INDEXED BY open_alerts
         WHERE state IN ('open', 'acknowledged') AND cause = 'gpu'",
    )?;
    let mut rows = statement.query([])?;
    let mut alerts = BTreeMap::new();
    while let Some(row) = rows.next()? {
        alerts.insert(row.get("uuid")?, row.decode("id")?);
    }
    Ok(alerts)
}
