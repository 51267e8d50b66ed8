//! The GPUs that have given results: their drivers, and how each stands among its siblings.

use std::collections::BTreeMap;

use rusqlite::{Connection, Result, params};

use super::now;

pub struct Card {
    pub uuid: String,
    pub target: String,
    pub host: Option<String>,
    pub driver: Option<String>,
    /// By how much it is slower than the other cards of its model, in how many series, and when that was found.
    pub standing: Option<(f64, u32, String)>,
}

/// Writes only if something is new.
pub fn note_result(
    connection: &Connection,
    result: i64,
    environment: &BTreeMap<&String, &String>,
) -> Result<()> {
    let fact = |name: &str| {
        environment
            .iter()
            .find(|(own, _)| **own == name)
            .map(|(_, fact)| fact)
    };
    let Some(uuid) = fact("uuid") else {
        return Ok(());
    };
    let mut known = connection
        .prepare_cached("SELECT 1 FROM cards WHERE uuid = ? AND host IS ? AND driver IS ?")?;
    if known.exists([Some(uuid), fact("host"), fact("driver")])? {
        return Ok(());
    }
    let mut statement = connection.prepare_cached(
        "INSERT INTO cards (uuid, target, host, driver)
         SELECT ?1, name, ?2, ?3 FROM results JOIN run_targets ON run_targets.run_id = results.run_id AND position = target_position
         WHERE id = ?4 ON CONFLICT DO UPDATE SET host = ?2, driver = ?3",
    )?;
    statement
        .execute(params![uuid, fact("host"), fact("driver"), result])
        .map(drop)
}

pub fn set_standing(
    connection: &Connection,
    uuid: &str,
    standing: f64,
    series: usize,
) -> Result<()> {
    connection
        .prepare_cached(
            "UPDATE cards SET standing = ?, standing_series = ?, standing_at = ? WHERE uuid = ?",
        )?
        .execute(params![standing, series as i64, now(), uuid])
        .map(drop)
}

pub fn all(connection: &Connection) -> Result<Vec<Card>> {
    let mut statement =
        connection.prepare_cached("SELECT * FROM cards ORDER BY target, host, uuid")?;
    let rows = statement.query_map([], |row| {
        let (uuid, target, host, driver, standing, series, at) = row.try_into()?;
        let standing = Option::zip(standing, Option::zip(series, at))
            .map(|(standing, (series, at))| (standing, series, at));
        Ok(Card {
            uuid,
            target,
            host,
            driver,
            standing,
        })
    })?;
    rows.collect()
}

/// The UUID of each card that an open alert blames, with that alert.
pub fn blamed(connection: &Connection) -> Result<BTreeMap<String, i64>> {
    let mut statement = connection.prepare_cached(
        "SELECT (SELECT source FROM alert_cells WHERE alert_id = alerts.id), id FROM alerts INDEXED BY open_alerts
         WHERE state IN ('open', 'acknowledged') AND cause = 'gpu'",
    )?;
    statement.query_map([], |row| row.try_into())?.collect()
}
